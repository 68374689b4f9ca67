package later_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func TestPayloadSizeLimitIsInclusive(t *testing.T) {
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		q := later.Producer[[]byte](box, "q")
		_, err := q.Push(t.Context(), make([]byte, later.DefaultMaxJobSize+1))
		assertError(t, err, later.ErrTooLarge, "16777217 bytes")
		mustPush(t, q, make([]byte, later.DefaultMaxJobSize))

		var sizes recorder[int]
		later.Handle(box, "q", func(ctx context.Context, b []byte) error { return sizes.handle(ctx, len(b)) })
		synctest.Wait()
		assertSlice(t, sizes.snapshot(), later.DefaultMaxJobSize)
	})
}

func TestPayloadBytesRoundTripOrAreRefused(t *testing.T) {
	type note struct {
		Text string
		Raw  json.RawMessage `json:",omitempty"`
	}
	forEachStore(t, func(t *testing.T, open boxOpener) {
		box := open(t)
		var handled recorder[string]
		raw := later.Handle(box, "raw", func(ctx context.Context, b []byte) error {
			defer clear(b) // must not reach the retry
			if later.JobFrom(ctx).Attempt == 1 {
				return errFailed
			}
			return handled.handle(ctx, string(b))
		}, later.Ordered())
		buffer := []byte("a\x00\xff")
		mustPush(t, raw, buffer)
		clear(buffer)
		mustPush(t, raw, nil)
		advanceTime(time.Second)

		notes := later.Handle(box, "notes", func(ctx context.Context, n note) error { return handled.handle(ctx, n.Text+string(n.Raw)) }, later.Ordered())
		mustPushMany(t, notes, []note{{Text: "b\x00<\uFFFD"}, {Text: `\ufffd`}, {Raw: json.RawMessage(`"\ufffd"`)}})
		_, err := notes.Push(t.Context(), note{Text: "c\xff"})
		assertError(t, err, later.ErrInvalid, "invalid UTF-8")
		synctest.Wait()
		assertSlice(t, handled.snapshot(), "a\x00\xff", "", "b\x00<\uFFFD", `\ufffd`, `"\ufffd"`)
	})
}

func tryPush[T any](t *testing.T, value T) error {
	t.Helper()
	_, err := later.Producer[T](newMemoryBox(t), "q").Push(t.Context(), value)
	return err
}

type marshalOnly int

func (marshalOnly) MarshalText() ([]byte, error) { return []byte("one"), nil }

func TestPayloadTypeThatCannotRoundTripIsRefused(t *testing.T) {
	type hidden struct{ email string }
	type tree struct {
		At       time.Time
		Err      error `json:"-"`
		Children []tree
	}
	assertError(t, tryPush(t, make(chan int)), later.ErrInvalid, "chan int")
	assertError(t, tryPush(t, &hidden{"ada@example.com"}), later.ErrInvalid, "no exported fields")
	assertError(t, tryPush(t, struct{ Users []hidden }{}), later.ErrInvalid, "field Users")
	assertError(t, tryPush(t, []marshalOnly{1}), later.ErrInvalid, "no UnmarshalText")
	assertError(t, tryPush(t, struct{ Cause error }{errFailed}), later.ErrInvalid, "field Cause")
	assertEqual(t, "a recursive type", tryPush(t, tree{}), nil)
	assertEqual(t, "an empty struct", tryPush(t, struct{}{}), nil)
	assertEqual(t, "a time", tryPush(t, time.Now()), nil)
}

func TestUndecodablePayloadIsKeptAndReported(t *testing.T) {
	type user struct{ Name string }
	for _, stored := range []string{`{"Name":7}`, `"ada"`, `{"Email":"ada@example.com"}`, `null`, `{"Name":"ad`, ``} {
		t.Run(stored, func(t *testing.T) {
			forEachStore(t, func(t *testing.T, open boxOpener) {
				var log logBuffer
				box := open(t, log.loggerOption())
				ids := mustPushMany(t, later.Producer[[]byte](box, "q"), [][]byte{[]byte(stored), []byte(`{"Name":"bob","Age":3}`), []byte(`{"Name":""}`)})
				var handled recorder[user]
				q := later.Handle(box, "q", handled.handle, later.Workers(1))
				advanceTime(testutil.SelectByTier(5*time.Second, time.Minute))

				assertSlice(t, handled.snapshot(), user{"bob"}, user{})
				receipt := mustFind(t, q, ids[0])
				if receipt.State != later.Pending || !strings.Contains(receipt.Failures[0].Error, "does not decode") || log.countOccurrences("does not decode") == 0 {
					t.Fatalf("got %+v", receipt)
				}
			})
		})
	}
}
