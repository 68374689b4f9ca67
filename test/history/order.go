package history

import "slices"

// A jobGeneration is one pass of a job through its key queue. Each replay starts another.
type jobGeneration struct {
	job         *jobRecord
	replayCount int
}

// A keyOrderChecker checks the attempts of one key.
type keyOrderChecker struct {
	current            jobGeneration
	currentCompletedAt logicalTime // when an attempt first completed current
	started            map[jobGeneration]bool

	// waiting has the accepted jobs without a delay, in order of acceptance, from the first
	// that is not yet known to have started.
	waiting []*jobRecord

	latestPushed     *jobRecord // the most recently pushed of the started jobs
	stragglerCounted map[*faultRecord]bool
}

func (h *History) newKeyOrderCheckers() map[string]*keyOrderChecker {
	checkers := map[string]*keyOrderChecker{}
	for _, job := range h.jobs {
		if job.Key == "" {
			continue
		}
		checker := checkers[job.Key]
		if checker == nil {
			checker = &keyOrderChecker{started: map[jobGeneration]bool{}, stragglerCounted: map[*faultRecord]bool{}}
			checkers[job.Key] = checker
		}
		if !job.Delayed && job.firstAcceptTime() != never {
			checker.waiting = append(checker.waiting, job)
		}
	}
	for _, checker := range checkers {
		slices.SortFunc(checker.waiting, func(a, b *jobRecord) int { return int(a.firstAcceptTime() - b.firstAcceptTime()) })
	}
	return checkers
}

// checkOrder checks three rules for each key. A job is not attempted again after another
// has started. It starts after the previous job has completed. It starts after every job
// that was accepted before it was pushed.
func (h *History) checkOrder(result *Result) {
	checkers := h.newKeyOrderCheckers()
	for _, a := range h.attempts {
		checker, generation := checkers[a.job.Key], jobGeneration{a.job, a.replayCount}
		switch {
		case checker == nil:
			continue
		case generation == checker.current:
		case !checker.started[generation]:
			checker.checkFirstAttempt(result, generation, a.startedAt)
		case checker.allowStraggler(h.faults, a.startedAt):
			result.Stragglers++
			continue
		default:
			result.addViolation(InOrder, a.job.Name, "was attempted again after job %s had started", checker.current.job.Name)
			continue
		}
		if a.outcome.completesJob() {
			checker.currentCompletedAt = min(checker.currentCompletedAt, a.endedAt)
		}
	}
}

func (checker *keyOrderChecker) checkFirstAttempt(result *Result, generation jobGeneration, now logicalTime) {
	if previous := checker.current.job; previous != nil && previous != generation.job && min(checker.currentCompletedAt, previous.firstAllowedTime()) > now {
		result.addViolation(InOrder, generation.job.Name, "started before job %s had completed", previous.Name)
	}
	checker.current, checker.currentCompletedAt, checker.started[generation] = generation, never, true
	if generation.replayCount > 0 {
		return
	}

	called := generation.job.firstCallTime()
	for called != never && len(checker.waiting) > 0 && checker.waiting[0].firstAcceptTime() < called {
		if first := checker.waiting[0]; !checker.started[jobGeneration{first, 0}] && first.firstAllowedTime() > now {
			result.addViolation(InOrder, generation.job.Name, "overtook job %s", first.Name)
		}
		checker.waiting = checker.waiting[1:]
	}
	// A job that may complete undelivered can be overtaken, but must then never be delivered.
	if checker.latestPushed != nil && generation.job.firstAllowedTime() != never && !generation.job.Delayed && generation.job.firstAcceptTime() < checker.latestPushed.firstCallTime() {
		result.addViolation(InOrder, generation.job.Name, "started after job %s, which was pushed later", checker.latestPushed.Name)
	}
	if called != never && (checker.latestPushed == nil || called > checker.latestPushed.firstCallTime()) {
		checker.latestPushed = generation.job
	}
}

func (checker *keyOrderChecker) allowStraggler(faults []*faultRecord, at logicalTime) bool {
	for _, f := range faults {
		if f.AllowsStragglers && f.startedAt < at && at < f.endedAt && !checker.stragglerCounted[f] {
			checker.stragglerCounted[f] = true
			return true
		}
	}
	return false
}
