package redact

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
)

func FuzzMaskTextRedactsArbitrarySecretValues(f *testing.F) {
	f.Add(`a"\`, "@/? &=")
	f.Add("/?", "Bearer x")
	f.Fuzz(func(t *testing.T, before, after string) {
		const marker = "hunter2"
		secret := before + marker + after
		field, _ := json.Marshal(map[string]string{"password": secret})
		address := url.URL{Scheme: "https", User: url.UserPassword("app", secret), Host: "example.com", Path: "/", RawQuery: "k=" + url.QueryEscape(secret)}
		for _, text := range []string{string(field), `Post "` + address.String() + `": refused`} {
			if masked := MaskText(text); strings.Contains(masked, marker) {
				t.Errorf("%s became %s", text, masked)
			}
		}
	})
}
