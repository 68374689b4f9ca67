// Package terminal escapes untrusted text for terminals and shells, and prints
// progress, messages and confirmation prompts.
package terminal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// needsEscaping reports whether a terminal might interpret r as a control character.
// Joiners (ZWJ, ZWNJ) are exempt: they only affect glyph shaping, and some scripts require them.
func needsEscaping(r rune) bool {
	return (r < ' ' || r > '~') && !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r)
}

// EscapeLine replaces line breaks, control characters, bidirectional controls and invalid UTF-8 with Go escape sequences.
func EscapeLine(text string) string {
	var line strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if needsEscaping(r) || r == utf8.RuneError && size == 1 {
			line.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			line.WriteString(text[:size])
		}
		text = text[size:]
	}
	return line.String()
}

// EscapeLines applies [EscapeLine] to each line of text, and prefixes all but the first with indent.
func EscapeLines(text, indent string) string {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = EscapeLine(lines[i])
	}
	return strings.Join(lines, "\n"+indent)
}

// TruncateLine applies [EscapeLine] and truncates the result to maxRunes, including an ellipsis.
func TruncateLine(text string, maxRunes int) string {
	if runes := []rune(EscapeLine(text)); len(runes) > maxRunes {
		return string(runes[:maxRunes-1]) + "…"
	}
	return EscapeLine(text)
}

// EncodeJSON encodes value on one line, and escapes every rune that [EscapeLine] escapes.
func EncodeJSON[T any](value T) ([]byte, error) {
	var unescaped bytes.Buffer
	encoder := json.NewEncoder(&unescaped)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	escaped := make([]byte, 0, unescaped.Len())
	for _, r := range strings.TrimSuffix(unescaped.String(), "\n") {
		if !needsEscaping(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped, nil
}

var shellSafePattern = regexp.MustCompile(`^[\w./:@+,-][\w./:@+,=%-]*$`)

// QuoteForShell quotes text as one word for a POSIX shell.
func QuoteForShell(text string) string {
	switch {
	case shellSafePattern.MatchString(text):
		return text
	case EscapeLine(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	word := []byte("$'")
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || strings.IndexByte(`'\!`, b) >= 0 {
			word = fmt.Appendf(word, `\%03o`, b)
		} else {
			word = append(word, b)
		}
	}
	return string(word) + "'"
}
