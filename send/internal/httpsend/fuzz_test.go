package httpsend

import (
	"net/http"
	"strconv"
	"testing"
	"time"
)

func FuzzParseRetryAfterIsNeverNegativeOrShortened(f *testing.F) {
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT", "Mon, 01 Jan 0001 00:00:00 GMT", uint64(1)<<63)
	f.Add("-1", "", uint64(5))
	f.Fuzz(func(t *testing.T, value, date string, seconds uint64) {
		now := time.Unix(1e9, 0)
		if delay := parseRetryAfter(http.Header{"Retry-After": {value}, "Date": {date}}, now); delay < 0 {
			t.Errorf("%q became %v", value, delay)
		}
		const year = 365 * 24 * 3600
		delay := parseRetryAfter(http.Header{"Retry-After": {strconv.FormatUint(seconds, 10)}}, now)
		if min(delay, year*time.Second) != time.Duration(min(seconds, year))*time.Second {
			t.Errorf("%d seconds became %v", seconds, delay)
		}
	})
}
