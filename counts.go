package later

import (
	"maps"
	"sync"
)

// Counts are the event counters of one queue in this process.
type Counts struct {
	Pushed   int64 `json:"pushed"`
	Refused  int64 `json:"refused"`
	Attempts int64 `json:"attempts"` // whatever their outcome
	Done     int64 `json:"done"`
	Dead     int64 `json:"dead"`
	Expired  int64 `json:"expired"`
	Skipped  int64 `json:"skipped"`
	Outages  int64 `json:"outages"`
}

// A Tally counts events: pass its Add method to [Observe]. The zero value is
// ready to use, and it is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	queues map[string]Counts
}

// Add counts an event.
func (t *Tally) Add(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[string]Counts{}
	}
	counts := t.queues[e.Queue]
	counts.add(e)
	t.queues[e.Queue] = counts
}

// Counts returns the counts so far, by queue.
func (t *Tally) Counts() map[string]Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.queues)
}

func (c *Counts) add(e Event) {
	switch e.Kind {
	case JobPushed:
		c.Pushed++
	case PushRefused:
		c.Refused++
	case AttemptEnded:
		c.Attempts++
		if e.Outcome == Succeeded {
			c.Done++
		}
	case JobDead:
		c.Dead++
	case JobExpired:
		c.Expired++
	case JobSkipped:
		c.Skipped++
	case OutageStarted:
		c.Outages++
	default:
	}
}
