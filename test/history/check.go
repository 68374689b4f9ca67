package history

import "github.com/later-queue/later/internal/store"

// An Entry is a job or a receipt that the store holds at the end of a run.
type Entry struct {
	ID    string
	State store.State
}

// Check returns the violations of the recorded history. finalEntries is every job and
// receipt of the queue, read after all processes have stopped and before any receipt has
// expired.
func (h *History) Check(finalEntries []Entry) *Result {
	h.mu.Lock()
	defer h.mu.Unlock()
	result := new(Result)
	h.checkOrder(result)
	h.checkRepeats(result)
	h.checkAttemptLimit(result)
	h.checkFinalEntries(result, finalEntries)
	return result
}

// An attemptSummary combines the outcomes of all attempts at one job.
type attemptSummary struct{ attempted, succeeded, rejected bool }

func (h *History) summarizeAttempts() map[*jobRecord]attemptSummary {
	summaries := map[*jobRecord]attemptSummary{}
	for _, a := range h.attempts {
		f := summaries[a.job]
		summaries[a.job] = attemptSummary{true, f.succeeded || a.outcome == Succeeded, f.rejected || a.outcome == Rejected}
	}
	return summaries
}

func (h *History) checkFinalEntries(result *Result, finalEntries []Entry) {
	states := map[string]store.State{}
	for _, e := range finalEntries {
		if _, isDuplicate := states[e.ID]; isDuplicate {
			result.addViolation(AccountedFor, e.ID, "is in the final entries twice")
		}
		if states[e.ID] = e.State; e.State == store.Pending {
			result.Pending++
		}
	}

	summaries, jobsByID, unknownIDCount := h.summarizeAttempts(), map[string]*jobRecord{}, 0
	for _, job := range h.jobs {
		result.checkPushResponse(job, summaries[job])
		if len(job.ids) == 0 {
			if job.firstCallTime() != never {
				unknownIDCount++
			}
			continue
		}
		if len(job.ids) > 1 {
			result.addViolation(AtLeastOnce, job.Name, "has several IDs: %v", job.ids)
		}
		for _, id := range job.ids {
			if other := jobsByID[id]; other != nil {
				result.addViolation(AtLeastOnce, job.Name, "shares the ID %s with job %s", id, other.Name)
			}
			jobsByID[id] = job
		}
		result.checkFinalState(job, summaries[job], states[job.ids[0]])
	}

	// An entry with an unknown ID must belong to a push without a response, and cannot be
	// done, because no receiver saw it.
	for _, e := range finalEntries {
		if jobsByID[e.ID] != nil {
			continue
		}
		if unknownIDCount--; unknownIDCount < 0 || e.State == store.Done {
			result.addViolation(AccountedFor, e.ID, "is %s in the store without a matching push and attempt", e.State)
		}
	}
}

func (result *Result) checkPushResponse(job *jobRecord, summary attemptSummary) {
	switch {
	case job.firstAcceptTime() != never:
		result.Accepted++
	case job.firstCallTime() != never:
		result.Unanswered++
	case len(job.pushes) > 0:
		result.Refused++
		if summary.attempted {
			result.addViolation(AccountedFor, job.Name, "was delivered although its push was refused")
		}
	case summary.attempted:
		result.addViolation(AccountedFor, job.Name, "was delivered without a push")
	}
}

// checkFinalState checks the job's stored state, which is empty if the store does not have
// the job.
func (result *Result) checkFinalState(job *jobRecord, summary attemptSummary, state store.State) {
	_, isAllowed := job.allowedStates[state]
	switch {
	case state == store.Pending, isAllowed:
	case state == "" && job.firstAcceptTime() != never && !summary.succeeded:
		result.addViolation(Stored, job.Name, "was accepted as %s, and is lost", job.ids[0])
	case state == "":
		result.addViolation(AccountedFor, job.Name, "was delivered as %s, but has no record in the store", job.ids[0])
	case state == store.Done && !summary.succeeded:
		result.addViolation(AtLeastOnce, job.Name, "is done without a successful attempt")
	case state != store.Done && (state != store.Dead || !summary.rejected):
		result.addViolation(NeverGivesUp, job.Name, "is %s without a rejection or a call of AllowFinalState", state)
	}
}
