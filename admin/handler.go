package admin

import (
	"context"
	"net/http"
	"strings"
)

// Handler serves op as a dashboard at / and an API under /api/v1/. To mount it
// elsewhere, strip the prefix, with or without its last slash:
//
//	mux.Handle("/ops/later/", http.StripPrefix("/ops/later", admin.Handler(admin.New(box))))
//
// It does no authentication, so put it behind the application's own. That may use
// cookies: other origins can neither make a change nor frame the dashboard.
func Handler(op Operator, opts ...HandlerOption) http.Handler {
	h := &handler{api: newAPI(op), sameOrigin: http.NewCrossOriginProtection()}
	for _, opt := range opts {
		opt(h)
	}
	return h
}

// A HandlerOption is a setting of [Handler].
type HandlerOption func(*handler)

// KeepHistory samples the status every five seconds until ctx ends or the box is
// closed, for the dashboard's charts. Without it, a sample is recorded only when
// a client requests the status.
func KeepHistory(ctx context.Context) HandlerOption {
	return func(h *handler) { go h.api.history.pollStatus(ctx, h.api.operator) }
}

type handler struct {
	api        *api
	sameOrigin *http.CrossOriginProtection
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	if err := h.routeRequest(w, r); err != nil {
		convertToProblem(err).writeResponse(w)
	}
}

func (h *handler) routeRequest(w http.ResponseWriter, r *http.Request) error {
	if h.sameOrigin.Check(r) != nil {
		return newProblem(http.StatusForbidden, "changes that another site asks for are refused")
	}
	path := strings.TrimPrefix(r.URL.Path, "/")
	if name, ok := strings.CutPrefix(path, "api/v1/"); ok {
		return h.api.serveEndpoint(w, r, name)
	}
	return serveDashboard(w, r, path)
}

func requireMethod(w http.ResponseWriter, r *http.Request, method string) error {
	if r.Method == method || r.Method == http.MethodHead && method == http.MethodGet {
		return nil
	}
	w.Header().Set("Allow", method)
	return newProblem(http.StatusMethodNotAllowed, "this path takes %s", method)
}
