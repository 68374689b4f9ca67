package later

import "time"

// WallClock replaces the wall clock, so that a test can simulate a clock jump.
func WallClock(now func() time.Time) BoxOption {
	return func(c *boxConfig) error {
		c.wallClock = now
		return nil
	}
}
