// Package e2e has the end-to-end tests, which run cmd/later as a subprocess.
package e2e
