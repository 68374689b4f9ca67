// Package memory is a store that keeps jobs only for the lifetime of the process.
package memory

import (
	"context"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/later-queue/later/internal/store"
)

// A Store keeps jobs in memory, in one shard for each queue.
type Store struct {
	created time.Time

	mu     sync.Mutex
	queues map[string]*queue // nil once closed
}

// New returns an empty store.
func New() *Store {
	return &Store{created: time.Now(), queues: map[string]*queue{}}
}

type queue struct {
	origin store.Origin // per queue, since every queue numbers its jobs from 1

	mu        sync.Mutex
	admission store.AdmissionState
	tokens    map[string]store.TokenRecord

	pending      seqTable[*job]
	requeuedSeqs map[store.Seq]store.Seq // the current Seq of a requeued or replayed job, by the Seq in its ID
	unread       []*job                  // the inbox jobs that the owner has not polled
	keyQueues    map[string][]*job
	indexes      map[string]*dueTimeIndex
	deadLetters  btree.Map[store.Seq, store.Record]
	receipts     receiptLog
	expiries     *btree.BTreeG[*job]    // the pending jobs that have a TTL, by its end
	targetUsage  map[string]store.Usage // of the named targets that have pending jobs

	oldest, newest *job // the ends of a linked list of the pending jobs, ordered by Seq
	controlState

	clock    store.Instant
	notifier *store.Notifier
	unowned  chan struct{} // holds a value while the shard has no owner
}

type job struct {
	store.Entry
	parked bool
	index  string

	older, newer *job
}

// lockQueue returns the named queue with its mutex locked, and creates it if needed.
func (s *Store) lockQueue(name string) (*queue, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		return nil, store.ErrClosed
	}
	q := s.queues[name]
	if q == nil {
		q = &queue{
			origin: store.NewOrigin(),
			// The receipts of an earlier process are lost.
			admission:    store.AdmissionState{RetentionCutoff: s.created.Add(-1)},
			tokens:       map[string]store.TokenRecord{},
			pending:      seqTable[*job]{},
			requeuedSeqs: map[store.Seq]store.Seq{},
			keyQueues:    map[string][]*job{},
			indexes:      map[string]*dueTimeIndex{},
			receipts:     receiptLog{byNumber: seqTable[receipt]{}, numberBySeq: seqTable[store.Seq]{}},
			expiries:     newExpiryIndex(),
			targetUsage:  map[string]store.Usage{},
			controlState: controlState{states: map[string]store.StateRecord{}},
			notifier:     store.NewNotifier(),
			unowned:      make(chan struct{}, 1),
		}
		q.unowned <- struct{}{}
		s.queues[name] = q
	}
	q.mu.Lock()
	return q, nil
}

// AppendJobs implements [store.Store].
func (s *Store) AppendJobs(ctx context.Context, name string, limits store.Limits, pushes []store.Push) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q, err := s.lockQueue(name)
	if err != nil {
		return err
	}
	defer q.mu.Unlock()

	tokens := map[string]store.TokenRecord{}
	for i := range pushes {
		if record, exists := q.tokens[pushes[i].Token]; exists {
			tokens[pushes[i].Token] = record
		}
	}
	if q.admission, err = store.AdmitPushes(q.admission, q.origin, limits, tokens, pushes, q.readTargetUsage); err != nil {
		return err
	}
	for i := range pushes {
		if p := &pushes[i]; p.Result == store.Stored {
			q.appendToInbox(p.Job, p.ID.Seq)
			if p.Token != "" {
				q.tokens[p.Token] = tokens[p.Token]
			}
		}
	}
	return nil
}

func (q *queue) appendToInbox(pushed store.Job, seq store.Seq) {
	j := &job{Entry: store.Entry{Job: pushed, Seq: seq}, older: q.newest}
	if q.newest == nil {
		q.oldest = j
	} else {
		q.newest.newer = j
	}
	q.pending.add(seq, j)
	q.addTargetUsage(j, +1)
	if j.TTL > 0 {
		q.expiries.Set(j)
	}
	q.newest = j
	q.unread = append(q.unread, j)
	q.notifier.Notify(store.JobsAppended)
}

// removePending removes a job from the inbox and from its index, but not from its key queue.
func (q *queue) removePending(seq store.Seq) *job {
	j := q.pending.pop(seq)
	delete(q.requeuedSeqs, j.ID.Seq)
	q.setIndex(j, "", 0)
	q.addTargetUsage(j, -1)
	if j.TTL > 0 {
		q.expiries.Delete(j)
	}
	if !j.parked && len(q.unread) > 0 && q.unread[0].Seq <= seq {
		q.unread = removeJob(q.unread, j)
	}
	if j.older == nil {
		q.oldest = j.newer
	} else {
		j.older.newer = j.newer
	}
	if j.newer == nil {
		q.newest = j.older
	} else {
		j.newer.older = j.older
	}
	return j
}

func (q *queue) readTargetUsage(target string) (store.Usage, error) {
	return q.targetUsage[target], nil
}

func (q *queue) addTargetUsage(j *job, sign int) {
	if j.Target == "" {
		return
	}
	if usage := q.targetUsage[j.Target].Add(store.Usage{Pending: sign, Bytes: int64(sign * j.Size())}); usage.Pending > 0 {
		q.targetUsage[j.Target] = usage
	} else {
		delete(q.targetUsage, j.Target)
	}
}

// requeueJob appends an existing job to the inbox under a new Seq.
func (q *queue) requeueJob(requeued store.Job) {
	requeued.Delay = 0
	q.admission.LastSeq++
	q.requeuedSeqs[requeued.ID.Seq] = q.admission.LastSeq
	q.appendToInbox(requeued, q.admission.LastSeq)
}

// ReadUsage implements [store.Store].
func (s *Store) ReadUsage(_ context.Context, name string) (store.Usage, error) {
	q, err := s.lockQueue(name)
	if err != nil {
		return store.Usage{}, err
	}
	defer q.mu.Unlock()
	return q.admission.Usage, nil
}

// CountUnfinishedJobs counts the pending jobs of all queues, which closing would lose.
func (s *Store) CountUnfinishedJobs() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		q.mu.Lock()
		n += q.admission.Pending
		q.mu.Unlock()
	}
	return n
}

// Close implements [store.Store].
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues = nil
	return nil
}
