package mail

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/codec"
)

// An Envelope is the payload of one job: a message addressed to one recipient.
type Envelope struct {
	From string // a bare address, to which bounces go
	To   string // a bare address
	Data []byte // the message, with its headers
}

// Limits are a provider's restrictions on messages.
type Limits struct {
	// MaxSize bounds an envelope's Data. Zero is no limit.
	MaxSize int
	// ASCIIOnly means that the provider lacks SMTPUTF8, which an address requires if
	// it has non-ASCII characters before its "@".
	ASCIIOnly bool
}

// Check returns [later.ErrTooLarge] or [later.ErrInvalid] if e violates the limits.
func (l Limits) Check(e Envelope) error {
	if err := validateHeaderText(e.From + e.To); err != nil {
		return fmt.Errorf("%w: an address on the envelope: %w", later.ErrInvalid, err)
	}
	if l.MaxSize > 0 && len(e.Data) > l.MaxSize {
		return fmt.Errorf("%w: the message has %d bytes once encoded, and the provider's limit is %d", later.ErrTooLarge, len(e.Data), l.MaxSize)
	}
	if l.ASCIIOnly && e.needsUTF8() {
		return fmt.Errorf(`%w: an address has non-ASCII characters before its "@", and the provider lacks SMTPUTF8`, later.ErrInvalid)
	}
	return nil
}

// needsUTF8 checks only the addresses and headers, because bodies are always encoded as ASCII.
func (e Envelope) needsUTF8() bool {
	header, _, _ := bytes.Cut(e.Data, []byte("\r\n\r\n"))
	isNonASCII := func(b byte) bool { return b >= utf8.RuneSelf }
	return slices.ContainsFunc([]byte(e.From+e.To), isNonASCII) || slices.ContainsFunc(header, isNonASCII)
}

// Format is the [later.Format] of a mail queue: "mail".
const Format = codec.FormatMail

var errInvalidPayload = errors.New("the job is not a mail in a format that this version of Later can read")

// encode returns the stored form of e. It is text, so that plain SQL can
// display and search it:
//
//	mail1
//	shop@example.com
//	ada@example.org
//	From: <shop@example.com>
//	...
func (e Envelope) encode() []byte {
	return slices.Concat([]byte(codec.MailPrefix+e.From+"\n"+e.To+"\n"), e.Data)
}

// Decode parses a payload that [Queue.Push] stored. Data aliases payload.
func Decode(payload []byte) (Envelope, error) {
	content, hasPrefix := bytes.CutPrefix(payload, []byte(codec.MailPrefix))
	fields := bytes.SplitN(content, []byte("\n"), 3)
	if !hasPrefix || len(fields) != 3 {
		return Envelope{}, errInvalidPayload
	}
	return Envelope{From: string(fields[0]), To: string(fields[1]), Data: fields[2]}, nil
}
