package compatibility

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
)

// listContents returns one line for each queue and job in the store. The labels are those
// of the listings in testdata, and so do not follow the field names of package store.
func listContents(t *testing.T, box *later.Box) (lines []string) {
	s := bridge.GetStore(box)
	for _, q := range must(s.ListQueues(t.Context())) {
		lines = append(lines, fmt.Sprintf("%q queue: format=%q paused=%t pending=%d dead=%d done=%d bytes=%d orders=%d",
			q.Name, q.Profile.Format, q.Paused, q.Pending, q.Dead, q.Done, q.Bytes, q.PendingCommands))
		for _, set := range []store.RecordSet{store.PendingJobs, store.DeadJobs, store.Receipts} {
			all := store.Query{Set: set, WithPayloads: true, Budget: store.Budget{Jobs: 1000, Bytes: 1 << 20}}
			for _, r := range must(s.ListJobs(t.Context(), q.Name, all)) {
				lines = append(lines, fmt.Sprintf("%q %s", q.Name, formatRecord(&r)))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func formatRecord(r *store.Record) string {
	formatTime := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	line := fmt.Sprintf("%v %s token=%q key=%q pushed=%s ended=%s attempts=%d", r.ID, r.State, r.Token, r.Key, formatTime(r.Pushed), formatTime(r.CompletedAt), r.Attempts)
	if r.IsReceipt {
		return line + " receipt"
	}
	line += fmt.Sprintf(" target=%q delay=%v ttl=%v lined=%t list=%q due=%d damaged=%t payload=%q",
		r.Target, r.Delay, r.TTL, r.InKeyQueue, r.Index, r.Due, r.Damaged, r.Payload)
	for _, f := range r.Failures {
		line += fmt.Sprintf(" failure=%s,%q", formatTime(f.At), f.Error)
	}
	return line
}
