package smtptest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"io"
	"net/textproto"
	"strings"
)

// A session is the server side of one SMTP connection.
type session struct {
	server *Server
	text   *textproto.Conn
	mail   Mail
	closed bool
}

func (s *session) serveCommands() {
	s.sendReply(Greeting, "", "220 smtptest")
	for !s.closed {
		verb, argument, _ := strings.Cut(s.readLine(), " ")
		_, address, _ := strings.Cut(argument, "<")
		address, _, _ = strings.Cut(address, ">")
		switch verb = strings.ToUpper(verb); verb {
		case "EHLO":
			lines := append([]string{"250-smtptest"}, s.server.Extensions...)
			s.sendReply(verb, argument, strings.Join(lines, "\r\n250-")+"\r\n250 8BITMIME")
		case "AUTH":
			s.sendReply(verb, s.readCredentials(argument), "235 2.7.0 welcome")
		case "MAIL":
			s.mail = Mail{From: address}
			s.sendReply(verb, argument, "250 ok")
		case "RCPT":
			if s.sendReply(verb, argument, "250 ok") {
				s.mail.To = address
			}
		case "DATA":
			if s.mail.To == "" {
				s.sendReply(verb, "", "554 5.5.1 no valid recipients")
			} else if s.sendReply(verb, "", "354 go on") && s.sendReply(Body, "", "") {
				s.readMail()
			}
		case "HELO", "RSET", "NOOP":
			s.sendReply(verb, argument, "250 ok")
		case "QUIT":
			s.sendReply(verb, "", "221 bye")
			return
		default:
			s.sendReply(verb, argument, "501 not understood")
		}
	}
}

// sendReply sends defaultReply, unless [Server.Reply] overrides it. It reports
// whether the default applied and the connection is still open.
func (s *session) sendReply(step, argument, defaultReply string) bool {
	var override string
	if s.server.Reply != nil && !s.closed {
		override = s.server.Reply(step, argument)
	}
	switch reply := cmp.Or(override, defaultReply); {
	case s.closed, reply == "":
	case reply == Stall:
		_ = s.text.W.Flush() // on failure, the next read fails too
		_, _ = io.Copy(io.Discard, s.text.R)
		s.closed = true
	case reply == Disconnect:
		_ = s.text.W.Flush()
		s.closed = true
	default:
		s.closed = s.writeReply(reply) != nil || strings.HasPrefix(reply, "421")
	}
	return override == "" && !s.closed
}

// writeReply buffers positive replies while pipelined commands are pending, as RFC
// 2920 recommends.
func (s *session) writeReply(reply string) error {
	if _, err := s.text.W.WriteString(reply + "\r\n"); err != nil || s.text.R.Buffered() > 0 && strings.HasPrefix(reply, "2") {
		return err
	}
	return s.text.W.Flush()
}

func (s *session) readLine() string {
	line, err := s.text.ReadLine()
	s.closed = s.closed || err != nil
	return line
}

func (s *session) readCredentials(argument string) string {
	mechanism, initial, _ := strings.Cut(argument, " ")
	challenges := map[string][]string{"LOGIN": {"Username:", "Password:"}, "CRAM-MD5": {"<1@smtptest>"}}
	responses := []string{initial}
	for _, challenge := range challenges[mechanism] {
		_ = s.text.PrintfLine("334 %s", base64.StdEncoding.EncodeToString([]byte(challenge))) // on failure, the next read fails too
		responses = append(responses, s.readLine())
	}
	credentials := mechanism
	for _, response := range responses {
		if decoded, _ := base64.StdEncoding.DecodeString(response); len(decoded) > 0 {
			credentials += " " + string(bytes.TrimSpace(bytes.ReplaceAll(decoded, []byte{0}, []byte{' '})))
		}
	}
	return credentials
}

func (s *session) readMail() {
	var err error
	if s.mail.Data, err = s.text.ReadDotBytes(); err != nil {
		s.closed = true
		return
	}
	if s.server.OnMail != nil {
		s.server.OnMail(s.mail)
	}
	s.sendReply(EndOfData, s.mail.To, "250 queued")
}
