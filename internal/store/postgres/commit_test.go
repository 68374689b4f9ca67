package postgres

import (
	"testing"

	"github.com/later-queue/later/internal/store"
)

func TestFindLongestRun(t *testing.T) {
	newCompletion := func(seq store.Seq, state store.State, attempts int) store.Completion {
		return store.Completion{Seq: seq, State: state, History: store.History{Attempts: attempts}}
	}
	newDone := func(seq store.Seq) store.Completion { return newCompletion(seq, store.Done, 1) }
	const proxied = 10 + maxRunGap
	for name, c := range map[string]struct {
		completions []store.Completion
		expected    completedRun
	}{
		"nothing":       {},
		"in any order":  {[]store.Completion{newDone(7), newDone(2), newDone(4), newDone(1)}, completedRun{1, 7, 4}},
		"still running": {[]store.Completion{newDone(1), newDone(4), newDone(7)}, completedRun{4, 7, 2}},
		"retried":       {[]store.Completion{newDone(1), newDone(2), newCompletion(4, store.Done, 2), newDone(7)}, completedRun{1, 2, 2}},
		"dead":          {[]store.Completion{newDone(1), newCompletion(2, store.Dead, 1), newDone(4), newDone(7)}, completedRun{4, 7, 2}},
		"far apart":     {[]store.Completion{newDone(7), newDone(proxied), newDone(proxied + 1)}, completedRun{proxied, proxied + 1, 2}},
		"not yet read":  {[]store.Completion{newDone(proxied + 1), newDone(proxied + 2)}, completedRun{proxied + 1, proxied + 1, 1}},
	} {
		if actual := findLongestRun([]store.Seq{1, 2, 4, 7, proxied, proxied + 1}, c.completions); actual != c.expected {
			t.Errorf("%s: got %v, expected %v", name, actual, c.expected)
		}
	}
}
