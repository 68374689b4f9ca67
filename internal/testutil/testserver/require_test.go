package testserver

import (
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

// A recordingTB records whether a test was skipped or failed.
type recordingTB struct {
	testing.TB
	outcome string
}

func (r *recordingTB) Name() string          { return "TestExample" }
func (r *recordingTB) Skip(...any)           { r.exitWith("skipped") }
func (r *recordingTB) Skipf(string, ...any)  { r.exitWith("skipped") }
func (r *recordingTB) Fatalf(string, ...any) { r.exitWith("failed") }

func (r *recordingTB) exitWith(outcome string) {
	r.outcome = outcome
	runtime.Goexit()
}

func TestRequireProgramHandlesMissingProgramByTier(t *testing.T) {
	for _, test := range []struct{ name, fullTier, ci, expectedOutcome, expectedReport string }{
		{"quick tier", "", "", "skipped", ""},
		{"quick tier in CI", "", "true", "skipped", ""},
		{"full tier", "1", "", "skipped", "TestExample (needs missing-program)\n"},
		{"full tier in CI", "1", "true", "failed", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			reportPath := filepath.Join(t.TempDir(), "report")
			if err := os.WriteFile(reportPath, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			t.Setenv(skipReportVariable, reportPath)
			t.Setenv(testutil.FullTierVariable, test.fullTier)
			t.Setenv("CI", test.ci)

			recorder := &recordingTB{TB: t}
			var group sync.WaitGroup
			group.Go(func() { RequireProgram(recorder, "missing-program") })
			group.Wait()

			report, err := os.ReadFile(reportPath)
			if err != nil || recorder.outcome != test.expectedOutcome || string(report) != test.expectedReport {
				t.Errorf("got %q with report %q, %v, expected %q with report %q",
					recorder.outcome, report, err, test.expectedOutcome, test.expectedReport)
			}
		})
	}
}
