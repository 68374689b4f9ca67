package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// frontendVariable makes this program serve HTTP on the address that is its value: as a proxy to
// the URL in its first argument or, without an argument, as a bare handler.
const frontendVariable = "LATER_BENCH_FRONT"

// A frontendFactory returns the command of an HTTP server that listens on addr and forwards
// requests to receiver.
type frontendFactory func(ctx context.Context, s queueConfig, addr, receiver string) (*exec.Cmd, error)

// newLaterFrontend runs "later serve". Jobs without a key are unordered, as in the library.
func newLaterFrontend(ctx context.Context, s queueConfig, addr, receiver string) (*exec.Cmd, error) {
	config := filepath.Join(s.dir, "later.toml")
	settings := fmt.Sprintf("[queues.%s]\nurl = %q\nordered = false\n", queueName, receiver)
	cmd := newCommand(ctx, s.binary, "serve", "--config", config, "--listen", addr, "--store", filepath.Join(s.dir, "store"))
	cmd.Env = []string{} // do not inherit token, proxy or tracing settings
	return cmd, os.WriteFile(config, []byte(settings), 0o600)
}

func newBareFrontend(ctx context.Context, _ queueConfig, addr, _ string) (*exec.Cmd, error) {
	return newSelfFrontend(ctx, addr)
}

func newProxyFrontend(ctx context.Context, _ queueConfig, addr, receiver string) (*exec.Cmd, error) {
	return newSelfFrontend(ctx, addr, receiver)
}

func newSelfFrontend(ctx context.Context, addr string, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	cmd := newCommand(ctx, self, args...)
	cmd.Env = []string{frontendVariable + "=" + addr}
	return cmd, err
}

func serveFrontend(addr string, args []string) error {
	if len(args) == 0 {
		return http.ListenAndServe(addr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				w.WriteHeader(http.StatusBadRequest)
			}
		}))
	}
	receiver, err := url.Parse(args[0])
	if err != nil {
		return err
	}
	// By default ReverseProxy keeps two idle connections, and allocates a buffer for each response.
	return http.ListenAndServe(addr, &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(receiver) },
		Transport:  newTransport(),
		BufferPool: &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}},
	})
}

func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 2 * producerCount, DisableCompression: true, WriteBufferSize: bufferSize}
}

const bufferSize = 32 << 10

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte  { return p.pool.Get().(*[bufferSize]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.pool.Put((*[bufferSize]byte)(b)) }

// buildLater builds cmd/later into dir, from the checkout that this module uses.
func buildLater(ctx context.Context, dir string) (binary string, err error) {
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	checkout, err := newCommand(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/later-queue/later").Output()
	if err != nil {
		return "", errors.New("cannot find the source of later: run in bench/ with Go installed, or give -later")
	}
	binary = filepath.Join(dir, "later")
	if output, err := newCommand(ctx, "go", "-C", strings.TrimSpace(string(checkout)), "build", "-o", binary, "./cmd/later").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building later: %w\n%s", err, output)
	}
	return binary, nil
}
