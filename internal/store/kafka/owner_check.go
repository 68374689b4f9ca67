package kafka

import (
	"errors"
	"fmt"
)

// An ownerCheck detects a partition that the group has assigned to this process, and that another
// member does not release. It maps each such partition to that member's fencing token at the last check.
type ownerCheck map[int32]fencingToken

// findUnreleasedPartitions returns an error for each partition of s whose owner was the same other
// member at the previous call.
func (previous *ownerCheck) findUnreleasedPartitions(s *subscription) (err error) {
	current := ownerCheck{}
	for _, number := range s.listUnclaimedPartitions() {
		p := s.queue.partitions[number]
		if state := p.mirror.currentState(); state.Owner != "" {
			if current[number] = state.FencingToken; (*previous)[number] == state.FencingToken {
				err = errors.Join(err, fmt.Errorf("%v is owned by member %s of group %s", p, state.Owner, s.queue.group))
			}
		}
	}
	*previous = current
	return err
}
