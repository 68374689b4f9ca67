//go:build unix

package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/later-queue/later"
)

// A testTx is a transaction of pgx or database/sql.
type testTx struct {
	option           later.PushOption
	commit, rollback func() error
}

func (s fixture) beginPgx() testTx {
	s.Helper()
	tx, err := s.openAppPool().Begin(s.Context())
	s.must(err)
	s.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return testTx{inTransaction(tx), func() error { return tx.Commit(s.Context()) }, func() error { return tx.Rollback(s.Context()) }}
}

func (s fixture) beginSQL() testTx {
	s.Helper()
	db := stdlib.OpenDBFromPool(s.openAppPool())
	s.Cleanup(func() { _ = db.Close() })
	tx, err := db.BeginTx(s.Context(), nil)
	s.must(err)
	return testTx{inTransaction(tx), tx.Commit, tx.Rollback}
}

func testTxCommitAndRollback(s fixture) {
	q, received := handleQueue(s.openBox(), later.Ordered())
	for i, begin := range []func() testTx{s.beginPgx, s.beginSQL} {
		tx := begin()
		rolledBackID := s.push(q, "rolled back", tx.option)
		s.must(tx.rollback())

		tx = begin()
		specialCharacters := "{\"a\\\",\x00é}"
		_, err := q.PushEach(s.Context(), []later.Item[string]{
			{Value: specialCharacters, Options: []later.PushOption{tx.option, later.Once(`NULL",` + strconv.Itoa(i)), later.Fingerprint([]byte{0, '\\'})}},
			{Value: "second", Options: []later.PushOption{tx.option}},
		})
		s.must(err)
		s.must(tx.commit())
		s.assertReceived(received, specialCharacters, "second")
		if _, err := q.Find(s.Context(), rolledBackID); !errors.Is(err, later.ErrNotFound) {
			s.Fatalf("the job that was rolled back: %v", err)
		}
	}
	s.waitForStats(q, 0, 0)
}

func testTxSavepointRollbackDiscardsJobs(s fixture) {
	q, received := handleQueue(s.openBox(), later.Ordered())
	s.must(pgx.BeginFunc(s.Context(), s.openAppPool(), func(tx pgx.Tx) error {
		for value, end := range map[string]func(pgx.Tx, context.Context) error{"undone": pgx.Tx.Rollback, "kept": pgx.Tx.Commit} {
			savepoint, err := tx.Begin(s.Context())
			s.must(err)
			s.push(q, value, inTransaction(savepoint))
			s.must(end(savepoint, s.Context()))
		}
		return nil
	}))
	s.push(q, "last")
	s.assertReceived(received, "kept", "last")
}

func testOpenTxDoesNotBlockOtherJobs(s fixture) {
	q, received := handleQueue(s.openBox())
	fourth, fifth := s.beginPgx(), s.beginPgx()
	s.push(q, "4", fourth.option, later.Key("k"))
	s.push(q, "5", fifth.option, later.Key("k"))
	s.must(fifth.commit())
	s.push(q, "6", later.Key("k"))
	s.assertReceived(received, "5", "6")
	s.must(fourth.commit())
	s.assertReceived(received, "4")
}

func testTxKeepsOrderWithPlainPushes(s fixture) {
	const writers, jobsEach = 4, 25
	_, received := handleQueue(s.openBox())
	pool := s.openAppPool()
	s.execScript("CREATE TABLE @.counter AS SELECT 0 AS n")
	q := later.Producer[string](s.openBox(), "q")

	// The row's lock orders the transactions, although each has its ID from before.
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for range jobsEach {
				if err := pgx.BeginFunc(s.Context(), pool, func(tx pgx.Tx) error {
					var n int
					_, _ = tx.Exec(s.Context(), "SELECT pg_current_xact_id()")
					if err := tx.QueryRow(s.Context(), "UPDATE "+s.schema+".counter SET n = n + 1 RETURNING n").Scan(&n); err != nil {
						return err
					}
					_, err := q.Push(s.Context(), strconv.Itoa(n), inTransaction(tx), later.Key("k"))
					return err
				}); err != nil {
					s.Error(err)
				}
			}
		})
	}
	wg.Wait()
	s.push(q, "last", later.Key("k"))
	for n := range writers * jobsEach {
		s.assertReceived(received, strconv.Itoa(n+1))
	}
	s.assertReceived(received, "last")
}

func testTxTokenFollowsCommitOrRollback(s fixture) {
	q, received := handleQueue(s.openBox(), later.Ordered())
	for i, commits := range []bool{true, false} {
		token := later.Once(strconv.Itoa(i))
		tx := s.beginPgx()
		first := s.push(q, "in the transaction", tx.option, token)
		if again := s.push(q, "again", tx.option, token); again != first {
			s.Fatalf("a repeat in the same transaction got %s, expected %s", again, first)
		}

		competitor := make(chan later.ID)
		go func() {
			id, err := q.Push(s.Context(), "competitor", token)
			if err != nil {
				s.Error(err)
			}
			competitor <- id
		}()
		s.push(q, "unrelated")
		s.assertReceived(received, "unrelated")

		if commits {
			s.must(tx.commit())
			s.assertReceived(received, "in the transaction")
		} else {
			s.must(tx.rollback())
			s.assertReceived(received, "competitor")
		}
		if id := <-competitor; (id == first) != commits {
			s.Fatalf("the competing push got %s and the transaction %s", id, first)
		}
	}
	s.waitForStats(q, 0, 0)
}

func testStagedJobSurvivesProducerExit(s fixture) {
	q, received := handleQueue(s.openBox())
	producer := s.openBox()
	tx := s.beginPgx()
	id := s.push(later.Producer[string](producer, "q"), "orphan", tx.option)
	s.must(producer.Close())
	s.must(tx.commit())
	_, err := q.Find(s.Context(), id)
	s.must(err)
	s.assertReceived(received, "orphan")
}

func testPushRejectsInvalidTx(s fixture) {
	q := later.Producer[string](s.openBox(), "q", later.Capacity(1))
	tx := s.beginPgx()
	push := func(q *later.Queue[string], option later.PushOption) error {
		_, err := q.Push(s.Context(), "x", option)
		return err
	}
	s.assertErrorContains(push(q, inTransaction(nil)), "transaction is nil")
	s.assertErrorContains(push(q, inTransaction(s.openAppPool())), "*pgxpool.Pool is not a transaction")
	s.assertErrorContains(push(later.Producer[string](later.InMemory(), "q"), tx.option), "not kept there")
	_, err := later.Producer[string](s.openBox(), "q").PushEach(s.Context(), []later.Item[string]{{Options: []later.PushOption{tx.option}}, {}})
	s.assertErrorContains(err, "same transaction")

	// A refusal leaves the transaction usable.
	s.push(q, "fits", tx.option)
	s.assertErrorContains(push(q, tx.option), "full")
	s.must(tx.commit())
	s.assertErrorContains(push(later.Producer[string](s.openBox(), "other"), tx.option), "closed")
	s.waitForStats(q, 1, 0)
}

// In a new cluster, transaction IDs start over below those that were swept.
func testSweepFindsStagedJobsAfterRestore(s fixture) {
	q := later.Producer[string](s.openBox(), "q")
	s.push(q, "before")
	s.execScript(fmt.Sprintf("UPDATE @.queues SET swept = '%[1]d:%[1]d:'", int64(1)<<50+100))
	tx := s.beginPgx()
	s.push(q, "after", tx.option)
	s.must(tx.commit())
	s.waitForStats(q, 2, 0)
	_, received := handleQueue(s.openBox(), later.Ordered())
	s.assertReceived(received, "before", "after")
}
