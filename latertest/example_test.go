package latertest_test

import (
	"context"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/latertest"
)

func testWelcomeMailDuringOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := latertest.New(t)
		welcome := later.Handle(box.Box, "welcome", func(context.Context, string) error { return nil })

		box.Outage("welcome", 3*time.Hour)
		if _, err := welcome.Push(t.Context(), "ada@example.com"); err != nil {
			t.Fatal(err)
		}
		box.Run(time.Hour)
		if job := latertest.Pushed[string](box, "welcome")[0]; job.State != later.Pending {
			t.Errorf("during the outage the job is %s", job.State)
		}
		box.RunUntilIdle()
		if job := latertest.Pushed[string](box, "welcome")[0]; job.State != later.Done {
			t.Errorf("after the outage the job is %s", job.State)
		}
	})
}

// In a _test.go file, name the function TestWelcomeMailDuringOutage and leave
// out the call of testing.Main.
func Example() {
	tests := []testing.InternalTest{{Name: "TestWelcomeMailDuringOutage", F: testWelcomeMailDuringOutage}}
	testing.Main(regexp.MatchString, tests, nil, nil)
}
