package ses

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

func TestBacklogSurvivesRejectionsUnlessTheyIdentifyMessage(t *testing.T) {
	const jobCount, finalRefusalCount = 12, 5
	for message, expectedDead := range map[string]int{
		"Sending paused for this account.": 0,
		"Rejected by policy.":              finalRefusalCount,
		"Email contains a virus.":          jobCount,
	} {
		t.Run(message, func(t *testing.T) {
			var accepts atomic.Bool
			q := newQueue(t, newStub(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if accepts.Load() {
					_, _ = io.WriteString(w, `{"MessageId":"1"}`)
					return
				}
				w.Header().Set("X-Amzn-Errortype", "MessageRejected")
				w.WriteHeader(http.StatusBadRequest)
				_, _ = fmt.Fprintf(w, `{"message":%q}`, message)
			}), "ses://us-east-1")
			for i := range jobCount {
				// During an outage, only the first job is certain to be attempted.
				if job := mustPush(t, q, welcomeMessage)[0]; i == 0 || expectedDead > 0 {
					waitForReceipt(t, q, job, hasFailed)
				}
			}
			accepts.Store(true)
			var stats later.Stats
			testutil.WaitUntil(t, "the backlog to drain", func() bool {
				var err error
				stats, err = q.Jobs().Stats(t.Context())
				return err == nil && stats.Pending == 0
			})
			if stats.Dead != expectedDead {
				t.Errorf("got %+v, expected %d dead", stats, expectedDead)
			}
		})
	}
}
