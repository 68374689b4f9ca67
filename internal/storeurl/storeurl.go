// Package storeurl parses the value of "--store WHERE" and opens the store at
// that location. Only this package lists the stores that the binary supports.
package storeurl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store/sqlite"
	"github.com/later-queue/later/kafka"
	"github.com/later-queue/later/postgres"
)

// A backend is a kind of store that is addressed by a URL.
type backend struct {
	// open creates a missing store, unless mustExist is set.
	open       func(ctx context.Context, url string, mustExist bool, opts []later.BoxOption) (*later.Box, error)
	backupTool string
}

var backendsByScheme = map[string]backend{
	"postgres":   postgresBackend,
	"postgresql": postgresBackend,
	"kafka":      kafkaBackend,
}

var postgresBackend = backend{
	open: func(ctx context.Context, url string, mustExist bool, opts []later.BoxOption) (*later.Box, error) {
		return postgres.Config{URL: url, Existing: mustExist}.Open(ctx, opts...)
	},
	backupTool: `PostgreSQL's own tools: "pg_dump --schema later" (or the URL's later_schema), or pg_basebackup`,
}

var kafkaBackend = backend{
	open: func(ctx context.Context, url string, mustExist bool, opts []later.BoxOption) (*later.Box, error) {
		return kafka.Config{URL: url, Existing: mustExist}.Open(ctx, opts...)
	},
	backupTool: "Kafka's own replicas, or a copy of the brokers' disks",
}

const syntaxHint = "give the path of a directory, a postgres:// URL or a kafka:// URL"

// A Location is the directory or the URL of a store. It prints without secrets.
type Location struct {
	scheme  string // a key of backendsByScheme, or empty for a directory
	address string // the directory, or the URL after "://"
}

var (
	// A scheme has at least two characters, which excludes a Windows drive letter.
	schemePattern = regexp.MustCompile(`([A-Za-z][A-Za-z0-9+.-]+):/`)

	// Read as a path, libpq's keyword=value form would create a directory with
	// the password in its name.
	libpqKeywordPattern = regexp.MustCompile(`(^|\s)(host|dbname|user|password)\s*=`)
)

// Parse parses text as a directory or a URL, without I/O. Its errors do not quote text.
func Parse(text string) (Location, error) {
	match := schemePattern.FindStringSubmatch(text)
	if match == nil {
		if libpqKeywordPattern.MatchString(text) {
			return Location{}, errors.New("a store cannot be given as keyword=value pairs: " + syntaxHint)
		}
		return Location{address: text}, nil
	}
	scheme := strings.ToLower(match[1])
	if _, supported := backendsByScheme[scheme]; !supported {
		return Location{}, fmt.Errorf("a %s:// store is not supported: %s", scheme, syntaxHint)
	}
	address, ok := strings.CutPrefix(strings.TrimSpace(text), match[1]+"://")
	if !ok {
		return Location{}, fmt.Errorf("the store's URL must start with %s://", scheme)
	}
	return Location{scheme: scheme, address: address}, nil
}

// Dir returns the directory of an embedded store, or false if l is a URL.
func (l Location) Dir() (string, bool) {
	if l.scheme != "" {
		return "", false
	}
	return l.address, true
}

// Open opens a box on the store, and creates the store if it is missing.
// ctx bounds only this call, not the lifetime of the box.
func (l Location) Open(ctx context.Context, opts ...later.BoxOption) (*later.Box, error) {
	if dir, ok := l.Dir(); ok {
		return later.Open(dir, opts...)
	}
	return backendsByScheme[l.scheme].open(ctx, l.scheme+"://"+l.address, false, opts)
}

// OpenExisting is like [Location.Open], but a missing store is an error.
func (l Location) OpenExisting(ctx context.Context, opts ...later.BoxOption) (*later.Box, error) {
	if dir, ok := l.Dir(); ok {
		embedded, err := sqlite.Open(dir, sqlite.Options{Existing: true})
		if err != nil {
			return nil, err
		}
		return bridge.NewBox(embedded, opts...), nil
	}
	return backendsByScheme[l.scheme].open(ctx, l.scheme+"://"+l.address, true, opts)
}

// BackupTool names the tools that back up the store, or is empty for a directory.
func (l Location) BackupTool() string { return backendsByScheme[l.scheme].backupTool }
