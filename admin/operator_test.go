package admin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/admintest"
)

func TestBlockedKeyIsExplainedAndSkipped(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		k := later.Key("k")
		pushed := time.Now()
		bad, second := f.pushJob("bad", k), f.pushJob("second", k)
		f.pushJob("third", k)
		time.Sleep(time.Minute)

		for _, key := range []string{"", "k"} {
			c := f.assertCauses(key, admin.Failing, admin.CauseJob)[0]
			if c.Job.ID != bad || c.Job.Behind != 2 || !c.Since.Equal(pushed) || !c.NextTry.After(time.Now()) ||
				c.Last.Error != `Post "https://***@host/?key=***": no` || !strings.Contains(c.Text, `blocks key "k", with 2 jobs behind it`) {
				f.Fatalf("the cause is %+v, of %+v", c, c.Job)
			}
		}
		f.assertCauses("other", admin.Failing)
		if _, err := f.operator.Retry(f.Context(), second); !errors.Is(err, admin.ErrState) {
			f.Fatalf("retry of a job behind another in its key queue: got %v, expected ErrState", err)
		}

		f.assertSkip(second, true)
		f.assertSent()
		f.assertSkip(bad, true)
		f.assertSent("third")
		f.assertCauses("", admin.Idle, admin.CauseDead)
		if n := admintest.Must(f.queue.ReplayAll(f.Context())); n != 0 {
			f.Fatalf("ReplayAll replayed %d skipped jobs", n)
		}
		admintest.Must(f.operator.Retry(f.Context(), second))
		f.assertSent("third", "second")
	})
}

func TestBehindCountLimitIsSharedByKeyQueues(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		first := f.pushJob("bad", later.Key("long"))
		admintest.Must(f.queue.PushMany(f.Context(), make([]string, 700), later.Key("long")))
		f.pushJob("also bad", later.Key("short"))
		f.pushJob("next", later.Key("short"))
		time.Sleep(time.Minute)
		causes := f.assertCauses("", admin.Failing, admin.CauseJob, admin.CauseJob)
		jobs := admintest.Must(f.operator.Jobs(f.Context(), "q", admin.Filter{State: admin.StateFailing})).Jobs
		jobs = append(jobs, *causes[0].Job, *causes[1].Job, admintest.Must(f.operator.Show(f.Context(), first)))
		for i, expected := range []string{"500 true", "1 false", "500 true", "1 false", "700 false"} {
			if actual := fmt.Sprint(jobs[i].Behind, jobs[i].MoreBehind); actual != expected {
				f.Errorf("count %d is %s, expected %s", i, actual, expected)
			}
		}
	})
}

func TestOutageIsExplainedAndRetryProbesImmediately(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		since := time.Now()
		first := f.pushJob("down", later.Key("k"), later.Target("shop"))
		f.pushJob("next", later.Key("k"), later.Target("shop"))
		time.Sleep(time.Minute)
		c := f.assertCauses("", admin.Down, admin.CauseOutage)[0]
		if c.Target != "shop" || !c.Since.Equal(since) || c.Last.Error != "503" || !c.NextTry.Equal(since.Add(time.Hour)) {
			f.Fatalf("the cause is %+v", c)
		}
		f.makeJobsSucceed()
		admintest.Must(f.operator.Retry(f.Context(), first))
		f.assertSent("down", "next")
		f.pushJob("slow")
		f.assertCauses("", admin.Working)
	})
}

func TestStatusOldestIgnoresDelayedJobs(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		for range 20 {
			f.pushJob("later", later.After(24*time.Hour))
		}
		time.Sleep(testutil.SelectByTier(time.Minute, time.Hour))
		pushed := time.Now()
		f.pushJob("slow")
		if q := admintest.Must(f.operator.Status(f.Context())).Queues[0]; !q.Oldest.Equal(pushed) || q.Pending != 21 {
			f.Fatalf("the queue is %+v", q)
		}
	})
}

func TestJobsPaginationReturnsEveryJobOnce(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		var expected []string
		for i := range 30 {
			if id := f.pushJob("fatal", later.Key(fmt.Sprint(i%3))); i%3 == 1 {
				expected = append(expected, id)
			}
		}
		var actual []string
		for filter := (admin.Filter{State: admin.StateDead, Key: "1", Limit: 2, Scan: 4}); ; {
			page := admintest.Must(f.operator.Jobs(f.Context(), "q", filter))
			for _, job := range page.Jobs {
				actual = append(actual, job.ID)
			}
			if filter.After = page.Next; page.Next == "" {
				break
			}
		}
		if n := admintest.Must(f.operator.Purge(f.Context(), "q", actual)).Jobs; !slices.Equal(actual, expected) || n != 10 {
			f.Fatalf("found %q and purged %d, expected %q", actual, n, expected)
		}
	})
}

func TestShowMasksSecrets(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		raw := later.Producer[[]byte](f.box, "raw")
		for payload, expected := range map[string]string{
			"http1 POST /a?k=s3cret\nContent-Type: text/plain\nX-Own: s3cret\n\n{\"password\":\"s3cret\"}": "POST /a?k=***\nContent-Type: text/plain\nX-Own: ***\n\n{\"password\":\"***\"}",
			"mail1\na@x\nb@y\nSubject: Hi\r\nX-Key: s3cret\r\n\r\ns3cret":                                  "Mail for b@y\nSubject: Hi\n\n(a body of 6 bytes, which is not shown)",
			"\x00\xff": "00ff",
		} {
			id := admintest.Must(raw.Push(f.Context(), []byte(payload)))
			if actual := admintest.Must(f.operator.Show(f.Context(), string(id))).Payload.Text; actual != expected {
				f.Errorf("got %q, expected %q", actual, expected)
			}
		}
	})
}

func TestOperatorReturnsSentinelErrors(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		done := f.pushJob("ok")
		_, noQueue := f.operator.Pause(f.Context(), "typo")
		_, noJob := f.operator.Skip(f.Context(), strings.Repeat("0", 32))
		_, noID := f.operator.Show(f.Context(), "typo")
		_, ended := f.operator.Skip(f.Context(), done)
		_, noState := f.operator.Jobs(f.Context(), "q", admin.Filter{State: "typo"})
		expected := []error{admin.ErrNoQueue, later.ErrNotFound, later.ErrInvalid, admin.ErrState, later.ErrInvalid}
		if actual := []error{noQueue, noJob, noID, ended, noState}; !slices.EqualFunc(actual, expected, errors.Is) {
			f.Fatalf("got %q, expected %q", actual, expected)
		}
		if n := len(admintest.Must(f.operator.Status(f.Context())).Queues); n != 1 {
			f.Fatalf("got %d queues, expected 1", n)
		}
	})
}

func TestWhyReportsFullQueueAsStuck(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.reopenBox(false)
		f.queue = later.Handle(f.box, "q", f.handleJob, later.Capacity(1))
		f.pushJob("slow")
		if e := admintest.Must(f.operator.Why(f.Context(), "q", "")); !e.Stuck || !strings.Contains(e.Summary, "is full") {
			f.Errorf("got summary %q", e.Summary)
		}
	})
}
