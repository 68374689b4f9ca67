// Package testserver starts real servers for tests, on loopback.
package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

// skipReportVariable is the environment variable with the path of the file in
// which "make test" collects the full-tier tests that could not run.
const skipReportVariable = "LATER_TEST_LEFT_OUT"

// RequireProgram returns the path of program, and implies [testutil.RequireFullTier].
// If program is not installed, it skips the test and reports that to "make test",
// or in CI fails the test.
func RequireProgram(tb testing.TB, program string) string {
	tb.Helper()
	testutil.RequireFullTier(tb)
	path, err := exec.LookPath(program)
	if err != nil {
		skipOrFail(tb, program, program+` is not installed; "make test" installs it`)
	}
	return path
}

// RequireRoot is like [RequireProgram] for a test that must run as root, to
// mount file systems or to act as another user.
func RequireRoot(tb testing.TB) {
	tb.Helper()
	testutil.RequireFullTier(tb)
	if os.Geteuid() != 0 {
		skipOrFail(tb, "root", "only root can run this test")
	}
}

// skipOrFail handles a missing requirement. It must be called only in the full
// tier, since a skip in the quick tier is expected and is not reported.
func skipOrFail(tb testing.TB, requirement, reason string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("no full-tier test may be skipped in CI: %s", reason)
	}
	if report, err := os.OpenFile(os.Getenv(skipReportVariable), os.O_APPEND|os.O_WRONLY, 0); err == nil {
		_, _ = fmt.Fprintf(report, "%s (needs %s)\n", tb.Name(), requirement)
		_ = report.Close()
	}
	tb.Skipf("%s", reason)
}
