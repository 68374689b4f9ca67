//go:build unix

package postgres

import (
	"context"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
)

// openBox opens a box on the store that config describes.
func (c Config) openBox(ctx context.Context) (*later.Box, error) {
	s, err := Open(ctx, c)
	if err != nil {
		return nil, err
	}
	return bridge.NewBox(s), nil
}

func openURL(url string) (*later.Box, error) { return Config{URL: url}.openBox(context.Background()) }

// inTransaction is the public postgres.Tx, which this package cannot import.
func inTransaction(tx any) later.PushOption {
	return bridge.NewPushOption(func(p *store.Push) (err error) {
		p.Tx, err = WrapTx(tx)
		return err
	})
}
