package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

const (
	buildTimeout = 10 * time.Minute

	// serverTimeout is how long a server may outlive the load of its trial.
	serverTimeout = 10 * time.Minute
)

// buildServer builds the parent of this package, in whichever module that is, into dir.
func buildServer(dir string) (binary string, err error) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "", errors.New("the binary has no build information, so the import path of the server is unknown")
	}
	ctx, cancel := context.WithTimeout(context.Background(), buildTimeout)
	defer cancel()
	binary = filepath.Join(dir, "signup")
	output, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary, path.Dir(info.Path)).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return binary, nil
}

// A server is a running examples/signup.
type server struct {
	cmd *exec.Cmd
	url string
}

func startServer(ctx context.Context, binary string, args ...string) (*server, error) {
	cmd := exec.CommandContext(ctx, binary, append(args, "-listen", "127.0.0.1:0")...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var last string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		last = lines.Text()
		if _, baseURL, ok := strings.Cut(last, "listening on "); ok {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return &server{cmd, baseURL}, nil
		}
	}
	return nil, fmt.Errorf("the server did not start: %s: %w", last, cmd.Wait())
}

// kill sends SIGKILL, and waits for the process to exit.
func (s *server) kill() {
	_ = s.cmd.Process.Kill() // it may have ended already
	_ = s.cmd.Wait()         // it reports the kill
}

type resourceUsage struct {
	Queued, Goroutines int
	peakKiB            int
}

var peakRSSPattern = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

func (s *server) readUsage() (u resourceUsage, err error) {
	if u, err = getJSON[resourceUsage](s.url + "/stats"); err != nil {
		return u, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	match := peakRSSPattern.FindSubmatch(status)
	if match == nil {
		return u, fmt.Errorf("cannot read the server's memory: %w", err)
	}
	u.peakKiB, err = strconv.Atoi(string(match[1]))
	return u, err
}

// A providerStatus is the state of a server that runs with -provider-only.
type providerStatus struct {
	URL        string         `json:"url"`
	MailCounts map[string]int `json:"mail_counts"` // by recipient
}

func (s *server) readProviderStatus() (providerStatus, error) {
	return getJSON[providerStatus](s.url + "/provider")
}

func (s *server) setProviderState(state string) error {
	response, err := http.PostForm(s.url+"/provider", url.Values{"state": {state}})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("cannot set the provider state to %q: %s", state, response.Status)
	}
	return nil
}

func getJSON[T any](endpoint string) (value T, err error) {
	response, err := http.Get(endpoint)
	if err != nil {
		return value, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(response.Body).Decode(&value)
	return value, err
}
