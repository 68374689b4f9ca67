package codec

import (
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/later-queue/later/internal/store"
)

type order struct {
	Name   string
	Count  int64
	Price  float64
	Note   *string
	Labels map[string][]byte
}

func FuzzJSONRoundTripsOrRejectsValue(f *testing.F) {
	f.Add("a\x00<\ufffd", `\ufffd`, int64(1)<<62, 0.1)
	f.Add("\xff", "", int64(0), 0.0)
	f.Fuzz(func(t *testing.T, name, note string, count int64, price float64) {
		pushed := order{name, count, price, &note, map[string][]byte{note: []byte(name)}}
		var job store.Job
		if err := ForType[order]().Encode(pushed, &job); err != nil {
			if isNumber := price-price == 0; isNumber && utf8.ValidString(name) && utf8.ValidString(note) {
				t.Errorf("%#v was rejected: %v", pushed, err)
			}
			return
		}
		if actual, err := ForType[order]().Decode(&job); err != nil || !reflect.DeepEqual(actual, pushed) {
			t.Errorf("%#v was decoded as %#v, %v", pushed, actual, err)
		}
	})
}

func FuzzJSONReencodesDecodedPayload(f *testing.F) {
	f.Add([]byte(`{"name": "\ud800", "Labels": {"a": "YQ=="}, "gone": 1}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		jsonCodec, job := ForType[*order](), store.Job{Payload: payload}
		first, err := jsonCodec.Decode(&job)
		if err != nil {
			return
		}
		if err := jsonCodec.Encode(first, &job); err != nil {
			t.Fatal(err)
		}
		if second, err := jsonCodec.Decode(&job); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%#v became %#v, %v", first, second, err)
		}
	})
}
