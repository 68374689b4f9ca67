package httpsend

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/later-queue/later"
)

// defaultOutageOn lists the statuses that say that the receiver did not act on the
// request. After 502 or 504 it may have.
var defaultOutageOn = []int{http.StatusTooManyRequests, http.StatusServiceUnavailable}

// A StatusPolicy maps statuses to a handler's results. The first list that contains a
// status applies. Any other status outside 2xx is a plain error.
type StatusPolicy struct {
	giveUpOn []int // the user's: [later.Permanent]
	outageOn []int // [later.Unavailable], or [later.RetryAfter] with a Retry-After delay

	DefaultPermanent []int // [later.Permanent]
	DefaultRefused   []int // [later.Refused]
}

// NewStatusPolicy validates the user's lists. A nil outageOn selects the default, which
// giveUpOn may override.
func NewStatusPolicy(giveUpOn, outageOn []int) (StatusPolicy, error) {
	for _, status := range giveUpOn {
		if !isFailureStatus(status) {
			return StatusPolicy{}, fmt.Errorf("cannot give up on status %d: a failure is from 300 to 599", status)
		}
	}
	for _, status := range outageOn {
		if !isFailureStatus(status) {
			return StatusPolicy{}, fmt.Errorf("cannot declare an outage on status %d: a failure is from 300 to 599", status)
		}
		if slices.Contains(giveUpOn, status) {
			return StatusPolicy{}, fmt.Errorf("cannot both give up on status %d and declare an outage on it", status)
		}
	}
	if outageOn == nil {
		outageOn = defaultOutageOn
	}
	return StatusPolicy{giveUpOn: slices.Clone(giveUpOn), outageOn: slices.Clone(outageOn)}, nil
}

func isFailureStatus(status int) bool { return status >= 300 && status <= 599 }

// classifyResponse converts response to a handler's result.
func (p StatusPolicy) classifyResponse(host string, response *http.Response) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := &StatusError{Host: host, Status: status}
	switch {
	case slices.Contains(p.giveUpOn, status):
		return later.Permanent(err)
	case slices.Contains(p.outageOn, status):
		if delay := parseRetryAfter(response.Header, time.Now()); delay > 0 {
			return later.RetryAfter(delay, err)
		}
		return later.Unavailable(err)
	case slices.Contains(p.DefaultPermanent, status):
		return later.Permanent(err)
	case slices.Contains(p.DefaultRefused, status):
		return later.Refused(err)
	}
	return err
}

// A StatusError reports a status other than 2xx. It omits the reason phrase, which
// the receiver controls and which may echo a secret.
type StatusError struct {
	Host   string
	Status int
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", e.Host, e.Status, http.StatusText(e.Status)))
	if e.Status/100 == 3 {
		text += " (redirects are not followed)"
	}
	return text
}

// parseRetryAfter returns the delay in the Retry-After header, or zero if that is
// missing, malformed or in the past.
func parseRetryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(math.MaxInt64/time.Second))) * time.Second
	}
	retryAt, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is relative to the receiver's clock, and the local clock may be skewed.
	if receiverTime, err := http.ParseTime(header.Get("Date")); err == nil {
		now = receiverTime
	}
	return max(retryAt.Sub(now), 0)
}
