package admin_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

func TestPushEnforcesQueueFormatAndLimits(t *testing.T) { synctest.Test(t, testPushLimits) }

func testPushLimits(t *testing.T) {
	box := later.InMemory(later.Grace(0))
	t.Cleanup(func() { _ = box.Close() })
	later.Handle(box, "q", func(context.Context, int) error { return nil }, later.Capacity(2), later.MaxJobSize(3))
	synctest.Wait()
	op := admin.New(box)
	if _, err := op.Pause(t.Context(), "q"); err != nil {
		t.Fatal(err)
	}
	newJob := func(payload string) admin.NewJob { return admin.NewJob{Payload: []byte(payload), Delay: 1 << 50} }
	for _, test := range []struct {
		batch    admin.Batch
		expected error
	}{
		{admin.Batch{Format: "bytes", Jobs: []admin.NewJob{newJob("1")}}, later.ErrInvalid},
		{admin.Batch{Format: "json", Jobs: []admin.NewJob{newJob("1"), newJob("{")}}, later.ErrInvalid},
		{admin.Batch{Format: "json", Jobs: []admin.NewJob{newJob("1234")}}, later.ErrTooLarge},
		{admin.Batch{Format: "json", Jobs: []admin.NewJob{newJob("1"), newJob("2"), newJob("3")}}, later.ErrFull},
	} {
		if _, err := op.Push(t.Context(), "q", test.batch); !errors.Is(err, test.expected) {
			t.Errorf("%v: got %v, expected %v", test.batch, err, test.expected)
		}
	}

	jobWithToken := newJob("1")
	jobWithToken.Token = "t"
	pushed, err := op.Push(t.Context(), "q", admin.Batch{Format: "json", Jobs: []admin.NewJob{jobWithToken, jobWithToken}})
	if err != nil || pushed.Repeats != 1 || pushed.IDs[0] != pushed.IDs[1] {
		t.Errorf("got %v, %v", pushed, err)
	}
	if status, err := op.Status(t.Context()); err != nil || status.Queues[0].Pending != 1 {
		t.Errorf("got %v, %v, expected one pending job", status, err)
	}
}
