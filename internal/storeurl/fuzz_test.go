package storeurl

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzParseAndStringOmitPassword(f *testing.F) {
	f.Add("a@b/c", "?d#e")
	f.Add("", " x://")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		password := before + secret + after
		for _, text := range []string{"postgres://app:" + password + "@db/shop", "kafka://app:" + password + "@a,b", "postgres://db/shop?password=" + password} {
			if s, err := Parse(text); strings.Contains(fmt.Sprint(s, err), secret) {
				t.Errorf("%q printed as %v, %v", text, s, err)
			}
		}
	})
}
