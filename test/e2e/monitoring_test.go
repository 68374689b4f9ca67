package e2e

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/smtptest"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func (p *serveProcess) waitForMetrics(token string, lines ...string) (page string) {
	p.t.Helper()
	for _, line := range lines {
		p.waitUntil(line, func() bool {
			page = p.scrapeMetrics(token)
			return strings.Contains(page, "\n"+line+"\n")
		})
	}
	return page
}

func TestMetricsReportOutageAndCoverAlertRules(t *testing.T) {
	t.Parallel()
	receiver, _ := newRecordingReceiver(t, 2)
	receiver.offline.Store(true)
	later := startServeWithConfig(t, "token = 't'\nqueues.q.capacity = 2", "--to", "q="+receiver.url)
	for _, status := range []int{http.StatusAccepted, http.StatusAccepted, http.StatusServiceUnavailable} {
		later.assertStatus(status, "/to/q", "Later-Token", "t")
	}
	later.assertStatus(http.StatusNotFound, "/to/chosen-by-a-client", "Later-Token", "t")
	later.assertStatus(http.StatusUnauthorized, "/metrics")
	later.waitForMetrics("t", `later_pending_jobs{queue="q"} 2`, `later_targets_down{queue="q"} 1`,
		`later_pushes_refused_total{queue="q",reason="full"} 1`, `later_http_refusals_total{code="404"} 1`, `later_http_refusals_total{code="401"} 0`)

	receiver.offline.Store(false)
	page := later.waitForMetrics("t", `later_jobs_ended_total{queue="q",state="done"} 2`, `later_pending_jobs{queue="q"} 0`, `later_targets_down{queue="q"} 0`)
	if strings.Contains(page, "chosen") {
		t.Errorf("a client-chosen queue name is in a label:\n%s", page)
	}
	rules, err := os.ReadFile("../../metrics/alerts.yml")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range regexp.MustCompile(`later_\w+`).FindAllString(string(rules), -1) {
		assertContains(t, page, "# TYPE "+name+" ")
	}

	check := testutil.NewCommand(t, testserver.RequireProgram(t, "promtool"), "check", "metrics")
	check.Stdin = strings.NewReader(page)
	if output, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}

// An otlpCollector receives OTLP over HTTP.
type otlpCollector struct {
	url string

	mu  sync.Mutex
	raw []byte // concatenated protobuf messages decode as one
}

// newOTLPCollector records request bodies and responds with status; unless that is 200, it echoes the request headers.
func newOTLPCollector(t *testing.T, status int) *otlpCollector {
	c := &otlpCollector{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			c.mu.Lock()
			c.raw = append(c.raw, body...)
			c.mu.Unlock()
		}
		if w.WriteHeader(status); status != http.StatusOK {
			_ = r.Header.Write(w)
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *otlpCollector) getReceivedBytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.raw)
}

func (c *otlpCollector) decodeSpans(t *testing.T) (spans []*tracepb.Span) {
	var data tracepb.TracesData
	if err := proto.Unmarshal(c.getReceivedBytes(), &data); err != nil {
		t.Fatal(err)
	}
	for _, resource := range data.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			spans = append(spans, scope.Spans...)
		}
	}
	return spans
}

func TestTraceContinuesAfterKillAndHeadersAreUnchanged(t *testing.T) {
	t.Parallel()
	const traceID, clientSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	const traceparent = "00-" + traceID + "-" + clientSpan + "-01"
	receiver, received := newRecordingReceiver(t, 2)
	receiver.offline.Store(true)
	collector, dir := newOTLPCollector(t, http.StatusOK), t.TempDir()
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.url, "OTEL_SERVICE_NAME=the-till"}

	first := startServeWithEnv(t, dir, env, "--to", "q="+receiver.url)
	first.pushRequest("/to/q", "", "Traceparent", traceparent, "Tracestate", "a=1")
	first.waitUntil("the push's span", func() bool { return bytes.Contains(collector.getReceivedBytes(), []byte("push q")) })
	first.kill()

	receiver.offline.Store(false)
	second := startServeWithEnv(t, dir, env, "--to", "q="+receiver.url)
	if actual := testutil.Receive(t, "a request", received).header; !slices.Equal(actual["Traceparent"], []string{traceparent}) || actual.Get("Tracestate") != "a=1" {
		t.Errorf("got %v", actual)
	}
	second.pushRequest("/to/q", "")
	if actual := testutil.Receive(t, "a request", received).header; actual["Traceparent"] != nil {
		t.Errorf("a header was added: %v", actual)
	}
	second.sendSignal(syscall.SIGTERM)
	second.waitForExit()

	spans := slices.DeleteFunc(collector.decodeSpans(t), func(s *tracepb.Span) bool { return hex.EncodeToString(s.TraceId) != traceID })
	push := spans[slices.IndexFunc(spans, func(s *tracepb.Span) bool { return s.Name == "push q" })]
	last := spans[len(spans)-1]
	if hex.EncodeToString(push.ParentSpanId) != clientSpan || !bytes.Equal(last.ParentSpanId, push.SpanId) || !strings.Contains(last.String(), "succeeded") {
		t.Errorf("got %v", spans)
	}
	assertContains(t, string(collector.getReceivedBytes()), "the-till")
}

