package later

import (
	"context"
	"errors"
	"sync"

	"github.com/later-queue/later/internal/engine"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/store/sqlite"
)

// A Box is a store and the queues that this process uses in it.
// It is safe for concurrent use.
type Box struct {
	boxConfig
	store  store.Store
	memory volatileStore // holds the jobs of Actions; equals store in an in-memory box
	engine *engine.Engine

	mu           sync.Mutex
	handlerNames map[string]bool

	shutdownOnce sync.Once
	closing      chan struct{}
	closeErr     error
}

// A volatileStore is the memory store, or one that wraps it.
type volatileStore interface {
	store.Store
	CountUnfinishedJobs() int
}

// Open opens the box in the directory dir, and creates it if it does not exist.
// Stored jobs resume when their queues get handlers.
//
// Several processes on one machine may open the same directory. All of them can
// push. One process at a time handles each queue, and another takes over when it
// stops.
func Open(dir string, opts ...BoxOption) (*Box, error) {
	cfg := newBoxConfig(opts)
	if cfg.err != nil {
		return nil, cfg.err
	}
	s, err := sqlite.Open(dir, sqlite.Options{NoSync: cfg.noSync})
	if err != nil {
		return nil, err
	}
	return newBox(s, opts...), nil
}

// InMemory returns a box that keeps its jobs in memory. They are lost when the
// process exits.
func InMemory(opts ...BoxOption) *Box { return newBox(memory.New(), opts...) }

// newBox returns a box on any store, and closes the store with the box.
// If an option is invalid, every queue of the box returns that error.
func newBox(s store.Store, opts ...BoxOption) *Box {
	inMemory, volatile := s.(volatileStore)
	if !volatile {
		inMemory = memory.New()
	}
	cfg := newBoxConfig(opts)
	if simulator, ok := s.(engine.Simulator); ok {
		cfg.wallClock = simulator.WallClock
	}
	return &Box{
		boxConfig:    cfg,
		store:        s,
		memory:       inMemory,
		engine:       engine.New(),
		handlerNames: map[string]bool{},
		closing:      make(chan struct{}),
	}
}

// getStores returns the box's store, followed by the in-memory store of its
// [Actions] if that is a different one.
func (b *Box) getStores() []store.Store {
	if b.store == b.memory {
		return []store.Store{b.store}
	}
	return []store.Store{b.store, b.memory}
}

// Close calls [Box.Shutdown] with the box's [Grace] as the timeout.
func (b *Box) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), b.grace)
	defer cancel()
	return b.Shutdown(ctx)
}

// Shutdown refuses new pushes, except those made with the context of one of the
// box's own handlers, and drains the queues until ctx is done. It then cancels
// the handlers that are still running, without counting those attempts, and
// closes the store.
//
// Jobs that remain on disk resume in the next run, and are not an error. For
// queues on disk, Shutdown therefore runs every job that is ready, but does not
// wait for a retry, delay or rate limit that ends more than [Grace] after the
// last job completed, or for an outage that has lasted over two seconds.
//
// Jobs that remain in memory are lost, and the error, an [UnfinishedError], has
// their count. Shutdown also returns an error if a handler ignores its context
// and is still running.
//
// Further calls wait for the first, and return its result.
func (b *Box) Shutdown(ctx context.Context) error {
	b.shutdownOnce.Do(func() {
		close(b.closing)
		err := b.engine.Shutdown(ctx, b.grace)
		if n := b.memory.CountUnfinishedJobs(); n > 0 {
			err = errors.Join(&UnfinishedError{Jobs: n}, err)
		}
		b.closeErr = errors.Join(err, b.store.Close(), b.memory.Close())
	})
	return b.closeErr
}

// reserveHandlerName fails if the queue called name already has a handler in this box.
func (b *Box) reserveHandlerName(name string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.handlerNames[name] {
		return invalidErrorf("the box already has a handler under this name")
	}
	b.handlerNames[name] = true
	return nil
}

func (b *Box) releaseHandlerName(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.handlerNames, name)
}
