package sqlite

import (
	"slices"
	"testing"

	"github.com/later-queue/later/internal/store/groupcommit"
)

func TestWriterSplitsLargeRequestsAndPrioritizesSmallOnes(t *testing.T) {
	const huge, large, small = 8 * groupcommit.MaxBatchBytes, groupcommit.MaxBatchBytes / 2, 256
	w := newWriter(t.TempDir(), nil, nil)
	for _, bytes := range []int{huge, large, large, large, small, 0} {
		w.waiting.Enqueue(&request{payloadBytes: bytes})
	}
	for _, expected := range [][]int{{huge, small, 0}, {large, large}, {large}} {
		var sizes []int
		for _, r := range w.takeBatch() {
			sizes = append(sizes, r.payloadBytes)
		}
		if !slices.Equal(sizes, expected) {
			t.Fatalf("got a batch of sizes %v, expected %v", sizes, expected)
		}
		if woken := len(w.wake) > 0; woken != (w.waiting.Len() > 0) {
			t.Fatalf("%d requests are left, and the writer is woken: %t", w.waiting.Len(), woken)
		} else if woken {
			<-w.wake
		}
	}
}
