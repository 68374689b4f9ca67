package store_test

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/later-queue/later/internal/store"
)

func FuzzIDRoundTrip(f *testing.F) {
	f.Add(int64(-1), int64(7), "00000000000000FF0000000000000001")
	f.Fuzz(func(t *testing.T, origin, seq int64, text string) {
		id := store.ID{Origin: store.Origin(origin), Seq: store.Seq(seq)}
		if parsed, ok := store.ParseID(id.String()); !ok || parsed != id {
			t.Errorf("ParseID of %#v returned %#v", id, parsed)
		}
		if id, ok := store.ParseID(text); ok && id.String() != strings.ToLower(text) {
			t.Errorf("ParseID(%q) returned %v", text, id)
		}
	})
}

func FuzzOverviewDecodeIgnoresMalformedReport(f *testing.F) {
	f.Add("json", 32, uint32(1e9), `{"down":`)
	f.Fuzz(func(t *testing.T, text string, n int, seconds uint32, malformed string) {
		if !utf8.ValidString(text) || n == 0 {
			return
		}
		at := time.Unix(int64(seconds), 0).UTC()
		profile := store.Profile{Format: text, Workers: n, RatePer: time.Duration(n), MaxBytes: int64(n)}
		report := store.Report{DownTargetCount: n, Outages: []store.Outage{{Target: text, Since: at, NextProbe: at, LastFailure: store.Failure{At: at, Error: text}}}}
		var overview store.Overview
		overview.Decode(profile.Encode(), malformed, report.Encode())
		if overview.Profile != profile || !reflect.DeepEqual(overview.Reports[len(overview.Reports)-1], report) {
			t.Errorf("got %+v", overview)
		}
	})
}
