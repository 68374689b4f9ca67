package history

import "slices"

// overlapsAttempts reports whether f can have lost the outcome of first before second started.
func (f *faultRecord) overlapsAttempts(first, second *attemptRecord) bool {
	return f.startedAt < second.startedAt && first.startedAt < f.endedAt
}

// checkRepeats attributes each repeat of a completed job to a fault that overlaps the
// interval between the two attempts, and has not reached its MaxRepeats.
func (h *History) checkRepeats(result *Result) {
	previous, repeatCounts := map[jobGeneration]*attemptRecord{}, map[*faultRecord]int{}
	attributeToFault := func(first, second *attemptRecord) bool {
		for _, f := range h.faults {
			if f.overlapsAttempts(first, second) && repeatCounts[f] < f.MaxRepeats {
				repeatCounts[f]++
				return true
			}
		}
		return false
	}
	for _, a := range h.attempts {
		generation := jobGeneration{a.job, a.replayCount}
		if first := previous[generation]; first != nil && first.outcome.completesJob() {
			result.Repeats++
			if !attributeToFault(first, a) {
				result.addViolation(AtLeastOnce, a.job.Name, "was delivered again without a fault that explains the repeat")
			}
		}
		previous[generation] = a
	}
}

// checkAttemptLimit checks that no job starts after MaxAttempts charged failures. A failure
// does not count if a fault can have lost it before the job's next attempt.
func (h *History) checkAttemptLimit(result *Result) {
	if h.MaxAttempts == 0 {
		return
	}
	previous, chargedCounts := map[jobGeneration]*attemptRecord{}, map[jobGeneration]int{}
	for _, a := range h.attempts {
		generation := jobGeneration{a.job, a.replayCount}
		if first := previous[generation]; first != nil && first.outcome == Charged &&
			!slices.ContainsFunc(h.faults, func(f *faultRecord) bool { return f.overlapsAttempts(first, a) }) {
			if chargedCounts[generation]++; chargedCounts[generation] == h.MaxAttempts {
				result.addViolation(AttemptLimit, a.job.Name, "was attempted again after %d charged failures", h.MaxAttempts)
			}
		}
		previous[generation] = a
	}
}
