package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/later-queue/later/internal/scheduler"
	"github.com/later-queue/later/internal/store"
)

// Config describes a queue to handle.
type Config struct {
	Name         string
	Store        store.Store
	Volatile     bool // the store's jobs are lost when the process exits
	Policy       scheduler.Policy
	Profile      store.Profile
	KeepReceipts time.Duration
	Handle       func(context.Context, *store.Job) scheduler.Outcome
	Log          *slog.Logger
	Observer     Observer // may be nil

	// WallClock reads the wall clock. Tests replace it to make the clock jump.
	WallClock func() time.Time
}

// An Observer receives the attempts and events of a queue. It is called with no lock held.
type Observer interface {
	// BeginAttempt returns the context for the handler, and a function that receives the outcome.
	BeginAttempt(context.Context, AttemptInfo) (context.Context, func(scheduler.Outcome))
	ObserveEvent(scheduler.Event)
}

// AttemptInfo identifies one attempt of a job.
type AttemptInfo struct {
	Queue  string
	Job    *store.Job
	Number int // counts from 1
}
