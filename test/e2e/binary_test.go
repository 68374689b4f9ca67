package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

// buildTimeout allows for an empty build cache on a busy machine.
const buildTimeout = 20 * time.Minute

var (
	// binaryPath is cmd/later, built with the race detector if the tests are.
	binaryPath string

	// raceLogPrefix is the log_path of GORACE: a subprocess that detects a data race appends its PID and writes there.
	raceLogPrefix string
)

func TestMain(m *testing.M) {
	if err := buildAndRunTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRunTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "later-binary")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binaryPath, raceLogPrefix = filepath.Join(dir, "later"), filepath.Join(dir, "race")
	if err := buildBinary(binaryPath, isRaceEnabled()); err != nil {
		return err
	}
	m.Run() // the test binary exits with its result when TestMain returns
	return checkRaceLogs()
}

// buildBinary builds in the main module, so that the dependency versions are those of a release.
func buildBinary(outputPath string, race bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), buildTimeout)
	defer cancel()
	args := []string{"-C", "../..", "build", "-buildvcs=false", "-o", outputPath}
	if race { // as in scripts/test, so that the build cache has the packages
		args = append(args, "-race", "-gcflags=modernc.org/sqlite/lib=-race=false", "-gcflags=modernc.org/libc/...=-race=false")
	}
	cmd := exec.CommandContext(ctx, "go", append(args, "./cmd/later")...)
	cmd.WaitDelay = 10 * time.Second // a compiler process may keep the output pipe open
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build ./cmd/later: %w\n%s", errors.Join(err, ctx.Err()), output)
	}
	return nil
}

func isRaceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// checkRaceLogs returns the reports of all subprocesses. Exit codes would miss those of killed ones.
func checkRaceLogs() error {
	paths, err := filepath.Glob(raceLogPrefix + ".*")
	for _, path := range paths {
		report, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, fmt.Errorf("data race in a subprocess:\n%s", report))
	}
	return err
}

// newCommand returns a newCommand that runs the binary in dir, without the caller's LATER_ and OTEL_ variables.
func newCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := testutil.NewCommand(t, binaryPath, args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "LATER_") || strings.HasPrefix(variable, "OTEL_")
	})
	// By default the race detector delays every exit by one second.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0 log_path='"+raceLogPrefix+"'")
	return cmd
}
