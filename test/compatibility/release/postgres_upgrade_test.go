//go:build compatibility

package release

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// An orderChecker receives requests for /BUILD/KEY/NUMBER. A key's numbers may repeat or have gaps, but not decrease.
type orderChecker struct {
	t *testing.T

	mu          sync.Mutex
	lastNumbers map[string]int    // by key
	lastBuilds  map[string]string // by key
	delivered   map[string]bool   // by KEY/NUMBER
}

func (c *orderChecker) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	build, job, _ := strings.Cut(r.URL.Path[1:], "/")
	key, numberText, _ := strings.Cut(job, "/")
	number, err := strconv.Atoi(numberText)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil || number < c.lastNumbers[key] {
		c.t.Errorf("the %s build delivered %s after number %d", build, job, c.lastNumbers[key])
	}
	if build == "released" && c.lastBuilds[key] == "current" {
		c.t.Errorf("the released build delivered %s after the current build took over its key", job)
	}
	c.lastNumbers[key], c.lastBuilds[key], c.delivered[job] = number, build, true
}

// postKeyedJob reports whether the server at url answered 202.
func postKeyedJob(t *testing.T, url, key string, number int) bool {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("%s/to/%s/%s/%d", url, queueName, key, number), nil)
	if err != nil {
		t.Error(err)
		return false
	}
	request.Header.Set("Later-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusAccepted
}

func TestPostgresUpgradeStopsRunningRelease(t *testing.T) {
	const keyCount, jobsPerPhase = 16, 1000
	releasedBinary, currentBinary := buildBinary(t, extractRelease(t)), buildBinary(t, repositoryRoot)
	storeURL := testserver.StartPostgres(t).URL
	checker := &orderChecker{t: t, lastNumbers: map[string]int{}, lastBuilds: map[string]string{}, delivered: map[string]bool{}}
	receiver := httptest.NewServer(checker)
	defer receiver.Close()
	released := startServer(t, releasedBinary, storeURL, receiver.URL+"/released")

	var (
		serverURL     atomic.Pointer[string]
		acceptedCount atomic.Int64
		isStopped     atomic.Bool
		producers     sync.WaitGroup
		accepted      [keyCount][]string
	)
	stopProducers := func() {
		isStopped.Store(true)
		producers.Wait()
	}
	defer stopProducers()
	serverURL.Store(&released.url)
	for i := range keyCount {
		producers.Go(func() {
			key := fmt.Sprint("key", i)
			for number := 1; !isStopped.Load(); number++ {
				if postKeyedJob(t, *serverURL.Load(), key, number) {
					accepted[i] = append(accepted[i], fmt.Sprint(key, "/", number))
					acceptedCount.Add(1)
				}
			}
		})
	}
	waitForAcceptedJobs := func() {
		expected := acceptedCount.Load() + jobsPerPhase
		testutil.WaitUntil(t, "pushes to be accepted", func() bool { return acceptedCount.Load() >= expected })
	}
	waitForAcceptedJobs()
	current := startServer(t, currentBinary, storeURL, receiver.URL+"/current")
	serverURL.Store(&current.url)
	waitForAcceptedJobs()
	stopProducers()

	if postKeyedJob(t, released.url, "refused", 1) {
		t.Error("the released build accepted a push after the upgrade")
	}
	testutil.WaitUntil(t, "the released build to log the upgrade", func() bool {
		return strings.Contains(released.log.String(), "the schema was upgraded to format 2: upgrade this process")
	})
	current.waitForJobCount(admin.StatePending, 0) // while the released build still runs
	if strings.Contains(released.log.String(), "deadlock") {
		t.Error("the upgrade caused a deadlock")
	}
	current.stop()
	cli{t, currentBinary, []string{"--store", storeURL}}.run("check")

	checker.mu.Lock()
	defer checker.mu.Unlock()
	for _, jobs := range accepted {
		for _, job := range jobs {
			if !checker.delivered[job] {
				t.Errorf("the accepted job %s was not delivered", job)
			}
		}
	}
}
