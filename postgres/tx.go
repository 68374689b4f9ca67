package postgres

import (
	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	pgstore "github.com/later-queue/later/internal/store/postgres"
)

// Tx stores the job in tx, so that it exists exactly if tx commits. That is a
// [pgx.Tx], a [*sql.Tx] or a type that embeds one, on the box's database.
//
// A job gets its position in its key's order once its transaction has committed.
// So it comes after every job whose push had returned, and had committed,
// before it was pushed, and one transaction's jobs are in the order of their
// pushes. Between overlapping transactions either may come first. To order
// those, lock the row that the key stands for before pushing.
//
// An open transaction blocks no other job. Only a push with the same
// [later.Once] token waits for it.
func Tx(tx any) later.PushOption {
	return bridge.NewPushOption(func(p *store.Push) (err error) {
		p.Tx, err = pgstore.WrapTx(tx)
		return err
	})
}
