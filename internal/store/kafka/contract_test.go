package kafka

import (
	"testing"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/storetest"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		config := Config{URL: testserver.StartKafka(t).URL(), Partitions: 1, Dir: t.TempDir()}
		return storetest.Backend{Durable: true, Open: func() store.Store {
			opened, err := config.open(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			return opened
		}}
	})
}
