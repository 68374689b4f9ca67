package metrics_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/syncutil"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
	"github.com/later-queue/later/metrics"
)

var discardLogs = later.Logger(slog.New(slog.DiscardHandler))

func scrapeMetrics(t *testing.T, collectors ...prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code != http.StatusOK {
		t.Fatalf("%d %s", response.Code, response.Body)
	}
	return response.Body.String()
}

func assertLines(t *testing.T, page string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			name, _, _ := strings.Cut(line, "{")
			t.Errorf("expected %s, got %q", line, regexp.MustCompile(`(?m)^`+name+`.*`).FindAllString(page, -1))
		}
	}
}

func advanceTime(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// handleWithOutcome is a handler that takes two seconds, and returns the error
// that outcome names.
func handleWithOutcome(ctx context.Context, outcome string) error {
	if !syncutil.Sleep(ctx, 2*time.Second) {
		return ctx.Err()
	}
	switch err := errors.New("hunter2"); outcome {
	case "rejected":
		return later.Permanent(err)
	case "down":
		return later.RetryAfter(time.Hour, err)
	case "failed":
		return err
	}
	return nil
}

func TestEventsCountOutcomesRefusalsAndLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := metrics.NewEvents()
		box := later.InMemory(discardLogs, later.Observe(events.Observe))
		defer func() { _ = box.Close() }() // it reports the job that is held
		q := later.Handle(box, "q", handleWithOutcome, later.Workers(1), later.Capacity(5), later.RetryEvery(time.Hour))
		for _, outcome := range []string{"ok", "also ok", "also ok", "rejected", "failed", "down", "over capacity"} {
			_, _ = q.Push(t.Context(), outcome, later.Once(outcome), later.TTL(time.Minute))
		}
		_, _ = q.Push(t.Context(), "", later.After(-1))
		_, _ = later.Producer[string](box, "\xff").Push(t.Context(), "")
		advanceTime(30 * time.Second)

		assertLines(t, scrapeMetrics(t, events),
			`later_jobs_pushed_total{queue="q"} 5`,
			`later_push_duration_seconds_count{queue="q"} 5`,
			`later_pushes_repeated_total{queue="q"} 1`,
			`later_pushes_refused_total{queue="q",reason="full"} 1`,
			`later_pushes_refused_total{queue="q",reason="invalid"} 1`,
			`later_pushes_refused_total{queue="q",reason="store"} 0`,
			`later_attempts_total{outcome="succeeded",queue="q"} 2`,
			`later_attempts_total{outcome="rejected",queue="q"} 1`,
			`later_attempts_total{outcome="failed",queue="q"} 1`,
			`later_attempts_total{outcome="postponed",queue="q"} 1`,
			`later_attempt_duration_seconds_sum{queue="q"} 10`,
			`later_job_latency_seconds_sum{queue="q"} 6`,
			`later_jobs_ended_total{queue="q",state="done"} 2`,
			`later_jobs_ended_total{queue="q",state="dead"} 1`,
			`later_outages_total{queue="q"} 1`)
	})
}

func TestSeriesDoNotGrowWithKeysTargetsOrErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := metrics.NewEvents()
		events.Expect("q")
		before := scrapeMetrics(t, events)

		box := later.InMemory(discardLogs, later.Observe(events.Observe))
		defer func() { _ = box.Close() }() // it reports the jobs that are held
		q := later.Handle(box, "q", handleWithOutcome)
		for i := range 200 {
			label := "hunter2-" + strconv.Itoa(i)
			_, _ = q.Push(t.Context(), []string{"ok", "rejected", "down", "failed"}[i%4], later.Key(label), later.Target(label), later.Once(label))
		}
		advanceTime(time.Minute)

		after := scrapeMetrics(t, events)
		assertLines(t, after, `later_outages_total{queue="q"} 50`)
		if strings.Count(after, "\n") != strings.Count(before, "\n") || strings.Contains(after, "hunter2") {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
	})
}

// A statusStub is an [admin.Operator] that implements only Status.
type statusStub struct {
	admin.Operator
	getStatus func(context.Context) (admin.Status, error)
}

func (s statusStub) Status(ctx context.Context) (admin.Status, error) { return s.getStatus(ctx) }

func TestBacklogReportsHungStoreWithoutFailingScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := metrics.NewEvents()
		events.Expect("q")
		hung := statusStub{getStatus: func(ctx context.Context) (admin.Status, error) {
			<-ctx.Done()
			return admin.Status{}, ctx.Err()
		}}
		assertLines(t, scrapeMetrics(t, events, metrics.Backlog(hung)), "later_store_up 0", `later_outages_total{queue="q"} 0`)
	})
}

func runPromtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := testutil.NewCommand(t, testserver.RequireProgram(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

func TestPromtoolAcceptsMetrics(t *testing.T) {
	events := metrics.NewEvents()
	events.Expect(`a "quoted" \ name`)
	one := statusStub{getStatus: func(context.Context) (admin.Status, error) {
		return admin.Status{Queues: []admin.Queue{{Name: "q"}}}, nil
	}}
	runPromtool(t, scrapeMetrics(t, events, metrics.Backlog(one)), "check", "metrics")
}

func TestAlertRulesPassPromtoolTests(t *testing.T) {
	runPromtool(t, "", "check", "rules", "--lint-fatal", "alerts.yml")
	runPromtool(t, "", "test", "rules", "testdata/alerts_test.yml")

	rules, rulesErr := os.ReadFile("alerts.yml")
	tests, testsErr := os.ReadFile("testdata/alerts_test.yml")
	if err := errors.Join(rulesErr, testsErr); err != nil {
		t.Fatal(err)
	}
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllSubmatch(rules, -1) {
		if !regexp.MustCompile(`alertname: ` + string(alert[1]) + `\s+exp_alerts`).Match(tests) {
			t.Errorf("no test expects alert %s to fire", alert[1])
		}
	}
}
