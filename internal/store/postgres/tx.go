package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later/internal/store"
)

// WrapTx returns the [store.Tx] for a transaction of pgx or database/sql.
func WrapTx(tx any) (store.Tx, error) {
	if v := reflect.ValueOf(tx); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, fmt.Errorf("%w: the transaction is nil", store.ErrInvalid)
	}
	switch tx := tx.(type) {
	case pgx.Tx:
		return &userTx{pgxQuerier{tx}}, nil
	case sqlTx:
		return &userTx{sqlQuerier{tx}}, nil
	default:
		return nil, fmt.Errorf("%w: a %T is not a transaction of pgx or database/sql", store.ErrInvalid, tx)
	}
}

type userTx struct{ textQuerier }

func (*userTx) Database() string { return "PostgreSQL" }

// extractTx removes the transaction from pushes and returns it. All pushes must have the same one, or none.
func extractTx(pushes []store.Push) (textQuerier, error) {
	first, _ := pushes[0].Tx.(*userTx)
	for i := range pushes {
		tx, isUserTx := pushes[i].Tx.(*userTx)
		if (tx == nil) != (first == nil) || i > 0 && tx != nil && !reflect.DeepEqual(tx, first) {
			return nil, fmt.Errorf("%w: jobs that are pushed together must be in the same transaction", store.ErrInvalid)
		}
		if isUserTx {
			pushes[i].Tx = nil
		}
	}
	if first == nil {
		return nil, nil
	}
	return first.textQuerier, nil
}

// stageJobs stores r in the user's transaction. Every query uses tx, because the pool may have
// no free connection while that transaction is open.
func (q *queue) stageJobs(ctx context.Context, tx textQuerier, r *appendRequest) error {
	return q.admitAndInsert(ctx, tx, []*appendRequest{r}, func(jobs []*store.Push, hashes []int32) error {
		columns, _ := q.encodeColumns(jobs, hashes)
		var xid string
		if err := tx.queryText(ctx, q.store.db.newCall("stage_jobs", columns...), &xid); err != nil {
			return err
		}
		if xid == "" {
			return errRetryAppend
		}
		q.store.transactions.watchTransaction(xid, q)
		return nil
	})
}

// A textQuerier runs a call that returns one text value.
type textQuerier interface {
	queryText(ctx context.Context, c call, dest *string) error
}

type poolQuerier struct{ pool *pgxpool.Pool }

func (p poolQuerier) queryText(ctx context.Context, c call, dest *string) error {
	return execRead(ctx, p.pool, c.scanInto(dest))
}

type pgxQuerier struct{ tx pgx.Tx }

func (p pgxQuerier) queryText(ctx context.Context, c call, dest *string) error {
	return p.tx.QueryRow(ctx, c.sql, c.args...).Scan(dest)
}

type sqlTx interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	Commit() error
}

type sqlQuerier struct{ tx sqlTx }

// queryText encodes arrays as text, because database/sql has no array type and not every driver adds one.
func (s sqlQuerier) queryText(ctx context.Context, c call, dest *string) error {
	types := pgtype.NewMap()
	for i, arg := range c.args {
		array, ok := types.TypeForValue(arg)
		if _, isBytes := arg.([]byte); !ok || isBytes || reflect.TypeOf(arg).Kind() != reflect.Slice {
			continue
		}
		text, err := types.Encode(array.OID, pgtype.TextFormatCode, arg, nil)
		if err != nil {
			return err
		}
		c.args[i] = sql.NullString{String: string(text), Valid: text != nil}
	}
	return s.tx.QueryRowContext(ctx, c.sql, c.args...).Scan(dest)
}
