package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

// A fakeStore has one queue "q", whose state a test sets directly.
type fakeStore struct {
	store.Store
	overview  store.Overview
	records   []store.Record
	commands  []store.Command
	readCount int
}

var oneHourAgo = time.Now().Add(-time.Hour).Round(0)

func newFakeStore(reports ...store.Report) (*fakeStore, Operator) {
	s := &fakeStore{overview: store.Overview{Name: "q", Shards: 4, Owned: 4, Reports: reports}}
	return s, &localOperator{stores: []store.Store{s}}
}

// addJob adds a job that waits for a retry. It has failed once a minute, with each of errorTexts.
func (s *fakeStore) addJob(target string, errorTexts ...string) *store.Record {
	seq := store.Seq(len(s.records) + 1)
	r := store.Record{
		Job: store.Job{ID: store.ID{Seq: seq}, Target: target, Pushed: oneHourAgo}, State: store.Pending, Cursor: store.PageCursor{Seq: seq},
		Parked: true, Index: "retry:" + target, Reason: store.ParkedForRetry,
	}
	for i, text := range errorTexts {
		r.Failures = append(r.Failures, store.Failure{At: oneHourAgo.Add(time.Duration(i+1) * time.Minute), Error: text})
	}
	s.records = append(s.records, r)
	s.overview.Pending++
	return &s.records[seq-1]
}

func (s *fakeStore) ListQueues(context.Context) ([]store.Overview, error) {
	return []store.Overview{s.overview}, nil
}

func (s *fakeStore) ListJobs(_ context.Context, _ string, query store.Query) (page []store.Record, _ error) {
	for _, r := range s.records[query.After.Seq:] {
		if len(page) < query.Budget.Jobs && (query.Set == store.PendingJobs || query.Set == store.FailingJobs && len(r.Failures) > 0) {
			r.QueuedBehind = min(r.QueuedBehind, query.MaxQueuedBehind)
			page = append(page, r)
		}
	}
	s.readCount += len(page)
	return page, nil
}

func (s *fakeStore) FindJob(_ context.Context, _ string, ref store.JobRef) (store.Record, error) {
	return s.records[ref.ID.Seq-1], nil
}

func (s *fakeStore) SubmitCommand(_ context.Context, _ string, command store.Command) error {
	s.commands = append(s.commands, command)
	return nil
}

func requireExplanation(t *testing.T, operator Operator, key string, health Health, kinds ...CauseKind) Explanation {
	t.Helper()
	e, err := operator.Why(t.Context(), "q", key)
	if err != nil || e.Queue.Health != health || !slices.EqualFunc(e.Causes, kinds, func(c Cause, k CauseKind) bool { return c.Kind == k }) {
		t.Fatalf("got %+v and error %v, expected health %s and causes %q", e, err, health, kinds)
	}
	return e
}

func newOutageReport(target string) store.Report {
	return store.Report{DownTargetCount: 1, Outages: []store.Outage{{Target: target, Since: oneHourAgo}}}
}

