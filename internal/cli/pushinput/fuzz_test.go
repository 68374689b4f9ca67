package pushinput

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/send/relay"
)

func FuzzParseLineRoundTrips(f *testing.F) {
	f.Add([]byte("\x00\xff"), "007", "a\"\n", int64(time.Minute))
	f.Fuzz(func(t *testing.T, payload []byte, key, value string, delay int64) {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return
		}
		text, _ := json.Marshal(struct {
			Payload    []byte `json:"payload_base64"`
			Key, Delay string
			Headers    map[string]string
		}{append([]byte{}, payload...), key, time.Duration(delay).String(), map[string]string{"x-a": value}})
		job, err := parseLine(text, Job{Target: "default"}, false)
		if err != nil || !bytes.Equal(job.Payload, payload) || job.Key != key || job.Target != "default" ||
			*job.Delay != time.Duration(delay) || job.Header.Get("X-A") != value {
			t.Errorf("%s was read as %+v, %v", text, job, err)
		}
	})
}

func FuzzFileEncodingDoesNotChangeJobs(f *testing.F) {
	f.Add(`{"payload": {"a": 1}, "KEY": 7, "ttl": "5m"}`+"\n\n"+`{"method": "get", "path": "/a?b", "headers": {"a": "b"}, "token": "t"}`, false)
	f.Add("\"text\"\n[1,\n2]", true)
	e, err := NewEncoder(admin.Queue{Name: "q"}, relay.Format)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = e.Close() })
	f.Fuzz(func(t *testing.T, content string, bare bool) {
		if !utf8.ValidString(content) || strings.Contains(content, byteOrderMark) {
			return
		}
		encodeFile := func(content string) string {
			lines := map[int][]admin.NewJob{}
			file := File{Content: io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), Bare: bare}
			err := e.forEachLine(t.Context(), file, func(line inputLine) error {
				number, jobs, lineErr := line.number, line.jobs, line.err
				if lines[number] = jobs; (lineErr == nil) != (len(jobs) == 1) {
					t.Errorf("line %d gave %d jobs and %v", number, len(jobs), lineErr)
				}
				for _, job := range jobs {
					if _, err := relay.Decode(job.Payload); err != nil {
						t.Errorf("line %d gave an undecodable request: %v", number, err)
					}
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			text, _ := json.Marshal(lines)
			return string(text)
		}
		crlfContent := strings.ReplaceAll(content, "\n", "\r\n")
		utf16Content, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlfContent)
		expected := encodeFile(content)
		for _, variant := range []string{byteOrderMark + crlfContent, utf16Content, content + "\n \n"} {
			if actual := encodeFile(variant); actual != expected {
				t.Errorf("%q gave %s, expected %s", variant, actual, expected)
			}
		}
	})
}
