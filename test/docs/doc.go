// Package docs has the tests of the README and the other Markdown pages.
package docs
