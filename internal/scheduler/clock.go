package scheduler

import (
	"time"

	"github.com/later-queue/later/internal/store"
)

// Now is one moment on both clocks. Waits are measured with Tick. Times that users see or
// set are wall times.
type Now struct {
	Wall time.Time
	Tick store.Instant

	offset time.Duration // Tick minus Wall
	uptime time.Duration // monotonic, even if the wall clock jumps forward
}

// toInstant converts a wall time to the scale of Tick.
func (n Now) toInstant(wall time.Time) store.Instant {
	return store.Instant(wall.UnixNano()).Add(n.offset)
}

func (n Now) toWallTime(at store.Instant) time.Time { return n.Wall.Add(at.Sub(n.Tick)) }

// A Clock follows forward jumps of the wall clock and ignores backward ones, so that
// setting the time back, or booting in 1970, cannot lengthen a stored wait.
type Clock struct {
	tick   store.Instant
	uptime time.Duration
	offset time.Duration
}

// minClockJump is the smallest drift that changes the offset. Ignoring less keeps the
// offset constant, and so keeps jobs with equal delays in order.
const minClockJump = time.Second

// Read returns the current time, given the wall time and a monotonic uptime.
func (c *Clock) Read(wall time.Time, uptime time.Duration) Now {
	unix := store.Instant(wall.UnixNano())
	expected := c.tick.Add(uptime - c.uptime)
	if expected.Sub(unix.Add(c.offset)).Abs() > minClockJump {
		c.offset = max(0, expected.Sub(unix))
	}
	c.tick, c.uptime = max(c.tick, unix.Add(c.offset)), uptime
	return Now{Wall: wall, Tick: c.tick, offset: c.offset, uptime: uptime}
}

// Resume advances the clock to at least tick, the last reading of a previous owner.
func (c *Clock) Resume(tick store.Instant) { c.tick = max(c.tick, tick) }
