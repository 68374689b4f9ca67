package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"time"

	_ "github.com/mattn/go-sqlite3" // the driver in goqite's README
	"golang.org/x/sync/errgroup"
	"maragu.dev/goqite"
)

// goqite runs on mattn/go-sqlite3 in WAL mode with one connection, as its
// README shows, and synchronous=FULL. For speed:
//   - the driver caches prepared statements;
//   - jobs.Runner is left out: it adds a gob codec and commits twice a job.
//     One transaction deletes the finished jobs (DeleteTx) and receives up to
//     goqiteFetchSize more (ReceiveTx);
//   - an empty queue is polled every peerPollInterval.
var goqiteSystem = system{
	name: "goqite", title: "goqite, SQLite `FULL`", isPeer: true, durable: true,
	open: openGoqite,
}

const (
	goqiteFetchSize = 64
	goqiteDSN       = "?_journal=WAL&_sync=FULL&_timeout=5000&_stmt_cache_size=16"

	// The table that goqite asks its users to install (schema_sqlite.sql).
	goqiteSchema = `
create table if not exists goqite (
  id text primary key default ('m_' || lower(hex(randomblob(16)))),
  created text not null default (strftime('%Y-%m-%dT%H:%M:%fZ')),
  updated text not null default (strftime('%Y-%m-%dT%H:%M:%fZ')),
  queue text not null,
  body blob not null,
  timeout text not null default (strftime('%Y-%m-%dT%H:%M:%fZ')),
  received integer not null default 0,
  priority integer not null default 0
) strict;
create trigger if not exists goqite_updated_timestamp after update on goqite begin
  update goqite set updated = strftime('%Y-%m-%dT%H:%M:%fZ') where id = old.id;
end;
create index if not exists goqite_queue_priority_created_idx on goqite (queue, priority desc, created);`
)

type goqiteQueue struct {
	db        *sql.DB
	queue     *goqite.Queue
	fetchSize int
	closing   chan struct{}
	consumer  errgroup.Group
}

func openGoqite(ctx context.Context, s queueConfig) (queue, error) {
	db, err := sql.Open("sqlite3", filepath.Join(s.dir, "goqite.db")+goqiteDSN)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, goqiteSchema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	q := &goqiteQueue{
		db:        db,
		queue:     goqite.New(goqite.NewOpts{DB: db, Name: queueName, Timeout: time.Minute}),
		fetchSize: goqiteFetchSize,
		closing:   make(chan struct{}),
	}
	if s.ordered {
		q.fetchSize = 1
	}
	return q, nil
}

func (q *goqiteQueue) Start(ctx context.Context, handle handler) error {
	q.consumer.Go(func() error { return q.consume(ctx, handle) })
	return nil
}

func (q *goqiteQueue) consume(ctx context.Context, handle handler) error {
	var finished []goqite.ID
	for {
		received, err := q.deleteAndReceive(ctx, finished)
		if err != nil {
			return err
		}
		finished = finished[:0]
		for _, m := range received {
			if handle(ctx, m.Body) == nil {
				finished = append(finished, m.ID)
			}
		}
		if len(received) > 0 {
			continue
		}
		select {
		case <-q.closing:
			return nil
		case <-time.After(peerPollInterval):
		}
	}
}

// deleteAndReceive deletes the finished jobs and receives the next ones in one commit.
func (q *goqiteQueue) deleteAndReceive(ctx context.Context, finished []goqite.ID) (received []*goqite.Message, err error) {
	err = q.runInTransaction(ctx, func(tx *sql.Tx) error {
		for _, id := range finished {
			if err := q.queue.DeleteTx(ctx, tx, id); err != nil {
				return err
			}
		}
		for len(received) < q.fetchSize {
			m, err := q.queue.ReceiveTx(ctx, tx)
			if m == nil {
				return err
			}
			received = append(received, m)
		}
		return nil
	})
	return received, err
}

func (q *goqiteQueue) runInTransaction(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := q.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

func (q *goqiteQueue) Push(ctx context.Context, _ string, payload []byte) error {
	return q.queue.Send(ctx, goqite.Message{Body: payload})
}

func (q *goqiteQueue) PushBatch(ctx context.Context, payloads [][]byte) error {
	return q.runInTransaction(ctx, func(tx *sql.Tx) error {
		for _, payload := range payloads {
			if err := q.queue.SendTx(ctx, tx, goqite.Message{Body: payload}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (q *goqiteQueue) Pending(ctx context.Context) (pending int, err error) {
	err = q.db.QueryRowContext(ctx, `select count(*) from goqite`).Scan(&pending)
	return pending, err
}

func (q *goqiteQueue) Close() error {
	close(q.closing)
	return errors.Join(q.consumer.Wait(), q.db.Close())
}
