package terminal

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/testutil"
)

var specialCharacterInputs = []string{
	"", "a b", "it's", "$(touch x)`x`", "~", "=ls", "*", "a\\b!", "\x1b]0;title\a", "one\ntwo\r", "\u009b2J", "a\u202eb\u2066", "\x7f", "\U000e0041", "é\tb'!",
}

func TestEscapeLineEscapesControlCharacters(t *testing.T) {
	for text, expected := range map[string]string{
		"\x1b[2Jhi\r\n":  `\x1b[2Jhi\r\n`,
		"a\u202eb\u009b": `a\u202eb\u009b`,
		"\xff\u2028":     `\xff\u2028`,
		`"Zoë" 東京 \ 👩‍💻`: `"Zoë" 東京 \ 👩‍💻`,
	} {
		if actual := EscapeLine(text); actual != expected {
			t.Errorf("EscapeLine(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestEncodeJSONEscapesControlCharactersAndRoundTrips(t *testing.T) {
	for _, text := range specialCharacterInputs {
		encoded, err := EncodeJSON(text)
		var decoded string
		if err != nil || json.Unmarshal(encoded, &decoded) != nil || decoded != text || strings.ContainsFunc(string(encoded), needsEscaping) {
			t.Errorf("%q was encoded as %q and decoded as %q: %v", text, encoded, decoded, err)
		}
	}
}

func TestQuoteForShellRoundTripsThroughBash(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	for _, text := range append(specialCharacterInputs, "\xff") {
		shell := testutil.NewCommand(t, "bash", "-c", "printf '[%s]' "+QuoteForShell(text))
		shell.Dir = t.TempDir()
		if actual, err := shell.Output(); err != nil || string(actual) != "["+text+"]" || strings.ContainsFunc(QuoteForShell(text), needsEscaping) {
			t.Errorf("%q was quoted as %s and parsed as %q: %v", text, QuoteForShell(text), actual, err)
		}
	}
}
