package admin_test

import (
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/admintest"
)

type sample struct {
	At      time.Time
	Pending int
	Age     float64
}

func fetchSamples(t *testing.T, h http.Handler, query string) []sample {
	t.Helper()
	var timeline struct{ Queues []struct{ Samples []sample } }
	response := admintest.SendRequest(h, "GET /history?"+query)
	if err := json.Unmarshal(response.Body.Bytes(), &timeline); err != nil || len(timeline.Queues) != 1 {
		t.Fatalf("got %s", response.Body)
	}
	return timeline.Queues[0].Samples
}

func TestKeepHistorySamplesWithoutRequestsAndStaysBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := later.InMemory(admintest.DiscardLogs)
		defer func() { _ = box.Close() }()
		q := later.Producer[int](box, "q")
		admintest.Must(q.Push(t.Context(), 1, later.After(24*time.Hour)))
		h := admin.Handler(admin.New(box), admin.KeepHistory(t.Context()))
		time.Sleep(time.Hour + time.Second)
		admintest.Must(q.Push(t.Context(), 2))
		time.Sleep(10 * time.Minute)

		for span, expected := range map[string]int{"5m": 60, "1h": 180, "24h": 15} {
			samples := fetchSamples(t, h, "span="+span)
			if last := samples[len(samples)-1]; len(samples) != expected || last.Pending != 2 || last.Age != 599 {
				t.Errorf("%s has %d samples, and the last is %+v", span, len(samples), last)
			}
		}
		if first := fetchSamples(t, h, "span=1h")[0]; first.Pending != 1 || first.Age != 0 {
			t.Errorf("the hour begins with %+v", first)
		}
		if recent := fetchSamples(t, h, "after="+time.Now().Add(-10*time.Second).UTC().Format(time.RFC3339)); len(recent) != 2 {
			t.Errorf("the last ten seconds have %+v", recent)
		}
	})
}
