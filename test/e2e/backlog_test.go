//go:build unix

package e2e

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

// pushBacklog pushes jobCount requests with distinct bodies to the queue q.
func (p *serveProcess) pushBacklog(jobCount int) {
	p.t.Helper()
	for i := range jobCount {
		p.pushRequest("/to/q", strconv.Itoa(i))
	}
}

func (p *serveProcess) stopGracefully() {
	p.t.Helper()
	p.sendSignal(syscall.SIGTERM)
	if code := p.waitForExit(); code != 0 {
		p.t.Fatalf("exit code %d:\n%s", code, p.getLog())
	}
}

func (p *serveProcess) waitForPendingCount(expected int) {
	p.t.Helper()
	p.waitForMetrics("", fmt.Sprintf(`later_pending_jobs{queue="q"} %d`, expected))
}

func TestRetryAfterDelayEndsOnReloadOrRetry(t *testing.T) {
	t.Parallel()
	const jobCount = 40
	for _, action := range []string{"reload", "retry"} {
		for _, options := range []string{"", "ordered = false", "retry_every = '1h'", "ordered = false\nretry_every = '1h'"} {
			t.Run(action+" "+options, func(t *testing.T) {
				t.Parallel()
				var isLimitLifted atomic.Bool
				var deliveredCount atomic.Int32
				receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if isLimitLifted.Load() || r.URL.Path == "/correct" {
						deliveredCount.Add(1)
						return
					}
					w.Header().Set("Retry-After", "3600")
					w.WriteHeader(http.StatusTooManyRequests)
				}))
				t.Cleanup(receiver.Close)
				config := fmt.Sprintf("[queues.q]\n%s\nurl = '%s", options, receiver.URL)
				later := startServeWithConfig(t, config+"/wrong'")
				later.pushBacklog(jobCount)
				later.waitForFailingJob("q")

				if action == "reload" {
					later.reloadConfig(config + "/correct'")
				} else {
					runner := cliRunner{t: t, dir: later.cmd.Dir}
					jobID := runner.listJobs("--state", "failing")[0].ID
					isLimitLifted.Store(true)
					runner.runExpectingCode(0, "retry", jobID)
				}
				later.waitUntil("the backlog", func() bool { return deliveredCount.Load() == jobCount })
			})
		}
	}
}

func TestReloadEndsRetryAfterDelayOfSkippedJob(t *testing.T) {
	t.Parallel()
	limiting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	t.Cleanup(limiting.Close)
	working, received := newRecordingReceiver(t, 1)
	later := startServeWithConfig(t, "queues.q.url = '"+limiting.URL+"'")
	later.pushRequest("/to/q", "skipped")
	later.waitForFailingJob("q")
	later.waitForMetrics("", `later_targets_down{queue="q"} 1`)
	runner := cliRunner{t: t, dir: later.cmd.Dir}
	runner.runExpectingCode(0, "skip", runner.listJobs()[0].ID)

	later.reloadConfig("queues.q.url = '" + working.url + "'")
	later.pushRequest("/to/q", "next")
	assertContains(t, testutil.Receive(t, "a request", received).body, "next")
}

func TestReloadRetriesAttemptThatFailsLaterWithPreviousURL(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusTooManyRequests, http.StatusInternalServerError} {
		paths, reloaded := make(chan string, 10), make(chan struct{})
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if paths <- r.URL.Path; r.URL.Path == "/wrong" {
				select {
				case <-reloaded:
				case <-r.Context().Done():
				}
				w.Header().Set("Retry-After", "3600")
				w.WriteHeader(status)
			}
		}))
		t.Cleanup(receiver.Close)
		config := "[queues.q]\ntimeout = '1h'\nretry_every = '1h'\nurl = '" + receiver.URL
		later := startServeWithConfig(t, config+"/wrong'")
		later.pushRequest("/to/q", "")
		testutil.Receive(t, "the first attempt", paths)
		later.reloadConfig(config + "/correct'")
		later.waitForLog("new receiver settings")
		close(reloaded)
		if path := testutil.Receive(t, "the retry", paths); path != "/correct" {
			t.Errorf("status %d: the retry went to %s", status, path)
		}
	}
}

