package pushinput

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

const testMaxJobSize = 1000

func newTestEncoder(t *testing.T, format string) *Encoder {
	t.Helper()
	e, err := NewEncoder(admin.Queue{Name: "q", Settings: admin.Settings{Format: format, MaxJobSize: testMaxJobSize}}, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func newTestFile(text string) File {
	return File{Content: io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))}
}

// A recordingOperator records the jobs of each batch for which injectError returns nil.
type recordingOperator struct {
	admin.Operator
	jobs        []admin.NewJob
	injectError func(stored, batchSize int) error
}

func (operator *recordingOperator) Push(_ context.Context, _ string, batch admin.Batch) (admin.Pushed, error) {
	if operator.injectError != nil {
		if err := operator.injectError(len(operator.jobs), len(batch.Jobs)); err != nil {
			return admin.Pushed{}, err
		}
	}
	operator.jobs = append(operator.jobs, batch.Jobs...)
	return admin.Pushed{}, nil
}

func collectPushedJobs(t *testing.T, format string, f File) []admin.NewJob {
	t.Helper()
	var operator recordingOperator
	if _, err := newTestEncoder(t, format).PushFile(t.Context(), &operator, f, func(int) {}); err != nil {
		t.Fatal(err)
	}
	return operator.jobs
}

func TestPushFileAcceptsEncodingAndSyntaxVariants(t *testing.T) {
	const plain = `{"payload": {"name": "Zoë"}, "key": "7", "delay": "5m"}` + "\n" + `{"payload": 12345678901234567890, "ttl": "1h"}` + "\n"
	expected := []admin.NewJob{
		{Payload: []byte(`{"name": "Zoë"}`), Key: "7", Delay: 5 * time.Minute, Fingerprint: []byte{}},
		{Payload: []byte(`12345678901234567890`), TTL: time.Hour, Fingerprint: []byte{}},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, text := range map[string]string{
		"plain":              plain,
		"CRLF":               strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":             utf16,
		"concatenated files": "\ufeff" + strings.ReplaceAll(plain, "\n", "\n\ufeff"),
		"blank lines":        "\n" + strings.ReplaceAll(plain, "\n", " \n\t\n"),
		"no final newline":   strings.TrimSpace(plain),
		"uppercase names":    strings.NewReplacer("key", "Key", "ttl", "TTL").Replace(plain),
		"numeric key":        strings.Replace(plain, `"7"`, "7", 1),
		"empty columns":      strings.Replace(plain, `"ttl"`, `"key": null, "delay": "", "ttl"`, 1),
	} {
		if actual := collectPushedJobs(t, "json", newTestFile(text)); !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s: got %+v", name, actual)
		}
	}
}

func TestPushFileEncodesPayloadInQueueFormat(t *testing.T) {
	for _, c := range []struct{ format, line, expected string }{
		{"json", `{"payload": "a\nb"}`, `"a\nb"`},
		{"bytes", `{"payload": "a\nb"}`, "a\nb"},
		{"bytes", `{"payload_base64": "AP8="}`, "\x00\xff"},
		{"http", `{"payload": [1], "path": "/a?b=c"}`, "http1 POST /a?b=c\nContent-Type: application/json\n\n[1]"},
		{"http", `{"method": " delete ", "headers": {"x-a": "b"}}`, "http1 DELETE \nX-A: b\n\n"},
		{"http", `{"payload": ""}`, "http1 POST \n\n"},
	} {
		if actual := collectPushedJobs(t, c.format, newTestFile(c.line)); len(actual) != 1 || string(actual[0].Payload) != c.expected {
			t.Errorf("%s: got %q", c.line, actual)
		}
	}
	mail := newTestFile(`{"from": "shop@example.com", "to": ["a@example.org", "b@example.org"], "subject": "Hi", "text": "Hi"}`)
	mail.Bare = true
	if actual := collectPushedJobs(t, "mail", mail); len(actual) != 2 || !strings.HasPrefix(string(actual[1].Payload), "mail1\n") {
		t.Errorf("got %q", actual)
	}
}

