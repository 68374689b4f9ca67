//go:build unix

package postgres

import (
	"testing"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/storetest"
)

func testContract(s fixture) {
	storetest.Run(s.T, func(t *testing.T) storetest.Backend {
		config := s.withNewSchema(t).config()
		config.Shards = 1
		return storetest.Backend{Durable: true, Open: func() store.Store {
			opened, err := config.open(t.Context(), loadMigrations())
			if err != nil {
				t.Fatal(err)
			}
			return opened
		}}
	})
}
