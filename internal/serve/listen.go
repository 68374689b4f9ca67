package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
)

// Listen binds address. Without a token it must be a loopback address.
func Listen(address string, hasToken bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen: %w (expected HOST:PORT, such as 127.0.0.1:7070)", err)
	}
	if !hasToken && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("refusing to listen on %s, which is not loopback, without a token: set --token or LATER_TOKEN, or listen on 127.0.0.1", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	return listener, nil
}

// Serve serves requests until ctx is done. It then closes listener, and waits up to
// shutdownTimeout for the requests in progress.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           http.HandlerFunc(s.serveConnRequest),
		MaxHeaderBytes:    maxHeaderSize,
		ReadHeaderTimeout: s.limits.headerTimeout,
		ReadTimeout:       s.bodies.bodyTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),

		DisableGeneralOptionsHandler: true, // every request must go through serveConnRequest

		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				c.(*limitedConn).markIdle()
			}
		},
	}
	if s.settings.Load().Certificate != nil {
		// HTTP/2 is not offered: it would change the headers that are to be relayed.
		listener = tls.NewListener(listener, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.settings.Load().Certificate, nil },
		})
	}

	serveErr := make(chan error, 1)
	go func() { serveErr <- server.Serve(newLimitListener(listener, s.limits, s.logConnectionLimit)) }()
	var err error
	select {
	case err = <-serveErr:
	case <-ctx.Done():
	}

	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if server.Shutdown(shutdownCtx) != nil {
		s.log.Warn("cutting off requests that are still in progress", "after", shutdownTimeout)
		_ = server.Close() // its only error is from the listener, which is already closed
	}
	return err
}

type connKey struct{}

func (s *Server) serveConnRequest(w http.ResponseWriter, r *http.Request) {
	c := r.Context().Value(connKey{}).(*limitedConn)
	if !c.markActive() {
		w.Header().Set("Connection", "close")
		connectionLimitProblem.WriteResponse(w)
		return
	}
	s.ServeHTTP(w, r)
}

func (s *Server) logConnectionLimit() {
	s.overloadLogLimiter.Do(func() { s.log.Warn("refusing connections: all are in use", "limit", s.limits.maxConnections) })
}
