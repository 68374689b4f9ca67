package config

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A duration is a struct so that the decoder does not read a bare number as nanoseconds.
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(raw []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(raw)); err != nil {
		return newSyntaxError(raw, `a duration in quotes and with a unit, such as "30s", "5m" or "24h"`)
	}
	return nil
}

// A rateLimit is written "10/s" or "100/5m".
type rateLimit struct {
	count  int
	period time.Duration
}

func (r *rateLimit) UnmarshalText(raw []byte) error {
	count, period, _ := strings.Cut(string(raw), "/")
	if period == "s" || period == "m" || period == "h" {
		period = "1" + period
	}
	var countErr, periodErr error
	r.count, countErr = strconv.Atoi(count)
	r.period, periodErr = time.ParseDuration(period)
	if countErr != nil || periodErr != nil {
		return newSyntaxError(raw, `a rate in quotes, such as "10/s" or "100/5m"`)
	}
	return nil
}

// A byteSize is a number of bytes, or is written "64 KiB" or "2 GB".
type byteSize struct{ bytes int64 }

func (s *byteSize) UnmarshalText(raw []byte) error {
	input := strings.ReplaceAll(string(raw), "_", "")
	bytes, err := humanize.ParseBytes(input)
	// ParseBytes would read "1,5 GB" as 15 GB.
	if err != nil || bytes > math.MaxInt64 || strings.Contains(input, ",") {
		return newSyntaxError(raw, `a number of bytes, or a size in quotes such as "64 KiB" or "1.5 GB"`)
	}
	s.bytes = int64(bytes)
	return nil
}
