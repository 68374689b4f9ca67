package serve

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/send/relay"
)

// The request headers that Later itself interprets, in net/http's canonical form.
const (
	keyHeader   = "Later-Key"
	delayHeader = "Later-Delay"
	ttlHeader   = "Later-Ttl"
	tokenHeader = "Later-Token"
)

var durationOptions = map[string]func(time.Duration) later.PushOption{
	delayHeader: later.After,
	ttlHeader:   later.TTL,
}

// parsePushOptions parses the Later-* headers. An unknown one is an error, because these headers
// are not forwarded: a misspelled Later-Delay would otherwise be dropped silently.
func parsePushOptions(header http.Header) ([]later.PushOption, error) {
	var opts []later.PushOption
	for name, values := range header {
		if !strings.HasPrefix(name, relay.OwnHeaderPrefix) {
			continue
		}
		if len(values) != 1 {
			return nil, fmt.Errorf("header %s is given %d times: send it once", name, len(values))
		}
		switch name {
		case tokenHeader:
		case keyHeader:
			opts = append(opts, later.Key(values[0]))
		case delayHeader, ttlHeader:
			d, err := time.ParseDuration(values[0])
			if err != nil {
				return nil, fmt.Errorf("header %s must be a duration with a unit, such as 30s, 5m or 24h", name)
			}
			opts = append(opts, durationOptions[name](d))
		default:
			return nil, fmt.Errorf("header %s is unknown: there are Later-Key, Later-Delay, Later-TTL and Later-Token", name)
		}
	}
	return opts, nil
}
