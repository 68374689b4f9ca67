package httputil

import (
	"encoding/json"
	"testing"
)

func FuzzCountJSONCommasIgnoresStrings(f *testing.F) {
	f.Add(`a,"b`, `\`)
	f.Add(`\",`, `,`)
	f.Fuzz(func(t *testing.T, a, b string) {
		text, _ := json.Marshal([]map[string][]string{{a: {a, b}}, {b: {b, a, b}}})
		if commaCount := CountJSONCommas(text); commaCount != 4 {
			t.Errorf("counted %d commas in %s, expected 4", commaCount, text)
		}
	})
}
