package mailjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func FuzzDecodeRoundTrip(f *testing.F) {
	f.Add([]byte("\ufeff" + `{"From": "a@example.org", "to": "b@example.org", "cc": [], "headers": {"A": "b"}, "attachments": [{"name": "a", "content": "YQ=="}]}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, body []byte) {
		first, err := Decode(body)
		if err != nil {
			return
		}
		written, _ := json.Marshal(first)
		second, err := Decode(written)
		if again, _ := json.Marshal(second); err != nil || !bytes.Equal(again, written) {
			t.Errorf("%s became %s, %v", written, again, err)
		}
	})
}

func FuzzDecodeRejectsDuplicateFields(f *testing.F) {
	f.Add("Subject")
	f.Add("ſubject") // encoding/json folds this to an s
	f.Add("name")
	f.Add("A")
	f.Fuzz(func(t *testing.T, name string) {
		quoted, _ := json.Marshal(name)
		for _, shape := range []string{`{"subject": "first", %s: ""}`, `{"attachments": [{"name": "first", %s: ""}]}`, `{"headers": {"A": "first", %s: ""}}`} {
			body := fmt.Appendf(nil, shape, quoted)
			if message, err := Decode(body); err == nil && !strings.Contains(fmt.Sprint(message), "first") {
				t.Errorf("%s was read as %+v", body, message)
			}
		}
	})
}