func TestWhyGroupsFailingJobsByError(t *testing.T) {
	s, operator := newFakeStore()
	s.addJob("shop", "order 1: status 500", "order 1: status 404")
	for i := range 30 {
		s.addJob(fmt.Sprint("https://ada:s3cret@host/", i%7), fmt.Sprintf("order %d: status 500", i))
	}
	blocking := s.addJob("https://ada:s3cret@host/6", "order 99: status 500")
	blocking.Key, blocking.QueuedBehind = "k", 12
	blocking.Metadata.FirstFailedAt = store.Instant(oneHourAgo.Add(time.Second).UnixNano())

	e := requireExplanation(t, operator, "", Failing, CauseJob, CauseJob)
	if expected := `In queue "q" 32 jobs keep failing, and 32 jobs are pending.`; e.Summary != expected || !e.Stuck {
		t.Errorf("got summary %q, expected %q", e.Summary, expected)
	}
	large, small := e.Causes[0], e.Causes[1]
	if g := large.Group; g.Error != "order …: status 500" || g.Count != 31 || g.More || g.Blocking != 1 || g.TargetCount != 7 ||
		len(g.Targets) != maxListedTargets || g.Targets[2] != "https://***@host/6" {
		t.Errorf("got group %+v", g)
	}
	if large.Job.ID != blocking.ID.String() || large.Job.Behind != 12 || large.Target != "" || !large.Since.Equal(oneHourAgo.Add(time.Second)) {
		t.Errorf("got cause %+v with job %+v", large, large.Job)
	}
	if small.Group.Error != "order 1: status 404" || small.Target != "shop" || !small.Since.Equal(oneHourAgo.Add(2*time.Minute)) {
		t.Errorf("got cause %+v with group %+v", small, small.Group)
	}
	if text, err := json.Marshal(e); err != nil || strings.Contains(string(text), "s3cret") {
		t.Errorf("got %s and error %v, expected masked targets", text, err)
	}

	// The filter also matches the earlier failure of the first job.
	fix := large.Fixes[0]
	if page, err := operator.Jobs(t.Context(), fix.Arg, Filter{State: State(fix.State), Error: fix.Error}); err != nil || len(page.Jobs) != 32 || fix.Error != "status 500" {
		t.Errorf("fix %+v lists %d jobs with error %v, expected 32", fix, len(page.Jobs), err)
	}
	if page, err := operator.Jobs(t.Context(), "q", Filter{Error: "STATUS 404"}); err != nil || len(page.Jobs) != 1 {
		t.Errorf("got %d jobs and error %v, expected 1", len(page.Jobs), err)
	}
}

func TestWhyBoundsSampleAndGroupCount(t *testing.T) {
	s, operator := newFakeStore()
	for i := range 3 * maxGroupedJobs {
		s.addJob("", "error "+string(rune('A'+i%20)))
	}
	e := requireExplanation(t, operator, "", Failing, append(slices.Repeat([]CauseKind{CauseJob}, maxErrorGroups), CauseMoreErrors)...)
	if s.readCount > maxGroupedJobs+20 {
		t.Errorf("read %d records, expected about %d", s.readCount, maxGroupedJobs)
	}
	for _, pair := range [][2]string{
		{e.Summary, "at least 2,000 jobs keep failing"},
		{e.Causes[0].Text, "At least 100 jobs fail with this error"},
		{e.Causes[maxErrorGroups].Text, "1,000 more jobs fail with 10 other errors"},
		{e.Causes[maxErrorGroups].Text, "lower bounds"},
	} {
		if !strings.Contains(pair[0], pair[1]) {
			t.Errorf("got %q, expected it to contain %q", pair[0], pair[1])
		}
	}
	if status, err := operator.Status(t.Context()); err != nil || status.Queues[0].Failing != maxCountedFailingJobs || !status.Queues[0].MoreFailing {
		t.Errorf("got status %+v and error %v", status, err)
	}
}

func TestWhySeparatesDownHangingAndFailing(t *testing.T) {
	const slow = "https://host/?token=s3cret"
	first := newOutageReport("dead")
	first.Hanging = []store.HangingTarget{{Target: slow, Since: oneHourAgo.Add(time.Minute), Running: 8}}
	second := store.Report{Hanging: []store.HangingTarget{{Target: slow, Since: oneHourAgo, Running: 3}, {Target: "dead", Since: oneHourAgo, Running: 1}}}
	s, operator := newFakeStore(first, first, second)
	s.addJob("dead", "503")
	s.addJob("shop", "422")
	running := s.addJob(slow)
	running.Key, running.Parked, running.Reason = "k", false, ""

	e := requireExplanation(t, operator, "", Down, CauseOutage, CauseHanging, CauseJob)
	if expected := `In queue "q" target "dead" is down, target "https://host/?token=***" is not answering, 1 job keeps failing, and 3 jobs are pending.`; e.Summary != expected {
		t.Errorf("got summary %q, expected %q", e.Summary, expected)
	}
	if h := e.Queue.Hanging; len(h) != 1 || h[0].Running != 8 || !h[0].Since.Equal(oneHourAgo) {
		t.Errorf("got hanging targets %+v", h)
	}
	requireExplanation(t, operator, "k", Down, CauseHanging, CauseBacklog)

	s.overview.Reports = []store.Report{{Hanging: first.Hanging}}
	requireExplanation(t, operator, "", Hanging, CauseHanging, CauseJob, CauseJob)
	s.overview.Owned = 0
	requireExplanation(t, operator, "", Unhandled, CauseUnhandled, CauseJob, CauseJob)
}

