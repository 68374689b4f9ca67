//go:build unix

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

const kafkaFailoverLimit = 12 * time.Second

func TestKafkaFleetRecoversFromProcessAndDiskLoss(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartKafka(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(cluster.Brokers, ",")...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	waitForMembers := func(expected int) {
		t.Helper()
		testutil.WaitUntil(t, "the consumer group to be stable", func() bool {
			groups, _ := kadm.NewClient(client).DescribeGroups(t.Context(), cluster.Prefix+".laps")
			group := groups[cluster.Prefix+".laps"]
			return group.State == "Stable" && len(group.Members) == expected
		})
	}

	checker := &sequenceChecker{t: t}
	receiver := newReceiver(t, checker.checkRequest)
	startNode := func() (_ *serveProcess, dataDirectory string) {
		dataDirectory = t.TempDir()
		p := startServe(t, dataDirectory, "--store", cluster.URL()+"?dir=.", "--to", "laps="+receiver.url)
		p.client.Timeout = 500 * time.Millisecond // after a timeout, the pusher tries another process
		return p, dataDirectory
	}
	killedNode, dataDirectory := startNode()
	frozenNode, _ := startNode()
	healthyNode, _ := startNode()
	waitForMembers(3)
	stopPushing := checker.startPushing([]*serveProcess{killedNode, frozenNode, healthyNode})
	defer stopPushing()
	checker.waitForProgress()

	startTime := time.Now()
	killedNode.kill()
	if err := os.RemoveAll(dataDirectory); err != nil {
		t.Fatal(err)
	}
	startNode()
	checker.waitForNewOwnerDeliveries()
	elapsed := time.Since(startTime)
	if t.Logf("every key had new deliveries %v after the kill", elapsed); elapsed > kafkaFailoverLimit {
		t.Errorf("the failover time exceeds the limit of %v", kafkaFailoverLimit)
	}
	waitForMembers(3)
	checker.waitForProgress()

	frozenNode.sendSignal(syscall.SIGSTOP)
	waitForMembers(2)
	checker.waitForProgress()
	frozenNode.sendSignal(syscall.SIGCONT)
	waitForMembers(3)
	checker.waitForProgress()
	stopPushing()
	checker.waitForDeliveries(0)
}

// waitForNewOwnerDeliveries waits for two more deliveries of each key; at most one can be from the previous owner.
func (c *sequenceChecker) waitForNewOwnerDeliveries() {
	c.t.Helper()
	var expected [fleetKeyCount]int64
	for key := range expected {
		expected[key] = c.delivered[key].Load() + 2
	}
	for key, sequence := range expected {
		testutil.WaitUntil(c.t, "new deliveries of every key", func() bool { return c.delivered[key].Load() >= sequence })
	}
}

func TestOperatorCommandsOnKafkaWithRunningServer(t *testing.T) {
	t.Parallel()
	url := testserver.StartKafka(t).URL()
	dir := t.TempDir()
	assertOutput := func(expected string, args ...string) {
		t.Helper()
		output, _ := newCommand(t, dir, append(args, "--store", url)...).CombinedOutput()
		if !strings.Contains(string(output), expected) {
			t.Fatalf("later %s printed no %q:\n%s", args[0], expected, output)
		}
	}
	assertOutput("there is no store", "status")
	assertOutput("there is no store", "status") // the first call did not create the store

	var recovered atomic.Bool
	received := make(chan string, 10)
	receiver := newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		if actual.body == "bad" && !recovered.Load() {
			return http.StatusTeapot
		}
		received <- actual.body
		return http.StatusOK
	})
	p := startServe(t, dir, "--store", url+"?dir=.", "--to", "laps="+receiver.url)
	var bad struct{ ID string }
	if err := json.Unmarshal([]byte(p.pushRequest("/to/laps", "bad", "Later-Key", "7")), &bad); err != nil {
		t.Fatal(err)
	}
	p.pushRequest("/to/laps", "next", "Later-Key", "7")
	p.waitForLog("attempts=2")

	assertOutput(`"pending":2`, "status", "--json")
	assertOutput("418", "why", "laps", "7")
	assertOutput("skip", "skip", bad.ID)
	if actual := testutil.Receive(t, "a request", received); actual != "next" {
		t.Fatalf("got the unexpected request body %q", actual)
	}
	recovered.Store(true)
	assertOutput("replayed", "retry", bad.ID)
	if actual := testutil.Receive(t, "a request", received); actual != "bad" {
		t.Fatalf("got the unexpected request body %q", actual)
	}
}
