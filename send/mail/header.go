package mail

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"mime"
	netmail "net/mail"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/emersion/go-message/textproto"
)

// maxWordSize keeps a header's name and any one word within a line's 998 bytes.
const maxWordSize = 920

var (
	// A header name is printable ASCII without a colon, and short enough to leave room
	// for maxWordSize.
	headerNamePattern     = regexp.MustCompile(`^[!-9;-~]{1,64}$`)
	reservedHeaderPattern = regexp.MustCompile(`^(?i:From|To|Cc|Bcc|Reply-To|Subject|MIME-Version|Content-(Type|Transfer-Encoding|Disposition))$`)
	messageIDPattern      = regexp.MustCompile(`^<[!-;=?-~]+@[!-;=?-~]+>$`)
)

// buildHeader omits Bcc: each of those addresses appears only in its own envelope.
func (m Message) buildHeader(addresses messageAddresses, now time.Time) (header textproto.Header, err error) {
	if err := validateHeaderText(m.Subject); err != nil {
		return header, fmt.Errorf("subject: %w", err)
	}
	_, domain := splitMailbox(addresses.from.Address)
	for _, field := range [][2]string{
		{"MIME-Version", "1.0"},
		{"Message-ID", "<" + rand.Text() + "@" + domain + ">"},
		{"Date", now.Format(time.RFC1123Z)},
		{"Subject", encodeSubject(m.Subject)},
		{"Reply-To", formatAddresses(addresses.replyTo)},
		{"Cc", formatAddresses(addresses.cc)},
		{"To", cmp.Or(formatAddresses(addresses.to), "undisclosed-recipients:;")},
		{"From", addresses.from.String()},
	} {
		if err := setHeader(&header, field[0], field[1]); err != nil {
			return header, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		if err := validateCustomHeader(name, m.Headers[name]); err != nil {
			return header, fmt.Errorf("headers: %w", err)
		}
		if err := setHeader(&header, name, encodeText(m.Headers[name])); err != nil {
			return header, err
		}
	}
	return header, nil
}

// validateCustomHeader never includes value in its error, because it may be a secret.
func validateCustomHeader(name, value string) error {
	switch {
	case !headerNamePattern.MatchString(name):
		return errors.New("a name must be 1 to 64 printable ASCII characters, without a space, a line break or a colon")
	case reservedHeaderPattern.MatchString(name):
		return fmt.Errorf("%s cannot be set here: it is generated from the message's other fields", name)
	case strings.EqualFold(name, "Message-ID") && !messageIDPattern.MatchString(value):
		return fmt.Errorf("%s must look like <id@example.com>", name)
	case strings.EqualFold(name, "Date"):
		if _, err := netmail.ParseDate(value); err != nil {
			return fmt.Errorf("%s must look like %s", name, time.RFC1123Z)
		}
	}
	if err := validateHeaderText(value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// validateHeaderText prevents header injection: text must be UTF-8 without control
// characters other than tab.
func validateHeaderText(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not valid UTF-8")
	}
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return errors.New("it holds a line break or another control character")
	}
	return nil
}

func encodeText(text string) string {
	return mime.QEncoding.Encode("utf-8", strings.TrimSpace(text))
}

// encodeSubject also encodes ASCII text that a mail client would parse as an RFC
// 2047 encoded word.
func encodeSubject(subject string) string {
	if !strings.Contains(subject, "=?") {
		return encodeText(subject)
	}
	const runesPerWord = 11 // at up to 4 bytes each, they fit in an encoded word's 75 characters
	var words []string
	for runes := range slices.Chunk([]rune(strings.TrimSpace(subject)), runesPerWord) {
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(runes)))+"?=")
	}
	return strings.Join(words, " ")
}

// setHeader omits an empty value, and rejects one that line folding would alter.
func setHeader(header *textproto.Header, name, value string) error {
	for word := range strings.FieldsSeq(value) {
		if len(word) > maxWordSize {
			return fmt.Errorf("header %s has more than %d bytes without a space, which exceeds the line length limit of mail", name, maxWordSize)
		}
	}
	if value != "" {
		header.Set(name, value)
	}
	return nil
}
