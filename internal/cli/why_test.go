package cli

import (
	"bufio"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/terminal"
	"github.com/later-queue/later/internal/testutil/admintest"
)

func TestStatusAndWhySeparateDownFailingAndHanging(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := admintest.Must(later.Open(t.TempDir(), admintest.DiscardLogs, later.Grace(0)))
		defer func() { _ = box.Close() }() // the error only reports unfinished jobs
		admintest.StartProblemQueues(t, box)
		time.Sleep(10 * time.Second)

		var output strings.Builder
		s := &Session{operator: admin.New(box), stdout: bufio.NewWriter(&output), console: terminal.NewConsole(os.Stdin, os.Stderr)}
		assertOutput := func(err error, expectedTexts ...string) {
			t.Helper()
			if flushErr := s.flush(); err != nil || flushErr != nil {
				t.Fatal(err, flushErr)
			}
			actual := strings.Join(strings.Fields(output.String()), " ")
			for _, expected := range expectedTexts {
				if !strings.Contains(actual, expected) {
					t.Errorf("expected %q in the output:\n%s", expected, &output)
				}
			}
			if output.Reset(); strings.Contains(actual, "s3cret") {
				t.Error("the output has a secret")
			}
		}
		assertOutput(s.RunStatus(t.Context(), "", false),
			"down down 5 10s 0 0 1 target down failing failing 40 10s 0 0 40 jobs failing hanging hanging 4 10s 0 0 1 target hanging")
		assertOutput(s.RunWhy(t.Context(), "down", "", false), `target "bank" is down, and 5 jobs are pending`, "503 Service Unavailable", "later retry ")
		assertOutput(s.RunWhy(t.Context(), "failing", "", false),
			`In queue "failing" 40 jobs keep failing, and`,
			"* 30 jobs fail with this error", `Error: order …: Post "…": status 500 Targets: shop-0, shop-1, shop-2 Since: 10s ago`,
			"* 10 jobs fail with this error", "later jobs failing --state failing --error 'status 404'", "later show ")
		assertOutput(s.RunWhy(t.Context(), "hanging", "", false),
			`target "crm" is not answering`, "with 4 attempts running", "Since: 10s ago", "later jobs hanging --target crm")
		assertOutput(s.RunJobs(t.Context(), "failing", ListOptions{State: "failing", Filter: Filter{Error: "status 404"}}), "order 0:", "order 36:")
	})
}
