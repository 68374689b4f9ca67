//go:build compatibility

package release

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

const (
	kafkaFormatError    = "has format version 2, and this build reads up to 1: use a newer Later"
	kafkaPartitionCount = 4
)

// A kafkaUpgrade is a cluster that processes of the release and of this checkout share.
type kafkaUpgrade struct {
	releasedBinary, currentBinary string
	cluster                       testserver.Kafka
	storeURL                      string
	load                          *kafkaLoad
}

func TestKafkaUpgradeDeliversEveryAcceptedJobInOrder(t *testing.T) {
	releasedBinary, currentBinary := buildBinary(t, extractRelease(t)), buildBinary(t, repositoryRoot)
	for name, runScenario := range map[string]func(kafkaUpgrade, *testing.T){
		"rolling upgrade":   kafkaUpgrade.runRollingUpgrade,
		"unreadable record": kafkaUpgrade.runUnreadableRecord,
	} {
		t.Run(name, func(t *testing.T) {
			cluster := testserver.StartFakeKafka(t)
			storeURL := cluster.URL() + "?" + url.Values{"dir": {t.TempDir()}, "partitions": {strconv.Itoa(kafkaPartitionCount)}}.Encode()
			u := kafkaUpgrade{releasedBinary, currentBinary, cluster, storeURL, newKafkaLoad(t)}
			runScenario(u, t)

			operator := cli{t, currentBinary, []string{"--store", storeURL}}
			operator.run("check")
			jobCount, repeatCount := u.load.countDeliveries()
			if doneCount := len(operator.listJobs(admin.StateDone)); doneCount != jobCount {
				t.Errorf("a new process lists %d done jobs, expected the %d that were delivered", doneCount, jobCount)
			}
			t.Logf("%d jobs were delivered, with %d repeats", jobCount, repeatCount)
		})
	}
}

func (u kafkaUpgrade) runRollingUpgrade(t *testing.T) {
	releasedBinary, currentBinary, cluster, storeURL, load := u.releasedBinary, u.currentBinary, u.cluster, u.storeURL, u.load

	// The released process is the group's leader, because it joins first.
	released := startServer(t, releasedBinary, storeURL, load.receiverURL)
	load.forceSnapshot(cluster, released)
	stopPushing := load.startPushing(released)
	load.waitForNewDeliveries()
	current := startServer(t, currentBinary, storeURL, load.receiverURL)
	testutil.WaitUntil(t, "the released process to refuse a push with a token", func() bool {
		status, body := load.pushNextJob(released, "token", http.Header{"Idempotency-Key": {rand.Text()}}, "payload")
		return status != http.StatusAccepted && strings.Contains(body+released.log.String(), kafkaFormatError)
	})
	stopPushing()

	// Its pushes without a token need no mirror, so it still accepts them, also across a format 2 snapshot.
	stopPushing = load.startPushing(released, current)
	load.forceSnapshot(cluster, released)
	load.waitForNewDeliveries()
	stopPushing()
	load.waitForAcceptedJobs()
	released.stop()

	// Now the current process is the leader, and a released one joins, as in a rollback.
	restarted := startServer(t, releasedBinary, storeURL, load.receiverURL)
	client := kadm.NewClient(newKafkaClient(t, cluster))
	testutil.WaitUntil(t, "a stable group of two members", func() bool {
		groups, err := client.DescribeGroups(t.Context(), cluster.Prefix+"."+queueName)
		return err == nil && slices.ContainsFunc(groups.Sorted(), func(g kadm.DescribedGroup) bool { return g.State == "Stable" && len(g.Members) == 2 })
	})
	stopPushing = load.startPushing(current)
	load.waitForNewDeliveries()
	stopPushing()
	load.waitForAcceptedJobs()
	current.waitForJobCount(admin.StatePending, 0)
	current.stop()
	testutil.WaitUntil(t, "the released process to log why it cannot take over", func() bool { return strings.Contains(restarted.log.String(), kafkaFormatError) })

	if _, repeatCount := load.countDeliveries(); repeatCount > 0 {
		t.Errorf("%d deliveries were repeats, expected none", repeatCount)
	}
}

// runUnreadableRecord stops the mirrors of a released process that still owns its partitions and
// commits to them. In production that takes a late commit of a newer process that has been fenced.
func (u kafkaUpgrade) runUnreadableRecord(t *testing.T) {
	load := u.load
	released := startServer(t, u.releasedBinary, u.storeURL, load.receiverURL)
	load.forceSnapshot(u.cluster, released)
	stopPushing := load.startPushing(released)
	load.waitForNewDeliveries()
	client := newKafkaClient(t, u.cluster)
	for partition := range int32(kafkaPartitionCount) {
		assertNoError(t, client.ProduceSync(t.Context(), &kgo.Record{
			Topic: formatLogTopic(u.cluster), Partition: partition, Value: []byte("{}"),
			Headers: []kgo.RecordHeader{{Key: "later", Value: []byte(`{"v":2,"commit":{"epoch":2,"serial":1,"of":2}}`)}},
		}).FirstErr())
	}
	testutil.WaitUntil(t, "the released process to log why it has stopped", func() bool { return strings.Contains(released.log.String(), kafkaFormatError) })

	current := startServer(t, u.currentBinary, u.storeURL, load.receiverURL)
	load.waitForNewDeliveries()
	stopPushing()
	load.waitForAcceptedJobs()
	current.waitForJobCount(admin.StatePending, 0)
	released.stop()
	current.stop()
}
