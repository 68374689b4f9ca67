package config

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func FuzzExpansionPreservesPasswordsAndEscapes(f *testing.F) {
	f.Add("p@ss:/?#% +&", "${a} $")
	f.Add("${HOME}", "}")
	f.Fuzz(func(t *testing.T, password, literal string) {
		if password == "" || strings.Contains(password, "\x00") {
			return // not a valid value of a variable
		}
		t.Setenv("FUZZED", password)
		var address expandedURL
		if err := address.UnmarshalText([]byte("smtp://shop:${FUZZED}@example.com/?key=${FUZZED}")); err != nil {
			t.Fatal(err)
		}
		u, err := url.Parse(address.value)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := u.User.Password(); got != password || u.Host != "example.com" || u.Query().Get("key") != password {
			t.Errorf("%q became %s", password, address.value)
		}

		var plain expandedString
		if err := plain.UnmarshalText([]byte(strings.ReplaceAll(literal, "${", "$${"))); err != nil || plain.value != literal {
			t.Errorf("%q became %q, %v", literal, plain.value, err)
		}
	})
}

func FuzzReadFileIgnoresBOMAndLineEndings(f *testing.F) {
	f.Add("grace = '5s'\n[queues.a]\nurl = 'http://a'\nrate_limit = '10/s'\nmax_size = 1_000\nbackoff = { first = '1s' }\n")
	f.Add("[queues.a]\nworkers = “4”\n")
	f.Add("[queues.a.headers]\nA = 'b'\n[tls]\nnone = 1")
	path := filepath.Join(f.TempDir(), "later.toml")
	f.Fuzz(func(t *testing.T, content string) {
		// The first two can form a reference to a file or a variable. The others make line endings or the
		// byte order mark part of a value.
		for _, avoided := range []string{"${", `\`, `"""`, "'''", "\r", "\ufeff"} {
			if strings.Contains(content, avoided) || strings.ToValidUTF8(content, "") != content {
				return
			}
		}
		read := func(content string) (fileSettings, bool) {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			settings, err := readFile(path)
			if err != nil && !strings.HasPrefix(err.Error(), path) {
				t.Errorf("the error does not name the file: %v", err)
			}
			return settings, err == nil
		}
		plain, plainOK := read(content)
		windows, windowsOK := read("\ufeff" + strings.ReplaceAll(content, "\n", "\r\n"))
		if plainOK != windowsOK || !reflect.DeepEqual(plain, windows) {
			t.Errorf("%+v, and from Windows %+v", plain, windows)
		}
	})
}

func FuzzParseToFlagsRoundTrip(f *testing.F) {
	f.Add("a=http://x/?b=c,d \t b.c=smtp://y")
	f.Fuzz(func(t *testing.T, value string) {
		urls, err := parseToFlags([]string{value})
		if err != nil {
			return
		}
		var flags []string
		for name, address := range urls {
			flags = append(flags, name+"="+address)
		}
		if again, err := parseToFlags(flags); err != nil || !maps.Equal(again, urls) || len(urls) != len(strings.Fields(value)) {
			t.Errorf("%v became %v, %v", urls, again, err)
		}
	})
}

func FuzzParseRateLimitAndByteSize(f *testing.F) {
	f.Add(uint32(100), int64(5*time.Minute), "1.5 GB")
	f.Add(uint32(0), int64(-1), "9223372036854775807")
	f.Fuzz(func(t *testing.T, n uint32, nanoseconds int64, input string) {
		var r rateLimit
		if per := time.Duration(nanoseconds); r.UnmarshalText(fmt.Appendf(nil, "%d/%v", n/2, per)) != nil || r != (rateLimit{int(n / 2), per}) {
			t.Errorf("%d/%v became %+v", n/2, per, r)
		}
		var s byteSize
		if s.UnmarshalText(fmt.Appendf(nil, "%d KiB", n)) != nil || s.bytes != int64(n)<<10 {
			t.Errorf("%d KiB became %d", n, s.bytes)
		}
		if s.UnmarshalText([]byte(input)) == nil && s.bytes < 0 {
			t.Errorf("%q became %d", input, s.bytes)
		}
	})
}
