package e2e

import (
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

func TestSIGTERMDrainsQuickJobsAndDoesNotCountInterruptedAttempts(t *testing.T) {
	t.Parallel()
	received, draining := make(chan receivedRequest, 10), make(chan struct{})
	var restarted, failedOnce atomic.Bool
	receiver := newReceiver(t, func(r *http.Request, actual receivedRequest) int {
		received <- actual
		switch {
		case restarted.Load():
			if actual.uri == "/slow" && !failedOnce.Swap(true) {
				return http.StatusInternalServerError
			}
		case actual.uri == "/slow":
			<-r.Context().Done()
		default:
			select {
			case <-draining:
			case <-r.Context().Done():
			}
		}
		return http.StatusOK
	})
	dir := t.TempDir()
	// If the interrupted attempt counted, the one failure after the restart would exhaust max_attempts.
	writeConfig(t, dir, fmt.Sprintf("[queues.work]\nurl = %q\nmax_attempts = 2", receiver.url))

	first := startServe(t, dir, "--config", "later.toml")
	first.pushRequest("/to/work/quick", "", "Later-Key", "a")
	testutil.Receive(t, "a request", received)
	first.pushRequest("/to/work/slow", "", "Later-Key", "b")
	slow := testutil.Receive(t, "a request", received)
	first.pushRequest("/to/work/behind-slow", "", "Later-Key", "b")

	first.sendSignal(syscall.SIGTERM)
	first.waitForLog("draining")
	close(draining)
	if code := first.waitForExit(); code != 0 {
		t.Fatalf("exit code %d:\n%s", code, first.getLog())
	}

	restarted.Store(true)
	startTime := time.Now()
	second := startServe(t, dir, "--config", "later.toml")
	for _, expected := range []string{"/slow", "/slow", "/behind-slow"} {
		if actual := testutil.Receive(t, "a request", received); actual.uri != expected || expected == "/slow" && actual.id != slow.id {
			t.Fatalf("got %s with ID %s, expected %s", actual.uri, actual.id, expected)
		}
	}
	if elapsed := time.Since(startTime); elapsed > 10*time.Second {
		t.Errorf("work resumed only after %v", elapsed)
	}
	second.pushRequest("/to/work/behind-quick", "", "Later-Key", "a")
	if actual := testutil.Receive(t, "a request", received); actual.uri != "/behind-quick" {
		t.Fatalf("%s arrived again", actual.uri)
	}
}

func TestSecondSignalExitsImmediately(t *testing.T) {
	t.Parallel()
	received := make(chan receivedRequest, 1)
	hung := newReceiver(t, func(r *http.Request, actual receivedRequest) int {
		received <- actual
		<-r.Context().Done()
		return http.StatusOK
	})
	later := startServe(t, t.TempDir(), "--to", "q="+hung.url)
	later.pushRequest("/to/q", "")
	testutil.Receive(t, "a request", received)

	later.sendSignal(os.Interrupt)
	later.waitForLog("draining")
	later.sendSignal(os.Interrupt)
	// A completed drain would exit with 0.
	if code := later.waitForExit(); code != 1 {
		t.Fatalf("exit code %d:\n%s", code, later.getLog())
	}
}