func TestValidateFileReportsLineNumberAndCause(t *testing.T) {
	for line, expected := range map[string]string{
		`{"lap": 41}`:                                                "--bare",
		`{"key": "a"}`:                                               "no payload",
		`{"payload": 1, "Payload": 2}`:                               "twice",
		`{"payload": 1, "delay": 5}`:                                 "with a unit",
		`{"payload": 1, "key": 1.5}`:                                 "key must be a string",
		`{"payload": 1, "method": "PUT."}`:                           `"PUT."`,
		`{"payload": 1, "path": "/../a"}`:                            "path",
		`{"payload": 1, "headers": {"Later-Key": "a"}}`:              "would be dropped",
		`{"payload": NaN}`:                                           "not JSON, at byte 13",
		`{"payload": 1},`:                                            "no comma",
		`{"payload": 1}` + "\r" + `{"payload": 2}`:                   "CR alone",
		`[{"payload": 1}]`:                                           "JSON array",
		"{\"payload\": \"Zo\xeb\"}":                                  "UTF-8",
		`{"payload": "` + strings.Repeat("x", testMaxJobSize) + `"}`: "limit is 1000",
	} {
		validation, err := newTestEncoder(t, "http").ValidateFile(t.Context(), newTestFile(`{"payload": 1}`+"\n\n"+line), func(int) {})
		if err != nil || validation.ValidCount != 1 || validation.InvalidCount != 1 || validation.FirstInvalid[0].Line != 3 || !strings.Contains(validation.FirstInvalid[0].Error, expected) {
			t.Errorf("%.60q: got %+v, %v", line, validation, err)
		}
	}
	if _, err := newTestEncoder(t, "json").ValidateFile(t.Context(), newTestFile("\n"+strings.Repeat("x", 2<<20)), func(int) {}); !errors.Is(err, later.ErrTooLarge) {
		t.Errorf("a line over MaxInputBytes: got %v, expected ErrTooLarge", err)
	}
}

func TestPushFileReportsResumeLineOnError(t *testing.T) {
	const lines = 20_000
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "{\"payload\": %d}\n", i+1)
	}
	for name, c := range map[string]struct {
		err      error
		expected Outcome
	}{
		"refused":     {later.ErrFull, Outcome{Lines: 4321, Jobs: 4321, NextLine: 4322}},
		"no response": {io.EOF, Outcome{Lines: 4000, Jobs: 4000, NextLine: 4001, LastUncertainLine: 6000}},
		"interrupted": {context.Canceled, Outcome{Lines: 6000, Jobs: 6000, NextLine: 6001}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			operator := recordingOperator{injectError: func(stored, batchSize int) error {
				if stored+batchSize > 4321 && name != "interrupted" {
					return c.err
				} else if stored+batchSize > 4321 {
					interrupt()
				}
				return nil
			}}
			e, f := newTestEncoder(t, "json"), newTestFile(text.String())
			actual, err := e.PushFile(ctx, &operator, f, func(int) {})
			if actual != c.expected || !errors.Is(err, c.err) {
				t.Fatalf("got %+v, %v", actual, err)
			}
			operator.injectError, f.FromLine = nil, actual.NextLine
			if _, err := e.PushFile(t.Context(), &operator, f, func(int) {}); err != nil || len(operator.jobs) != lines {
				t.Fatalf("got %d jobs after resuming at NextLine: %v", len(operator.jobs), err)
			}
			for i, job := range operator.jobs {
				if string(job.Payload) != fmt.Sprint(i+1) {
					t.Fatalf("job %d is %s", i+1, job.Payload)
				}
			}
		})
	}
}

func TestMayBeStoredPrefersErrMaybeStoredOverRefusal(t *testing.T) {
	if MayBeStored(later.ErrConflict) || !MayBeStored(errors.Join(later.ErrConflict, later.ErrMaybeStored)) {
		t.Error("expected MayBeStored to be false for ErrConflict, and true if it is joined with ErrMaybeStored")
	}
}
