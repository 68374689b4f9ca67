package memory

import (
	"context"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/later-queue/later/internal/store"
)

// JoinQueue implements [store.Store].
func (s *Store) JoinQueue(ctx context.Context, name string, options store.JoinOptions) (<-chan store.ShardAssignment, error) {
	q, err := s.lockQueue(name)
	if err != nil {
		return nil, err
	}
	if q.joined = true; !options.CommandsOnly {
		q.profile = options.Profile
	}
	q.mu.Unlock()

	assignments := make(chan store.ShardAssignment, 1)
	select {
	case <-q.unowned:
		assignments <- q.newAssignment()
	default:
	}
	go func() {
		defer close(assignments)
		for ctx.Err() == nil {
			select {
			case <-q.unowned:
				assignments <- q.newAssignment()
			case <-ctx.Done():
			}
		}
	}()
	return assignments, nil
}

func (q *queue) newAssignment() store.ShardAssignment {
	q.mu.Lock()
	defer q.mu.Unlock()
	return store.ShardAssignment{
		Shard: &shard{queue: q}, Clock: q.clock, Indexes: slices.Sorted(maps.Keys(q.indexes)), States: q.listStates(), HasReport: !q.report.IsEmpty(),
	}
}

type shard struct {
	*queue
	commitSequence int64
}

func (s *shard) Notifications() <-chan store.Notification { return s.notifier.Notifications() }

func (s *shard) LeaseLost() <-chan struct{} { return nil }

func (s *shard) RevocationRequested() <-chan struct{} { return nil }

func (s *shard) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread = nil
	for j := s.oldest; j != nil; j = j.newer {
		if !j.parked {
			s.unread = append(s.unread, j)
		}
	}
	s.unowned <- struct{}{}
}

func (s *shard) Poll(_ context.Context, request store.PollRequest) (store.PollResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if request.Commands {
		result := store.PollResult{Commands: s.readCommands()}
		if !request.ExpiredBy.IsZero() {
			result.Expired, result.NextExpiry = s.readExpired(request)
		}
		return result, nil
	}
	result := store.PollResult{Inbox: make([]store.Entry, 0, min(len(s.unread), request.Inbox.Jobs))}
	for len(s.unread) > 0 && !request.Inbox.IsExhausted() {
		e := popFront(&s.unread).Entry
		e.InKeyQueue = len(s.keyQueues[e.Key]) > 0
		result.Inbox = append(result.Inbox, e)
		request.Inbox.Consume(e.Size())
	}
	result.InboxHasMore = len(s.unread) > 0

	budget := store.Budget{Bytes: request.ScanBytes}
	for _, scan := range request.Scans {
		budget.Jobs = scan.MaxJobs
		result.Pages = append(result.Pages, s.scanIndex(scan, &budget))
	}
	return result, nil
}

// popFront removes the first job, and clears its slot for the garbage collector.
func popFront(jobs *[]*job) *job {
	first := (*jobs)[0]
	(*jobs)[0] = nil
	*jobs = (*jobs)[1:]
	return first
}

func removeJob(jobs []*job, j *job) []*job {
	if jobs[0] == j {
		popFront(&jobs)
		return jobs
	}
	return slices.DeleteFunc(jobs, func(other *job) bool { return other == j })
}

// A dueTimeIndex sorts parked jobs by due time, and then by Seq.
type dueTimeIndex = btree.BTreeG[*job]

func newDueTimeIndex() *dueTimeIndex {
	return btree.NewBTreeGOptions(func(a, b *job) bool {
		return a.Due < b.Due || a.Due == b.Due && a.Seq < b.Seq
	}, btree.Options{NoLocks: true})
}

func (q *queue) scanIndex(scan store.IndexScan, budget *store.Budget) store.Page {
	page := store.Page{NextDue: store.Never}
	index := q.indexes[scan.Index]
	if index == nil {
		return page
	}
	visit := func(j *job) bool {
		return slices.Contains(scan.Exclude, j.Seq) || page.AddEntry(budget, j.Due, j.Due <= scan.Until, func() store.Entry { return j.Entry })
	}
	switch {
	case scan.Descending:
		index.Descend(&job{Entry: store.Entry{Due: scan.Until, Seq: q.admission.LastSeq}}, visit)
	case scan.From != 0:
		index.Ascend(&job{Entry: store.Entry{Due: scan.From}}, visit)
	default:
		index.Scan(visit)
	}
	return page
}

// setIndex moves j to the named index, or out of its index if name is empty.
func (q *queue) setIndex(j *job, name string, due store.Instant) {
	if j.index != "" {
		index := q.indexes[j.index]
		if index.Delete(j); index.Len() == 0 {
			delete(q.indexes, j.index)
		}
	}
	j.index, j.Due = name, due
	if name != "" {
		if q.indexes[name] == nil {
			q.indexes[name] = newDueTimeIndex()
		}
		q.indexes[name].Set(j)
	}
}

func (s *shard) Commit(_ context.Context, batch store.CommitBatch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if batch.CommitSequence == s.commitSequence {
		return nil
	}
	s.commitSequence, s.clock = batch.CommitSequence, batch.Clock

	for _, p := range batch.Parks {
		j := s.pending.get(p.Seq)
		if p.InKeyQueue && !j.InKeyQueue {
			s.keyQueues[j.Key] = append(s.keyQueues[j.Key], j)
		}
		j.parked, j.InKeyQueue, j.History, j.Reason = true, p.InKeyQueue, p.History, p.Reason
		s.setIndex(j, p.Index, p.Due)
	}
	for _, seq := range batch.Requeues {
		s.requeueJob(s.removePending(seq).Job)
	}
	for _, e := range batch.Completions {
		j := s.removePending(e.Seq)
		if e.InKeyQueue {
			if s.keyQueues[j.Key] = removeJob(s.keyQueues[j.Key], j); len(s.keyQueues[j.Key]) == 0 {
				delete(s.keyQueues, j.Key)
			}
		}
		e.Metadata = store.Metadata{}
		s.admission.Usage = s.admission.Add(e.ComputeUsageDelta())
		s.storeCompleted(store.Record{Job: j.Job, History: e.History, State: e.State, CompletedAt: batch.Now, Cursor: store.PageCursor{Seq: j.ID.Seq}})
	}
	for i := range batch.Completions {
		if e := &batch.Completions[i]; e.AdvancesKeyQueue() && len(s.keyQueues[e.Key]) > 0 {
			s.setIndex(s.keyQueues[e.Key][0], store.DueIndex, batch.Clock)
		}
	}
	s.commitControlState(&batch)
	return nil
}
