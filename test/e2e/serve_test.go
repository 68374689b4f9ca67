package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

func TestServeRejectsInvalidInputWithoutCreatingFiles(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	address := listener.Addr().String()
	to := "--to q=http://" + address

	for _, test := range []struct{ name, args, config, expected string }{
		{"no queue", "", "", "no queue"},
		{"no name", "--to http://u:hunter2@" + address + "/?a=hunter2", "", "NAME=URL"},
		{"empty name", "--to =http://" + address, "", "queue name"},
		{"repeated name", to + " " + to, "", `"q" twice`},
		{"malformed URL", "--to q=http://u:hunter2/@" + address, "", "malformed"},
		{"unsupported sender", "--to q=ftp://u:hunter2@" + address, "", "ftp:// is not supported"},
		{"missing --to", to + " r=http://u:hunter2@" + address, "", "put --to before"},
		{"unknown flag", to + " --tokn=hunter2", "", "tokn"},
		{"unsupported store", to + " --store mysql://u:hunter2@" + address + "/db", "", "mysql:// store is not supported"},
		{"malformed store", to + " --store postgres://u:hunter2@127.0.0.1:port/db", "", "the URL is malformed"},
		{"store that cannot be written", to + " --store later.toml/data", "", "not a directory"},
		{"port in use", to + " --listen " + address, "", "already in use"},
		{"address without a port", to + " --listen 7070", "", "HOST:PORT"},
		{"beyond loopback without a token", to + " --listen :0", "", "without a token"},
		{"missing config", to + " --config absent.toml", "", "absent.toml"},
		{"misspelt key", to + " --config later.toml", "token = 'hunter2'\nstor = 'x'", "line 2: unknown key stor"},
		{"invalid option value", to + " --config later.toml", "[queues.q]\nworkers = 0", "workers"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			writeConfig(t, dir, test.config)
			cmd := newCommand(t, dir, strings.Fields("serve "+test.args)...)
			cmd.Env = append(cmd.Env, "LATER_LISTEN=127.0.0.1:0")
			raw, _ := cmd.CombinedOutput()
			output := strings.ToLower(string(raw))
			if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(output, strings.ToLower(test.expected)) || strings.Contains(output, "hunter2") {
				t.Errorf("%v: %s\nwant exit code 1, %q and no secret", cmd.ProcessState, raw, test.expected)
			}
			if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
				t.Errorf("the directory holds %v (%v), expected only the config", entries, err)
			}
		})
	}
}

func TestServeReadsFlagsFromEnvironment(t *testing.T) {
	t.Parallel()
	receiver, received := newRecordingReceiver(t, 1)
	dir := t.TempDir()
	writeConfig(t, dir, "store = 'from-file'\n[queues.b]\nheaders = { X-From = 'file' }")
	cmd := newCommand(t, dir, "serve")
	cmd.Env = append(cmd.Env,
		"LATER_TO=a="+receiver.url+"/a b="+receiver.url+"/b,c=d?e=1,2",
		"LATER_STORE=from-env", "LATER_LISTEN=127.0.0.1:0", "LATER_TOKEN=hunter2", "LATER_CONFIG=later.toml")
	later := startProcess(t, cmd)

	if status, response := later.postRequest("/to/a", ""); status != http.StatusUnauthorized {
		t.Errorf("without the token: %d %s", status, response)
	}
	later.pushRequest("/to/b/f?g", "", "Later-Token", "hunter2")
	if actual := testutil.Receive(t, "a request", received); actual.uri != "/b,c=d/f?e=1,2&g" || actual.header.Get("X-From") != "file" {
		t.Errorf("got %+v", actual)
	}
	if _, err := os.Stat(filepath.Join(dir, "from-env")); err != nil {
		t.Error(err)
	}

	help := newCommand(t, dir, "serve", "--help")
	help.Env = cmd.Env
	if text, err := help.CombinedOutput(); err != nil || strings.Contains(string(text), "hunter2") || strings.Contains(string(text), receiver.url) {
		t.Errorf("the help shows a value (%v):\n%s", err, text)
	}
}

func TestUnorderedQueueBypassesHungRequestAndDeadLettersRefusal(t *testing.T) {
	t.Parallel()
	receiver := newReceiver(t, func(r *http.Request, actual receivedRequest) int {
		if actual.uri == "/hung" {
			<-r.Context().Done()
		}
		return http.StatusUnprocessableEntity
	})
	dir := t.TempDir()
	writeConfig(t, dir, "queues.q.ordered = false")
	later := startServe(t, dir, "--config", "later.toml", "--to", "q="+receiver.url)
	later.pushRequest("/to/q/hung", "")
	later.pushRequest("/to/q/refused", "")
	later.waitForLog("dead.*422")
}

func TestServeSendsBacklogToCorrectedURL(t *testing.T) {
	t.Parallel()
	wrong := newReceiver(t, func(*http.Request, receivedRequest) int { return http.StatusUnauthorized })
	right, received := newRecordingReceiver(t, 1)
	dir := t.TempDir()

	first := startServe(t, dir, "--to", "q="+wrong.url+"/v1?key=old")
	first.pushRequest("/to/q/laps?team=7", "41")
	first.kill()

	startServe(t, dir, "--to", "q="+right.url+"/v2?key=new")
	if actual := testutil.Receive(t, "a request", received); actual.uri != "/v2/laps?key=new&team=7" || actual.body != "41" {
		t.Errorf("got %+v", actual)
	}
}

func TestServeKeepsReceiverSecretsOutOfLogAndStore(t *testing.T) {
	t.Parallel()
	// Each response echoes the whole request: as the body, instead of an HTTP response, and after the response's end.
	prefixes := []string{"HTTP/1.1 500 hunter2\r\n\r\n", "", "HTTP/1.1 503 hunter2\r\nContent-Length: 0\r\n\r\n"}
	next, answered := make(chan string), make(chan struct{})
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var prefix string
		select {
		case prefix = <-next:
		case <-t.Context().Done():
			return
		}
		request, _ := httputil.DumpRequest(r, true)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, prefix+string(request))
			_ = conn.Close()
		}
		answered <- struct{}{}
	}))
	t.Cleanup(echo.Close)
	dir := t.TempDir()
	writeConfig(t, dir, fmt.Sprintf(`
		token = "hunter2"
		[queues.q]
		url = "http://user:hunter2@%s/hunter2?key=hunter2"
		headers = { X-Api-Key = "hunter2" }
		retry_every = "1ms"
		give_up_on = [410]`, echo.Listener.Addr()))
	later := startServe(t, dir, "--config", "later.toml")

	later.pushRequest("/to/q", "", "Later-Token", "hunter2")
	for _, prefix := range append(prefixes, "HTTP/1.1 410 hunter2\r\n\r\n") {
		next <- prefix
		testutil.Receive(t, "a response", answered)
	}
	later.sendSignal(syscall.SIGTERM)
	later.waitForExit()

	if log := later.getLog(); strings.Contains(log, "hunter2") || !strings.Contains(log, "410 Gone") {
		t.Errorf("expected the failure and no secret in the log:\n%s", log)
	}
	err := filepath.WalkDir(filepath.Join(dir, "later-data"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), "hunter2") {
			t.Errorf("%s holds a secret", path)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
