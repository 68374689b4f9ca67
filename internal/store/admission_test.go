package store_test

import (
	"errors"
	"testing"

	"github.com/later-queue/later/internal/store"
)

func TestAdmitPushesKeepsLastTenthForOtherTargets(t *testing.T) {
	errRead := errors.New("cannot read the target's usage")
	limits := store.Limits{Pending: 100, Bytes: 1 << 30}
	for name, c := range map[string]struct {
		pending, targetPending int
		targets                []string
		token                  string
		readErr, expected      error
		expectedReads          int
	}{
		"before the last tenth":  {pending: 89, targetPending: 89, targets: []string{"t"}},
		"no target":              {pending: 95, targets: []string{""}},
		"duplicate":              {pending: 95, targetPending: 95, targets: []string{"t"}, token: "used"},
		"target holds a tenth":   {pending: 90, targetPending: 10, targets: []string{"t"}, expectedReads: 1},
		"target holds more":      {pending: 90, targetPending: 11, targets: []string{"t"}, expected: store.ErrFull, expectedReads: 1},
		"batch passes the share": {pending: 90, targetPending: 9, targets: []string{"t", "t", "t"}, expected: store.ErrFull, expectedReads: 1},
		"read fails":             {pending: 90, targets: []string{"t"}, readErr: errRead, expected: errRead, expectedReads: 1},
	} {
		var pushes []store.Push
		for _, target := range c.targets {
			pushes = append(pushes, store.Push{Job: store.Job{Target: target, Token: c.token}})
		}
		state, readCount := store.AdmissionState{Usage: store.Usage{Pending: c.pending}}, 0
		next, err := store.AdmitPushes(state, 1, limits, map[string]store.TokenRecord{"used": {}}, pushes, func(string) (store.Usage, error) {
			readCount++
			return store.Usage{Pending: c.targetPending}, c.readErr
		})
		if !errors.Is(err, c.expected) || readCount != c.expectedReads || err != nil && next != state {
			t.Errorf("%s: got %+v, %v after %d reads; expected %v after %d", name, next, err, readCount, c.expected, c.expectedReads)
		}
	}
}
