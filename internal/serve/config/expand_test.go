package config

import (
	"math/rand"
	"net/url"
	"os"
	"testing"
	"testing/quick"
)

func TestExpandedStringResolvesVariablesAndFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KEY", "a${B}")
	t.Setenv("EMPTY", "")
	for name, content := range map[string]string{"unix": "k\n", "windows": "\ufeffk\r\n", "utf16": "\xff\xfek\x00\r\x00\n\x00", "blank": "\n"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for input, expected := range map[string]string{
		"Bearer ${KEY}": "Bearer a${B}",
		"${file:unix}${file:windows}${file:utf16}": "kkk",
		"pa$$word $KEY $${KEY}":                    "pa$$word $KEY ${KEY}",
	} {
		var got expandedString
		if err := got.UnmarshalText([]byte(input)); err != nil || got.value != expected {
			t.Errorf("%s: got %q, %v", input, got.value, err)
		}
	}
	for _, input := range []string{"${EMPTY}", "${file:blank}", "${}", "${file:.}"} {
		if err := new(expandedString).UnmarshalText([]byte(input)); err == nil {
			t.Errorf("%s was accepted, expected an error", input)
		}
	}
}

func TestExpandedURLEscapesPasswords(t *testing.T) {
	t.Setenv("USER", "shop@example.com")
	t.Setenv("HOST", "[::1]:25")
	t.Setenv("PATHS", "a/b")
	roundTrips := func(random []byte) bool {
		password := "/+ @:?#%&="
		for _, b := range random {
			password += string(rune(b) + 1)
		}
		t.Setenv("PASSWORD", password)
		var input expandedURL
		if input.UnmarshalText([]byte("smtp://${USER}:${PASSWORD}@${HOST}/${PATHS}?a=1&key=${PASSWORD}")) != nil {
			return false
		}
		u, err := url.Parse(input.value)
		return err == nil && *u.User == *url.UserPassword("shop@example.com", password) &&
			u.Host == "[::1]:25" && u.EscapedPath() == "/a/b" && u.Query().Get("key") == password
	}
	if err := quick.Check(roundTrips, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Error(err)
	}

	const whole = "https://u:p%40@h/?a=b%20c"
	t.Setenv("URL", whole)
	var got expandedURL
	if err := got.UnmarshalText([]byte("${URL}")); err != nil || got.value != whole {
		t.Errorf("got %q, %v", got.value, err)
	}
}
