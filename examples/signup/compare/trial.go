package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite"
)

const (
	sampleInterval = 100 * time.Millisecond
	// A queue that is not empty by then counts as having lost its mail.
	drainTimeout = 2 * time.Minute
)

// A trial is one load on one mode, after which the provider recovers.
type trial struct {
	binary, mode, scenario string
	rate                   int
	duration               time.Duration
}

type result struct {
	trial
	latencies           []time.Duration // of every signup, answered or not
	failed              int
	goroutines, peakKiB int
	userCount           int
	lost, repeated      int
}

// A trialRun is a trial in progress.
type trialRun struct {
	start   func() (*server, error)
	server  atomic.Pointer[server]
	client  *http.Client
	signups sync.WaitGroup

	mu sync.Mutex
	result
}

func (t trial) run() (result, error) {
	dir, err := os.MkdirTemp(filepath.Dir(t.binary), "")
	if err != nil {
		return result{}, err
	}
	r := &trialRun{
		result: result{trial: t},
		client: &http.Client{Timeout: drainTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: math.MaxInt}},
	}
	defer r.client.CloseIdleConnections()
	state, withKill := strings.CutSuffix(t.scenario, "+kill")
	ctx, cancel := context.WithTimeout(context.Background(), t.duration+serverTimeout)
	defer cancel()
	provider, err := startServer(ctx, t.binary, "-provider-only", "-provider", state)
	if err != nil {
		return result{}, err
	}
	defer provider.kill()
	status, err := provider.readProviderStatus()
	if err != nil {
		return result{}, err
	}
	smtpURL := status.URL
	r.start = func() (*server, error) {
		return startServer(ctx, t.binary, "-mode", t.mode, "-dir", dir, "-smtp", smtpURL)
	}
	if err := r.restartServer(); err != nil {
		return result{}, err
	}
	defer func() { r.server.Load().kill() }()

	err = errors.Join(r.generateLoad(withKill), provider.setProviderState("healthy"))
	r.signups.Wait()
	if err != nil {
		return result{}, err
	}
	if err := r.waitForDrain(); err != nil {
		return result{}, err
	}
	if status, err = provider.readProviderStatus(); err != nil {
		return result{}, err
	}
	err = r.countUsers(filepath.Join(dir, t.mode), status.MailCounts)
	return r.result, err
}

func (r *trialRun) restartServer() error {
	if old := r.server.Load(); old != nil {
		old.kill()
	}
	started, err := r.start()
	if err == nil {
		r.server.Store(started)
	}
	return err
}

// generateLoad starts signups on a schedule, whether or not earlier ones were answered.
func (r *trialRun) generateLoad(withKill bool) error {
	count := int(r.duration.Seconds() * float64(r.rate))
	r.signups.Go(func() {
		start := time.Now()
		for i := range count {
			time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(r.rate))))
			r.signups.Go(func() { r.signUp(i) })
		}
	})
	for start := time.Now(); time.Since(start) < r.duration; time.Sleep(sampleInterval) {
		if _, err := r.sampleUsage(); err != nil {
			return err
		}
		if withKill && time.Since(start) > r.duration/2 {
			withKill = false
			if err := r.restartServer(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *trialRun) signUp(n int) {
	start, created := time.Now(), false
	if response, err := r.client.PostForm(r.server.Load().url+"/user", url.Values{"email": {fmt.Sprintf("user%d@example.org", n)}}); err == nil {
		_, _ = io.Copy(io.Discard, response.Body) // so that the connection is reused
		_ = response.Body.Close()
		created = response.StatusCode == http.StatusCreated
	}
	elapsed := time.Since(start)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latencies = append(r.latencies, elapsed)
	if !created {
		r.failed++
	}
}

func (r *trialRun) sampleUsage() (queued int, err error) {
	u, err := r.server.Load().readUsage()
	r.goroutines, r.peakKiB = max(r.goroutines, u.Goroutines), max(r.peakKiB, u.peakKiB)
	return u.Queued, err
}

func (r *trialRun) waitForDrain() error {
	for start := time.Now(); time.Since(start) < drainTimeout; {
		time.Sleep(sampleInterval)
		if queued, err := r.sampleUsage(); err != nil || queued == 0 {
			return err
		}
	}
	return nil
}

// countUsers reads the users table, because a signup that failed may have been saved.
func (r *trialRun) countUsers(dir string, mailCounts map[string]int) error {
	db, err := sql.Open("sqlite", filepath.Join(dir, "users.db"))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	rows, err := db.Query(`SELECT email FROM users`)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var email string
		if err := rows.Scan(&email); err != nil {
			return err
		}
		r.userCount++
		if mails := mailCounts[email]; mails == 0 {
			r.lost++
		} else {
			r.repeated += mails - 1
		}
	}
	return rows.Err()
}
