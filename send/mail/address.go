package mail

import (
	"cmp"
	"errors"
	"fmt"
	netmail "net/mail"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

// maxMailboxSize is the maximum path length of RFC 5321, without the angle brackets.
const maxMailboxSize = 254

var idnaProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.VerifyDNSLength(true))

// messageAddresses holds the parsed addresses of a [Message].
type messageAddresses struct {
	from                 *netmail.Address
	to, cc, bcc, replyTo []*netmail.Address
}

func (m Message) parseAddresses() (messageAddresses, error) {
	switch n := len(m.To) + len(m.Cc) + len(m.Bcc); {
	case n == 0:
		return messageAddresses{}, errors.New("there is no recipient: give an address in to, cc or bcc")
	case n > MaxRecipients:
		return messageAddresses{}, fmt.Errorf("there are %d recipients, and the limit is %d", n, MaxRecipients)
	}
	var firstErr error
	parseField := func(field string, inputs ...string) []*netmail.Address {
		addresses := make([]*netmail.Address, len(inputs))
		for i, text := range inputs {
			var err error
			if addresses[i], err = parseAddress(text); err != nil {
				firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %.100q is not one mail address: %w", field, text, err))
			}
		}
		return addresses
	}
	p := messageAddresses{
		from: parseField("from", m.From)[0], to: parseField("to", m.To...), cc: parseField("cc", m.Cc...),
		bcc: parseField("bcc", m.Bcc...), replyTo: parseField("reply_to", m.ReplyTo...),
	}
	return p, firstErr
}

// parseAddress parses input, and converts its domain to lower-case ASCII. The
// local part is unchanged, because only the receiving server may interpret it.
func parseAddress(input string) (*netmail.Address, error) {
	if input = strings.TrimFunc(input, isInvisible); input == "" {
		return nil, errors.New("it is empty")
	}
	if err := validateHeaderText(input); err != nil {
		return nil, err
	}
	address, err := parseWithUnquotedName(input)
	switch {
	case err != nil && strings.Count(input, "@") > 1:
		return nil, errors.New("put each address in a separate string")
	case err != nil:
		return nil, errors.New("write it as ada@example.org or Ada Lovelace <ada@example.org>")
	}
	local, domain := splitMailbox(address.Address)
	if strings.ContainsFunc(local, func(r rune) bool { return r != ' ' && isInvisible(r) }) {
		return nil, errors.New("it contains an invisible character")
	}
	if domain, err = idnaProfile.ToASCII(domain); err != nil {
		return nil, errors.New("its domain is malformed")
	}
	address.Address = local + "@" + domain
	if len(formatMailbox(address)) > maxMailboxSize {
		return nil, fmt.Errorf("it is longer than %d bytes", maxMailboxSize)
	}
	return address, nil
}

// isInvisible reports whether r is white space or a format character, as pasted
// addresses often contain.
func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// parseWithUnquotedName parses input, and takes the display name literally where
// RFC 5322 would require quotes: users do not quote names such as Lovelace, Ada or
// Shop (Support), or a name that repeats the address.
func parseWithUnquotedName(input string) (*netmail.Address, error) {
	strict, err := netmail.ParseAddress(input)
	name, rest, hasName := strings.Cut(input, "<")
	name = strings.TrimSpace(name)
	parsedAsComment := strings.Contains(name, "(") && !strings.Contains(name, `"`)
	if !hasName || err == nil && !parsedAsComment {
		return strict, err
	}
	plain, plainErr := netmail.ParseAddress("<" + rest)
	if plainErr != nil || strings.Contains(name, "@") && !strings.EqualFold(name, plain.Address) {
		return strict, err
	}
	plain.Name = name
	return plain, nil
}

func splitMailbox(address string) (local, domain string) {
	at := strings.LastIndexByte(address, '@')
	return address[:at], address[at+1:]
}

// formatMailbox returns address without its display name, quoted as SMTP requires.
func formatMailbox(address *netmail.Address) string {
	return strings.Trim((&netmail.Address{Address: address.Address}).String(), "<>")
}

func formatAddresses(addresses []*netmail.Address) string {
	formatted := make([]string, len(addresses))
	for i, address := range addresses {
		formatted[i] = address.String()
	}
	return strings.Join(formatted, ", ")
}
