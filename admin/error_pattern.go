package admin

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A parsedError is an error message split into literal text and the values that may differ
// between jobs: IDs, numbers, addresses and quoted strings.
type parsedError struct {
	literals []string // one before each value, and one after the last
	values   []errorValue
}

type errorValue struct {
	text string

	// mayBeCode marks a value that looks like a status or error code. Whether it is one
	// depends on the other messages: see findCodeIndexes.
	mayBeCode bool
}

func parseError(message string) (parsed parsedError) {
	literalStart, previousWord := 0, ""
	for i := 0; i < len(message); {
		start, end, isValue := findToken(message, i)
		if text := message[start:end]; isValue {
			parsed.literals = append(parsed.literals, message[literalStart:start])
			parsed.values = append(parsed.values, errorValue{text, looksLikeCode(text, previousWord)})
			literalStart, previousWord = end, text
		} else if r, _ := utf8.DecodeRuneInString(text); isAlphanumeric(r) {
			previousWord = text
		}
		if i = end; start > 0 && end < len(message) && isValue && isQuote(message[start-1]) && message[end] == message[start-1] {
			i++ // the closing quote must not open another string
		}
	}
	parsed.literals = append(parsed.literals, message[literalStart:])
	return parsed
}

// findToken returns the bounds of the token at index i of message: the content of a quoted
// string, a word, or one other character.
func findToken(message string, i int) (start, end int, isValue bool) {
	rest := message[i:]
	r, size := utf8.DecodeRuneInString(rest)
	if previous, _ := utf8.DecodeLastRuneInString(message[:i]); isQuote(rest[0]) && !isAlphanumeric(previous) {
		return i + 1, i + 1 + measureQuotedString(rest[1:], rest[0]), true
	}
	if !isAlphanumeric(r) {
		return i, i + size, false
	}
	word := cutWord(rest)
	return i, i + len(word), isVariableWord(word)
}

func isQuote(c byte) bool { return c == '"' || c == '\'' || c == '`' }

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// measureQuotedString returns the index of the closing quote, which a truncated message may lack.
func measureQuotedString(text string, quote byte) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case quote:
			return i
		}
	}
	return len(text)
}

// cutWord returns the word, address or URL at the start of text, which must be alphanumeric.
func cutWord(text string) string {
	word := cutAtFirst(text, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_.@/+%:", r) })
	if strings.Contains(word, "://") {
		word = cutAtFirst(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'<>)`, r) })
	} else if name, value, _ := strings.Cut(word, ":"); !strings.Contains(value, ":") && !isVariableWord(name) {
		word = name // as in "status:404"
	}
	return strings.TrimRight(word, ".:,;")
}

func cutAtFirst(text string, isDelimiter func(rune) bool) string {
	if i := strings.IndexFunc(text, isDelimiter); i >= 0 {
		return text[:i]
	}
	return text
}

func isVariableWord(word string) bool {
	const minHexIDLength = 6
	_, suffix, _ := strings.Cut(word, "_")
	return strings.ContainsAny(word, "0123456789@/") ||
		strings.Contains(word, ".") && word == strings.ToLower(word) || // a host or file name
		len(word) >= minHexIDLength && strings.Trim(word, "abcdef") == "" ||
		suffix != strings.ToLower(suffix) && suffix != strings.ToUpper(suffix) // as in "cus_NffrFeUf"
}

var (
	codeNameSuffixes = []string{"status", "code", "errno", "sqlstate", "http", "answered"}

	// Matches an SMTP reply code that HTTP lacks, and an enhanced status code of RFC 3463.
	smtpCodePattern = regexp.MustCompile(`^(45[0-5]|5[235]\d|([45]\d\d-)?[45]\.\d{1,3}\.\d{1,3})$`)
)

func looksLikeCode(value, previousWord string) bool {
	const maxCodeLength = len("550-5.123.123")
	if len(value) > maxCodeLength {
		return false
	}
	if status, err := strconv.Atoi(value); err == nil && status >= http.StatusMultipleChoices && http.StatusText(status) != "" {
		return true
	}
	name := strings.ToLower(previousWord)
	return smtpCodePattern.MatchString(value) ||
		slices.ContainsFunc(codeNameSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// buildKey returns a string that is equal for messages with the same literals, and
// the same values at codeIndexes. Indexes beyond the message's values are ignored.
func (p parsedError) buildKey(codeIndexes []int) string {
	parts := append([]string{strconv.Itoa(len(p.values))}, p.literals...)
	for _, i := range codeIndexes {
		if i < len(p.values) {
			parts = append(parts, p.values[i].text)
		}
	}
	return strings.Join(parts, "\x00")
}

// findCodeIndexes takes messages with the same literals, and returns the indexes of the
// values that are codes: they look like one in every message, and have few distinct
// values. The 404 in "order 404 is locked" is thus an ID if order 17 is locked too.
func findCodeIndexes(messages []parsedError) (indexes []int) {
	const maxDistinctCodes = 16
	for i := range messages[0].values {
		if slices.ContainsFunc(messages, func(m parsedError) bool { return !m.values[i].mayBeCode }) {
			continue
		}
		distinct := map[string]bool{}
		for _, m := range messages {
			distinct[m.values[i].text] = true
		}
		if len(distinct) <= maxDistinctCodes {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// splitCommonText takes messages with the same literals, and returns the text that they
// share, split at each value in which they differ.
func splitCommonText(messages []parsedError) (segments []string) {
	first := messages[0]
	segment := first.literals[0]
	for i, value := range first.values {
		if slices.ContainsFunc(messages, func(m parsedError) bool { return m.values[i].text != value.text }) {
			segments, segment = append(segments, segment), ""
		} else {
			segment += value.text
		}
		segment += first.literals[i+1]
	}
	return append(segments, segment)
}

// chooseSearchText returns the longest printable part of segments, for [Filter.Error]. It is
// shortened at the start, because a wrapped error ends with its cause.
func chooseSearchText(segments []string) (longest string) {
	const maxLength = 60
	for _, segment := range segments {
		for part := range strings.FieldsFuncSeq(segment, func(r rune) bool { return !unicode.IsPrint(r) }) {
			if len(part) > maxLength {
				part = strings.ToValidUTF8(part[len(part)-maxLength:], "")
				part = part[strings.IndexByte(part, ' ')+1:]
			}
			if part = strings.TrimFunc(part, func(r rune) bool { return !isAlphanumeric(r) }); len(part) > len(longest) {
				longest = part
			}
		}
	}
	return longest
}
