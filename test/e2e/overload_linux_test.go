package e2e

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

// memoryLimit is the peak resident memory that docs/serve.md states.
const memoryLimit = 1 << 30

func (p *serveProcess) readPeakMemory() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		p.t.Fatalf("%v\n%s", err, p.getLog())
	}
	kib, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	return kib << 10
}

// sendConcurrentRequests writes request on connectionCount connections, and counts the
// responses by status code. After responseCount responses it closes the other connections.
func (p *serveProcess) sendConcurrentRequests(request []byte, connectionCount, responseCount int) map[string]int {
	var clients sync.WaitGroup
	defer clients.Wait()
	responses := make(chan string, connectionCount)
	for range connectionCount {
		conn, err := net.DialTimeout("tcp", strings.TrimPrefix(p.url, "http://"), testutil.WaitTimeout)
		if err != nil {
			p.t.Error(err)
			return nil
		}
		defer func() { _ = conn.Close() }()
		clients.Go(func() { _, _ = conn.Write(request) }) // the server may close the connection first
		clients.Go(func() {
			status := make([]byte, len("HTTP/1.1 200"))
			_, _ = io.ReadFull(conn, status)
			responses <- strings.Trim(string(status[len("HTTP/1.1 "):]), "\x00")
			_ = conn.Close()
		})
	}
	counts := map[string]int{}
	for range responseCount {
		select {
		case status := <-responses:
			counts[status]++
		case <-time.After(testutil.WaitTimeout):
			p.t.Error("timed out waiting for responses")
			return counts
		}
	}
	return counts
}

// startClosingListener returns the address of a server that closes each connection, so
// that its queue has an outage and no worker holds a job.
func startClosingListener(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestOverloadIsRefusedWithinMemoryLimit(t *testing.T) {
	const clients, maxConnections, maxBodyBytes = 3000, 1024, 16<<20 - 100
	var shortLines, longLines strings.Builder
	for i := range 8000 {
		fmt.Fprintf(&shortLines, "%x:\r\n", i)
	}
	for i := range 190 {
		fmt.Fprintf(&longLines, "X-%d: %s\r\n", i, strings.Repeat("x", 330))
	}
	makeFiller := func(n int) string { return strings.Repeat("x", n) }
	formatContentLength := func(n int) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n", n) }
	formatBody := func(body string) string { return formatContentLength(len(body)) + body }
	formatMail := func(recipients, size int) string {
		to := make([]string, recipients)
		for i := range to {
			to[i] = fmt.Sprintf(`"%d@example.org"`, i)
		}
		return formatBody(`{"from": "shop@example.com", "to": [` + strings.Join(to, ",") + `], "text": "` + makeFiller(size) + `"}`)
	}
	emptyItems := strings.Repeat("{},", 5<<20) + "{}]}"

	// The race detector multiplies memory use, so memoryLimit holds only without it.
	measuredBinary := binaryPath
	if isRaceEnabled() {
		measuredBinary = filepath.Join(t.TempDir(), "later")
		if err := buildBinary(measuredBinary, false); err != nil {
			t.Fatal(err)
		}
	}

	for _, load := range []struct {
		name, path, text    string
		connections, enough int
		status              string // expected in at least one response
	}{
		{"unfinished headers", "/to/q", longLines.String(), clients, clients, "408"},
		{"many header lines", "/to/q", shortLines.String(), clients, clients, "431"},
		{"oversized headers", "/to/q", "X: " + makeFiller(128<<10), clients, clients, "431"},
		{"oversized bodies", "/to/q", formatContentLength(1<<30) + makeFiller(64<<10), clients, clients, "413"},
		{"full headers and unfinished bodies", "/to/q", longLines.String() + formatContentLength(64<<10) + makeFiller(64<<10-1), clients, clients - maxConnections, "503"},
		{"the largest bodies", "/to/q", formatBody(makeFiller(maxBodyBytes)), 24, 24, "202"},
		{"large mails", "/to/mail", formatMail(4, 15<<20), 6, 6, "202"},
		{"mails of millions of parts", "/to/mail", formatBody(`{"attachments": [` + emptyItems), 8, 8, "400"},
		{"batches of millions of jobs", "/api/v1/push?queue=q", formatBody(`{"jobs": [` + emptyItems), 8, 8, "400"},
	} {
		t.Run(load.name, func(t *testing.T) {
			receiver := newReceiver(t, func(*http.Request, receivedRequest) int { return http.StatusOK })
			cmd := newCommand(t, t.TempDir(), "serve", "--listen", "127.0.0.1:0", "--to", "q="+receiver.url, "--to", "mail=smtp://"+startClosingListener(t))
			cmd.Path = measuredBinary
			later := startProcess(t, cmd)
			counts := later.sendConcurrentRequests([]byte("POST "+load.path+" HTTP/1.1\r\nHost: localhost\r\n"+load.text), load.connections, load.enough)
			for deadline := time.Now().Add(testutil.WaitTimeout); ; {
				if status, response := later.postRequest("/to/q", "afterwards"); status == http.StatusAccepted {
					break
				} else if time.Now().After(deadline) {
					t.Fatalf("after the overload, a push got %d %s", status, response)
				}
			}
			peak := later.readPeakMemory()
			t.Logf("responses %v, peak memory %d MiB", counts, peak>>20)
			if counts[load.status] == 0 || peak > memoryLimit {
				t.Errorf("expected some %s, in at most %d MiB", load.status, memoryLimit>>20)
			}
		})
	}
}

func TestTLSListenerExplainsRefusals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	tlsConfig := newCertificate(t, dir, "key.pem").Transport.(*http.Transport).TLSClientConfig
	writeConfig(t, dir, "[tls]\ncert_file = 'cert.pem'\nkey_file = 'key.pem'")
	receiver, _ := newRecordingReceiver(t, 1)
	later := startServe(t, dir, "--config", "later.toml", "--to", "q="+receiver.url)
	_, response := later.postRequest("/to/q", "in the clear")
	assertContains(t, response, "only HTTPS")

	conn, err := tls.Dial("tcp", strings.TrimPrefix(later.url, "http://"), tlsConfig)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "POST /to/q HTTP/1.1\r\n"+strings.Repeat("a:\r\n", 1000))
	status, _ := bufio.NewReader(conn).ReadString('\n')
	assertContains(t, status, "431")
}
