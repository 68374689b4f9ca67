package serve

import (
	"net/http"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

func TestTokenIsRequiredForPushButNotHealthz(t *testing.T) {
	fx := newFixture(t, func(s *Server) { s.settings.Load().Tokens = []string{"hunter2"} })
	for _, header := range []string{"X-None: 1", "Later-Token:", "Later-Token: hunter", "Later-Token: hunter22", "Authorization: Bearer hunter2"} {
		fx.sendRequest("POST /to/q", "", header).expectStatus(http.StatusUnauthorized)
		fx.sendRequest("GET /to/absent", "", header).expectStatus(http.StatusUnauthorized)
	}
	fx.sendRequest("GET /healthz", "", "Host: later.example").expectStatus(http.StatusOK)
	fx.assertNothingStored("Later-Token: hunter2", "Host: later.example", "Origin: https://app.example")
}

func TestTokenIsRequiredForAPIButNotDashboardFiles(t *testing.T) {
	fx := newFixture(t, func(s *Server) {
		s.settings.Load().Tokens = []string{"hunter2"}
		s.Admin = admin.Handler(admin.New(later.InMemory()))
	})
	fx.sendRequest("GET /", "").expectStatus(http.StatusOK)
	fx.sendRequest("GET /dashboard/app.js", "").expectStatus(http.StatusOK)
	fx.sendRequest("GET /api/v1/status", "", "Later-Token: hunter2").expectStatus(http.StatusOK)
	for _, request := range []string{"GET /api/v1/status", "GET /api/v1/status?token=hunter2", "GET //api/v1/status", "POST /api/v1/pause?queue=q"} {
		fx.sendRequest(request, "").expectStatus(http.StatusUnauthorized)
	}
	for _, path := range []string{"/dashboard/../api/v1/status", "/dashboard/%2e%2e/api/v1/status", "/dashboard/api/v1/status"} {
		fx.sendRequest("GET "+path, "").expectStatus(http.StatusNotFound)
	}
}

func TestBearerTokenIsAcceptedOnlyForMetrics(t *testing.T) {
	fx := newFixture(t, func(s *Server) {
		s.settings.Load().Tokens = []string{"new", "old"}
		s.Metrics = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	})
	for _, header := range []string{"Authorization: Bearer new", "Authorization: bearer  old", "Later-Token: old"} {
		fx.sendRequest("GET /metrics", "", header).expectStatus(http.StatusNoContent)
	}
	for _, header := range []string{"X-None: 1", "Authorization: Bearer", "Authorization: Bearer other", "Authorization: Basic new", "Authorization: new"} {
		fx.sendRequest("GET /metrics", "", header).expectStatus(http.StatusUnauthorized)
	}
	fx.sendRequest("POST /to/q/metrics", "", "Authorization: Bearer new").expectStatus(http.StatusUnauthorized)
	fx.assertNothingStored("Later-Token: new")
}

func TestCrossOriginRequestIsRefusedWithoutToken(t *testing.T) {
	fx := newFixture(t)
	for _, method := range []string{"GET", "POST", "OPTIONS", "DELETE"} {
		for _, header := range []string{
			"Origin: https://page.example", "Origin: null", "Origin: http://localhost:3000",
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
			"Host: page.example", "Host: localhost.page.example:7070", "Host: 127.0.0.1.page.example", "Host: 192.0.2.1",
			"Host: page.example\r\nOrigin: http://page.example\r\nSec-Fetch-Site: same-origin",
		} {
			fx.sendRequest(method+" /to/q", "", header).expectStatus(http.StatusForbidden)
			fx.sendRequest(method+" /api/v1/status", "", header).expectStatus(http.StatusForbidden)
		}
	}
	fx.assertNothingStored()
}

func TestLocalRequestIsServedWithoutToken(t *testing.T) {
	fx := newFixture(t)
	for _, header := range []string{
		"Host: localhost:7070", "Host: LOCALHOST", "Host: 127.0.0.1:1", "Host: 127.0.0.2", "Host: [::1]:7070", "Host: [::1]",
		"Origin: http://localhost", "Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none", "Sec-Fetch-Mode: cors",
	} {
		fx.sendRequest("POST /to/q", "", header).expectStatus(http.StatusAccepted)
		fx.receiveRequest()
	}
	fx.dial().write("GET /to/q HTTP/1.0\r\n\r\n").expectStatus(http.StatusAccepted)
	fx.receiveRequest()
}