func TestFailedProbeIsNotCountedAsFailing(t *testing.T) {
	report := newOutageReport("listed")
	report.DownTargetCount = 2
	s, operator := newFakeStore(report)
	probe := s.addJob("unlisted", "503")
	probe.Reason, probe.Attempts = store.ParkedForTarget, 1
	requireExplanation(t, operator, "", Down, CauseOutage)

	// After the outage, a failed probe waits behind the backlog.
	s.overview.Reports, probe.Attempts = nil, 0
	requireExplanation(t, operator, "", Working, CauseBacklog)
}

func TestWaitReasonFollowsParkReason(t *testing.T) {
	future := time.Now().Add(time.Hour).Round(0)
	futureDue := store.Instant(future.UnixNano())
	for _, c := range []struct {
		reason        store.ParkReason
		target, index string
		due           store.Instant
		expected      Wait
	}{
		{store.ParkedForDelay, "", "due", futureDue, WaitDelay},
		{store.ParkedForDelay, "", "due", 1, WaitWorker},
		{store.ParkedForKey, "", "", 0, WaitKey},
		{store.ParkedForKey, "", "due", 1, WaitWorker},
		{store.ParkedForTarget, "", "overflow:1", futureDue, WaitTarget},
		{store.ParkedForRetry, "", "retry:", futureDue, WaitRetry},
		{store.ParkedForRetry, "", "retry:", 0, WaitRetryBudget},
		{store.ParkedForRetry, "dead", "retry:dead", 0, WaitTarget},
		{store.ParkedByCommand, "", "due", 1, WaitWorker},
		{store.ParkedRunning, "", "due", 1, WaitWorker},
		{store.ParkedForHandover, "", "due", futureDue, WaitHandover},
		{store.ParkedHeld, "", "due", store.Held, WaitOperator},
	} {
		s, operator := newFakeStore(newOutageReport("dead"))
		r := s.addJob(c.target)
		r.Reason, r.Index, r.Due = c.reason, c.index, c.due
		job, err := operator.Show(t.Context(), r.ID.String())
		if hasDueTime := c.expected == WaitDelay || c.expected == WaitRetry; err != nil || job.Waits != c.expected || job.NextTry.Equal(future) != hasDueTime {
			t.Errorf("%+v: got waits %q, next try %v and error %v", c, job.Waits, job.NextTry, err)
		}
	}
}

func TestRetryProbesDownTargetThroughOtherJobs(t *testing.T) {
	s, operator := newFakeStore(newOutageReport("dead"))
	s.addJob("dead", "crashed").Reason = store.ParkedHeld
	for i := range 2 * MaxLimit {
		s.addJob([]string{"dead", "shop"}[i%2], "error")
	}
	for range 2 * maxProbeCommands {
		s.addJob("dead").Reason = store.ParkedForDelay
		s.addJob("dead").Reason = store.ParkedForTarget
	}
	retryJob := func(index int) []store.Command {
		s.commands = nil
		if _, err := operator.Retry(t.Context(), s.records[index].ID.String()); err != nil {
			t.Fatal(err)
		}
		return s.commands
	}
	commands := retryJob(1)
	if len(commands) != 2*maxProbeCommands+1 || commands[0].ID != s.records[1].ID || commands[maxProbeCommands].ID.Seq < MaxLimit {
		t.Fatalf("got commands %v, expected %d: the retried job, and then a spread of the others", commands, 2*maxProbeCommands+1)
	}
	for _, command := range commands {
		if r := s.records[command.ID.Seq-1]; command.Kind != store.Retry || r.Target != "dead" || r.IsHeld() || r.Reason == store.ParkedForDelay {
			t.Errorf("got command %v for job %+v", command, r)
		}
	}
	if n := len(retryJob(2)); n != 1 {
		t.Errorf("got %d commands for a target that is not down, expected 1", n)
	}
	s.overview.Shards, s.overview.Owned = 1, 1
	if n := len(retryJob(1)); n != 1 {
		t.Errorf("got %d commands for a queue of one shard, expected 1", n)
	}
}
