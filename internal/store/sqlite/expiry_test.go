package sqlite

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
)

func TestExpiredOmitsDamagedJobs(t *testing.T) {
	s := mustOpen(t, createFormat1Store(t, 3, `UPDATE jobs SET ttl = 1 WHERE key = '1'; UPDATE jobs SET payload = x'00' WHERE key = '2'`))
	result, err := joinQueue(t.Context(), t, s).Poll(t.Context(), store.PollRequest{Commands: true, ExpiredBy: time.Now()})
	if len(result.Expired) != 1 || result.Expired[0].Key != "3" {
		t.Fatalf("got %+v, %v; expected only the intact job", result.Expired, err)
	}
}

func TestTTLBeyondUnixNanoRangeDoesNotExpire(t *testing.T) {
	s, now := mustOpen(t, t.TempDir()), time.Now()
	pushes := []store.Push{{Job: store.Job{Pushed: now, TTL: math.MaxInt64}}, {Job: store.Job{Pushed: now, TTL: 1}}}
	must(t, s.AppendJobs(t.Context(), "q", store.Limits{Pending: 9, Bytes: math.MaxInt}, pushes))
	result, err := joinQueue(t.Context(), t, s).Poll(t.Context(), store.PollRequest{Commands: true, ExpiredBy: now.Add(time.Hour)})
	if len(result.Expired) != 1 || result.Expired[0].ID != pushes[1].ID || !result.NextExpiry.After(now.AddDate(200, 0, 0)) {
		t.Fatalf("got %+v, %v; expected only the second job", result, err)
	}
}

// A query that sorts, or seeks by fewer columns, takes time in proportion to the backlog.
func TestPollQueriesSeekInIndexesWithoutSorting(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	for query, expected := range map[string]string{
		selectExpiring:   "jobs_expiring (<expr>=?)",
		selectAscending:  "parked_lists (queue=? AND list=? AND due>?)",
		selectDescending: "parked_lists (queue=? AND list=? AND due<?)",
	} {
		var plan, step string
		must(t, s.readers.forEachRow("EXPLAIN QUERY PLAN "+query, make(args, 5), []any{new(int), new(int), new(int), &step}, func() bool {
			plan += step + "\n"
			return true
		}))
		if !strings.Contains(plan, expected) || strings.Contains(plan, "TEMP B-TREE") {
			t.Errorf("the plan is\n%sexpected %q and no sort", plan, expected)
		}
	}
}
