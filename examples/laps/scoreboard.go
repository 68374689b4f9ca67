package main

import (
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// A scoreboard is the receiver: a small web service with a simulated outage.
type scoreboard struct {
	url    string
	server *http.Server
	out    *log.Logger
	down   atomic.Bool
}

func startScoreboard(out *log.Logger) (*scoreboard, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &scoreboard{url: "http://" + listener.Addr().String() + "/laps", out: out}
	b.server = &http.Server{Handler: b, ReadHeaderTimeout: time.Second}
	go func() { _ = b.server.Serve(listener) }()
	return b, nil
}

func (b *scoreboard) stop() { _ = b.server.Close() }

func (b *scoreboard) setDown(down bool) {
	switch wasDown := b.down.Swap(down); {
	case down && !wasDown:
		b.out.Print("scoreboard: goes down")
	case wasDown && !down:
		b.out.Print("scoreboard: is back")
	}
}

func (b *scoreboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if b.down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	b.out.Printf("scoreboard: shows %s on lap %s", r.FormValue("team"), r.FormValue("lap"))
}
