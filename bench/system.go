package main

import (
	"context"
	"slices"
	"time"
)

const queueName = "bench"

// A handler runs one job. The payload is valid only during the call.
type handler func(ctx context.Context, payload []byte) error

// A queue is one open queue of a system under test.
type queue interface {
	// Start begins to run jobs. It is called at most once, before any push.
	Start(ctx context.Context, handle handler) error
	// Push stores one job. Only a keyed system is given a key.
	Push(ctx context.Context, key string, payload []byte) error
	// PushBatch stores jobs in order. It builds backlogs and is never timed.
	PushBatch(ctx context.Context, payloads [][]byte) error
	// Pending counts the jobs whose completion the store has not recorded.
	Pending(ctx context.Context) (int, error)
	Close() error
}

// A flusher is a queue that writes completions periodically. Flush writes them immediately, so
// that a short run's time excludes the wait for the last period.
type flusher interface {
	Flush(ctx context.Context) error
}

// A queueConfig holds the location of a queue and how it will be used.
type queueConfig struct {
	dir         string // for an embedded store
	addr        string // of the system's server, if it has one
	binary      string // path of the later binary, if the system needs it
	queueCount  int    // number of queues over which Later distributes pushes; 0 for a single queue
	ordered     bool   // one job in flight, in the order pushed
	fillOnly    bool   // only PushBatch will be called, so syncing may be left out
	useDefaults bool   // use the system's default settings

	handlerDuration time.Duration // simulated duration of each handler call
}

// A family is a set of systems that can be compared.
type family int

const (
	persistentFamily family = iota // a library that keeps jobs in a store
	inMemoryFamily                 // a library that keeps jobs in memory
	httpFamily                     // an HTTP server
	kafkaFamily                    // a library that keeps jobs in a broker, which is a fake
)

func isDurable(s system) bool  { return s.family == persistentFamily && s.durable }
func isUnsynced(s system) bool { return s.family == persistentFamily && !s.durable }
func isInMemory(s system) bool { return s.family == inMemoryFamily }
func isOverHTTP(s system) bool { return s.family == httpFamily }
func isOnKafka(s system) bool  { return s.family == kafkaFamily }

// A system is one row of the tables.
type system struct {
	name    string
	title   string
	family  family
	isPeer  bool // not Later
	durable bool // a job is on disk before its push returns
	keyed   bool // keeps order for each key
	open    func(context.Context, queueConfig) (queue, error)
	server  serverKind // nil if embedded
}

var systems = []system{
	laterSystem, natsSystem, natsLogSystem, goqiteSystem, laterPostgresSystem, riverSystem, asynqSystem,
	laterNoSyncSystem, natsDefaultSystem,
	laterMemorySystem, watermillSystem, watermillBlockingSystem, channelSystem,
	laterServeSystem, bareHTTPSystem, reverseProxySystem,
	laterKafkaSystem, franzSystem,
}

// peerPollInterval is the polling interval of a peer without notifications. Shorter intervals were no faster.
const peerPollInterval = 100 * time.Microsecond

// findSystem panics if name is unknown; parseFlags has validated it.
func findSystem(name string) system {
	return systems[slices.IndexFunc(systems, func(s system) bool { return s.name == name })]
}
