package verify

import (
	"context"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/later-queue/later/internal/store"
)

// maxProblems limits the job problems that are listed for one queue. Further ones are only counted.
const maxProblems = 100

var pageBudget = store.Budget{Jobs: 2000, Bytes: 16 << 20}

// A queueScan reads one queue's jobs once.
type queueScan struct {
	reader   Reader
	queue    string
	progress func(jobs int)

	seed maphash.Seed
	keys map[uint64]keyState // by hash, as there may be millions

	scanned         store.Usage
	problems        []Problem
	omittedProblems int
	changed         bool
}

// A keyState says where the scan found the earlier jobs of a key.
type keyState struct{ inInbox, inKeyQueue bool }

func newQueueScan(r Reader, queue string, progress func(jobs int)) *queueScan {
	return &queueScan{reader: r, queue: queue, progress: progress, seed: maphash.MakeSeed(), keys: map[uint64]keyState{}}
}

func (scan *queueScan) countJobs() int { return scan.scanned.Pending + scan.scanned.Dead }

func (scan *queueScan) scanQueue(ctx context.Context) error {
	before, err := scan.readOverview(ctx)
	if err != nil {
		return err
	}
	if err := scan.scanSet(ctx, store.PendingJobs, before.Pending, &scan.scanned.Pending); err != nil {
		return err
	}
	if err := scan.scanSet(ctx, store.DeadJobs, before.Dead, &scan.scanned.Dead); err != nil {
		return err
	}
	after, err := scan.readOverview(ctx)
	if err != nil {
		return err
	}
	if scan.omittedProblems > 0 {
		scan.problems = append(scan.problems, Problem{Queue: scan.queue, Text: fmt.Sprintf("its jobs have %d more problems", scan.omittedProblems)})
	}
	scan.changed = before.Usage != after.Usage || before.Done != after.Done
	if !scan.changed && scan.scanned != before.Usage {
		scan.problems = append(scan.problems, Problem{Queue: scan.queue, Text: fmt.Sprintf(
			"it counts %d pending jobs, %d dead ones and %d bytes, but %d, %d and %d were read",
			before.Pending, before.Dead, before.Bytes, scan.scanned.Pending, scan.scanned.Dead, scan.scanned.Bytes)})
	}
	return nil
}

func (scan *queueScan) readOverview(ctx context.Context) (store.Overview, error) {
	all, err := scan.reader.ListQueues(ctx)
	if i := slices.IndexFunc(all, func(o store.Overview) bool { return o.Name == scan.queue }); i >= 0 {
		return all[i], err
	}
	return store.Overview{}, err
}

// scanSet checks the records of set, and stops once count exceeds expected: otherwise the
// scan of a busy queue might never end.
func (scan *queueScan) scanSet(ctx context.Context, set store.RecordSet, expected int, count *int) error {
	query := store.Query{Set: set, Budget: pageBudget, WithPayloads: true}
	for ctx.Err() == nil {
		records, err := scan.reader.ListJobs(ctx, scan.queue, query)
		if err != nil || len(records) == 0 {
			return err
		}
		for i := range records {
			scan.checkRecord(&records[i])
		}
		*count += len(records)
		scan.progress(scan.countJobs())
		if *count > expected {
			return nil
		}
		query.After = records[len(records)-1].Cursor
	}
	return ctx.Err()
}

func (scan *queueScan) checkRecord(r *store.Record) {
	scan.scanned.Bytes += int64(r.FullSize())
	if r.Damaged {
		scan.addProblem(r, "it fails its checksum, and will not be sent")
	}
	if r.State != store.Pending {
		return
	}
	scan.checkIndex(r)
	key := maphash.String(scan.seed, r.Key)
	earlier := scan.keys[key]
	switch {
	case !r.Parked && r.Delay == 0: // a delayed job is not ordered within its key until it is due
		scan.keys[key] = keyState{inInbox: true, inKeyQueue: earlier.inKeyQueue}
	case !r.Parked:
	case !r.InKeyQueue && r.Index == "":
		scan.addProblem(r, "it is parked where it would never be found")
	case r.InKeyQueue:
		scan.keys[key] = keyState{inInbox: earlier.inInbox, inKeyQueue: true}
		scan.checkKeyQueueOrder(r, earlier)
	}
}

// checkIndex checks that the job's index is one that package scheduler reads for its target.
func (scan *queueScan) checkIndex(r *store.Record) {
	if r.Index == "" || r.Index == store.DueIndex {
		return
	}
	kind, name, hasName := strings.Cut(r.Index, ":")
	switch {
	case hasName && (kind == "overflow" || kind == "overflow-retry"): // shared by any targets
	case !hasName || kind != "target" && kind != "retry":
		scan.addProblem(r, "it is parked in an index that is never read")
	case name != r.Target && !r.Damaged:
		scan.addProblem(r, "it is parked in the index of another target")
	}
}

func (scan *queueScan) checkKeyQueueOrder(r *store.Record, earlier keyState) {
	switch {
	case earlier.inInbox:
		scan.addProblem(r, "it is parked ahead of an older job of its key")
	case !earlier.inKeyQueue && r.Index == "":
		scan.addProblem(r, "it is the first of its key, and nothing would ever start it")
	case earlier.inKeyQueue && r.Index != "":
		scan.addProblem(r, "it could start before an older job of its key")
	}
}

func (scan *queueScan) addProblem(r *store.Record, text string) {
	if len(scan.problems) == maxProblems {
		scan.omittedProblems++
		return
	}
	scan.problems = append(scan.problems, Problem{Queue: scan.queue, Job: r.ID.String(), Text: text})
}
