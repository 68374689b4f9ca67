package mail

import (
	"bytes"
	netmail "net/mail"
	"net/url"
	"strings"
	"testing"
)

func FuzzParseAddressRoundTrips(f *testing.F) {
	f.Add(`Lovelace, Ada <ada@Bücher.example>`)
	f.Add(`"a b@c"@example.org (comment)`)
	f.Fuzz(func(t *testing.T, input string) {
		address, err := parseAddress(input)
		if err != nil {
			return
		}
		if strings.ContainsAny(formatMailbox(address), "\r\n\x00") {
			t.Errorf("%q contains a line break or NUL", formatMailbox(address))
		}
		for _, formatted := range []string{formatMailbox(address), address.String()} {
			if parsed, err := netmail.ParseAddress(formatted); err != nil || parsed.Address != address.Address {
				t.Errorf("%q was written as %q, and read as %v, %v", input, formatted, parsed, err)
			}
		}
	})
}

func FuzzDecodedPayloadRoundTrips(f *testing.F) {
	f.Add([]byte("mail1\na@example.com\nb@example.org\nSubject: a\r\n\r\nb\n"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if e, err := Decode(payload); err == nil && !bytes.Equal(e.encode(), payload) {
			t.Errorf("it became %q", e.encode())
		}
	})
}

func FuzzSMTPConfigPreservesPasswordAndOmitsItFromErrors(f *testing.F) {
	f.Add("p@/:%", "example.com:25/?helo=a")
	f.Add("", "example.com?starttls=off")
	f.Fuzz(func(t *testing.T, password, rest string) {
		const marker = "hunter2"
		if password += marker; strings.Contains(rest, marker) || strings.Contains(rest, "@") {
			return
		}
		s, err := SMTPConfig{URL: "smtp://" + url.UserPassword("shop", password).String() + "@" + rest}.parse()
		if err == nil && (s.password != password || s.tlsMode != requireStartTLS && !s.isLoopback()) {
			t.Errorf("got %+v", s)
		}
		_, unescapedErr := SMTPConfig{URL: "smtp://shop:" + password + "@" + rest}.parse()
		for _, err := range []error{err, unescapedErr} {
			if err != nil && strings.Contains(err.Error(), marker) {
				t.Error(err)
			}
		}
	})
}
