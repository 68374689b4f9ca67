package mail

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/redact"
	"github.com/later-queue/later/send/internal/refusal"
)

// ErrOutcomeUnknown means that the complete message was sent and the provider neither
// accepted nor rejected it. The job is retried, so the message may arrive twice.
var ErrOutcomeUnknown = errors.New("outcome unknown")

// A phase is a step of an SMTP session. The constants are in protocol order, which
// comparisons rely on.
type phase int

const (
	phaseConnect phase = iota
	phaseGreeting
	phaseHello
	phaseTLS
	phaseAuth
	phaseMail
	phaseRcpt
	phaseData
	phaseBody
	phaseAccept
)

func (p phase) String() string {
	return [...]string{
		"connecting", "the greeting", "EHLO", "TLS", "AUTH", "MAIL", "RCPT", "DATA", "the message", "the end of the message",
	}[p]
}

// The subject sub-codes of RFC 3463 enhanced status codes.
const (
	addressStatusPrefix = "1."
	mailboxStatusPrefix = "2."
	contentStatusPrefix = "6."
	policyStatusPrefix  = "7."
)

var (
	// 421 is "service closing", 454 is throttling, and the rest are authentication
	// errors (RFC 4954).
	outageCodes = []int{421, 454, 530, 534, 535, 538}

	enhancedCodePattern = regexp.MustCompile(`^[245]\.(\d{1,3}\.\d{1,3})\b`)

	// The enhanced codes of a bad destination address, and of a message that is too large.
	jobSpecificEnhancedCodes = []string{"1.1", "1.2", "1.3", "1.6", "1.10", "2.3", "3.4"}
	// As replies to RCPT: a syntax error, "user not local" and "domain accepts no mail".
	badRecipientCodes = []int{501, 551, 556}
)

// An smtpError is a failed attempt. It has either a reply code or a cause.
type smtpError struct {
	address string
	phase   phase

	code         int
	enhancedCode string // the subject and detail of RFC 3463, such as "1.1"
	replyText    string // used only for classification, because it may contain secrets
	redactedText string // the part of replyText that is safe to log

	cause error
}

func (s *serverConfig) newError(ctx context.Context, p phase, err error) *smtpError {
	smtpErr := &smtpError{address: s.address, phase: p}
	reply, ok := errors.AsType[*textproto.Error](err)
	if !ok {
		smtpErr.cause = sanitizeError(ctx, err)
		return smtpErr
	}
	smtpErr.code, smtpErr.replyText = reply.Code, reply.Msg
	if match := enhancedCodePattern.FindStringSubmatch(reply.Msg); match != nil {
		smtpErr.redactedText, smtpErr.enhancedCode = match[0], match[1]
	}
	// A reply to AUTH may quote a password, and a reply to the message may quote a
	// password reset link.
	if p != phaseAuth && p != phaseAccept && !s.mayContainCredentials(reply.Msg) {
		smtpErr.redactedText = strings.Join(strings.Fields(reply.Msg), " ")
	} else if keywords := refusal.AccountPattern.FindString(smtpErr.replyText) + refusal.ConfigPattern.FindString(smtpErr.replyText); keywords != "" {
		smtpErr.redactedText += " (" + keywords + ")"
	}
	return smtpErr
}

func (s *serverConfig) mayContainCredentials(text string) bool {
	encode := func(plain string) string { return base64.RawStdEncoding.EncodeToString([]byte(plain)) }
	forms := []string{s.password, encode(s.password), encode("\x00" + s.user + "\x00" + s.password)}
	return s.token != nil || s.password != "" && slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(text, form) })
}

func (e *smtpError) Error() string {
	if e.code != 0 {
		reply := strings.TrimSpace(fmt.Sprintf("%d %s", e.code, strings.TrimSpace(e.redactedText)))
		return fmt.Sprintf("%s answered %.300s at %v", e.address, reply, e.phase)
	}
	return fmt.Sprintf("%s failed at %v: %v", e.address, e.phase, e.cause)
}

func (e *smtpError) Unwrap() error { return e.cause }

// toHandlerError returns e as a handler's result. Only an error that is certainly
// specific to this message is permanent: a configuration error must not move the
// whole backlog to the dead-letter queue.
func (e *smtpError) toHandlerError() error {
	switch {
	case e.code == 0 && e.phase == phaseAccept:
		return fmt.Errorf("%w, so the mail may arrive twice: %w", ErrOutcomeUnknown, e)
	case e.isOutage():
		return later.Unavailable(e)
	case e.isRetryable():
		return e
	case e.identifiesRecipientOrMessage():
		return later.Permanent(e)
	}
	return later.Refused(e)
}

// isOutage is true only if the server cannot have accepted the message.
func (e *smtpError) isOutage() bool {
	const overQuota, notAccepting = "4.5", "3.2"
	switch {
	case e.phase < phaseMail, slices.Contains(outageCodes, e.code), e.enhancedCode == overQuota, e.enhancedCode == notAccepting:
		return true
	case strings.HasPrefix(e.enhancedCode, addressStatusPrefix):
		return false
	}
	// From RCPT on, a timeout or a transient reply may be specific to this message.
	return e.phase == phaseMail && e.code < 500 || e.phase != phaseRcpt && refusal.AccountPattern.MatchString(e.replyText)
}

// isRetryable reports whether e is transient, or identifies the sender or the client as its cause.
func (e *smtpError) isRetryable() bool {
	const badSender, badSenderDomain, mailboxFullOrTooMany = "1.7", "1.8", 552
	switch {
	case e.code < 500, e.phase == phaseMail, refusal.ConfigPattern.MatchString(e.replyText):
		return true
	case e.phase == phaseRcpt:
		// Servers defer rejecting the client or the sender until RCPT.
		concernsSender := strings.HasPrefix(e.enhancedCode, policyStatusPrefix) || e.enhancedCode == badSender || e.enhancedCode == badSenderDomain
		return concernsSender || e.code == mailboxFullOrTooMany
	}
	return false
}

func (e *smtpError) identifiesRecipientOrMessage() bool {
	const messageTooLarge = 552
	switch {
	case slices.Contains(jobSpecificEnhancedCodes, e.enhancedCode), refusal.RecipientPattern.MatchString(e.replyText):
		return true
	case e.phase == phaseRcpt:
		// After RCPT, a mailbox status may be that of the sender's mailbox.
		return strings.HasPrefix(e.enhancedCode, mailboxStatusPrefix) || slices.Contains(badRecipientCodes, e.code)
	}
	return e.code == messageTooLarge || strings.HasPrefix(e.enhancedCode, contentStatusPrefix) || refusal.MessagePattern.MatchString(e.replyText)
}

// A setupError is a failure to set up a session. Later generates its text, so it
// contains no data from the server.
type setupError struct {
	text  string
	cause error
}

func (e *setupError) Error() string {
	if e.cause == nil {
		return e.text
	}
	return e.text + ": " + e.cause.Error()
}

func (e *setupError) Unwrap() error { return e.cause }

// sanitizeError returns only errors that are known to contain no data from the server.
func sanitizeError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if cause, ok := errors.AsType[*setupError](err); ok {
		return cause
	}
	return redact.SanitizeNetworkError(err, "SMTP")
}
