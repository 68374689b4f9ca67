package apiclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/cli/apiclient"
)

// An echoOperator returns its arguments in the result, together with err.
type echoOperator struct {
	admin.Operator
	err error
}

func (e echoOperator) Jobs(_ context.Context, queue string, f admin.Filter) (admin.Page, error) {
	return admin.Page{Next: fmt.Sprint(queue, f)}, e.err
}

func (e echoOperator) Purge(_ context.Context, _ string, ids []string) (admin.Resolved, error) {
	return admin.Resolved{Jobs: len(ids)}, e.err
}

func newTestClient(t *testing.T, h http.Handler, path string) *apiclient.Client {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	client, err := apiclient.New(server.URL+path, "s3cret")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestClientEscapesQueryParameters(t *testing.T) {
	for _, path := range []string{"/ops", "/ops/", "/ops/#/queue?name=mail"} {
		client := newTestClient(t, http.StripPrefix("/ops", admin.Handler(echoOperator{})), path)
		for _, text := range []string{".", "..", "a/b", "/", "100%", "%2F", "a+b c", "?x=1&y;#", "日本語", "\xff"} {
			filter := admin.Filter{State: admin.StateDead, Key: text, Target: text, Error: text, After: text, Limit: 3, Scan: 7}
			page, err := client.Jobs(t.Context(), text, filter)
			if expected := strings.ToValidUTF8(fmt.Sprint(text, filter), "\ufffd"); err != nil || page.Next != expected {
				t.Errorf("got %q, %v; expected %q", page.Next, err, expected)
			}
		}
	}
}

func TestPurgeAcceptsEmptyAndMaximumIDLists(t *testing.T) {
	client := newTestClient(t, admin.Handler(echoOperator{}), "")
	for _, n := range []int{0, admin.MaxLimit} {
		ids := strings.Fields(strings.Repeat(strings.Repeat("a", 32)+" ", n))
		if actual, err := client.Purge(t.Context(), "q", ids); err != nil || actual.Jobs != n {
			t.Errorf("%d IDs: got %v, %v", n, actual, err)
		}
	}
}

func TestClientErrorsMatchServerSentinels(t *testing.T) {
	sentinels := []error{admin.ErrNoQueue, admin.ErrState, later.ErrInvalid, later.ErrNotFound, later.ErrClosed, later.ErrFull}
	for _, cause := range append(sentinels, errors.New("disk failure")) {
		serverErr := fmt.Errorf("queue q: %w", cause)
		_, err := newTestClient(t, admin.Handler(echoOperator{err: serverErr}), "").Jobs(t.Context(), "q", admin.Filter{})
		if err == nil || err.Error() != serverErr.Error() {
			t.Errorf("got %v, expected %v", err, serverErr)
		}
		for _, sentinel := range sentinels {
			if errors.Is(err, sentinel) != errors.Is(serverErr, sentinel) {
				t.Errorf("errors.Is(%v, %v) differs from the server's", err, sentinel)
			}
		}
	}
}

func TestClientDoesNotFollowRedirects(t *testing.T) {
	client := newTestClient(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/status" || r.Header.Get("Later-Token") != "s3cret" {
			t.Errorf("got a request for %s with token %q", r.URL, r.Header.Get("Later-Token"))
		}
		http.Redirect(w, r, "/sign-in", http.StatusFound)
	}), "")
	if _, err := client.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "302 Found") {
		t.Errorf("got %v", err)
	}
}

func TestWrongBaseURLIsNotErrNotFound(t *testing.T) {
	for _, h := range []http.Handler{http.NotFoundHandler(), admin.Handler(echoOperator{})} {
		if _, err := newTestClient(t, h, "/typo").Show(t.Context(), "1"); err == nil || errors.Is(err, later.ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
}

func TestClientErrorsOmitSecrets(t *testing.T) {
	closedServer := httptest.NewServer(http.NotFoundHandler())
	closedServer.Close()
	for _, urlAndToken := range [][2]string{
		{strings.Replace(closedServer.URL, "//", "//s3cret:s3cret@", 1) + "?s3cret", "s3cret"},
		{"http://me:s3cret@bad host", ""},
		{"localhost:7070/s3cret", ""},
		{closedServer.URL, "s3cret\n"},
	} {
		client, err := apiclient.New(urlAndToken[0], urlAndToken[1])
		if err == nil {
			_, err = client.Status(t.Context())
		}
		if err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: got %v", urlAndToken, err)
		}
	}
}
