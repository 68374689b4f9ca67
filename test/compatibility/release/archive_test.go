//go:build compatibility

package release

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

const (
	modulePath     = "github.com/later-queue/later"
	repositoryRoot = "../../.."
)

var releaseRevision = flag.String("release", "1364862", "the git revision of the release to check against")

// extractRelease returns a temporary directory with the source tree of the release.
func extractRelease(t *testing.T) (directory string) {
	t.Helper()
	archive, directory := filepath.Join(t.TempDir(), "release.tar"), t.TempDir()
	runCommand(t, repositoryRoot, "git", "archive", "--output", archive, *releaseRevision)
	runCommand(t, directory, "tar", "-xf", archive)
	return directory
}

// runCommand runs program in directory, and returns its standard output.
func runCommand(t *testing.T, directory, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := testutil.NewCommand(t, program, args...)
	cmd.Dir, cmd.Stderr = directory, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, stdout, &stderr)
	}
	return string(stdout)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	assertNoError(t, err)
	return string(content)
}

// writeFile creates the parent directories of path if they are missing.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	assertNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	assertNoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
