package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// A target may start baseRetriesPerSecond retries in any second, and one more for each
// retryCost of credit that its recent successes earned.
const (
	baseRetriesPerSecond = 10

	retryCost          = 5
	firstSuccessCredit = 1             // a fifth of a retry
	retrySuccessCredit = 2 * retryCost // so the rate doubles with each round trip of a recovery

	// Credit lasts for one or two creditPeriods.
	creditPeriod = 5 * time.Second
)

// A retryBudget bounds the load that failing jobs put on their target, as in Finagle and gRPC.
type retryBudget struct {
	baseStarts *[baseRetriesPerSecond]store.Instant // a ring of the last retries that used no credit
	oldest     int                                  // the position in baseStarts

	credit, previousCredit int
	periodEnd              store.Instant
}

func (b *retryBudget) expireCredit(now store.Instant) {
	if now < b.periodEnd {
		return
	}
	b.previousCredit, b.credit = b.credit, 0
	if now >= b.periodEnd.Add(creditPeriod) {
		b.previousCredit = 0
	}
	b.periodEnd = now.Add(creditPeriod)
}

func (b *retryBudget) depositCredit(credit int, now store.Instant) {
	b.expireCredit(now)
	b.credit += credit
}

// hasCredit reports whether recent successes have earned a retry.
func (b *retryBudget) hasCredit(now store.Instant) bool {
	b.expireCredit(now)
	return b.credit+b.previousCredit >= retryCost
}

// computeNextRetry returns when the budget allows a retry.
func (b *retryBudget) computeNextRetry(now store.Instant) store.Instant {
	if b.baseStarts == nil || b.hasCredit(now) {
		return 0
	}
	return b.baseStarts[b.oldest].Add(time.Second)
}

func (b *retryBudget) countAvailableRetries(now store.Instant) int {
	b.expireCredit(now)
	count := (b.credit+b.previousCredit)/retryCost + baseRetriesPerSecond
	if b.baseStarts != nil {
		for _, start := range b.baseStarts {
			if now < start.Add(time.Second) {
				count--
			}
		}
	}
	return count
}

// withdrawRetry records a retry that computeNextRetry allows.
func (b *retryBudget) withdrawRetry(now store.Instant) {
	if b.baseStarts == nil {
		b.baseStarts = new([baseRetriesPerSecond]store.Instant)
	}
	if now >= b.baseStarts[b.oldest].Add(time.Second) {
		b.baseStarts[b.oldest] = now
		b.oldest = (b.oldest + 1) % baseRetriesPerSecond
		return
	}
	fromPrevious := min(b.previousCredit, retryCost)
	b.previousCredit -= fromPrevious
	b.credit -= retryCost - fromPrevious
}
