//go:build unix

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

const (
	fleetKeyCount         = 32
	postgresFailoverLimit = 10 * time.Second
)

func TestPostgresFleetKeepsJobsAndOrderAfterSIGKILLAndSIGSTOP(t *testing.T) {
	t.Parallel()
	url := testserver.StartPostgres(t).URL
	db, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close(t.Context()) }()
	waitForOwners := func(expected int) {
		t.Helper()
		testutil.WaitUntil(t, fmt.Sprint("shards to spread over ", expected, " processes"), func() bool {
			var owners, free int
			err := db.QueryRow(t.Context(), `SELECT count(DISTINCT member), count(*) - count(expires) FROM later.leases
				LEFT JOIN (SELECT * FROM later.members WHERE expires > now()) AS alive USING (member)`).Scan(&owners, &free)
			return err == nil && owners == expected && free == 0
		})
	}

	checker := &sequenceChecker{t: t}
	receiver := newReceiver(t, checker.checkRequest)
	fleet := make([]*serveProcess, 3)
	for i := range fleet {
		fleet[i] = startServe(t, t.TempDir(), "--store", url, "--to", "laps="+receiver.url)
		fleet[i].client.Timeout = 500 * time.Millisecond // after a timeout, the pusher tries another process
	}
	waitForOwners(3)
	stopPushing := checker.startPushing(fleet)
	defer stopPushing()
	checker.waitForProgress()

	assertFailover := func(description string, signal syscall.Signal, node *serveProcess, remainingOwners int) {
		t.Helper()
		startTime := time.Now()
		node.sendSignal(signal)
		waitForOwners(remainingOwners)
		elapsed := time.Since(startTime)
		if t.Logf("the shards of the %s process moved in %v", description, elapsed); elapsed > postgresFailoverLimit {
			t.Errorf("the failover time exceeds the limit of %v", postgresFailoverLimit)
		}
		checker.waitForProgress()
	}
	assertFailover("killed", syscall.SIGKILL, fleet[0], 2)
	assertFailover("frozen", syscall.SIGSTOP, fleet[1], 1)

	fleet[1].sendSignal(syscall.SIGCONT)
	waitForOwners(2)
	checker.waitForProgress()
	stopPushing()
	checker.waitForDeliveries(0)
	testutil.WaitUntil(t, "the queue to empty", func() bool {
		var pending int
		return db.QueryRow(t.Context(), `SELECT count(*) FROM later.all_jobs WHERE state <> 'done'`).Scan(&pending) == nil && pending == 0
	})
}

// A sequenceChecker numbers the requests of each key from 1, and checks their delivery order.
type sequenceChecker struct {
	t                   *testing.T
	accepted, delivered [fleetKeyCount]atomic.Int64
}

// startPushing pushes each key's next sequence number to random processes, until one accepts it.
func (c *sequenceChecker) startPushing(fleet []*serveProcess) (stop func()) {
	var stopped atomic.Bool
	var clients sync.WaitGroup
	for key := range fleetKeyCount {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(key)))
			for name := strconv.Itoa(key); !stopped.Load(); time.Sleep(20 * time.Millisecond) {
				sequence := strconv.FormatInt(c.accepted[key].Load()+1, 10)
				status, _ := fleet[random.IntN(len(fleet))].postRequest("/to/laps/"+name, sequence, "Later-Key", name, "Idempotency-Key", name+"-"+sequence)
				if status == http.StatusAccepted {
					c.accepted[key].Add(1)
				}
			}
		})
	}
	return func() {
		stopped.Store(true)
		clients.Wait()
	}
}

// checkRequest accepts a key's next sequence number, or a repeat of its last.
func (c *sequenceChecker) checkRequest(_ *http.Request, actual receivedRequest) int {
	key, _ := strconv.Atoi(actual.uri[1:])
	sequence, _ := strconv.ParseInt(actual.body, 10, 64)
	if !c.delivered[key].CompareAndSwap(sequence-1, sequence) {
		if last := c.delivered[key].Load(); last != sequence {
			c.t.Errorf("key %d: request %d arrived after request %d", key, sequence, last)
		}
	}
	time.Sleep(5 * time.Millisecond) // so that requests are in flight when a signal arrives
	return http.StatusOK
}

func (c *sequenceChecker) waitForProgress() { c.waitForDeliveries(5) }

// waitForDeliveries waits for every accepted request, and for extraCount more of each key.
func (c *sequenceChecker) waitForDeliveries(extraCount int64) {
	c.t.Helper()
	var expected [fleetKeyCount]int64
	for key := range expected {
		expected[key] = c.accepted[key].Load() + extraCount
	}
	for key, sequence := range expected {
		testutil.WaitUntil(c.t, fmt.Sprintf("request %d of key %d", sequence, key), func() bool { return c.delivered[key].Load() >= sequence })
	}
}
