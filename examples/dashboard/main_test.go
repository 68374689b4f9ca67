package main

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

func TestShopHasDownAndFailingQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := later.InMemory(later.Logger(slog.New(slog.DiscardHandler)))
		t.Cleanup(func() {
			_ = box.Close() // it reports the jobs that are stuck on purpose
			time.Sleep(time.Minute)
		})
		startShop(t.Context(), box)
		time.Sleep(90 * time.Second)

		response := httptest.NewRecorder()
		newRouter(t.Context(), box).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/ops/later/api/v1/status", nil))
		var status admin.Status
		if err := json.Unmarshal(response.Body.Bytes(), &status); err != nil {
			t.Fatal(err)
		}
		health := map[string]admin.Health{}
		for _, q := range status.Queues {
			health[q.Name] = q.Health
		}
		if health["webhooks"] != admin.Down || health["ledger"] != admin.Failing {
			t.Errorf("the queues are %v", health)
		}
	})
}
