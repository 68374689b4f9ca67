//go:build unix

package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

// A cliRunner runs operator commands in dir.
type cliRunner struct {
	t     *testing.T
	dir   string
	flags []string // added to each command
}

// A commandResult is the output and exit code of a command.
type commandResult struct {
	stdout, stderr string
	exitCode       int
}

func (r commandResult) combinedOutput() string { return r.stdout + r.stderr }

func (r cliRunner) newCommand(args ...string) *exec.Cmd {
	return newCommand(r.t, r.dir, slices.Concat(args, r.flags)...)
}

func (r cliRunner) runCommand(cmd *exec.Cmd) commandResult {
	r.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		r.t.Fatal(err)
	}
	return commandResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// runExpectingCode runs a command, checks its exit code, and returns its stdout and stderr.
func (r cliRunner) runExpectingCode(expectedCode int, args ...string) string {
	r.t.Helper()
	return r.runWithInput("", expectedCode, args...).combinedOutput()
}

func (r cliRunner) runWithInput(input string, expectedCode int, args ...string) commandResult {
	r.t.Helper()
	cmd := r.newCommand(args...)
	cmd.Stdin = strings.NewReader(input)
	actual := r.runCommand(cmd)
	if actual.exitCode != expectedCode {
		r.t.Fatalf("later %q: exit code %d, expected %d:\n%s", args, actual.exitCode, expectedCode, actual.combinedOutput())
	}
	return actual
}

// runSuggestedCommand runs in bash the first line of output that starts with "later" and verb.
func (r cliRunner) runSuggestedCommand(output, verb string) string {
	r.t.Helper()
	for line := range strings.Lines(output) {
		if strings.HasPrefix(strings.TrimSpace(line), "later "+verb+" ") {
			shell := testutil.NewCommand(r.t, "bash", "-c", line)
			shell.Dir, shell.Env = r.dir, slices.Concat(r.newCommand().Env, []string{"PATH=" + filepath.Dir(binaryPath)})
			actual := r.runCommand(shell)
			if actual.exitCode != 0 {
				r.t.Fatalf("%s: exit code %d:\n%s", line, actual.exitCode, actual.combinedOutput())
			}
			return actual.stdout
		}
	}
	r.t.Fatalf("no \"later %s\" is suggested in:\n%s", verb, output)
	return ""
}

func runJSONCommand[T any](r cliRunner, args ...string) (result T) {
	r.t.Helper()
	stdout := r.runWithInput("", 0, append(args, "--json")...).stdout
	if err := json.Unmarshal([]byte(stdout), &result); err != nil {
		r.t.Fatalf("later %q: %v:\n%s", args, err, stdout)
	}
	return result
}

func (r cliRunner) listJobs(args ...string) []admin.Job {
	r.t.Helper()
	return runJSONCommand[admin.Page](r, append([]string{"jobs", "--all"}, args...)...).Jobs
}

func (r cliRunner) waitUntil(description string, condition func() bool) {
	r.t.Helper()
	if !testutil.PollUntil(testutil.WaitTimeout, condition) {
		r.t.Fatalf("timed out after %v waiting for %s:\n%s", testutil.WaitTimeout, description, r.runExpectingCode(0, "status"))
	}
}
