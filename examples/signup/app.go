package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"runtime"

	"github.com/later-queue/later/send/mail"
)

type app struct {
	users  *userStore
	mailer mailer
}

func newWelcomeMessage(email string) mail.Message {
	return mail.Message{From: "Shop <shop@example.com>", To: []string{email}, Subject: "Welcome", Text: "Your account is ready.\n"}
}

func (a app) handleSignUp(w http.ResponseWriter, r *http.Request) {
	// Check the address first, so that no user is saved who cannot be mailed.
	envelopes, err := newWelcomeMessage(r.FormValue("email")).Envelopes()
	if err != nil {
		http.Error(w, "post the form field email: "+err.Error(), http.StatusBadRequest)
		return
	}
	// Once the user is saved, a client that disconnects must not cancel the mail.
	ctx := context.WithoutCancel(r.Context())
	u, err := a.users.createUser(ctx, envelopes[0].To)
	if errors.Is(err, errEmailTaken) {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	if err == nil {
		err = a.mailer.sendWelcome(ctx, u)
	}
	if err != nil {
		log.Printf("signup failed: %v", err)
		http.Error(w, "signup failed", http.StatusInternalServerError)
		return
	}
	writeJSON(w, http.StatusCreated, u)
}

func (a app) handleStats(w http.ResponseWriter, r *http.Request) {
	queued, err := a.mailer.countQueued(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	writeJSON(w, http.StatusOK, map[string]int{"queued": queued, "goroutines": runtime.NumGoroutine()})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has disconnected
}
