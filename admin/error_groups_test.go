package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/store"
)

func groupMessages(messages ...string) []jobGroup {
	records := make([]store.Record, len(messages))
	for i, message := range messages {
		records[i].Failures = []store.Failure{{Error: message}}
	}
	return groupByError(records)
}

func TestErrorsThatDifferOnlyInValuesShareGroup(t *testing.T) {
	for expected, messages := range map[string][]string{
		"order … is locked":                    {"order 17 is locked", "order 404 is locked", "order 500 is locked"},
		"job …: no row":                        {"job 3f2b8c1e-9d4a-4f6b-8a57-0c1d2e3f4a5b: no row", "job deadbeef: no row"},
		"no such customer: …":                  {"no such customer: cus_NffrFeUfNV", "no such customer: cus_9s6XKzkNRi"},
		`unknown tenant "…" in '…'`:            {`unknown tenant "a \"b\" c" in 'east'`, `unknown tenant "" in 'far west'`},
		"can't reach …: it's gone":             {"can't reach a.example: it's gone", "can't reach b.example: it's gone"},
		"dial tcp …: connection refused":       {"dial tcp 10.0.0.1:443: connection refused", "dial tcp db.internal:5432: connection refused"},
		"dial tcp […]:443: timeout":            {"dial tcp [2001:db8::1]:443: timeout", "dial tcp [fe80::abcd]:443: timeout"},
		"550 5.1.1 <…> is unknown":             {"550 5.1.1 <ada@example.org> is unknown", "550 5.1.1 <bob@example.com> is unknown"},
		"… answered 500 Internal Server Error": {"a.example answered 500 Internal Server Error", "10.1.1.1:80 answered 500 Internal Server Error"},
		"GET … failed after …":                 {"GET https://a/x?k=*** failed after 1.5s", "GET http://b/y failed after 20ms"},
		"user:… has no plan":                   {"user:1 has no plan", "user:22 has no plan"},
		`truncated "…`:                         {`truncated "ab`, `truncated "cd ef\`},
		"exactly 3 equal":                      {"exactly 3 equal", "exactly 3 equal"},
	} {
		groups := groupMessages(messages...)
		if summary, _ := groups[0].buildSummary(false); len(groups) != 1 || summary.Error != expected {
			t.Errorf("%q: got %d groups, the first with error %q, expected only %q", messages, len(groups), summary.Error, expected)
		}
	}
}

func TestErrorsWithDifferentCodesOrWordsAreSeparate(t *testing.T) {
	for _, messages := range [][]string{
		{"404", "500"},
		{"order 1: upstream said 404", "order 2: upstream said 500"},
		{"host answered 520", "host answered 599"},
		{"HTTP/1.1 404", "HTTP/1.1 500"},
		{"status:404", "status:500"},
		{`{"status":"404"}`, `{"status":"500"}`},
		{"exit status 1", "exit status 2"},
		{"failed (SQLSTATE 23505)", "failed (SQLSTATE 23503)"},
		{"550 5.1.1 at RCPT", "550 5.7.1 at RCPT", "552 5.1.1 at RCPT"},
		{"SES answered MessageRejected", "SES answered AccountSuspended"},
		{"card is declined", "card is expired", ""},
	} {
		if groups := groupMessages(messages...); len(groups) != len(messages) {
			t.Errorf("%q: got %d groups, expected %d", messages, len(groups), len(messages))
		}
	}
}

func TestManyDistinctCodesAreTreatedAsIDs(t *testing.T) {
	var messages []string
	for i := range 100 {
		messages = append(messages, fmt.Sprint("unknown postal code ", 10000+i))
	}
	if groups := groupMessages(messages...); len(groups) != 1 {
		t.Errorf("got %d groups, expected 1", len(groups))
	}
}

func FuzzErrorGroupsCoverEveryJobAndMatchSearchText(f *testing.F) {
	f.Add(`order 1: "a" answered 404`, `order 2: "b\" answered 500`)
	f.Add("a\x001 '", "a\x1b[2J 2 \xff`")
	f.Fuzz(func(t *testing.T, first, second string) {
		jobCount := 0
		for _, group := range groupMessages(first, second, first+second, second) {
			summary, searchText := group.buildSummary(false)
			jobCount += summary.Count
			if slices.ContainsFunc(group.records, func(r *store.Record) bool { return !strings.Contains(getLastFailure(r).Error, searchText) }) {
				t.Errorf("search text %q is not in every error of group %q", searchText, summary.Error)
			}
		}
		if jobCount != 4 {
			t.Errorf("the groups have %d jobs, expected 4", jobCount)
		}
	})
}
