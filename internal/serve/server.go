// Package serve is the HTTP server of "later serve": it converts requests into pushes.
package serve

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/later-queue/later/internal/httputil"
)

const metricsPath = "/metrics"

// Settings are the settings that can change while a server runs.
type Settings struct {
	Queues map[string]Queue
	// A request must carry one of Tokens. If Tokens is empty, only local, non-browser or same-origin
	// requests are served.
	Tokens []string
	// If Certificate is set when the server starts, it serves TLS, and every later update must set
	// Certificate too.
	Certificate *tls.Certificate
}

// A Server is the [http.Handler] for /to/NAME/..., /healthz, /metrics, the API and the dashboard.
// Its exported fields may be set before it serves.
type Server struct {
	Metrics http.Handler
	Admin   http.Handler
	// OnRefused is called with the status code of each refused request to /to/.
	OnRefused func(status int)
	// PropagateTraces makes a push part of the trace in its request's traceparent header.
	PropagateTraces bool

	settings atomic.Pointer[Settings]
	log      *slog.Logger
	bodies   *bodyReader
	limits   connLimits
	// These rate-limit log messages: a full disk, for example, fails every push.
	storeErrorLogLimiter, overloadLogLimiter rate.Sometimes
}

// New returns a server that does not listen yet.
func New(settings Settings, log *slog.Logger) *Server {
	s := &Server{
		Metrics:              http.NotFoundHandler(),
		Admin:                http.NotFoundHandler(),
		OnRefused:            func(int) {},
		log:                  log,
		bodies:               newBodyReader(),
		limits:               defaultConnLimits,
		overloadLogLimiter:   rate.Sometimes{Interval: 10 * time.Second},
		storeErrorLogLimiter: rate.Sometimes{Interval: 10 * time.Second},
	}
	s.UpdateSettings(settings)
	return s
}

// UpdateSettings applies settings to the requests and connections that arrive from now on.
func (s *Server) UpdateSettings(settings Settings) { s.settings.Store(&settings) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if refusal := s.routeRequest(w, r); refusal != nil {
		if strings.HasPrefix(r.URL.Path, "/to/") {
			s.OnRefused(refusal.Status)
		}
		limitUnreadBodyWait(w, r)
		refusal.WriteResponse(w)
	}
}

// routeRequest serves r, or returns the problem for the caller to send. It does not use
// http.ServeMux, which redirects unclean paths: /to/ must relay them unchanged.
func (s *Server) routeRequest(w http.ResponseWriter, r *http.Request) *problem {
	if countHeaderLines(r.Header) > maxHeaderLines {
		return headerLimitProblem
	}
	// RawPath is set whenever the client's escaping differs from the default. EscapedPath alone would
	// re-escape some of those paths.
	path := cmp.Or(r.URL.RawPath, r.URL.EscapedPath())

	// The dashboard's static files need no token: they contain no data, and the page prompts for it.
	isDashboard := (r.Method == http.MethodGet || r.Method == http.MethodHead) && (path == "/" || strings.HasPrefix(path, "/dashboard/"))

	settings := s.settings.Load()
	if len(settings.Tokens) == 0 {
		if refusal := requireLocalClient(r); refusal != nil {
			return refusal
		}
	} else if path != "/healthz" && !isDashboard {
		if refusal := requireToken(r, path, settings.Tokens); refusal != nil {
			return refusal
		}
	}

	if strings.HasPrefix(path, "/api/v1/") {
		return s.serveAPI(w, r)
	}
	if rest, ok := strings.CutPrefix(path, "/to/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		return s.servePush(w, r, settings.Queues, name, rest[len(name):])
	}

	limitUnreadBodyWait(w, r)
	switch {
	case path == "/healthz":
		return serveHealth(w, r)
	case path == metricsPath:
		s.Metrics.ServeHTTP(w, r)
	case isDashboard:
		s.Admin.ServeHTTP(w, r)
	default:
		return newProblem(http.StatusNotFound, "there is nothing here: send requests to /to/NAME/...")
	}
	return nil
}

// serveAPI buffers the body of an admin API request, under the same memory budget as pushes.
func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) *problem {
	body, release, refusal := s.bodies.readBody(w, r, maxAPIBodySize)
	if refusal != nil {
		return refusal
	}
	defer release()
	buffered := *r
	buffered.Body = io.NopCloser(bytes.NewReader(body))
	s.Admin.ServeHTTP(w, &buffered)
	return nil
}

func countHeaderLines(header http.Header) int {
	n := 1 // net/http has removed Host from header
	for _, values := range header {
		n += len(values)
	}
	return n
}

func serveHealth(w http.ResponseWriter, r *http.Request) *problem {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return newMethodProblem("GET, HEAD", "/healthz takes GET or HEAD")
	}
	httputil.WriteJSON(w, http.StatusOK, "application/json", struct {
		Status string `json:"status"`
	}{"ok"})
	return nil
}
