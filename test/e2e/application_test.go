//go:build unix

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/storeurl"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// An application uses the library, with a queue "orders" of strings. Until
// disableFailures, an order that contains "stuck" fails, and one that contains
// "refused" fails permanently. The error text is the order.
type application struct {
	cliRunner
	store            string
	stopsForCommands bool // the box is closed between prepareForCommands and assertSent

	box    *later.Box
	orders *later.Queue[string]

	mu               sync.Mutex
	failuresDisabled bool
	sent             []string
}

const queueCapacity = 5000

func newApplication(t *testing.T, store string) *application {
	app := &application{cliRunner: cliRunner{t, t.TempDir(), []string{"--store", store}}, store: store}
	app.openBox()
	t.Cleanup(func() { _ = app.box.Close() })
	return app
}

func newSQLiteApplication(t *testing.T) *application {
	return newApplication(t, filepath.Join(t.TempDir(), "app's data"))
}

// runOnAllEndpoints runs each case with a new application, for each kind of endpoint.
func runOnAllEndpoints(t *testing.T, cases map[string]func(*testing.T, *application)) {
	for endpoint, prepare := range map[string]func(*testing.T) func(*testing.T) *application{
		"live": func(*testing.T) func(*testing.T) *application { return newSQLiteApplication },
		"stopped": func(*testing.T) func(*testing.T) *application {
			return func(t *testing.T) *application {
				app := newSQLiteApplication(t)
				app.stopsForCommands = true
				return app
			}
		},
		"URL": func(*testing.T) func(*testing.T) *application {
			return func(t *testing.T) *application {
				app := newSQLiteApplication(t)
				server := httptest.NewServer(http.StripPrefix("/ops", admin.Handler(admin.New(app.box))))
				t.Cleanup(server.Close)
				app.flags = []string{"--url", server.URL + "/ops/"}
				return app
			}
		},
		"Kafka": func(*testing.T) func(*testing.T) *application {
			return func(t *testing.T) *application { return newApplication(t, testserver.StartKafka(t).URL()) }
		},
		"PostgreSQL": func(t *testing.T) func(*testing.T) *application {
			url := testserver.PostgresURL(t)
			return func(t *testing.T) *application { return newApplication(t, addRandomSchema(url)) }
		},
	} {
		t.Run(endpoint, func(t *testing.T) {
			t.Parallel()
			open := prepare(t)
			for name, test := range cases {
				t.Run(name, func(t *testing.T) { test(t, open(t)) })
			}
		})
	}
}

func addRandomSchema(url string) string {
	separator := "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	return url + separator + "later_schema=app_" + strings.ToLower(rand.Text())
}

func (app *application) assertNoError(err error) {
	app.t.Helper()
	if err != nil {
		app.t.Fatal(err)
	}
}

func (app *application) openBox() {
	app.t.Helper()
	store, err := storeurl.Parse(app.store)
	app.assertNoError(err)
	app.box, err = store.Open(app.t.Context(), later.Logger(slog.New(slog.DiscardHandler)))
	app.assertNoError(err)
	app.orders = later.Handle(app.box, "orders", app.handleOrder, later.RetryEvery(time.Hour), later.Capacity(queueCapacity))
	app.waitForQueue("a handler", func(q admin.Queue) bool { return q.Handled })
}

func (app *application) handleOrder(_ context.Context, order string) error {
	app.mu.Lock()
	defer app.mu.Unlock()
	switch {
	case !app.failuresDisabled && strings.Contains(order, "stuck"):
		return errors.New(order)
	case !app.failuresDisabled && strings.Contains(order, "refused"):
		return later.Permanent(errors.New(order))
	}
	app.sent = append(app.sent, order)
	return nil
}

func (app *application) disableFailures() {
	app.mu.Lock()
	defer app.mu.Unlock()
	app.failuresDisabled = true
}

func (app *application) pushOrder(order string, opts ...later.PushOption) string {
	app.t.Helper()
	id, err := app.orders.Push(app.t.Context(), order, opts...)
	app.assertNoError(err)
	return string(id)
}

func (app *application) waitForQueue(description string, condition func(admin.Queue) bool) {
	app.t.Helper()
	app.waitUntil(description, func() bool {
		status, err := admin.New(app.box).Status(app.t.Context())
		app.assertNoError(err)
		return len(status.Queues) > 0 && condition(status.Queues[0])
	})
}

// prepareForCommands waits until the store has the given health and counts, and closes the box if stopsForCommands is set.
func (app *application) prepareForCommands(health admin.Health, pending, dead int) {
	app.t.Helper()
	app.waitForQueue(fmt.Sprint(health, " with ", pending, " pending and ", dead, " dead"), func(q admin.Queue) bool {
		return q.Health == health && q.Pending == pending && q.Dead == dead
	})
	if app.stopsForCommands {
		app.assertNoError(app.box.Close())
	}
}

// assertSent reopens the box if necessary, waits for the backlog to drain, and checks the handled orders.
func (app *application) assertSent(expected ...string) {
	app.t.Helper()
	if app.stopsForCommands {
		app.openBox()
	}
	app.waitForQueue("the backlog to drain", func(q admin.Queue) bool { return q.Pending == 0 })
	app.mu.Lock()
	defer app.mu.Unlock()
	if !slices.Equal(app.sent, expected) {
		app.t.Fatalf("sent %.200q, expected %.200q", app.sent, expected)
	}
}
