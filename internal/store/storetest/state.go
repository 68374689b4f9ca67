package storetest

import (
	"slices"
	"strings"
	"time"

	"github.com/later-queue/later/internal/store"
)

var stateTests = []testCase{
	{"StatesPersistAcrossOwners", func(f *fixture) {
		o := f.acquireShard()
		o.assertStates()
		expires := f.now.Add(time.Hour)
		a := store.StateRecord{Name: "", Value: "007", Expires: expires}
		b := store.StateRecord{Name: "b'\"" + strings.Repeat("é", 500), Value: strings.Repeat("é", 512), Expires: expires}
		o.commitBatch(store.CommitBatch{States: []store.StateRecord{a, b}})
		o = f.restartOwner(o)
		o.assertStates(a, b)

		a.Value, a.Expires = "", expires.Add(time.Hour)
		o.commitBatch(store.CommitBatch{States: []store.StateRecord{a}})
		o.commitBatch(store.CommitBatch{Clock: 1})
		f.restartOwner(o).assertStates(a, b)

		assignments, err := f.store.JoinQueue(f.Context(), "other", store.JoinOptions{Profile: profile, OnError: func(error) {}})
		f.must(err)
		f.newOwner(<-assignments, func() {}).assertStates()
	}},

	{"CommitWithStatesDeletesExpiredOnes", func(f *fixture) {
		o := f.acquireShard()
		expiring := store.StateRecord{Name: "a", Value: "1", Expires: f.now.Add(time.Hour)}
		renewed := store.StateRecord{Name: "b", Value: "1", Expires: expiring.Expires}
		kept := store.StateRecord{Name: "c", Value: "1", Expires: f.now.Add(2 * time.Hour)}
		o.commitBatch(store.CommitBatch{States: []store.StateRecord{expiring, renewed, kept}})

		f.now = kept.Expires
		renewed.Expires = f.now.Add(time.Hour)
		o.commitBatch(store.CommitBatch{States: []store.StateRecord{renewed}})
		f.restartOwner(o).assertStates(renewed, kept)
	}},

	{"ReportWithOnlyHangingTargetsIsStored", func(f *fixture) {
		o := f.acquireShard()
		o.commitBatch(store.CommitBatch{Report: &store.Report{Hanging: []store.HangingTarget{{Target: "t", Since: f.now, Running: 2}}}})
		o = f.restartOwner(o)
		reports := f.readOverview().Reports
		if !o.HasReport || len(reports) != 1 || len(reports[0].Hanging) != 1 || reports[0].Hanging[0].Running != 2 || !reports[0].Hanging[0].Since.Equal(f.now) {
			f.Fatalf("HasReport is %v, and the reports are %+v", o.HasReport, reports)
		}
		o.commitBatch(store.CommitBatch{Report: new(store.Report)})
		if o = f.restartOwner(o); o.HasReport || len(f.readOverview().Reports) != 0 {
			f.Fatalf("after an empty report, HasReport is %v, and the overview is %+v", o.HasReport, f.readOverview())
		}
	}},
}

// assertStates checks the assignment's States against expected, which is sorted by name.
func (o *owner) assertStates(expected ...store.StateRecord) {
	o.Helper()
	actual := slices.SortedFunc(slices.Values(o.States), func(a, b store.StateRecord) int { return strings.Compare(a.Name, b.Name) })
	if !slices.EqualFunc(actual, expected, func(a, b store.StateRecord) bool {
		return a.Name == b.Name && a.Value == b.Value && a.Expires.Equal(b.Expires)
	}) {
		o.Fatalf("States is %+v, expected %+v", actual, expected)
	}
}
