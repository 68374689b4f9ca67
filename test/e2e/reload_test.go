package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/smtptest"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func TestReloadUnderLoadDeliversOnceInOrder(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) string{
		"SQLite":     func(*testing.T) string { return "data" },
		"PostgreSQL": func(t *testing.T) string { return testserver.PostgresURL(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testReloadUnderLoad(t, store(t))
		})
	}
}

func testReloadUnderLoad(t *testing.T, store string) {
	const keys, reloads = 4, 12
	var mu sync.Mutex
	arrived := map[string][]string{}
	ended := make(chan struct{}, keys)
	receiver := newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		mu.Lock()
		defer mu.Unlock()
		if actual.body == "end" {
			ended <- struct{}{}
		} else {
			arrived[actual.header.Get("X-Key")] = append(arrived[actual.header.Get("X-Key")], actual.body)
		}
		return http.StatusOK
	})
	// Every reload changes the URL, and every second one also workers and ordered.
	config := func(n int) string {
		return fmt.Sprintf("[queues.q]\nurl = '%s/%d'\nworkers = %d\nordered = %t", receiver.url, n, 2+n/2, n/2%2 == 0)
	}
	later := startServeWithConfig(t, config(0), "--store", store)

	var stop atomic.Bool
	var pushers sync.WaitGroup
	var pushed [keys][]string
	progress := make(chan struct{})
	for key := range keys {
		pushers.Go(func() {
			header := []string{"Later-Key", strconv.Itoa(key), "X-Key", strconv.Itoa(key)}
			for n := 0; !stop.Load(); n++ {
				if status, response := later.postRequest("/to/q", strconv.Itoa(n), header...); status != http.StatusAccepted {
					t.Errorf("a push got %d %s", status, response)
					return
				}
				pushed[key] = append(pushed[key], strconv.Itoa(n))
				select {
				case progress <- struct{}{}:
				default:
				}
			}
			later.postRequest("/to/q", "end", header...)
		})
	}
	for n := 1; n <= reloads; n++ {
		for range 10 {
			testutil.Receive(t, "a push", progress)
		}
		assertContains(t, later.reloadConfig(config(n)), "queues=1")
	}
	stop.Store(true)
	pushers.Wait()

	for range keys {
		testutil.Receive(t, "the last request of a key", ended)
	}
	mu.Lock()
	defer mu.Unlock()
	for key, expected := range pushed {
		if actual := arrived[strconv.Itoa(key)]; !slices.Equal(actual, expected) {
			t.Errorf("key %d: %d were pushed, and these arrived: %v", key, len(expected), actual)
		}
	}
	if log := later.getLog(); strings.Contains(log, "level=ERROR") || !strings.Contains(log, "new settings") {
		t.Errorf("expected new handlers and no error:\n%s", log)
	}
}

func TestReloadWaitsForInFlightJob(t *testing.T) {
	t.Parallel()
	received, release := make(chan receivedRequest, 10), make(chan struct{})
	receiver := newReceiver(t, func(r *http.Request, actual receivedRequest) int {
		received <- actual
		if actual.body == "slow" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return http.StatusOK
	})
	assertNextRequest := func(uri, body string) {
		t.Helper()
		if actual := testutil.Receive(t, "a request", received); actual.uri != uri || actual.body != body {
			t.Fatalf("got %s at %s, expected %s at %s", actual.body, actual.uri, body, uri)
		}
	}
	config := "[queues.q]\ntimeout = '1h'\nurl = '" + receiver.url
	later := startServeWithConfig(t, config+"/1'")
	later.pushRequest("/to/q", "slow")
	assertNextRequest("/1", "slow")

	later.reloadConfig(config + "/2'")
	later.pushRequest("/to/q", "a new receiver waits for nothing", "Later-Key", "other")
	assertNextRequest("/2", "a new receiver waits for nothing")

	later.reloadConfig(config + "/3'\nworkers = 2")
	later.waitForLog("waiting for the jobs in flight")
	later.pushRequest("/to/q", "next")
	later.reloadConfig(config + "/4'\nworkers = 3\nmax_size = 1000")
	if status, response := later.postRequest("/to/q", strings.Repeat("x", 1000)); status != http.StatusRequestEntityTooLarge {
		t.Errorf("the new limit does not apply yet: %d %s", status, response)
	}
	close(release)
	assertNextRequest("/4", "next")
}

