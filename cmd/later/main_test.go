package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

// runMainVariable makes the test binary run main, which saves linking a second binary.
const runMainVariable = "LATER_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(runMainVariable) != "" {
		main()
		return
	}
	m.Run()
}

// newMainCommand returns a command that runs main in dir, without the caller's LATER_ and OTEL_ variables.
func newMainCommand(t *testing.T, dir string, args ...string) *exec.Cmd {
	t.Helper()
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := testutil.NewCommand(t, executable, args...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "LATER_") || strings.HasPrefix(variable, "OTEL_")
	})
	cmd.Env = append(cmd.Env, runMainVariable+"=1")
	return cmd
}

// startServe runs "later serve" until the test ends, and returns its URL.
func startServe(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var log testutil.Buffer
	cmd := newMainCommand(t, dir, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if t.Failed() {
			t.Logf("the log of serve:\n%s", log.String())
		}
	})
	listening := regexp.MustCompile(`msg=listening address=(\S+) `)
	testutil.WaitUntil(t, "serve to listen", func() bool { return listening.MatchString(log.String()) })
	return "http://" + listening.FindStringSubmatch(log.String())[1]
}

// This is a smoke test of the wiring. The end-to-end tests are in test/e2e.
func TestServeDeliversPushedJobAndStatusCountsIt(t *testing.T) {
	requests := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.URL.Path + " " + string(body)
	}))
	t.Cleanup(receiver.Close)
	dir := t.TempDir()
	url := startServe(t, dir, "--to", "laps="+receiver.URL)
	testutil.WaitUntil(t, "the queue to be stored", func() bool { return newMainCommand(t, dir, "status", "laps", "--url", url).Run() == nil })

	if output, err := newMainCommand(t, dir, "push", "laps", "--url", url, "--path", "/laps", "--data", "41").CombinedOutput(); err != nil {
		t.Fatalf("later push: %v\n%s", err, output)
	}
	if actual, expected := testutil.Receive(t, "the request", requests), "/laps 41"; actual != expected {
		t.Errorf("got the request %q, expected %q", actual, expected)
	}
	testutil.WaitUntil(t, "status to count 1 done job", func() bool {
		var status admin.Status
		output, err := newMainCommand(t, dir, "status", "--json").CombinedOutput()
		if err != nil || json.Unmarshal(output, &status) != nil {
			t.Fatalf("later status: %v\n%s", err, output)
		}
		return len(status.Queues) == 1 && status.Queues[0].Done == 1
	})
}
