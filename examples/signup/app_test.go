package main

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/later-queue/later/send/mail"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestDiskModeMailsEveryUserOnceIncludingBackfilled(t *testing.T) {
	dir, mailed := t.TempDir(), make(chan string, 10)
	mailProvider := must(startProvider(stateHealthy, func(address string) { mailed <- address }))
	defer mailProvider.close()
	users := must(openUserStore(dir))
	defer func() { _ = users.close() }()
	must(users.createUser(t.Context(), "crashed@example.org"))

	mailer := must(newMailer(t.Context(), "disk", dir, must(mail.NewSMTP(mail.SMTPConfig{URL: mailProvider.url})), users))
	for _, signup := range []struct {
		email  string
		status int
	}{{" Ada@Example.org", http.StatusCreated}, {"ada@example.org", http.StatusConflict}, {"ada", http.StatusBadRequest}} {
		response := httptest.NewRecorder()
		app{users, mailer}.handleSignUp(response, httptest.NewRequest(http.MethodPost, "/user?email="+url.QueryEscape(signup.email), nil))
		if response.Code != signup.status {
			t.Errorf("%q: got %d %s", signup.email, response.Code, response.Body)
		}
	}
	first, second := <-mailed, <-mailed
	if err := mailer.close(); err != nil || first == second || len(mailed) != 0 {
		t.Errorf("mailed %s, %s and %d more; %v", first, second, len(mailed), err)
	}
}
