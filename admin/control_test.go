package admin_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
)

func TestSkipAppliesWithoutHandler(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		bad := f.pushJob("bad", later.Key("k"))
		f.pushJob("good", later.Key("k"))
		f.reopenBox(false)
		unread := f.pushJob("unread", later.Key("k"))
		f.assertCauses("", admin.Unhandled, admin.CauseUnhandled, admin.CauseJob)
		f.assertSkip(bad, true)
		f.assertSkip(unread, true)
		f.assertSent()
		f.reopenBox(true)
		f.assertSent("good")
	})
}

func TestPauseSurvivesRestartAndKeepsOrder(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		admintest.Must(f.operator.Pause(f.Context(), "q"))
		synctest.Wait()
		f.pushJob("a", later.Key("k"))
		f.pushJob("b", later.Key("k"))
		closeStart := time.Now()
		f.reopenBox(true)
		if time.Since(closeStart) > time.Second {
			f.Fatalf("closing a paused queue took %v", time.Since(closeStart))
		}
		f.assertSent()
		f.assertCauses("", admin.Paused, admin.CausePaused)
		admintest.Must(f.operator.Resume(f.Context(), "q"))
		f.assertSent("a", "b")
	})
}

func TestSkipOfRunningJobWaitsForAttemptToEnd(t *testing.T) {
	for _, text := range []string{"slow", "hangs"} {
		runWithFixture(t, func(f *fixture) {
			id := f.pushJob(text, later.Key("k"))
			f.pushJob("next", later.Key("k"))
			f.assertSkip(id, false)
			f.assertSent()
			time.Sleep(time.Minute)
			f.assertSent("next")
			close(f.release)
			synctest.Wait()
			if job := admintest.Must(f.operator.Show(f.Context(), id)); job.State != admin.StateSkipped {
				f.Fatalf("got job %+v, expected it to be skipped", job)
			}
		})
	}
}

func TestRetryEndsDelayOfInboxJob(t *testing.T) {
	delay := later.After(time.Hour)
	runWithFixture(t, func(f *fixture) {
		f.reopenBox(false)
		id := f.pushJob("retried", delay, later.Key("k"))
		f.pushJob("delayed", delay, later.Key("k"))
		admintest.Must(f.operator.Retry(f.Context(), id))
		f.reopenBox(true)
		f.assertSent("retried")
	})
	runWithFixture(t, func(f *fixture) {
		admintest.Must(f.operator.Pause(f.Context(), "q"))
		synctest.Wait()
		admintest.Must(f.operator.Retry(f.Context(), f.pushJob("retried", delay)))
		f.assertSkip(f.pushJob("skipped", delay), true)
		admintest.Must(f.operator.Resume(f.Context(), "q"))
		f.assertSent("retried")
	})
}

func TestRetryResultReportsJobStillQueued(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		defer close(f.release)
		f.pushJob("hangs", later.Key("k"))
		for _, delay := range []time.Duration{0, time.Hour} {
			id := f.pushJob("behind", later.Key("k"), later.After(delay))
			if r := admintest.Must(f.operator.Retry(f.Context(), id)); !strings.Contains(r.Text, "its turn") {
				f.Errorf("delay %v: got text %q", delay, r.Text)
			}
		}
	})
}
