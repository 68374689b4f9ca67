// Signup is a web server that saves a user and sends a welcome mail, in any of
// five ways. It includes a fake mail provider that can simulate failures.
//
//	go run ./examples/signup -mode disk -provider hung
//	curl localhost:8080/user -d email=ada@example.org
//	curl localhost:8080/stats
//	curl localhost:8080/provider -d state=healthy
//
// See docs/signup.md for how the five compare.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/later-queue/later/send/mail"
)

var (
	mode         = flag.String("mode", "disk", "how mail goes out: inline, goroutine, timeout, memory or disk")
	dir          = flag.String("dir", "signup-data", "where each mode keeps its users and its queue")
	listen       = flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	smtpURL      = flag.String("smtp", "", "an smtp:// or smtps:// URL, instead of the built-in provider")
	initialState = flag.String("provider", "healthy", "how the built-in provider starts: healthy, slow, hung or down")

	providerOnly = flag.Bool("provider-only", false, "serve only the built-in provider, for a server in another process")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	mux := http.NewServeMux()
	if *providerOnly {
		return serveProvider(ctx, mux)
	}

	if *smtpURL == "" {
		builtIn, err := startProvider(providerState(*initialState), func(address string) { log.Printf("provider: mailed %s", address) })
		if err != nil {
			return err
		}
		defer builtIn.close()
		*smtpURL = builtIn.url
		mux.HandleFunc("POST /provider", builtIn.handleSetState)
	}
	transport, err := mail.NewSMTP(mail.SMTPConfig{URL: *smtpURL})
	if err != nil {
		return err
	}
	// With one table for all, the backfill would mail the other modes' users again.
	modeDir := filepath.Join(*dir, *mode)
	users, err := openUserStore(modeDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, users.close()) }()
	mailer, err := newMailer(ctx, *mode, modeDir, transport, users)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mailer.close()) }()

	app := app{users, mailer}
	mux.HandleFunc("POST /user", app.handleSignUp)
	mux.HandleFunc("GET /stats", app.handleStats)
	return serveHTTP(ctx, mux)
}

// serveProvider runs the provider without the app, so that it survives when
// ./compare kills the app. GET /provider returns its URL and mail counts.
func serveProvider(ctx context.Context, mux *http.ServeMux) error {
	var mu sync.Mutex
	mailCounts := map[string]int{} // by recipient
	p, err := startProvider(providerState(*initialState), func(address string) {
		mu.Lock()
		defer mu.Unlock()
		mailCounts[address]++
	})
	if err != nil {
		return err
	}
	defer p.close()
	mux.HandleFunc("POST /provider", p.handleSetState)
	mux.HandleFunc("GET /provider", func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		writeJSON(w, http.StatusOK, struct {
			URL        string         `json:"url"`
			MailCounts map[string]int `json:"mail_counts"`
		}{p.url, mailCounts})
	})
	return serveHTTP(ctx, mux)
}

func serveHTTP(ctx context.Context, handler http.Handler) error {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(listener) }()
	select {
	case err := <-serveErr:
		return err
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return server.Shutdown(shutdownCtx)
}
