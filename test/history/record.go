package history

import "slices"

func (r *jobRecord) addID(id string) {
	if !slices.Contains(r.ids, id) {
		r.ids = append(r.ids, id)
	}
}

// firstCallTime is the earliest time at which the job can have been stored.
func (r *jobRecord) firstCallTime() logicalTime {
	for _, p := range r.pushes {
		if !p.refused {
			return p.calledAt
		}
	}
	return never
}

// firstAcceptTime is when the job was first known to be stored.
func (r *jobRecord) firstAcceptTime() logicalTime {
	first := never
	for _, p := range r.pushes {
		first = min(first, p.acceptedAt)
	}
	return first
}

// firstAllowedTime is the time from which the job may have completed undelivered.
func (r *jobRecord) firstAllowedTime() logicalTime {
	first := never
	for _, at := range r.allowedStates {
		first = min(first, at)
	}
	return first
}
