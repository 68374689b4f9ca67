package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"strings"
	"sync"
	"time"
)

// A providerState selects the failure that a provider simulates.
type providerState string

const (
	stateHealthy providerState = "healthy"
	stateSlow    providerState = "slow" // takes a second to confirm each mail
	stateHung    providerState = "hung" // accepts connections, and never replies
	stateDown    providerState = "down" // closes connections immediately
)

// A provider is a fake mail provider: an SMTP server on loopback that delivers nothing.
type provider struct {
	url      string
	listener net.Listener
	onMail   func(recipient string)

	mu              sync.Mutex
	state           providerState
	connections     context.Context // canceled to close the open connections
	dropConnections context.CancelFunc
}

// startProvider starts a provider that calls onMail for each mail that it receives.
func startProvider(state providerState, onMail func(recipient string)) (*provider, error) {
	p := &provider{onMail: onMail}
	if err := p.setState(state); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p.listener, p.url = listener, "smtp://"+listener.Addr().String()
	p.connections, p.dropConnections = context.WithCancel(context.Background())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serveConnection(conn)
		}
	}()
	return p, nil
}

func (p *provider) close() {
	_ = p.listener.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropConnections()
}

func (p *provider) getState() providerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// setState changes the state. Leaving stateHung simulates a restart, which drops all connections.
func (p *provider) setState(state providerState) error {
	if state != stateHealthy && state != stateSlow && state != stateHung && state != stateDown {
		return fmt.Errorf("the provider state is %q, and must be healthy, slow, hung or down", state)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state == stateHung {
		p.dropConnections()
		p.connections, p.dropConnections = context.WithCancel(context.Background())
	}
	p.state = state
	return nil
}

func (p *provider) handleSetState(w http.ResponseWriter, r *http.Request) {
	if err := p.setState(providerState(r.FormValue("state"))); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

// serveConnection implements the part of SMTP that the mail package uses.
func (p *provider) serveConnection(conn net.Conn) {
	text := textproto.NewConn(conn)
	defer func() { _ = text.Close() }()
	p.mu.Lock()
	stop := context.AfterFunc(p.connections, func() { _ = conn.Close() })
	p.mu.Unlock()
	defer stop()

	var recipient string
	for reply := "220 ready"; p.sendReply(text, reply); {
		line, err := text.ReadLine()
		if err != nil {
			return
		}
		reply = "250 ok"
		switch command, argument, _ := strings.Cut(line, " "); strings.ToUpper(command) {
		case "EHLO":
			reply = "250-localhost\r\n250 8BITMIME"
		case "RCPT":
			_, recipient, _ = strings.Cut(argument, "<")
			recipient, _, _ = strings.Cut(recipient, ">")
		case "DATA":
			if !p.receiveMail(text, recipient) {
				return
			}
		case "QUIT":
			p.sendReply(text, "221 bye")
			return
		}
	}
}

// receiveMail reads a message, and reports whether the connection is still usable.
func (p *provider) receiveMail(text *textproto.Conn, recipient string) bool {
	if !p.sendReply(text, "354 send the message") {
		return false
	}
	if _, err := text.ReadDotBytes(); err != nil {
		return false
	}
	p.onMail(recipient)
	if p.getState() == stateSlow {
		time.Sleep(time.Second)
	}
	return true
}

// sendReply writes reply unless the provider is hung or down, and reports
// whether the connection is still usable.
func (p *provider) sendReply(text *textproto.Conn, reply string) bool {
	switch p.getState() {
	case stateHung:
		_, _ = io.Copy(io.Discard, text.R) // blocks until the connection is closed
		return false
	case stateDown:
		return false
	default:
		return text.PrintfLine("%s", reply) == nil
	}
}
