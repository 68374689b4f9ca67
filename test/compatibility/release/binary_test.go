//go:build compatibility

package release

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

const queueName = "hooks"

// buildBinary builds cmd/later of the source tree in directory, and returns its path.
func buildBinary(t *testing.T, directory string) string {
	binary := filepath.Join(t.TempDir(), "later")
	runCommand(t, directory, "go", "build", "-buildvcs=false", "-o", binary, "./cmd/later")
	return binary
}

// A cli runs the operator commands of one binary.
type cli struct {
	t           *testing.T
	binary      string
	targetFlags []string // --store or --url, with its value
}

// run returns the JSON output of a command.
func (c cli) run(args ...string) string {
	c.t.Helper()
	return runCommand(c.t, "", c.binary, append(append(args, "--json"), c.targetFlags...)...)
}

func (c cli) listJobs(state admin.State) []admin.Job {
	c.t.Helper()
	var page admin.Page
	assertNoError(c.t, json.Unmarshal([]byte(c.run("jobs", queueName, "--all", "--state", string(state))), &page))
	return page.Jobs
}

func (c cli) waitForJobCount(state admin.State, expected int) {
	c.t.Helper()
	testutil.WaitUntil(c.t, fmt.Sprint(expected, " ", state, " jobs"), func() bool { return len(c.listJobs(state)) == expected })
}

// A server is a running "later serve". Its cli uses the server's API.
type server struct {
	cli
	url  string
	log  *testutil.Buffer
	cmd  *exec.Cmd
	stop func() // sends SIGTERM, and expects a clean exit
}

// The retry interval is so long that a failed job stays as it is until "later retry".
const configFormat = `
store = %q
listen = "127.0.0.1:0"

[queues.` + queueName + `]
url = %q
ordered = false
give_up_on = [422]
retry_every = "1h"
`

var listeningLogLine = regexp.MustCompile(`msg=listening address=(\S+)\s`)

func startServer(t *testing.T, binary, storeURL, receiverURL string) server {
	config := filepath.Join(t.TempDir(), "later.toml")
	writeFile(t, config, fmt.Sprintf(configFormat, storeURL, receiverURL))
	var log testutil.Buffer
	cmd := testutil.NewCommand(t, binary, "serve", "--config", config)
	cmd.Env, cmd.Stderr = []string{}, &log
	assertNoError(t, cmd.Start())
	t.Cleanup(func() {
		if cmd.ProcessState == nil {
			_ = cmd.Process.Kill() // fails if it has exited
			_ = cmd.Wait()         // reports the kill
		}
		if t.Failed() {
			t.Logf("log of %s:\n%s", binary, &log)
		}
	})
	testutil.WaitUntil(t, "the server to listen", func() bool { return listeningLogLine.MatchString(log.String()) })
	url := "http://" + listeningLogLine.FindStringSubmatch(log.String())[1]
	return server{cli{t, binary, []string{"--url", url}}, url, &log, cmd, func() {
		assertNoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assertNoError(t, cmd.Wait())
	}}
}

// push sends a job whose path, body and token are all derived from its name, and returns its ID.
func (s server) push(job testJob) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+"/to/"+queueName+"/"+job.name, strings.NewReader(formatBody(job.name)))
	assertNoError(s.t, err)
	request.Header.Set("Idempotency-Key", job.name)
	if job.key != "" {
		request.Header.Set("Later-Key", job.key)
	}
	if job.delay != "" {
		request.Header.Set("Later-Delay", job.delay)
	}
	response, err := (&http.Client{Timeout: testutil.WaitTimeout}).Do(request)
	assertNoError(s.t, err)
	defer func() { _ = response.Body.Close() }()
	var body struct {
		ID string `json:"id"`
	}
	if err := json.NewDecoder(response.Body).Decode(&body); err != nil || response.StatusCode != http.StatusAccepted {
		s.t.Fatalf("push of %q: got status %d (%v), expected 202", job.name, response.StatusCode, err)
	}
	return body.ID
}
