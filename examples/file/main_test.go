package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestActionSucceedsOnceFileExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "greeting.txt")
		time.AfterFunc(20500*time.Millisecond, func() {
			if err := os.WriteFile(path, []byte("hello"), 0o600); err != nil {
				t.Error(err)
			}
		})

		var out strings.Builder
		start := time.Now()
		err := printFileWhenReadable(t.Context(), path, &out)
		if elapsed := time.Since(start); err != nil || out.String() != "read \"hello\"\n" || elapsed != 21*time.Second {
			t.Fatalf("printed %q after %v, with error %v", out.String(), elapsed, err)
		}
	})
}
