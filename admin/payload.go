package admin

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/later-queue/later/internal/codec"
	"github.com/later-queue/later/internal/redact"
)

const (
	maxTextBytes   = 64 << 10
	maxBinaryBytes = 16 // enough to identify the file type; binary data cannot be redacted
)

// describePayload returns a redacted rendering of payload. It detects the format
// by the prefix, because the queue's format is unset until the queue has a handler.
func describePayload(payload []byte) *Payload {
	switch {
	case bytes.HasPrefix(payload, []byte(codec.HTTPPrefix)):
		header, body, _ := bytes.Cut(payload[len(codec.HTTPPrefix):], []byte("\n\n"))
		p := describeBody(body)
		p.Text = describeRequestHeader(string(header)) + "\n\n" + p.Text
		return p
	case bytes.HasPrefix(payload, []byte(codec.MailPrefix)):
		// The body is omitted: it often has sign-in links, in encodings that redaction cannot parse.
		header, body, _ := bytes.Cut(payload[len(codec.MailPrefix):], []byte("\r\n\r\n"))
		return &Payload{Text: fmt.Sprintf("%s\n\n(a body of %d bytes, which is not shown)", describeMailHeader(string(header)), len(body))}
	}
	return describeBody(payload)
}

func describeRequestHeader(header string) string {
	lines := strings.Split(header, "\n")
	lines[0] = redact.MaskQuery(lines[0])
	for i, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		lines[i+1] = name + ": " + redact.MaskHeader(name, value)
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\uFFFD")
}

func describeMailHeader(header string) string {
	_, header, _ = strings.Cut(header, "\n")
	recipient, header, _ := strings.Cut(header, "\n")
	shown := []string{"Mail for " + recipient}
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n ", " ", "\r\n\t", " ").Replace(header), "\r\n") {
		switch name, _, _ := strings.Cut(line, ":"); strings.ToLower(name) {
		case "from", "to", "cc", "reply-to", "subject", "date", "message-id":
			shown = append(shown, line)
		}
	}
	return strings.ToValidUTF8(strings.Join(shown, "\n"), "\uFFFD")
}

func describeBody(body []byte) *Payload {
	if !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0 {
		return &Payload{Text: hex.EncodeToString(body[:min(len(body), maxBinaryBytes)]), Binary: true, Cut: len(body) > maxBinaryBytes}
	}
	text := strings.ToValidUTF8(string(body[:min(len(body), maxTextBytes)]), "")
	return &Payload{Text: redact.MaskText(text), Cut: len(body) > maxTextBytes}
}
