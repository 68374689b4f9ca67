package mail

import (
	"slices"
	"strings"
)

const blockSize = 64 << 10

// A command is a command line, and the leading digits of its success code.
type command struct {
	phase        phase
	line         string
	expectedCode int
}

// sendEnvelope writes the commands directly because the library does not support
// pipelining (RFC 2920), which reduces four round trips per message to two.
func (s *session) sendEnvelope(e Envelope) (phase, error) {
	from := "MAIL FROM:<" + e.From + ">"
	if e.needsUTF8() { // only if needed: a later hop without SMTPUTF8 would bounce the message
		from += " BODY=8BITMIME SMTPUTF8"
	}
	commands := []command{{phaseMail, from, 250}, {phaseRcpt, "RCPT TO:<" + e.To + ">", 25}, {phaseData, "DATA", 354}}
	groupSize := 1
	if s.pipelining {
		groupSize = len(commands)
	}
	for group := range slices.Chunk(commands, groupSize) {
		if phase, err := s.sendCommands(group); err != nil {
			return phase, err
		}
	}

	body := s.client.Text.DotWriter()
	for block := range slices.Chunk(e.Data, blockSize) {
		s.setTimeout(s.server.phaseTimeout)
		if _, err := body.Write(block); err != nil {
			return phaseBody, err
		}
	}
	s.setTimeout(s.server.acceptTimeout)
	if err := body.Close(); err != nil {
		return phaseAccept, err
	}
	_, _, err := s.client.Text.ReadResponse(250)
	return phaseAccept, err
}

// sendCommands sends commands in one write, and returns the phase of the first that fails.
func (s *session) sendCommands(commands []command) (phase, error) {
	lines := make([]string, len(commands))
	for i, c := range commands {
		lines[i] = c.line
	}
	s.setTimeout(s.server.phaseTimeout)
	if err := s.client.Text.PrintfLine("%s", strings.Join(lines, "\r\n")); err != nil {
		return commands[0].phase, err
	}
	for i, c := range commands {
		if i > 0 {
			s.setTimeout(s.server.phaseTimeout)
		}
		if _, _, err := s.client.Text.ReadResponse(c.expectedCode); err != nil {
			s.discardErrorReplies(len(commands) - 1 - i)
			return c.phase, err
		}
	}
	return phaseData, nil
}

// discardErrorReplies reads the replies to the count commands that followed a
// failed one. Any reply other than 5xx leaves the session unusable, so it is
// closed.
func (s *session) discardErrorReplies(count int) {
	for range count {
		s.setTimeout(cleanupTimeout)
		if _, _, err := s.client.Text.ReadResponse(5); err != nil {
			s.close()
			return
		}
	}
}
