package reload

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/serve/config"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/send/relay"
)

func TestRapidReloadsApplyLastSettingsAndPreserveJobOrder(t *testing.T) {
	const reloadCount = 200
	arrivals := make(chan string, reloadCount+1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrivals <- string(body) + r.URL.Path
	}))
	defer receiver.Close()
	log := slog.New(slog.DiscardHandler)
	box := later.InMemory(later.Logger(log))
	defer func() { _ = box.Close() }()
	queues, jobs := New(box, log), later.Producer[[]byte](box, "q")

	path := filepath.Join(t.TempDir(), "later.toml")
	applyAndPush := func(name string, n, workers int) {
		if err := os.WriteFile(path, fmt.Appendf(nil, "[queues.%s]\nurl = '%s/%d'\nworkers = %d", name, receiver.URL, n, workers), 0o600); err != nil {
			t.Fatal(err)
		}
		settings, err := config.Load(t.Context(), config.Flags{Config: path})
		if err == nil {
			_, err = queues.Apply(t.Context(), settings.Queues)
		}
		if err == nil {
			_, err = relay.Push(t.Context(), jobs, relay.Request{Method: http.MethodPost, Body: []byte(strconv.Itoa(n))})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for n := range reloadCount {
		applyAndPush([]string{"q", "q", "other"}[random.IntN(3)], n, 1+random.IntN(2))
	}
	applyAndPush("q", reloadCount, 3)

	for expected := range reloadCount + 1 {
		got := testutil.Receive(t, fmt.Sprint("job ", expected), arrivals)
		var job, settings int
		if _, err := fmt.Sscanf(got, "%d/%d", &job, &settings); err != nil || job != expected || expected == reloadCount && settings != reloadCount {
			t.Fatalf("got job/settings %s, expected job %d", got, expected)
		}
	}
}