func TestReloadRetriesBacklogWithCorrectedSecret(t *testing.T) {
	t.Parallel()
	received := make(chan receivedRequest, 10)
	receiver := newReceiver(t, func(_ *http.Request, actual receivedRequest) int {
		if actual.header.Get("Authorization") != "Bearer right" {
			return http.StatusUnauthorized
		}
		received <- actual
		return http.StatusOK
	})
	mails := make(chan smtptest.Mail, 10)
	provider := smtptest.Server{
		Extensions: []string{"AUTH LOGIN"},
		OnMail:     func(m smtptest.Mail) { mails <- m },
		Reply: func(step, credentials string) string {
			if step == "AUTH" && credentials != "LOGIN shop right" {
				return "535 5.7.8 wrong"
			}
			return ""
		},
	}
	address, err := provider.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer provider.Close()

	config := fmt.Sprintf(`
		[queues.q]
		url = %q
		headers = { Authorization = "Bearer ${file:key}" }
		retry_every = "1h"
		[queues.mail]
		url = "smtp://shop:${file:key}@%s"
		retry_every = "1h"`, receiver.url, address)
	later := startServeWithConfig(t, strings.ReplaceAll(config, "${file:key}", "wrong"))
	later.pushRequest("/to/q", "1")
	later.pushRequest("/to/q", "2")
	later.pushRequest("/to/mail", welcomeMail)
	later.waitForFailingJob("q")
	later.waitForFailingJob("mail")

	writeFile(t, later.cmd.Dir, "key", "right\n")
	later.reloadConfig(config)
	if first, second := testutil.Receive(t, "a request", received), testutil.Receive(t, "a request", received); first.body != "1" || second.body != "2" {
		t.Errorf("got %s and then %s", first.body, second.body)
	}
	testutil.Receive(t, "a mail", mails)
	testutil.Receive(t, "a mail", mails)
}

func TestReloadAddsAndRemovesQueuesAndKeepsTheirJobs(t *testing.T) {
	t.Parallel()
	failing := newReceiver(t, func(*http.Request, receivedRequest) int { return http.StatusServiceUnavailable })
	working, received := newRecordingReceiver(t, 1)
	later := startServeWithConfig(t, "queues.a.url = '"+failing.url+"'")
	later.pushRequest("/to/a", "kept")
	later.assertStatus(http.StatusNotFound, "/to/b")

	later.reloadConfig("queues.b.url = '" + working.url + "'")
	later.waitForLog("the queue was removed")
	later.assertStatus(http.StatusNotFound, "/to/a")
	later.pushRequest("/to/b", "new")
	assertContains(t, testutil.Receive(t, "a request", received).body, "new")

	later.reloadConfig("queues.a.url = '" + working.url + "'")
	assertContains(t, testutil.Receive(t, "a request", received).body, "kept")
}

func TestReloadOfInvalidConfigKeepsSettingsAndLogsCause(t *testing.T) {
	t.Parallel()
	receiver, received := newRecordingReceiver(t, 1)
	config := "token = 'old'\nqueues.q.url = '" + receiver.url + "'\n"
	later := startServeWithConfig(t, config)
	changed := "token = 'new'\nqueues.a.url = '" + receiver.url + "'\n"
	for bad, why := range map[string]string{
		"":                                   "no queue",
		changed + "queues.a.worker = 1":      "line 3: unknown key queues.a.worker",
		changed + "queues.a.workers = 0":     "Workers is 0",
		changed + "old_token = '${file:no}'": "no such file",
		changed + "queues.q.url = 'smtp://" + receiver.Addr().String() + "'": "between HTTP and mail",
	} {
		assertContains(t, later.reloadConfig(bad), "former settings stay", why)
		later.assertStatus(http.StatusNotFound, "/to/a", "Later-Token", "old")
		later.pushRequest("/to/q", "", "Later-Token", "old")
		testutil.Receive(t, "a request", received)
		assertContains(t, later.scrapeMetrics("old"), "later_config_stale 1")
	}
	later.reloadConfig(config)
	assertContains(t, later.scrapeMetrics("old"), "later_config_stale 0")
}

func TestReloadRotatesTokenButDoesNotRemoveIt(t *testing.T) {
	t.Parallel()
	receiver, _ := newRecordingReceiver(t, 10)
	later := startServeWithConfig(t, "token = 'a'", "--to", "q="+receiver.url)

	later.reloadConfig("token = 'b'\nold_token = 'a'")
	later.pushRequest("/to/q", "", "Later-Token", "a")
	later.pushRequest("/to/q", "", "Later-Token", "b")

	later.reloadConfig("token = 'b'")
	later.assertStatus(http.StatusUnauthorized, "/to/q", "Later-Token", "a")

	assertContains(t, later.reloadConfig(""), "need a restart", "token")
	later.assertStatus(http.StatusUnauthorized, "/to/q")
	later.pushRequest("/to/q", "", "Later-Token", "b")
}
