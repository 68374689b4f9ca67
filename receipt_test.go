package later_test

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/testutil"
)

func TestReceiptRecordsCompletionUntilItExpires(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		q := later.Handle(open(t), "q", func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		}, later.KeepReceipts(time.Minute))
		id := mustPush(t, q, 1, later.Once("t"))
		assertEqual(t, "state", mustFind(t, q, id).State, later.Pending)

		advanceTime(time.Minute)
		receipt, err := q.FindToken(t.Context(), "t")
		if err != nil || receipt.ID != id || receipt.State != later.Done || receipt.Attempts != 1 || receipt.Ended.Sub(receipt.Pushed) != time.Second {
			t.Fatalf("got %+v, %v", receipt, err)
		}
		assertEqual(t, "a repeat within the retention period", mustPush(t, q, 2, later.Once("t")), id)

		advanceTime(9 * time.Second)
		_, err = q.Find(t.Context(), id)
		assertError(t, err, later.ErrNotFound, "no such job")
		if mustPush(t, q, 3, later.Once("t")) == id {
			t.Fatal("the token is still in use after the retention period")
		}
		advanceTime(time.Second)
	})
}

func TestOnceDeduplicatesAcrossRacesCompletionAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		var handled recorder[int]
		var ids recorder[later.ID]
		for range 2 {
			boxes := []*later.Box{openBox(t, dir), openBox(t, dir)}
			var producers sync.WaitGroup
			for _, box := range boxes {
				q := later.Handle(box, "q", handled.handle)
				for range 16 {
					producers.Go(func() {
						id, _ := q.Push(t.Context(), 1, later.Once("welcome/ada"))
						ids.add(id)
					})
				}
			}
			producers.Wait()
			advanceTime(time.Second)
			closeWithoutDrain(boxes[0])
			closeWithoutDrain(boxes[1])
		}
		assertSlice(t, handled.snapshot(), 1)
		all := ids.snapshot()
		for _, id := range all {
			if id == "" || id != all[0] {
				t.Fatalf("got IDs %q and %q", all[0], id)
			}
		}
	})
}

func TestOnceRefusesDifferentFingerprint(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		q := later.Handle(open(t), "q", noopHandler[int])
		id := mustPush(t, q, 1, later.Once("t"), later.Fingerprint([]byte{1}))
		synctest.Wait()
		assertEqual(t, "a repeat", mustPush(t, q, 1, later.Once("t"), later.Fingerprint([]byte{1})), id)
		_, err := q.Push(t.Context(), 2, later.Once("t"), later.Fingerprint([]byte{2}))
		assertError(t, err, later.ErrConflict, string(id))
	})
}

func TestDiskUsageIsBoundedUnderSteadyLoad(t *testing.T) {
	testutil.RequireFullTier(t)
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		token := 0
		sizeAfter := func(seconds int) int64 {
			box := openBox(t, dir, later.NoSync())
			q := later.Handle(box, "q", noopHandler[int], later.KeepReceipts(10*time.Second))
			for range seconds {
				items := make([]later.Item[int], 100)
				for i := range items {
					token++
					items[i].Options = []later.PushOption{later.Once(strconv.Itoa(1e6 + token))}
				}
				_, err := q.PushEach(t.Context(), items)
				assertEqual(t, "PushEach", err, nil)
				advanceTime(time.Second)
			}
			assertEqual(t, "Close", box.Close(), nil)
			info, err := os.Stat(filepath.Join(dir, "later.db"))
			assertEqual(t, "Stat", err, nil)
			return info.Size()
		}
		if baseline, last := sizeAfter(25), sizeAfter(75); last > baseline+baseline/10 {
			t.Fatalf("the store grew from %d to %d bytes", baseline, last)
		}
	})
}

func TestMemoryBoxLimitsReceiptCount(t *testing.T) {
	testutil.RequireFullTier(t)
	synctest.Test(t, func(t *testing.T) {
		q := later.Handle(newMemoryBox(t), "q", noopHandler[int])
		first := mustPush(t, q, 0)
		synctest.Wait()
		ids := mustPushMany(t, q, makeSequence(memory.MaxReceipts))
		synctest.Wait()
		_, err := q.Find(t.Context(), first)
		assertError(t, err, later.ErrNotFound, "")
		assertEqual(t, "state", mustFind(t, q, ids[0]).State, later.Done)
	})
}
