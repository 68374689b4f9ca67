package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

// A serveProcess is a running "later serve".
type serveProcess struct {
	t      *testing.T
	cmd    *exec.Cmd
	url    string
	client *http.Client
	exited chan struct{}

	log testutil.Buffer
}

func startServe(t *testing.T, dir string, args ...string) *serveProcess {
	t.Helper()
	return startProcess(t, newCommand(t, dir, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...))
}

func startProcess(t *testing.T, cmd *exec.Cmd) *serveProcess {
	t.Helper()
	p := &serveProcess{
		t: t, cmd: cmd, exited: make(chan struct{}),
		client: &http.Client{Timeout: testutil.WaitTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	}
	cmd.Stderr = &p.log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // waitForExit returns the exit code
		close(p.exited)
	}()
	t.Cleanup(p.kill)
	p.url = "http://" + p.waitForLog(`msg=listening address=(\S+)`)[1]
	return p
}

// getLog returns the complete lines that the process has logged.
func (p *serveProcess) getLog() string {
	log := p.log.String()
	return log[:strings.LastIndexByte(log, '\n')+1]
}

// waitForLog waits until the log matches pattern, and returns the submatches.
func (p *serveProcess) waitForLog(pattern string) (match []string) {
	p.t.Helper()
	compiled := regexp.MustCompile(pattern)
	p.waitUntil(fmt.Sprintf("a log line that matches %q", pattern), func() bool {
		exited := p.hasExited() // read first: the log is complete only after the exit
		if match = compiled.FindStringSubmatch(p.getLog()); match == nil && exited {
			p.t.Fatalf("the process exited without logging %q:\n%s", pattern, p.getLog())
		}
		return match != nil
	})
	return match
}

func (p *serveProcess) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *serveProcess) sendSignal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// waitForExit returns the exit code.
func (p *serveProcess) waitForExit() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// kill sends SIGKILL, and waits for the exit.
func (p *serveProcess) kill() {
	_ = p.cmd.Process.Kill() // fails if the process has already exited
	<-p.exited
}

// postRequest returns the status, or 0 on a transport error. The argument header alternates names and values.
func (p *serveProcess) postRequest(path, body string, header ...string) (status int, response string) {
	req, err := http.NewRequest(http.MethodPost, p.url+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	res, err := p.client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err.Error()
	}
	return res.StatusCode, string(text)
}

func (p *serveProcess) pushRequest(path, body string, header ...string) (response string) {
	p.t.Helper()
	status, response := p.postRequest(path, body, header...)
	if status != http.StatusAccepted {
		p.t.Fatalf("push to %s: %d %s\n%s", path, status, response, p.getLog())
	}
	return response
}

func writeConfig(t *testing.T, dir, text string) {
	t.Helper()
	writeFile(t, dir, "later.toml", text)
}

func writeFile(t *testing.T, dir, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// waitUntil is [testutil.WaitUntil] with the process's log in the failure message.
func (p *serveProcess) waitUntil(description string, condition func() bool) {
	p.t.Helper()
	if !testutil.PollUntil(testutil.WaitTimeout, condition) {
		p.t.Fatalf("timed out after %v waiting for %s:\n%s", testutil.WaitTimeout, description, p.getLog())
	}
}

func startServeWithConfig(t *testing.T, config string, args ...string) *serveProcess {
	t.Helper()
	dir := t.TempDir()
	writeConfig(t, dir, config)
	return startServe(t, dir, append(args, "--config", "later.toml")...)
}

// reloadConfig writes config, sends SIGHUP, and returns the rest of the log line with the reload's result.
func (p *serveProcess) reloadConfig(config string) string {
	p.t.Helper()
	writeConfig(p.t, p.cmd.Dir, config)
	reloadCount := strings.Count(strings.ReplaceAll(p.getLog(), `"`, ""), "msg=reload")
	p.sendSignal(syscall.SIGHUP)
	return p.waitForLog(fmt.Sprintf(`(?s:.*?msg="?reload){%d}(.*)`, reloadCount+1))[1]
}

// waitForFailingJob waits until the store has recorded a failed attempt in queue.
func (p *serveProcess) waitForFailingJob(queue string) {
	p.t.Helper()
	box, err := later.Open(filepath.Join(p.cmd.Dir, "later-data"))
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = box.Close() }()
	p.waitUntil("a failure", func() bool {
		page, err := admin.New(box).Jobs(p.t.Context(), queue, admin.Filter{State: admin.StateFailing})
		return err == nil && len(page.Jobs) > 0
	})
}

func (p *serveProcess) assertStatus(expected int, path string, header ...string) {
	p.t.Helper()
	if status, response := p.postRequest(path, "", header...); status != expected {
		p.t.Fatalf("%s: got %d %s, expected %d", path, status, response, expected)
	}
}

func (p *serveProcess) scrapeMetrics(token string) string {
	p.t.Helper()
	req, err := http.NewRequest(http.MethodGet, p.url+"/metrics", nil)
	if err != nil {
		p.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+token)
	res, err := p.client.Do(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	if err != nil || res.StatusCode != http.StatusOK {
		p.t.Fatalf("scrape: %s, %v", res.Status, err)
	}
	return string(text)
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("expected %q in:\n%s", part, text)
		}
	}
}

func startServeWithEnv(t *testing.T, dir string, env []string, args ...string) *serveProcess {
	t.Helper()
	cmd := newCommand(t, dir, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	cmd.Env = append(append(cmd.Env, "OTEL_BSP_SCHEDULE_DELAY=10"), env...)
	return startProcess(t, cmd)
}
