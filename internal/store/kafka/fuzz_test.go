package kafka

import (
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

func FuzzJobRecordRoundTrip(f *testing.F) {
	f.Add("<\u2028\"", []byte("\x00\xff"), int64(-1)<<62)
	f.Fuzz(func(t *testing.T, text string, raw []byte, n int64) {
		if !utf8.ValidString(text) {
			return // Push rejects invalid UTF-8
		}
		pushed := store.Push{Fingerprint: string(raw), Job: store.Job{
			Key: text, Target: text, Token: text, Trace: text, Payload: raw,
			Pushed: time.Unix(0, n), Delay: time.Duration(n), TTL: time.Duration(n),
		}}
		r, err := newRecord("topic", 3, newJobHeader(&pushed, store.Origin(n)), raw)
		if err != nil {
			t.Fatal(err)
		}
		r.Key = []byte(text)
		pushed.ID = computeJobID(store.Origin(n), r)
		if read, err := newDecoderTable().decodeHeader(r); err != nil || !reflect.DeepEqual(read.Job.toPush(r), pushed) {
			t.Errorf("%s decoded as %+v, %v", r.Headers[0].Value, read.Job, err)
		}
	})
}

// An error in applying a record stops its partition permanently.
func FuzzDecodeRecordsFailsOnlyOnNewerVersionOrCommit(f *testing.F) {
	f.Add([]byte(`{"v":1,"job":{"origin":1,"pushed":2,"token":"t"}}`), []byte("payload"))
	f.Add([]byte(`{"v":1,"command":{"verb":"skip","id":{"Origin":1,"Seq":1}}}`), []byte{})
	f.Add([]byte(`{"v":1,"command":{}}`), []byte{})
	f.Add([]byte(`{"v":1,"resolve":{"replay":true,"ids":[{}]}}`), []byte{})
	f.Add([]byte(`{"v":1,"forget":{"keep":0}}`), []byte{})
	f.Add([]byte(`{"v":1,"commit":{"epoch":0,"serial":1,"of":2}}`), []byte(`{}`))
	f.Add([]byte(`{"v":2,"commit":{"epoch":0,"serial":1,"of":2}}`), []byte(`{}`))
	f.Add([]byte(`{"v":2,"command":{"verb":"report","id":{"Origin":1,"Seq":1},"detail":"d"}}`), []byte{})
	f.Add([]byte(`not JSON`), []byte{})
	f.Fuzz(func(t *testing.T, text, value []byte) {
		replica, _, err := sqlite.OpenReplica(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = replica.Close() }()
		var state partitionState
		headers := []kgo.RecordHeader{{Key: headerKey, Value: text}}
		mutations, err := state.decodeRecords(newDecoderTable(), []*kgo.Record{ // a producer may send a duplicate
			{Offset: 0, Value: value, Headers: headers},
			{Offset: 1, Value: value, Headers: headers},
		})
		if err == nil {
			err = replica.Apply(mutations, nil)
		}
		header, _ := decodeJSON[recordHeader](text)
		if mayStop := parseFormatVersion(text) > formatVersion || header.Commit != nil; !mayStop && (err != nil || state.NextOffset != 2) {
			t.Errorf("it stopped at offset %d: %v", state.NextOffset, err)
		}
	})
}

func FuzzParseURLAcceptsAndRedactsPassword(f *testing.F) {
	f.Add("p@/:%", "?&#")
	f.Fuzz(func(t *testing.T, before, after string) {
		const marker, rest = "hunter2", "@a:9092,b/shop?sasl=scram-sha-512"
		password := before + marker + after
		if strings.Contains(password, "=") {
			return // unescaped, it could name a file
		}
		escaped := Config{URL: "kafka://" + url.UserPassword("app", password).String() + rest}
		if err := escaped.parseURL(); err != nil || escaped.Prefix != "shop" {
			t.Errorf("%s gave the prefix %q, %v", escaped.URL, escaped.Prefix, err)
		}
		typed := Config{URL: "kafka://app:" + password + rest}
		if err := typed.parseURL(); err != nil && strings.Contains(err.Error(), marker) || strings.Contains(typed.Prefix, marker) {
			t.Errorf("%s gave the prefix %q, %v", typed.URL, typed.Prefix, err)
		}
	})
}
