package kafka

import (
	"context"
	"errors"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/sqlite"
)

func (s *kafkaStore) ReadUsage(ctx context.Context, name string) (usage store.Usage, err error) {
	q, err := s.openExistingQueue(ctx, name)
	if err != nil {
		return usage, err
	}
	err = q.forEachReplica(ctx, func(_ *partition, r *sqlite.Replica) error {
		state, _, err := r.ReadAdmissionState(nil)
		usage = usage.Add(state.Usage)
		return err
	})
	return usage, err
}

func (s *kafkaStore) ListQueues(ctx context.Context) ([]store.Overview, error) {
	queues, err := s.openAllQueues(ctx)
	all := make([]store.Overview, len(queues))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = queues[i].readOverview(ctx)
	}
	return all, err
}

func (q *queue) readOverview(ctx context.Context) (store.Overview, error) {
	overview := store.Overview{Name: q.name, Shards: len(q.partitions)}
	overview.Profile, _ = q.store.catalog.findProfile(q.name)
	var owners []string
	err := q.forEachReplica(ctx, func(p *partition, r *sqlite.Replica) error {
		shardOverview, err := r.ReadOverview(ctx)
		overview.Usage, overview.Done, overview.PendingCommands = overview.Add(shardOverview.Usage), overview.Done+shardOverview.Done, overview.PendingCommands+shardOverview.PendingCommands
		overview.Paused, overview.Reports = overview.Paused || shardOverview.Paused, append(overview.Reports, shardOverview.Reports...)
		owners = append(owners, p.mirror.currentState().Owner)
		return err
	})
	if err != nil {
		return overview, err
	}
	members, err := q.store.listGroupMembers(ctx, q.group)
	for _, owner := range owners {
		if members[owner] {
			overview.Owned++
		}
	}
	return overview, err
}

func (s *kafkaStore) FindJob(ctx context.Context, name string, ref store.JobRef) (record store.Record, err error) {
	q, err := s.openExistingQueue(ctx, name)
	if err != nil {
		return record, err
	}
	found := false
	findInReplica := func(r *sqlite.Replica) error {
		candidate, err := r.FindJob(ref)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		record, found = candidate, true
		return err
	}
	if ref.Token != "" {
		err = q.forEachReplica(ctx, func(_ *partition, r *sqlite.Replica) error { return findInReplica(r) })
	} else if p := q.findPartition(ref.ID); p != nil {
		err = p.withCurrentReplica(ctx, findInReplica)
	}
	if err == nil && !found {
		err = store.ErrNotFound
	}
	return record, err
}

// ListJobs lists one partition after another, because partitions have no common order. It starts with the
// partition whose first job sorts first, so that the first result is the oldest job. A cursor's Tiebreaker is
// first*maxPartitions + visited, where visited counts the partitions already listed.
func (s *kafkaStore) ListJobs(ctx context.Context, name string, query store.Query) (records []store.Record, err error) {
	q, err := s.openExistingQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	first, visited := query.After.Tiebreaker/maxPartitions, query.After.Tiebreaker%maxPartitions
	if query.After == (store.PageCursor{}) {
		var empty bool
		if first, empty, err = q.findFirstPartition(ctx, query); empty {
			return nil, err
		}
	}
	for n := int64(len(q.partitions)); first >= 0 && 0 <= visited && visited < n && err == nil; visited++ {
		err = q.partitions[(first+visited)%n].withCurrentReplica(ctx, func(r *sqlite.Replica) error {
			page, err := r.ListJobs(ctx, query)
			for i := range page {
				page[i].Cursor.Tiebreaker = first*maxPartitions + visited
				query.Budget.Consume(page[i].Size())
			}
			records = append(records, page...)
			return err
		})
		if query.After = (store.PageCursor{}); query.Budget.IsExhausted() {
			break
		}
	}
	return records, err
}

func (q *queue) findFirstPartition(ctx context.Context, query store.Query) (number int64, empty bool, err error) {
	firstJobQuery := store.Query{Set: query.Set, Key: query.Key, Budget: store.Budget{Jobs: 1}}
	var best *store.Record
	err = q.forEachReplica(ctx, func(p *partition, r *sqlite.Replica) error {
		page, err := r.ListJobs(ctx, firstJobQuery)
		if len(page) > 0 && (best == nil || page[0].Pushed.Before(best.Pushed) != (query.Set == store.Receipts)) {
			best, number = &page[0], int64(p.number)
		}
		return err
	})
	return number, best == nil, err
}
