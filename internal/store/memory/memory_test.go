package memory_test

import (
	"testing"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Backend {
		s := memory.New()
		return storetest.Backend{Open: func() store.Store { return s }}
	})
}
