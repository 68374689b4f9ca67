//go:build compatibility

package release

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

const (
	sqliteUpgradeError = "a newer Later upgraded this store to format 2: stop this process and upgrade it"
	sqliteOwnerWarning = "a process of an older Later owns the queue"
	sqliteLoadKeyCount = 8
)

func TestSQLiteUpgradeUnderLoadDeliversEveryAcceptedJobInOrder(t *testing.T) {
	releasedBinary, currentBinary := buildBinary(t, extractRelease(t)), buildBinary(t, repositoryRoot)
	directory, load := filepath.Join(t.TempDir(), "store"), &sqliteLoad{t: t}
	receiver := httptest.NewServer(load)
	defer receiver.Close()

	released := startServer(t, releasedBinary, directory, receiver.URL)
	var pushers sync.WaitGroup
	for key := range sqliteLoadKeyCount {
		pushers.Go(func() {
			for load.pushNextJob(released, key) {
			}
		})
	}
	testutil.WaitUntil(t, "deliveries by the released process", func() bool { return load.countDelivered() >= 500 })
	cli{t, currentBinary, []string{"--store", directory}}.run("check") // does not migrate, so the pushes continue
	checkedCount := load.countDelivered()
	testutil.WaitUntil(t, "deliveries after the check", func() bool { return load.countDelivered() >= checkedCount+100 })

	current := startServer(t, currentBinary, directory, receiver.URL)
	deliveredAtUpgrade := load.countDelivered()
	pushers.Wait()
	for key := range sqliteLoadKeyCount {
		for range 20 {
			if !load.pushNextJob(current, key) {
				t.Fatal("the current process refused a push while the released one owns the queue")
			}
		}
	}
	testutil.WaitUntil(t, "each process to log the upgrade", func() bool {
		return strings.Contains(released.log.String(), sqliteUpgradeError) && strings.Contains(current.log.String(), sqliteOwnerWarning)
	})
	// For each key, the released process may finish the one job that it had started.
	if extra := load.countDelivered() - deliveredAtUpgrade; extra > sqliteLoadKeyCount {
		t.Errorf("%d jobs were delivered after the upgrade, while the released process owned the queue", extra)
	}

	assertNoError(t, released.cmd.Process.Signal(syscall.SIGTERM))
	exitErr := released.cmd.Wait() // not nil if it has outcomes that it could not commit
	current.waitForJobCount(admin.StatePending, 0)
	current.waitForJobCount(admin.StateDone, load.countDelivered()) // a refused push that was stored would add one
	current.stop()
	cli{t, currentBinary, []string{"--store", directory}}.run("check")

	load.mu.Lock()
	defer load.mu.Unlock()
	if load.delivered != load.accepted || load.repeatCount > sqliteLoadKeyCount {
		t.Errorf("the last job of each key: accepted %v, delivered %v; %d repeats", load.accepted, load.delivered, load.repeatCount)
	}
	t.Logf("accepted %v, with %d repeats; the released process exited with %v, and logged:\n%s", load.accepted, load.repeatCount, exitErr, released.log)
}

// A sqliteLoad numbers the accepted jobs of each key from 1. As their receiver, it checks that each
// delivery is of the next job of its key, or repeats the last.
type sqliteLoad struct {
	t *testing.T

	mu                  sync.Mutex
	accepted, delivered [sqliteLoadKeyCount]int
	repeatCount         int
}

func (l *sqliteLoad) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var key, number int
	if _, err := fmt.Sscanf(r.URL.Path, "/%d/%d", &key, &number); err != nil {
		l.t.Errorf("path %q: %v", r.URL.Path, err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := l.delivered[key]; number == last {
		l.repeatCount++
	} else if number != last+1 {
		l.t.Errorf("key %d: job %d was delivered after job %d", key, number, last)
	}
	l.delivered[key] = number
}

func (l *sqliteLoad) countDelivered() (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, last := range l.delivered {
		count += last
	}
	return count
}

// pushNextJob reports whether s accepted the push. Calls for one key must not overlap.
func (l *sqliteLoad) pushNextJob(s server, key int) bool {
	l.mu.Lock()
	number := l.accepted[key] + 1
	l.mu.Unlock()
	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodPost, fmt.Sprintf("%s/to/%s/%d/%d", s.url, queueName, key, number), strings.NewReader("body"))
	if err != nil {
		return false
	}
	request.Header.Set("Later-Key", strconv.Itoa(key))
	response, err := (&http.Client{Timeout: testutil.WaitTimeout}).Do(request)
	if err != nil {
		l.t.Errorf("push of job %d of key %d: %v", number, key, err)
		return false
	}
	defer func() { _ = response.Body.Close() }()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusAccepted {
		if response.StatusCode != http.StatusServiceUnavailable {
			l.t.Errorf("got status %d (%s), expected 202 or 503", response.StatusCode, body)
		}
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted[key] = number
	return true
}
