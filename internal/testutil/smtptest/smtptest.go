// Package smtptest is a fake SMTP server with scriptable replies and faults. It
// listens on loopback and delivers no mail.
package smtptest

import (
	"net"
	"net/textproto"
	"sync"
)

// Protocol steps other than commands, as passed to [Server.Reply].
const (
	Greeting  = "greeting"
	Body      = "body" // before the message is read, so a slow Reply delays the read
	EndOfData = "end"  // after the message has been received
)

// Special results of [Server.Reply], which inject a fault instead of sending a reply.
const (
	Stall      = "stall"      // send nothing until the client closes the connection
	Disconnect = "disconnect" // close the connection
)

// A Mail is a message that the server has read in full.
type Mail struct {
	From, To string
	Data     []byte
}

// A Server is a fake SMTP server. Its fields must not change after Listen or Serve.
type Server struct {
	// Extensions are advertised in the EHLO reply, such as "AUTH LOGIN".
	Extensions []string

	// Reply, if set, overrides the default reply to step, which is an upper-case
	// command or a step constant. The argument is the rest of the command line, except
	// that for AUTH it is the mechanism and the decoded responses, separated by
	// spaces, and for EndOfData the recipient. An empty result selects the default.
	Reply func(step, argument string) string

	// OnMail, if set, is called with each message before the EndOfData reply.
	OnMail func(Mail)

	mu         sync.Mutex
	conns      map[net.Conn]bool
	listener   net.Listener
	acceptLoop sync.WaitGroup
}

// Listen serves on a free port of loopback, and returns its address.
func (s *Server) Listen() (address string, err error) {
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return "", err
	}
	s.acceptLoop.Go(func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			s.Serve(conn)
		}
	})
	return s.listener.Addr().String(), nil
}

// Serve serves conn on a new goroutine.
func (s *Server) Serve(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns == nil {
		s.conns = map[net.Conn]bool{}
	}
	s.conns[conn] = true
	go func() {
		c := session{server: s, text: textproto.NewConn(conn)}
		c.serveCommands()
		_ = conn.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
	}()
}

// ConnectionCount returns the number of open connections.
func (s *Server) ConnectionCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

// DropConnections closes all open connections, to simulate a server restart.
func (s *Server) DropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		_ = conn.Close()
	}
}

// Close stops the server.
func (s *Server) Close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.acceptLoop.Wait()
	s.DropConnections()
}
