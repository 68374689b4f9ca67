package verify

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/store"
)

// A fakeReader has one queue of pending jobs. Each scan consumes the next of views.
type fakeReader struct {
	usage store.Usage
	views [][]store.Record
}

func (f *fakeReader) ListQueues(context.Context) ([]store.Overview, error) {
	return []store.Overview{{Name: "q", Usage: f.usage}}, nil
}

func (f *fakeReader) ListJobs(_ context.Context, _ string, query store.Query) ([]store.Record, error) {
	if query.Set != store.PendingJobs || query.After.Seq > 0 {
		return nil, nil
	}
	view := slices.Clone(f.views[0])
	f.views = f.views[1:]
	for i := range view {
		view[i].State, view[i].Cursor.Seq = store.Pending, store.Seq(i+1)
	}
	return view, nil
}

func TestCheckStoreReportsOnlyConfirmedProblems(t *testing.T) {
	var (
		inbox  = store.Record{}
		head   = store.Record{Parked: true, InKeyQueue: true, Index: store.DueIndex}
		behind = store.Record{Parked: true, InKeyQueue: true}
	)
	for _, c := range []struct {
		expected      string
		first, second []store.Record
		countError    int
	}{
		{first: []store.Record{head, behind, inbox}},
		{first: []store.Record{behind, behind}, second: []store.Record{head, behind}},
		{expected: "nothing would ever start it", first: []store.Record{behind}},
		{expected: "could start before", first: []store.Record{head, head}},
		{expected: "parked ahead", first: []store.Record{inbox, head}},
		{expected: "never be found", first: []store.Record{{Parked: true}}},
		{first: []store.Record{{Parked: true, Index: "target:"}, {Parked: true, Index: "retry:"}, {Parked: true, Index: "overflow:3"}, {Parked: true, Index: "overflow-retry:3"}}},
		{expected: "never read", first: []store.Record{{Parked: true, Index: "unknown:"}}},
		{expected: "never read", first: []store.Record{{Parked: true, Index: "target"}}},
		{expected: "another target", first: []store.Record{{Parked: true, Index: "retry:a"}}},
		{expected: "checksum", first: []store.Record{{Damaged: true}}},
		{expected: "it counts 2 pending jobs", first: []store.Record{inbox}, countError: 1},
	} {
		if c.second == nil {
			c.second = c.first
		}
		usage := store.Usage{Pending: len(c.first) + c.countError, Bytes: int64(len(c.first) * inbox.FullSize())}
		report, err := CheckStore(t.Context(), &fakeReader{usage, [][]store.Record{c.first, c.second}}, func(int, int) {})
		found := len(report.Problems) == 1 && strings.Contains(report.Problems[0].Text, c.expected)
		if err != nil || c.expected == "" && len(report.Problems) > 0 || c.expected != "" && !found {
			t.Errorf("got %+v, %v; expected problem %q", report, err, c.expected)
		}
	}
}
