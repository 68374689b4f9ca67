//go:build !unix

package sqlite

// chownToDatabaseOwner does nothing where files inherit permissions from their directory.
func chownToDatabaseOwner(string, ...string) {}
