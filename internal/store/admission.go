package store

import (
	"fmt"
	"time"
)

// A Push is a job to append, with its deduplication parameters.
type Push struct {
	Job

	// Fingerprint, if set, must equal that of the job which holds the token.
	Fingerprint string

	// Since, if set, is the earliest time at which a job with this token can have been pushed.
	// If it is not after [AdmissionState.RetentionCutoff], the store cannot detect a
	// duplicate, and does not store the job.
	Since time.Time

	// Tx, if set, is the user's transaction, in which to store the job. A store that supports
	// it clears the field before it calls [AdmitPushes].
	Tx Tx

	// Result is set by [Store.AppendJobs].
	Result PushResult
}

// A Tx is a transaction of some database, in a form that its store knows.
type Tx interface {
	// Database names the kind of store that accepts the transaction.
	Database() string
}

// A PushResult says what [Store.AppendJobs] did with a push.
type PushResult uint8

// The results of a push.
const (
	Stored           PushResult = iota
	Duplicate                   // another job holds the token; the push has that job's ID
	OutsideRetention            // see [Push.Since]; the push has no ID
)

// Limits bound a queue's [Usage].
type Limits struct {
	Pending int
	Bytes   int64
}

// A distributed store admits pushes on an estimate of the usage, which saves a
// read, while the estimate is at least this far below the limits.
const (
	HeadroomJobs  = 100_000
	HeadroomBytes = 1 << 30

	// MaxEstimateAge is the age at which an estimate is refreshed.
	MaxEstimateAge = time.Second
)

// HasHeadroom reports whether pushes may be admitted on estimate, which must include them.
func (l Limits) HasHeadroom(estimate Usage) bool {
	return estimate.Pending <= l.Pending-HeadroomJobs && estimate.Bytes <= l.Bytes-HeadroomBytes && !l.IsNearlyFull(estimate)
}

// IsNearlyFull reports whether usage is in the last tenth of a limit, which is refused to
// a named target that holds more than a tenth. One target that is down thus cannot fill the
// queue for the others.
func (l Limits) IsNearlyFull(usage Usage) bool {
	return usage.Pending > l.Pending-l.Pending/10 || usage.Bytes > l.Bytes-l.Bytes/10
}

// A TargetUsageReader returns the number and the size of a named target's pending jobs.
// [AdmitPushes] calls it only if the queue [Limits.IsNearlyFull].
type TargetUsageReader func(target string) (Usage, error)

// checkTargetShares applies [Limits.IsNearlyFull] to each stored push in turn, starting from usage.
func (l Limits) checkTargetShares(usage Usage, pushes []Push, readTargetUsage TargetUsageReader) error {
	targets := map[string]Usage{}
	for i := range pushes {
		p := &pushes[i]
		if p.Result != Stored {
			continue
		}
		added := Usage{Pending: 1, Bytes: int64(p.Size())}
		if usage = usage.Add(added); p.Target == "" {
			continue
		}
		held, known := targets[p.Target]
		if !known {
			var err error
			if held, err = readTargetUsage(p.Target); err != nil {
				return err
			}
		}
		if usage.Pending > l.Pending-l.Pending/10 && held.Pending > l.Pending/10 || usage.Bytes > l.Bytes-l.Bytes/10 && held.Bytes > l.Bytes/10 {
			return fmt.Errorf("%w: this job's target has %d pending jobs of %d bytes, and the last tenth of the capacity (%d jobs, %d bytes) is kept for other targets",
				ErrFull, held.Pending, held.Bytes, l.Pending, l.Bytes)
		}
		targets[p.Target] = held.Add(added)
	}
	return nil
}

// A TokenRecord identifies the job that holds a token, from its push until its receipt is deleted.
type TokenRecord struct {
	ID          ID
	Fingerprint string
}

// An AdmissionState is the state of a queue that [AdmitPushes] reads and updates.
type AdmissionState struct {
	Usage
	LastSeq         Seq       // the last sequence number assigned
	RetentionCutoff time.Time // the latest completion time of any deleted receipt
}

// AdmitPushes applies deduplication and limits for [Store.AppendJobs]. A store calls it
// with the queue locked, and writes the returned state and the pushes whose Result is
// Stored. tokens has the existing records of the pushes' tokens; AdmitPushes adds the new
// ones, even if it then returns an error.
func AdmitPushes(state AdmissionState, origin Origin, limits Limits, tokens map[string]TokenRecord, pushes []Push, readTargetUsage TargetUsageReader) (AdmissionState, error) {
	next := state
	for i := range pushes {
		p := &pushes[i]
		record, exists := tokens[p.Token]
		switch {
		case p.Tx != nil:
			return state, fmt.Errorf("%w: the push is in a %s transaction, but the queue is not kept there", ErrInvalid, p.Tx.Database())
		case exists && p.Fingerprint != "" && record.Fingerprint != "" && p.Fingerprint != record.Fingerprint:
			return state, fmt.Errorf("%w (%s)", ErrConflict, record.ID)
		case exists:
			p.ID, p.Result = record.ID, Duplicate
		case !p.Since.IsZero() && !p.Since.After(state.RetentionCutoff):
			p.ID, p.Result = ID{}, OutsideRetention
		default:
			next.LastSeq++
			next.Pending++
			next.Bytes += int64(p.Size())
			p.ID, p.Result = ID{origin, next.LastSeq}, Stored
			if p.Token != "" {
				tokens[p.Token] = TokenRecord{p.ID, p.Fingerprint}
			}
		}
	}

	switch added := next.Pending - state.Pending; {
	case added == 0: // duplicates use no capacity
	case next.Pending > limits.Pending:
		return state, fmt.Errorf("%w: %d jobs are pending, and %d more would pass its capacity of %d",
			ErrFull, state.Pending, added, limits.Pending)
	case next.Bytes > limits.Bytes:
		return state, fmt.Errorf("%w: %d pending and %d dead jobs take %d bytes, and %d more would pass its capacity of %d",
			ErrFull, state.Pending, state.Dead, state.Bytes, next.Bytes-state.Bytes, limits.Bytes)
	case limits.IsNearlyFull(next.Usage):
		if err := limits.checkTargetShares(state.Usage, pushes, readTargetUsage); err != nil {
			return state, err
		}
	}
	return next, nil
}
