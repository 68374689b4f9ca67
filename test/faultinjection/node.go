//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

// buildBinary builds cmd/later, and returns the path of the binary.
func buildBinary(tb testing.TB) string {
	binary := filepath.Join(tb.TempDir(), "later")
	// The build runs in the main module, because this module's go.sum lacks the binary's dependencies.
	mainModuleDirectory, err := testutil.NewCommand(tb, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/later-queue/later").Output()
	if err != nil {
		tb.Fatalf("go list could not locate the main module: %v", err)
	}
	runCommand(tb, "go", "-C", strings.TrimSpace(string(mainModuleDirectory)), "build", "-buildvcs=false", "-o", binary, "./cmd/later")
	return binary
}

// A node is one "later serve" instance, across restarts.
type node struct {
	tb       testing.TB
	binary   string
	dir      string
	config   string // the text of its config file, which ends inside the queue's table
	receiver *receiver

	processTimeout time.Duration // after which a process is killed

	url     atomic.Pointer[string] // nil while it is down
	process *process               // the most recently started
}

type process struct {
	*exec.Cmd
	cancelTimeout context.CancelFunc
	endpoint      *receiverEndpoint
	server        *httptest.Server
	exited        chan struct{}
	logTail       []string // the last lines of its log; read only after exited is closed
}

// queueConfig enables signing because the Webhook-Id header carries the job ID.
const queueConfig = `
[queues.` + queueName + `]
ordered = false
give_up_on = [422]
secrets = ["whsec_dG9ydHVyZS10b3J0dXJlLXRvcnR1cmUtdG9ydHVyZQ=="]
`

var listeningLogLine = regexp.MustCompile(`msg=listening address=(\S+)`)

// launchProcess starts the process, and does not wait for it.
func (n *node) launchProcess() {
	p := &process{endpoint: &receiverEndpoint{receiver: n.receiver}, exited: make(chan struct{})}
	p.server = httptest.NewServer(p.endpoint)
	config := filepath.Join(n.dir, "later.toml")
	assertNoError(n.tb, os.WriteFile(config, fmt.Appendf(nil, "listen = '127.0.0.1:0'\n%s\nurl = %q\n", n.config, p.server.URL), 0o600))

	ctx, cancel := context.WithTimeout(context.Background(), n.processTimeout)
	p.cancelTimeout = cancel
	p.Cmd = exec.CommandContext(ctx, n.binary, "serve", "--config", config)
	p.Env, p.SysProcAttr = []string{}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	log, err := p.StderrPipe()
	assertNoError(n.tb, err)
	assertNoError(n.tb, p.Start())
	n.process = p
	go n.readLogUntilExit(p, log)
}

func (n *node) readLogUntilExit(p *process, log io.Reader) {
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if match := listeningLogLine.FindStringSubmatch(lines.Text()); match != nil {
			n.url.Store(new("http://" + match[1]))
		}
		p.logTail = append(p.logTail[max(0, len(p.logTail)-40):], lines.Text())
	}
	n.url.Store(nil)
	_ = p.Wait() // ProcessState has the result
	p.cancelTimeout()
	p.server.Close()
	close(p.exited)
}

// tryStart starts the process, and reports whether it is listening.
func (n *node) tryStart() bool {
	n.launchProcess()
	waitUntil(n.tb, "the process to listen", func() bool { return n.url.Load() != nil || n.hasExited() })
	return !n.hasExited()
}

func (n *node) start() {
	if !n.tryStart() {
		n.tb.Fatal("the process did not start")
	}
}

func (n *node) hasExited() bool {
	select {
	case <-n.process.exited:
		return true
	default:
		return false
	}
}

func (n *node) formatLogTail() string { return strings.Join(n.process.logTail, "\n") }

func (n *node) sendSignal(signal syscall.Signal) {
	assertNoError(n.tb, n.process.Process.Signal(signal))
}

func (n *node) kill() {
	n.url.Store(nil)
	n.process.endpoint.disconnect()
	_ = n.process.Process.Kill() // fails if it has exited
	testutil.Receive(n.tb, "the killed process to exit", n.process.exited)
}

// stop sends SIGTERM, and expects exit status 0.
func (n *node) stop() {
	n.url.Store(nil)
	n.sendSignal(syscall.SIGTERM)
	waitUntil(n.tb, "the process to stop", n.hasExited)
	if !n.process.ProcessState.Success() {
		n.tb.Fatalf("the process stopped with %v", n.process.ProcessState)
	}
}
