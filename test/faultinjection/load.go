//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/time/rate"

	"github.com/later-queue/later/test/history"
)

const (
	producerCount = 6
	keyCount      = 24
)

// A loadGenerator runs producers that push at a constant rate, to keys that they share.
type loadGenerator struct {
	tb      testing.TB
	history *history.History
	client  *http.Client
	limiter *rate.Limiter
	stop    func()

	usesLargeJobs atomic.Bool // jobs are large, to fill a disk

	lastJobNumber               atomic.Int64
	acceptedCount, refusedCount atomic.Int64 // refusedCount counts 503 responses
}

func startLoadGenerator(tb testing.TB, h *history.History, nodes []*node, opts options) *loadGenerator {
	transport := &http.Transport{MaxIdleConnsPerHost: producerCount}
	l := &loadGenerator{tb: tb, history: h, client: &http.Client{Transport: transport}, limiter: rate.NewLimiter(rate.Limit(opts.pushRate), producerCount)}
	ctx, cancel := context.WithCancel(tb.Context())
	var wg sync.WaitGroup
	for i := range producerCount {
		wg.Go(func() { l.runProducer(ctx, nodes[i%len(nodes)], rand.New(rand.NewPCG(opts.seed, uint64(i+1)))) })
	}
	l.stop = func() {
		cancel()
		wg.Wait()
		transport.CloseIdleConnections()
	}
	tb.Cleanup(l.stop)
	return l
}

// A pushRequest is a job with its push options.
type pushRequest struct {
	job
	key                 string
	isDelayed, hasToken bool
}

func (l *loadGenerator) generatePush(random *rand.Rand) pushRequest {
	push := pushRequest{job: job{int(l.lastJobNumber.Add(1)), 1 + random.IntN(600)}, isDelayed: random.IntN(50) == 0, hasToken: random.IntN(2) == 0}
	if random.IntN(50) == 0 || l.usesLargeJobs.Load() {
		push.size += 10_000 + random.IntN(30_000) // several pages of a database
	}
	if random.IntN(5) > 0 {
		push.key = fmt.Sprint("key", random.IntN(keyCount))
	}
	return push
}

// runProducer retries a push that has a token until it is accepted. It never retries a
// push without one.
func (l *loadGenerator) runProducer(ctx context.Context, n *node, random *rand.Rand) {
	for push := l.generatePush(random); l.limiter.Wait(ctx) == nil; {
		if url := n.url.Load(); url != nil && (l.sendPush(*url, push) || !push.hasToken) {
			push = l.generatePush(random)
		}
	}
}

func (l *loadGenerator) sendPush(url string, push pushRequest) (accepted bool) {
	req, err := http.NewRequestWithContext(l.tb.Context(), http.MethodPost, url+"/to/"+queueName+"/"+push.name(), bytes.NewReader(push.generateBody()))
	if err != nil {
		l.tb.Error(err)
		return false
	}
	req.GetBody = nil // otherwise net/http may retry the push, unrecorded
	if push.key != "" {
		req.Header.Set("Later-Key", push.key)
	}
	if push.isDelayed {
		req.Header.Set("Later-Delay", "50ms")
	}
	if push.hasToken {
		req.Header.Set("Idempotency-Key", push.name())
	}

	call := l.history.RecordPush(history.Job{Name: push.name(), Key: push.key, Delayed: push.isDelayed})
	response, err := l.client.Do(req)
	if err != nil {
		if errors.Is(err, syscall.ECONNREFUSED) {
			call.RecordRefused()
		}
		return false
	}
	defer func() { _ = response.Body.Close() }()
	var body struct{ ID, Detail string }
	switch {
	case json.NewDecoder(response.Body).Decode(&body) != nil:
	case response.StatusCode == http.StatusAccepted:
		call.RecordAccepted(body.ID)
		l.acceptedCount.Add(1)
		return true
	case response.StatusCode != http.StatusServiceUnavailable || response.Header.Get("Retry-After") == "":
		l.tb.Errorf("unexpected response to a push: %s: %s", response.Status, body.Detail)
	default:
		if !strings.Contains(body.Detail, "may or may not") {
			call.RecordRefused()
		}
		l.refusedCount.Add(1)
	}
	return false
}
