package store

import (
	"encoding/json"
	"time"
)

// An Overview summarizes a queue.
type Overview struct {
	Usage
	Name    string
	Done    int64 // the total of done jobs; it never decreases
	Paused  bool
	Profile Profile // zero if the queue never had a handler

	Shards, Owned   int // the number of shards, and of those with an owner
	PendingCommands int // not yet applied

	// Reports has the last report of each shard, leaving out empty ones.
	Reports []Report
}

// A Profile is the configuration of a queue's latest handler. It lets tools describe the
// queue, and push to it, without that handler's code. The JSON keys are a stored format.
type Profile struct {
	// Format says what the payloads are, such as "json", "bytes" or "http".
	Format string `json:"format"`

	// Ordered says that the jobs without a key must all go to one shard.
	Ordered bool `json:"ordered,omitempty"`

	Workers    int           `json:"workers"`
	Rate       int           `json:"rate,omitempty"`
	RatePer    time.Duration `json:"rate_per,omitempty"`
	Capacity   int           `json:"capacity"`
	MaxBytes   int64         `json:"max_bytes"`
	MaxJobSize int           `json:"max_job_size"`
}

// A Report is the health of an owner's targets, stored for operators. It covers
// all of the queue's shards in the owner's process. The JSON keys are a stored format.
type Report struct {
	DownTargetCount int      `json:"down,omitempty"`    // targets whose circuit breaker is open
	Outages         []Outage `json:"outages,omitempty"` // a bounded sample, of the longest outages

	Hanging []HangingTarget `json:"hanging,omitempty"` // a bounded sample, the longest first
}

// IsEmpty reports whether every target is healthy.
func (r Report) IsEmpty() bool { return r.DownTargetCount == 0 && len(r.Hanging) == 0 }

// A HangingTarget has had attempts running, none of which succeeded, for much longer than
// the queue's jobs usually take. It is reported before those attempts time out.
type HangingTarget struct {
	Target  string    `json:"target"`
	Since   time.Time `json:"since"`
	Running int       `json:"running"` // when the report was written
}

// An Outage describes a target whose circuit breaker is open.
type Outage struct {
	Target      string    `json:"target"`
	Since       time.Time `json:"since"`
	Probes      int       `json:"probes"`
	LastFailure Failure   `json:"last"`
	NextProbe   time.Time `json:"next_probe"`
}

// Encode returns the stored JSON of the profile.
func (p Profile) Encode() string {
	text, _ := json.Marshal(p) // cannot fail for numbers and strings
	return string(text)
}

// Encode returns the stored JSON of the report, or "" if it is empty.
func (r Report) Encode() string {
	text, err := json.Marshal(r)
	if r.IsEmpty() || err != nil { // Marshal fails only for a time after the year 9999
		return ""
	}
	return string(text)
}

// Decode sets Profile and Reports from their stored JSON. They are informational, so
// malformed ones are ignored.
func (o *Overview) Decode(profile string, reports ...string) {
	_ = json.Unmarshal([]byte(profile), &o.Profile)
	for _, text := range reports {
		var r Report
		if json.Unmarshal([]byte(text), &r) == nil {
			o.Reports = append(o.Reports, r)
		}
	}
}
