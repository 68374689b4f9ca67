package sqlite

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/store"
)

func assertTargetUsage(t *testing.T, s *Store, target string, expected store.Usage) {
	t.Helper()
	var actual store.Usage
	must(t, s.writer.write(t.Context(), "q", func(q *txQueue) (_, err error) {
		actual, err = q.readTargetUsage(target)
		return nil, err
	}))
	if actual != expected {
		t.Fatalf("the usage of target %q is %+v, expected %+v", target, actual, expected)
	}
}

func TestTargetUsageIsConsistentAcrossAlternatingWriters(t *testing.T) {
	dir := t.TempDir()
	stores := []*Store{mustOpen(t, dir), mustOpen(t, dir)}
	shard := joinQueue(t.Context(), t, stores[0])
	rng := rand.New(rand.NewPCG(1, 1))
	expected := map[string]store.Usage{}
	for step := range 4 * maxUncountedJobs {
		job := store.Job{Target: fmt.Sprint(rng.IntN(3)), Payload: make([]byte, rng.IntN(9))}
		must(t, stores[rng.IntN(2)].AppendJobs(t.Context(), "q", store.Limits{Pending: math.MaxInt, Bytes: math.MaxInt}, []store.Push{{Job: job}}))
		expected[job.Target] = expected[job.Target].Add(store.Usage{Pending: 1, Bytes: int64(job.Size())})
		assertTargetUsage(t, stores[rng.IntN(2)], job.Target, expected[job.Target])
		if (step+1)%(2*maxUncountedJobs) != 0 {
			continue
		}
		assertStoreSound(t, dir)
		batch := store.CommitBatch{CommitSequence: int64(step)}
		for len(batch.Completions) < 2*maxUncountedJobs {
			result, err := shard.Poll(t.Context(), store.PollRequest{Inbox: store.Budget{Jobs: 100, Bytes: math.MaxInt}})
			must(t, err)
			for _, e := range result.Inbox {
				batch.Completions = append(batch.Completions, store.Completion{Seq: e.Seq, State: store.Done, Size: e.Size()})
			}
		}
		must(t, shard.Commit(t.Context(), batch))
		clear(expected)
		assertQueryResult(t, dir, `SELECT count(*) FROM target_usage`, 0)
	}
}

func TestCheckReportsWrongTargetCounters(t *testing.T) {
	for _, script := range []string{
		`UPDATE target_usage SET pending = pending + 1 WHERE target = '0'`,
		`UPDATE target_usage SET bytes = 0 WHERE target = '0'`,
		`DELETE FROM target_usage WHERE target = '0'`,
		`INSERT INTO target_usage VALUES (1, 'unknown', 1, 256)`,
	} {
		dir := createFormat1Store(t, 5, "")
		must(t, openAndClose(dir, embeddedMigrations()))
		mustExec(t, openSQLClient(t, dir), script)
		if problems := checkStore(t, dir); len(problems) != 1 || !strings.Contains(problems[0], "targets whose counters differ") {
			t.Errorf("after %q the check found %q", script, problems)
		}
	}
}

func TestReplicaCountsTargetUsage(t *testing.T) {
	replica, _, err := OpenReplica(t.TempDir())
	must(t, err)
	defer func() { must(t, replica.Close()) }()
	newAppend := func(position int64) *AppendOp {
		return &AppendOp{Push: store.Push{Job: store.Job{ID: store.ID{Origin: 1, Seq: SeqAtPosition(position)}, Target: "t"}}}
	}
	first := newAppend(0)
	size := first.Push.Size()
	for position, step := range []struct {
		operation Operation
		pending   int
	}{
		{first, 1},
		{newAppend(1), 2},
		{&CommitOp{Batch: store.CommitBatch{Completions: []store.Completion{{Seq: first.Push.ID.Seq, State: store.Dead, Size: size}}}}, 1},
		{&ResolveDeadLettersOp{IDs: []store.ID{first.Push.ID}, Resolution: store.Resolution{Replay: true}}, 2},
	} {
		must(t, replica.Apply([]Mutation{{Position: int64(position), Operation: step.operation}}, nil))
		if usage, err := replica.ReadTargetUsage("t"); usage != (store.Usage{Pending: step.pending, Bytes: int64(step.pending * size)}) {
			t.Fatalf("after %T the usage is %+v, %v; expected %d jobs", step.operation, usage, err, step.pending)
		}
	}
}
