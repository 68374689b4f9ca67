//go:build compatibility

package release

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// kafkaLoadKeyCount is enough keys for every partition to have some.
const kafkaLoadKeyCount = 16

// A kafkaLoad numbers the pushes of each key, and checks that their deliveries are in order.
type kafkaLoad struct {
	t           *testing.T
	receiverURL string

	mu                  sync.Mutex
	lastPushed          map[string]int
	accepted, delivered map[string][]int
	repeatCount         int // deliveries that repeat the previous one of their key
}

func newKafkaLoad(t *testing.T) *kafkaLoad {
	l := &kafkaLoad{t: t, lastPushed: map[string]int{}, accepted: map[string][]int{}, delivered: map[string][]int{}}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // the sender reports an error
		key, text, _ := strings.Cut(r.URL.Path[1:], "/")
		number, err := strconv.Atoi(text)
		l.mu.Lock()
		defer l.mu.Unlock()
		switch earlier := l.delivered[key]; {
		case err != nil || len(earlier) > 0 && number < earlier[len(earlier)-1]:
			t.Errorf("%s was delivered after %v", r.URL.Path, earlier)
		case len(earlier) > 0 && number == earlier[len(earlier)-1]:
			l.repeatCount++
		default:
			l.delivered[key] = append(earlier, number)
		}
	}))
	t.Cleanup(receiver.Close)
	l.receiverURL = receiver.URL
	return l
}

// pushNextJob returns the response to the push. Calls for one key must not overlap. payload must not be
// empty: after a request without a body, the release sometimes answers the next one on the connection with 408.
func (l *kafkaLoad) pushNextJob(s server, key string, header http.Header, payload string) (status int, body string) {
	l.mu.Lock()
	l.lastPushed[key]++
	number := l.lastPushed[key]
	l.mu.Unlock()

	request, err := http.NewRequestWithContext(l.t.Context(), http.MethodPost, fmt.Sprintf("%s/to/%s/%s/%d", s.url, queueName, key, number), strings.NewReader(payload))
	if err != nil {
		return 0, err.Error()
	}
	request.Header = header
	header.Set("Later-Key", key)
	response, err := (&http.Client{Timeout: testutil.WaitTimeout}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body) // the status decides whether the job was accepted
	if response.StatusCode == http.StatusAccepted {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.accepted[key] = append(l.accepted[key], number)
	}
	return response.StatusCode, string(text)
}

func formatLoadKey(index int) string { return "key-" + strconv.Itoa(index%kafkaLoadKeyCount) }

// startPushing pushes jobs of all keys to each of servers in turn, until stop is called.
func (l *kafkaLoad) startPushing(servers ...server) (stop func()) {
	var wg sync.WaitGroup
	stopped := make(chan struct{})
	wg.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-stopped:
				return
			default:
			}
			if status, body := l.pushNextJob(servers[i/kafkaLoadKeyCount%len(servers)], formatLoadKey(i), http.Header{}, "payload"); status != http.StatusAccepted {
				l.t.Errorf("push without a token: got status %d (%s), expected 202", status, body)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		wg.Wait()
	})
	l.t.Cleanup(stop)
	return stop
}

func newKafkaClient(t *testing.T, cluster testserver.Kafka) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(cluster.Brokers, ",")...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	assertNoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func formatLogTopic(cluster testserver.Kafka) string { return cluster.Prefix + ".jobs." + queueName }

// forceSnapshot pushes large jobs of one key to s, and waits until their partition's owner has truncated its log.
func (l *kafkaLoad) forceSnapshot(cluster testserver.Kafka, s server) {
	client := kadm.NewClient(newKafkaClient(l.t, cluster))
	sumStartOffsets := func() (sum int64) {
		starts, err := client.ListStartOffsets(l.t.Context(), formatLogTopic(cluster))
		assertNoError(l.t, err)
		starts.Each(func(start kadm.ListedOffset) { sum += max(0, start.Offset) })
		return sum
	}
	pushLargeJob := func() {
		if status, body := l.pushNextJob(s, "large", http.Header{}, strings.Repeat("x", 512<<10)); status != http.StatusAccepted {
			l.t.Fatalf("push of a large job: got status %d (%s), expected 202", status, body)
		}
	}
	pushLargeJob() // creates the topic
	before := sumStartOffsets()
	for range 36 { // a snapshot is due after 16 MiB
		pushLargeJob()
	}
	testutil.WaitUntil(l.t, "a snapshot", func() bool { return sumStartOffsets() > before })
}

// countDeliveries returns the number of distinct jobs that were delivered, and the number of repeated deliveries.
func (l *kafkaLoad) countDeliveries() (jobCount, repeatCount int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, numbers := range l.delivered {
		jobCount += len(numbers)
	}
	return jobCount, l.repeatCount
}

// waitForNewDeliveries waits until each key has had a job delivered that was pushed after the call.
func (l *kafkaLoad) waitForNewDeliveries() {
	for i := range kafkaLoadKeyCount {
		key := formatLoadKey(i)
		l.mu.Lock()
		lastPushed := l.lastPushed[key]
		l.mu.Unlock()
		testutil.WaitUntil(l.t, "a new delivery of "+key, func() bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			return slices.ContainsFunc(l.delivered[key], func(number int) bool { return number > lastPushed })
		})
	}
}

func (l *kafkaLoad) waitForAcceptedJobs() {
	testutil.WaitUntil(l.t, "the delivery of every accepted job", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for key, numbers := range l.accepted {
			if slices.ContainsFunc(numbers, func(number int) bool { return !slices.Contains(l.delivered[key], number) }) {
				return false
			}
		}
		return true
	})
}
