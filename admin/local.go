package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
)

// New returns the admin layer of a box. It covers every queue in the box's
// store, whichever process handles it, and those that none does.
func New(box *later.Box) Operator { return &localOperator{box: box, stores: bridge.GetStores(box)} }

type localOperator struct {
	box    *later.Box
	stores []store.Store
}

// A queueSnapshot is a queue's overview at the time of the lookup, and its store.
type queueSnapshot struct {
	store.Overview
	store store.Store
	down  downTargets
}

func (l *localOperator) listQueues(ctx context.Context) (queues []queueSnapshot, err error) {
	for _, s := range l.stores {
		overviews, err := s.ListQueues(ctx)
		if err != nil {
			return nil, err
		}
		for _, o := range overviews {
			queues = append(queues, queueSnapshot{o, s, collectDownTargets(o.Reports)})
		}
	}
	slices.SortStableFunc(queues, func(a, b queueSnapshot) int { return cmp.Compare(a.Name, b.Name) })
	return queues, nil
}

func (l *localOperator) findQueue(ctx context.Context, name string) (queueSnapshot, error) {
	queues, err := l.listQueues(ctx)
	if err != nil {
		return queueSnapshot{}, err
	}
	if i := slices.IndexFunc(queues, func(q queueSnapshot) bool { return q.Name == name }); i >= 0 {
		return queues[i], nil
	}
	return queueSnapshot{}, fmt.Errorf("%w: %.200q", ErrNoQueue, name)
}

// findJob searches every queue for id, and reads what the other fields of ref request.
func (l *localOperator) findJob(ctx context.Context, id string, ref store.JobRef) (_ queueSnapshot, _ store.Record, err error) {
	if ref.ID, err = parseID(id); err != nil {
		return queueSnapshot{}, store.Record{}, err
	}
	queues, err := l.listQueues(ctx)
	if err != nil {
		return queueSnapshot{}, store.Record{}, err
	}
	for _, q := range queues {
		if r, err := q.store.FindJob(ctx, q.Name, ref); !errors.Is(err, store.ErrNotFound) {
			return q, r, err
		}
	}
	return queueSnapshot{}, store.Record{}, fmt.Errorf("%w: %s was never in this store, or its receipt has expired", later.ErrNotFound, ref.ID)
}

func parseID(text string) (store.ID, error) {
	id, ok := store.ParseID(text)
	if !ok {
		return id, fmt.Errorf("%w: %.40q is not a job ID, which has 32 hexadecimal digits", later.ErrInvalid, text)
	}
	return id, nil
}

// listRecords returns up to limit records that match query.
func (q queueSnapshot) listRecords(ctx context.Context, limit int, query store.Query) ([]store.Record, error) {
	query.Budget = store.Budget{Jobs: limit, Bytes: maxPageBytes}
	return q.store.ListJobs(ctx, q.Name, query)
}

const maxPageBytes = 8 << 20