func TestTracingVariablesDisableExportOrFailValidation(t *testing.T) {
	t.Parallel()
	receiver, _ := newRecordingReceiver(t, 2)
	collector := newOTLPCollector(t, http.StatusOK)
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.url
	for _, off := range []string{"OTEL_SDK_DISABLED=TRUE", "OTEL_TRACES_EXPORTER=none"} {
		later := startServeWithEnv(t, t.TempDir(), []string{endpoint, off}, "--to", "q="+receiver.url)
		later.pushRequest("/to/q", "")
		later.sendSignal(syscall.SIGTERM)
		if later.waitForExit(); len(collector.getReceivedBytes()) > 0 {
			t.Errorf("spans were sent despite %s", off)
		}
	}
	for bad, expected := range map[string]string{"OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "gRPC", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=hunter2": "must be a URL"} {
		cmd := newCommand(t, t.TempDir(), "serve", "--listen", "127.0.0.1:0", "--to", "q="+receiver.url)
		cmd.Env = append(cmd.Env, endpoint, bad)
		if output, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(output, []byte(expected)) || bytes.Contains(output, []byte("hunter2")) {
			t.Errorf("%s: %v, %s", bad, err, output)
		}
	}
}

func TestServeRedactsSecretsInLogsResponsesMetricsAndTraces(t *testing.T) {
	t.Parallel()
	// Every mock server returns an error that echoes its input.
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := httputil.DumpRequest(r, true)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprintf(conn, "%s%s", map[string]string{"dead": "HTTP/1.1 410 hunter2\r\n\r\n"}[r.Header.Get("X-Queue")], request)
			_ = conn.Close()
		}
	}))
	t.Cleanup(echo.Close)
	provider := smtptest.Server{Extensions: []string{"AUTH LOGIN"}, Reply: func(step, credentials string) string {
		return map[string]string{"AUTH": "535 5.7.8 wrong: " + credentials}[step]
	}}
	smtp, err := provider.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer provider.Close()
	collector, dir := newOTLPCollector(t, http.StatusUnauthorized), t.TempDir()

	config := "token = '${SECRET}'\nqueues.mail.url = 'smtp://shop:${SECRET}@" + smtp + "'\n"
	for _, name := range []string{"dead", "malformed"} {
		config += fmt.Sprintf(`
			[queues.%[1]s]
			url = "http://user:${SECRET}@%[2]s/hunter2?key=hunter2"
			headers = { X-Api-Key = "hunter2", X-Queue = %[1]q }
			secrets = ["whsec_hunter2hunter2hunter2hunter2hunter2hunter2hunter2hunter2"]
			give_up_on = [410]
			max_size = 1000
			`, name, echo.Listener.Addr())
	}
	writeConfig(t, dir, config)
	later := startServeWithEnv(t, dir, []string{
		"SECRET=hunter2", "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.url + "/hunter2",
		"OTEL_EXPORTER_OTLP_HEADERS=x-key=hunter2,hunter2,x-bad=hunter2%",
	}, "--config", "later.toml")

	var responses string
	header := []string{"Later-Token", "hunter2", "Authorization", "Bearer hunter2", "Later-Key", "hunter2", "Idempotency-Key", "hunter2", "Baggage", "a=hunter2"}
	for _, path := range []string{"/to/dead", "/to/malformed", "/to/absent", "/to/dead/..", "/hunter2"} {
		for _, body := range []string{"hunter2", "another hunter2", strings.Repeat("hunter2", 1000)} {
			_, response := later.postRequest(path+"/hunter2?key=hunter2", body, header...)
			responses += response
		}
	}
	_, unauthorized := later.postRequest("/metrics", "", "Authorization", "Bearer hunter22")
	responses += unauthorized + later.pushRequest("/to/mail", welcomeMail, header...)
	for _, bad := range []string{"headers.X = hunter2", "workers = 'hunter2'", "timeout = 'hunter2'", "[queues.x]\nurl = 'http://u:${SECRET}@:hunter2'"} {
		assertContains(t, later.reloadConfig(config+bad), "former settings stay")
	}
	page := later.waitForMetrics("hunter2", `later_dead_jobs{queue="dead"} 1`, `later_targets_down{queue="mail"} 1`)
	later.waitForLog("no answer from")
	later.waitForLog("cannot export traces")
	later.sendSignal(syscall.SIGTERM)
	later.waitForExit()

	traces := string(collector.getReceivedBytes())
	for _, text := range []string{later.getLog(), traces} {
		assertContains(t, text, "410 Gone", "no answer from", "535 5.7.8")
	}
	for description, text := range map[string]string{"log": later.getLog(), "responses": responses, "metrics": page, "traces": traces} {
		// The second alternative is user:hunter2 in base64, as in basic authentication.
		if match := regexp.MustCompile(`.{0,200}(hunter2|dXNlcjpodW50ZXIy)`).FindString(text); match != "" {
			t.Errorf("a secret is in the %s: %q", description, match)
		}
	}
}
