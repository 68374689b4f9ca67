package relay

import (
	"net/http"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/internal/httpsend"
)

var (
	// These statuses reject the request itself, so a retry cannot succeed.
	defaultPermanentStatuses = []int{
		http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
	}
	// 400 is also the response to a configuration error, such as http:// for a TLS port.
	defaultRefusedStatuses = []int{http.StatusBadRequest}
)

func (r *Relay) selectStatusPolicy(job later.Job) httpsend.StatusPolicy {
	policy := r.statusPolicy
	// Giving up on an ordered job leaves a gap in its sequence, so it requires an
	// explicit GiveUpOn.
	if inOrder := r.ordered || job.Key != ""; !inOrder && !r.hasGiveUpOn {
		policy.DefaultPermanent, policy.DefaultRefused = defaultPermanentStatuses, defaultRefusedStatuses
	}
	return policy
}
