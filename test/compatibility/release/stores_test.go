//go:build compatibility

package release

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil/testserver"
)

type testJob struct{ name, key, delay string }

// testJobs are named for the state in which the released binary leaves them.
var testJobs = []testJob{
	{name: "done"},
	{name: "dead"},
	{name: "failing"},
	{name: "delayed", delay: "24h"},
	{name: "keyed-1-failing", key: "key"},
	{name: "keyed-2", key: "key"},
	{name: "keyed-3", key: "key"},
}

// offlineJobName is the job that "later push" appends to the key while no server runs.
const offlineJobName = "keyed-4-offline"

func formatBody(jobName string) string { return "body of " + jobName }

func TestStoresWrittenByTheReleaseAreUsable(t *testing.T) {
	releasedBinary, currentBinary := buildBinary(t, extractRelease(t)), buildBinary(t, repositoryRoot)
	for kind, newStoreURL := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return filepath.Join(t.TempDir(), "store") },
		"postgres": func(t *testing.T) string { return testserver.StartPostgres(t).URL },
		"kafka": func(t *testing.T) string {
			return testserver.StartFakeKafka(t).URL() + "?" + url.Values{"dir": {t.TempDir()}}.Encode()
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			storeURL := newStoreURL(t)
			released, current := cli{t, releasedBinary, []string{"--store", storeURL}}, cli{t, currentBinary, []string{"--store", storeURL}}
			jobIDs := populateStore(t, released, storeURL)
			assertSameListings(t, released, current, jobIDs)
			current.run("check")
			assertRemainingJobsDelivered(t, currentBinary, storeURL, jobIDs)
			current.run("check")
		})
	}
}

// populateStore returns the IDs of testJobs by name.
func populateStore(t *testing.T, released cli, storeURL string) map[string]string {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/dead" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		} else if strings.HasSuffix(r.URL.Path, "failing") {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer receiver.Close()
	server := startServer(t, released.binary, storeURL, receiver.URL)
	jobIDs := map[string]string{}
	for _, job := range testJobs {
		jobIDs[job.name] = server.push(job)
	}
	server.waitForJobCount(admin.StateDone, 1)
	server.waitForJobCount(admin.StateDead, 1)
	server.waitForJobCount(admin.StateFailing, 2)
	server.stop()
	released.run("push", queueName, "--path", "/"+offlineJobName, "--key", "key", "--data", formatBody(offlineJobName))
	if pending := released.listJobs(admin.StatePending); len(pending) != 6 {
		t.Fatalf("got %d pending jobs, expected 6: %+v", len(pending), pending)
	}
	return jobIDs
}

// statusTime matches the first "at" of "later status", which is the time of the call.
var statusTime = regexp.MustCompile(`^\{\s*"at":\s*"[^"]*"`)

func assertSameListings(t *testing.T, released, current cli, jobIDs map[string]string) {
	commands := [][]string{{"status"}}
	for _, state := range []string{"pending", "failing", "done", "dead"} {
		commands = append(commands, []string{"jobs", queueName, "--all", "--state", state})
	}
	for name, id := range jobIDs {
		commands = append(commands, []string{"show", id}, []string{"jobs", queueName, "--once", name})
	}
	var releasedOutputs []string // read first, because the current binary migrates the store
	for _, args := range commands {
		releasedOutputs = append(releasedOutputs, released.run(args...))
	}
	for i, args := range commands {
		expected, actual := statusTime.ReplaceAllString(releasedOutputs[i], `{"at":""`), statusTime.ReplaceAllString(current.run(args...), `{"at":""`)
		if !containsJSON(json.RawMessage(actual), json.RawMessage(expected)) {
			t.Errorf("later %q: got\n%s\nexpected, as the release prints:\n%s", args, actual, expected)
		}
	}
}

// containsJSON reports whether actual equals expected, except that its objects may have more keys.
func containsJSON(actual, expected json.RawMessage) bool {
	var actualObject, expectedObject map[string]json.RawMessage
	if json.Unmarshal(actual, &actualObject) == nil && json.Unmarshal(expected, &expectedObject) == nil && expectedObject != nil {
		for key, value := range expectedObject {
			if !containsJSON(actualObject[key], value) {
				return false
			}
		}
		return true
	}
	var actualList, expectedList []json.RawMessage
	if json.Unmarshal(actual, &actualList) == nil && json.Unmarshal(expected, &expectedList) == nil && expectedList != nil {
		return slices.EqualFunc(actualList, expectedList, containsJSON)
	}
	return string(actual) == string(expected)
}

func assertRemainingJobsDelivered(t *testing.T, binary, storeURL string, jobIDs map[string]string) {
	var (
		mu        sync.Mutex
		delivered []string
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		if body, err := io.ReadAll(r.Body); err != nil || string(body) != formatBody(name) {
			t.Errorf("job %q: got body %q (%v), expected %q", name, body, err, formatBody(name))
		}
		mu.Lock()
		defer mu.Unlock()
		delivered = append(delivered, name)
	}))
	defer receiver.Close()

	server := startServer(t, binary, storeURL, receiver.URL)
	for _, job := range testJobs {
		if id := server.push(job); id != jobIDs[job.name] {
			t.Errorf("push with the stored token %q: got ID %s, expected %s", job.name, id, jobIDs[job.name])
		}
	}
	for _, name := range []string{"dead", "failing", "delayed", "keyed-1-failing"} {
		server.run("retry", jobIDs[name])
	}
	server.waitForJobCount(admin.StateDone, len(testJobs)+1)
	server.waitForJobCount(admin.StatePending, 0)
	server.stop()

	mu.Lock()
	defer mu.Unlock()
	expected := slices.DeleteFunc(append(slices.Collect(maps.Keys(jobIDs)), offlineJobName), func(name string) bool { return name == "done" })
	slices.Sort(expected)
	if !slices.Equal(slices.Sorted(slices.Values(delivered)), expected) {
		t.Errorf("got deliveries %q, expected each of %q once", delivered, expected)
	}
	if keyed := slices.DeleteFunc(delivered, func(name string) bool { return !strings.HasPrefix(name, "keyed") }); !slices.IsSorted(keyed) {
		t.Errorf("the jobs of one key were delivered out of order: %q", keyed)
	}
}
