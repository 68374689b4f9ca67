package config

import (
	"crypto/tls"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func writeConfigFile(t *testing.T, content string) string {
	t.Helper()
	// A relative path keeps the name of the test out of error messages.
	const path = "later.toml"
	t.Chdir(t.TempDir())
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadFileDecodesUnixAndWindowsFiles(t *testing.T) {
	const plain = `store = "data"
listen = "127.0.0.1:8080"
token = "secret"

[queues.laps]
url = "http://127.0.0.1/api"
ordered = false
give_up_on = [404, 410]
outage_on = [502]
headers = { X-Team = "Zürich" }
workers = 4
timeout = "5s"
capacity = 1_000
capacity_bytes = "1.5 GiB"
max_size = 65_536
retry_every = "250ms"
max_attempts = 9
rate_limit = "100/5m"
keep_receipts = "48h"

[queues.never]
give_up_on = []
outage_on = []
rate_limit = "10/s"
backoff = { first = "1s", limit = "1m" }
`
	expected := fileSettings{Store: expandedURL{"data"}, Listen: expandedString{"127.0.0.1:8080"}, Token: expandedString{"secret"}, Queues: map[string]queueSettings{
		"laps": {
			senderSettings{URL: expandedURL{"http://127.0.0.1/api"}, GiveUpOn: []int{404, 410}, OutageOn: []int{502}, Headers: map[string]expandedString{"X-Team": {"Zürich"}}},
			optionSettings{
				Ordered: new(false), Workers: new(4), Timeout: &duration{5 * time.Second},
				Capacity: new(1000), CapacityBytes: &byteSize{3 << 29}, MaxSize: &byteSize{65536},
				RetryEvery: &duration{250 * time.Millisecond}, MaxAttempts: new(9),
				RateLimit: &rateLimit{100, 5 * time.Minute}, KeepReceipts: &duration{48 * time.Hour},
			},
		},
		"never": {
			senderSettings{GiveUpOn: []int{}, OutageOn: []int{}},
			optionSettings{RateLimit: &rateLimit{10, time.Second}, Backoff: &backoff{&duration{time.Second}, &duration{time.Minute}}},
		},
	}}
	for name, saved := range map[string]string{
		"plain":      plain,
		"on Windows": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
	} {
		if got, err := readFile(writeConfigFile(t, saved)); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for name, count := range map[string]int{"laps": 10, "never": 3} { // including NeverHold
		if got, err := expected.Queues[name].buildOptions(); len(got) != count || err != nil {
			t.Errorf("%d settings of %s became queue options (%v), expected %d", len(got), name, err, count)
		}
	}
}

func TestLoadAppliesDefaultsWithoutFile(t *testing.T) {
	got, err := Load(t.Context(), Flags{To: []string{"laps=http://127.0.0.1"}})
	if err != nil || got.Store.String() != "later-data" || got.Listen != "127.0.0.1:7070" || got.Tokens != nil || len(got.Queues) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestLoadFlagsOverrideFile(t *testing.T) {
	path := writeConfigFile(t, "store = 'file'\nlisten = 'localhost:1'\ntoken = 'file'\nqueues.a.url = 'replaced'\nqueues.b.url = 'http://127.0.0.1'")
	got, err := Load(t.Context(), Flags{Config: path, Store: `C:/flag`, Token: "flag", To: []string{"a=http://127.0.0.1", "c=http://127.0.0.1"}})
	if err != nil || got.Store.String() != "C:/flag" || got.Listen != "localhost:1" || got.Tokens[0] != "flag" || len(got.Queues) != 3 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestParseToFlagsKeepsCommasAndEqualsSigns(t *testing.T) {
	got, err := parseToFlags([]string{"a=http://h/x,y=z?q=1,r=http://h", "b=http://h\n\tc=https://h "})
	expected := map[string]string{"a": "http://h/x,y=z?q=1,r=http://h", "b": "http://h", "c": "https://h"}
	if err != nil || !reflect.DeepEqual(got, expected) {
		t.Errorf("got %v, %v", got, err)
	}
}

func assertLoadFails(t *testing.T, flags Flags, expected string) {
	t.Helper()
	_, err := Load(t.Context(), flags)
	if err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(expected)) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, expected %q and no secret", err, expected)
	}
}

func TestLoadReportsInvalidFlagsWithoutSecrets(t *testing.T) {
	for to, expected := range map[string]string{
		"":                                     "no queue",
		"laps":                                 "NAME=URL",
		"laps=":                                "NAME=URL",
		"http://u:hunter2@h/?key=hunter2":      "NAME=URL",
		"a=http://h http://u:hunter2@h":        "number 2",
		"u:hunter2@h/?key=hunter2":             "queue name",
		"=http://h":                            "queue name",
		"a/b=http://h":                         "queue name",
		"..=http://h":                          "queue name",
		"a=http://h a=http://h":                `"a" twice`,
		"a=http://h/x,b=http://u:hunter2@h":    "two queues",
		"a=u:hunter2@h":                        "http://",
		"a=ftp://u:hunter2@h":                  "ftp:// is not supported",
		"a=ses://u:hunter2@us-east-1":          "ses://REGION",
		"a=smtp://u:hunter2@h?hunter2":         "starttls=off",
		"a=smtp://h,b=smtp://u:hunter2@h":      "two queues",
		strings.Repeat("a", 999) + "=http://h": "name",
	} {
		assertLoadFails(t, Flags{To: []string{to}}, expected)
	}
	to := []string{"a=http://h"}
	assertLoadFails(t, Flags{To: to, Store: "mysql://h"}, "mysql:// store is not supported")
	assertLoadFails(t, Flags{To: to, Store: "jdbc:postgresql://u:hunter2@h"}, "must start with postgresql://")
	assertLoadFails(t, Flags{To: to, Listen: "http://u:hunter2@h:1"}, "HOST:PORT")
	assertLoadFails(t, Flags{To: to, Token: "hunter2\n"}, "line breaks")
}

func TestLoadReportsInvalidFileWithoutSecrets(t *testing.T) {
	for line, expected := range map[string]string{
		`worker = 4`:                          "line 4: unknown key queues.a.worker",
		`[queue.b]`:                           "line 4: unknown key queue.b",
		`url = "http://h"`:                    "line 4",
		`headers = { X-Key = hunter2 }`:       "line 4",
		`headers = "X-Key: hunter2"`:          "line 4",
		`workers = "4"`:                       "line 4: queues.a.workers: expected a whole number without quotes, and found a TOML string",
		`give_up_on = 400`:                    "expected a list",
		`give_up_on = ["400"]`:                "expected a whole number",
		`ordered = "no"`:                      "true or false",
		`headers = "a"`:                       "expected a table",
		"workers =\u00a04":                    "line 4: column 10 holds U+00A0",
		`timeout = “5s”`:                      "line 4: column 11 holds U+201C",
		"secrets = [\n":                       "line",
		`timeout = "soon"`:                    "line 4",
		`timeout = 30`:                        "line 4",
		`timeout = {}`:                        "timeout",
		`timeout = 1.5`:                       "line 4",
		`timeout = true`:                      "line 4",
		`timeout = "\u0031"`:                  "line 4",
		`timeout = 00:00:30`:                  "line 4",
		`rate_limit = 10`:                     "line 4",
		`rate_limit = "10 a second"`:          `"10/s"`,
		`workers = 0`:                         "workers",
		`capacity = -1`:                       "capacity",
		`timeout = "-1s"`:                     "timeout",
		`retry_every = "0s"`:                  "retry",
		`max_attempts = -1`:                   "attempts",
		`rate_limit = "0/s"`:                  "rate",
		`keep_receipts = "-1h"`:               "receipts",
		`give_up_on = [200]`:                  "status 200",
		`headers = { X-Key = "hunter2\n" }`:   "X-Key",
		`headers = { "X-Key: hunter2" = "" }`: "header name",
		`headers = { Content-Length = "1" }`:  "Content-Length",
		`secrets = ["whsec_hunter2"]`:         "secret number 1",
		`secrets = []`:                        "secrets is empty",
		`max_size = 0`:                        "size",
		"[queues.b]\nurl = 'smtp://h'\ngive_up_on = [400]": "only to http",
		"[queues.b]\nurl = 'smtp://h'\noutage_on = []":     "only to http",
		`outage_on = [200]`:                                                "outage on status 200",
		"outage_on = [503]\ngive_up_on = [503]":                            "both give up on status 503 and declare an outage",
		`max_size = "1,5 MB"`:                                              "line 4",
		`capacity_bytes = -1`:                                              "line 4",
		`capacity_bytes = "9999 EiB"`:                                      "line 4",
		`backoff = "1s"`:                                                   "line 4",
		`backoff = { first = "1s" }`:                                       "both",
		`backoff = { frist = "1s" }`:                                       "line 4: unknown key",
		`backoff = { first = "2s", limit = "1s" }`:                         "limit of backoff",
		"retry_every = '1s'\nbackoff = { first = '1s', limit = '2s' }":     "keep one",
		`phase_timeout = "1s"`:                                             "only to smtp",
		`headers.X = "${LATER_TEST_UNSET}"`:                                "line 4: queues.a.headers.X: the variable LATER_TEST_UNSET is not set",
		`secrets = ["${file:absent}"]`:                                     "line 4: queues.a.secrets: open absent",
		`headers.X = "hunter2${hunter2"`:                                   "$${",
		`headers.X = "${hunter2:-default}"`:                                "${VARIABLE}",
		`headers.X = { env = "A" }`:                                        "line 4",
		"[tls]\ncert_file = 'later.toml'":                                  "both",
		"[tls]\ncert_file = 'later.toml'\nkey_file = 'later.toml'":         "PEM",
		"[tls]\ncert_file = 'later.toml'\nkey_file = '-----BEGIN hunter2'": "takes the path",
		"[queues.b]\nurl = 'https://h'\nca_file = 'later.toml'":            "no certificate",
		"[queues.b]\nurl = 'smtp://u@h'\noauth_token_file = 'hunter2'":     "oauth_token_file: no such file",
		`[queues.b]`:                       "no url",
		"[queues.'b c']\nurl = 'http://h'": "queue name",
	} {
		t.Run(line, func(t *testing.T) {
			path := writeConfigFile(t, "token = 'hunter2'\n[queues.a]\nurl = 'http://u:hunter2@h'\n"+line)
			assertLoadFails(t, Flags{Config: path}, expected)
		})
	}
}

func TestLoadReportsInvalidServerSettings(t *testing.T) {
	for line, expected := range map[string]string{
		`grace = "-1s"`:         "Grace is -1s",
		`no_sync = "yes"`:       "line 1",
		`old_token = "hunter2"`: "no token",
		`token.env = "A"`:       "line 1",
		`token = "${file:later.toml}"` + "\n#" + strings.Repeat("x", maxSecretSize): "larger than 64 KiB",
	} {
		assertLoadFails(t, Flags{Config: writeConfigFile(t, line), To: []string{"a=http://h"}}, expected)
	}
}

func TestMergeReloadableKeepsRestartOnlySettings(t *testing.T) {
	load := func(content string) Config {
		config, err := Load(t.Context(), Flags{Config: writeConfigFile(t, content), To: []string{"a=http://h"}})
		if err != nil {
			t.Fatal(err)
		}
		return config
	}
	running := load("token = 'a'\ngrace = '1s'")
	got, needRestart := running.MergeReloadable(load("token = 'b'\nold_token = 'a'\ngrace = '1s'\nqueues.b.url = 'http://h'"))
	if !reflect.DeepEqual(got.Tokens, []string{"b", "a"}) || len(got.Queues) != 2 || needRestart != nil {
		t.Errorf("got %+v and %q", got, needRestart)
	}

	next := load("store = 'x'\nlisten = ':1'\nno_sync = true")
	next.Certificate = &tls.Certificate{}
	got, needRestart = running.MergeReloadable(next)
	if got.Queues, running.Queues = nil, nil; !reflect.DeepEqual(got, running) || len(needRestart) != 6 {
		t.Errorf("got %+v and %q", got, needRestart)
	}
}
