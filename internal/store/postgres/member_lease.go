package postgres

import (
	"math/rand/v2"
	"time"

	"github.com/later-queue/later/internal/store/lease"
)

const (
	// Other processes claim a member's shards once it has not renewed for leaseDuration, and detect
	// that within renewalInterval. The member itself stops earlier, after localLeaseDuration.
	leaseDuration      = 7 * time.Second
	localLeaseDuration = 5 * time.Second
	renewalInterval    = 2 * time.Second
)

// A memberLease is one continuous membership of the fleet. When it expires, every shard claimed
// under it is lost, and the process must register as a new member.
type memberLease struct {
	*lease.Lease
	memberID        int64
	serverStartTime time.Time // identifies the server run in which the member was registered
}

func newMemberLease() *memberLease {
	return &memberLease{Lease: lease.New(localLeaseDuration, time.Now()), memberID: rand.Int64()}
}
