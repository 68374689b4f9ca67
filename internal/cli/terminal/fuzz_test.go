package terminal

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzOutputHasNoControlCharacters(f *testing.F) {
	f.Add("\x1b[2J\u202e\u009b\n'\U000e0001")
	f.Add("\xc2")
	f.Fuzz(func(t *testing.T, text string) {
		encoded, err := EncodeJSON(text)
		var decoded string
		if err != nil || json.Unmarshal(encoded, &decoded) != nil || utf8.ValidString(text) && decoded != text {
			t.Errorf("%q was encoded as %s and decoded as %q", text, encoded, decoded)
		}
		for _, output := range []string{EscapeLine(text), TruncateLine(text, 5), QuoteForShell(text), string(encoded)} {
			if !utf8.ValidString(output) || strings.ContainsFunc(output, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl) }) {
				t.Errorf("%q was shown as %q", text, output)
			}
		}
	})
}
