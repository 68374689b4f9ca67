package httpsend

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestParseRetryAfterAcceptsSecondsAndDates(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	maxDelay := time.Duration(math.MaxInt64).Truncate(time.Second)
	for _, test := range []struct {
		retryAfter, date string
		expected         time.Duration
	}{
		{"120", "", 2 * time.Minute},
		{"9223372037", "", maxDelay},
		{strings.Repeat("9", 40), "", maxDelay},
		{"Tue, 01 Jan 2030 00:00:30 GMT", "", 30 * time.Second},
		{"Tuesday, 01-Jan-30 00:00:30 GMT", "", 30 * time.Second},
		{"Thu, 01 Jan 1970 00:00:30 GMT", "Thu, 01 Jan 1970 00:00:00 GMT", 30 * time.Second},
		{"Fri, 31 Dec 9999 00:00:00 GMT", "", math.MaxInt64},
		{"Mon, 31 Dec 2029 00:00:00 GMT", "", 0},
		{"", "", 0}, {"0", "", 0}, {"-5", "", 0}, {"soon", "", 0},
	} {
		if actual := parseRetryAfter(http.Header{"Retry-After": {test.retryAfter}, "Date": {test.date}}, now); actual != test.expected {
			t.Errorf("%+v: got %v", test, actual)
		}
	}
}
