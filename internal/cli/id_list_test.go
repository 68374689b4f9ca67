package cli

import (
	"math"
	"slices"
	"testing"

	"github.com/later-queue/later/internal/store"
)

func TestIDListRoundTripsInOrderAndIsCompact(t *testing.T) {
	ids := []store.ID{{Origin: math.MaxInt64, Seq: math.MaxInt64}, {Origin: math.MinInt64, Seq: 1}}
	for i := range store.Seq(10_000) {
		ids = append(ids, store.ID{Origin: -7, Seq: 1<<47 + i})
	}
	var list idList
	var expected, actual []string
	for _, id := range ids {
		list.add(id)
		expected = append(expected, id.String())
	}
	for chunk := range list.iterateChunks(1000) {
		if actual = append(actual, chunk...); len(chunk) > 1000 {
			t.Fatalf("got a chunk of %d IDs, expected at most 1000", len(chunk))
		}
	}
	if !slices.Equal(actual, expected) || len(list.packed) > 3*len(ids) {
		t.Fatalf("decoded %d of %d IDs from %d bytes, starting with %v", len(actual), len(expected), len(list.packed), actual[:3])
	}
}
