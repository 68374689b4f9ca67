// Package openapi tests that admin/openapi.yaml is valid and matches the admin API.
package openapi