func TestReloadAppliesOutageOn(t *testing.T) {
	t.Parallel()
	receiver := newReceiver(t, func(*http.Request, receivedRequest) int { return http.StatusBadGateway })
	config := "[queues.q]\nmax_attempts = 1\nurl = '" + receiver.url + "'\noutage_on = "
	later := startServeWithConfig(t, config+"[502]")
	later.pushBacklog(3)
	later.waitForMetrics("", `later_pending_jobs{queue="q"} 3`, `later_targets_down{queue="q"} 1`)
	later.reloadConfig(config + "[]")
	later.waitForMetrics("", `later_jobs_ended_total{queue="q",state="dead"} 3`)
}

func TestBacklogSurvivesPlainHTTPOnTLSPort(t *testing.T) {
	t.Parallel()
	const jobCount, finalRefusalCount = 50, 5
	var deliveredCount atomic.Int32
	receiver := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { deliveredCount.Add(1) }))
	receiver.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
	receiver.StartTLS() // like nginx, it responds to plain HTTP with 400
	t.Cleanup(receiver.Close)
	config := fmt.Sprintf("[queues.q]\nordered = false\nurl = '%s'\n", receiver.URL)
	later := startServeWithConfig(t, strings.Replace(config, "https", "http", 1))
	later.pushBacklog(jobCount)
	later.waitForMetrics("", fmt.Sprintf(`later_jobs_ended_total{queue="q",state="dead"} %d`, finalRefusalCount))

	writeFile(t, later.cmd.Dir, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw})))
	later.reloadConfig(config + "ca_file = 'ca.pem'")
	later.waitForPendingCount(0)
	if actual := deliveredCount.Load(); actual != jobCount-finalRefusalCount {
		t.Errorf("%d requests arrived, expected %d", actual, jobCount-finalRefusalCount)
	}
}

func TestRateLimitHoldsAcrossRestarts(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*serveProcess){"SIGTERM": (*serveProcess).stopGracefully, "SIGKILL": (*serveProcess).kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			limited, limitedRequests := newRecordingReceiver(t, 100)
			unlimited, unlimitedRequests := newRecordingReceiver(t, 100)
			later := startServeWithConfig(t, fmt.Sprintf("grace = '1s'\n[queues.q]\nurl = %q\nrate_limit = '2/24h'\n[queues.other]\nurl = %q", limited.url, unlimited.url))
			later.pushBacklog(10)
			later.waitUntil("the first request", func() bool { return len(limitedRequests) > 0 })
			for range 3 {
				stop(later)
				later = startServe(t, later.cmd.Dir, "--config", "later.toml")
				// These round trips give q the time to start a job.
				for range 20 {
					later.pushRequest("/to/other", "")
					testutil.Receive(t, "a request of the other queue", unlimitedRequests)
				}
			}
			later.stopGracefully()
			// The limit spaces the jobs 12 hours apart, so even a second request is an error.
			if sendCount := len(limitedRequests); sendCount != 1 {
				t.Errorf("%d requests were sent, expected 1", sendCount)
			}
		})
	}
}

func TestGracefulStopWithBacklogRepeatsNoRequest(t *testing.T) {
	t.Parallel()
	testutil.RequireFullTier(t)
	const jobCount, jobDuration = 1000, 700 * time.Millisecond
	var isRestarted atomic.Bool
	var requestCount atomic.Int32
	var receivedBodies sync.Map
	receiver := newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		requestCount.Add(1)
		if _, isRepeat := receivedBodies.LoadOrStore(actual.body, true); isRepeat {
			t.Errorf("request %s was repeated", actual.body)
		}
		if !isRestarted.Load() {
			time.Sleep(jobDuration)
		}
		return http.StatusOK
	})
	later := startServeWithConfig(t, "[queues.q]\nordered = false\nworkers = 8\nurl = '"+receiver.url+"'")
	later.pushBacklog(jobCount)
	later.waitUntil("a completed attempt", func() bool { return requestCount.Load() > 8 })
	countAtSignal := requestCount.Load()
	later.stopGracefully()
	if countAtExit := requestCount.Load(); countAtExit <= countAtSignal+8 || countAtExit == jobCount {
		t.Errorf("%d requests at SIGTERM and %d at the exit, expected a partial drain", countAtSignal, countAtExit)
	}

	isRestarted.Store(true)
	startServe(t, later.cmd.Dir, "--config", "later.toml").waitForPendingCount(0)
	if actual := requestCount.Load(); actual != jobCount {
		t.Errorf("%d requests arrived, expected %d", actual, jobCount)
	}
}
