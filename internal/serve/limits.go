package serve

import (
	"time"

	"github.com/later-queue/later"
)

// Together these limits bound the memory that clients can make the server allocate.
const (
	maxConnections = 1024
	maxHeaderSize  = 64 << 10
	maxHeaderLines = 200

	maxBodySize = later.DefaultMaxJobSize
	// The admin API encodes payloads in base64.
	maxAPIBodySize = 2 * maxBodySize
	// A body up to this size needs about as much memory as its connection, and is exempt from largeBodyBudget.
	smallBodySize = 64 << 10
	// The maximum total size of the larger bodies in memory.
	largeBodyBudget = 4 * maxBodySize
)

const (
	budgetTimeout = 30 * time.Second
	bodyTimeout   = 60 * time.Second
	idleTimeout   = 2 * time.Minute
	// How long the server keeps reading from a client whose request it refuses.
	lingerTimeout = time.Second
	// How long requests in progress may take to finish during shutdown.
	shutdownTimeout = 5 * time.Second
)

// connLimits are the limits on connections. They are fields so that tests can lower them.
type connLimits struct {
	maxConnections        int
	minIdleBeforeEviction time.Duration // an idle connection keeps its slot for at least this long
	headerTimeout         time.Duration
	writeTimeout          time.Duration
}

var defaultConnLimits = connLimits{
	maxConnections:        maxConnections,
	minIdleBeforeEviction: time.Second,
	headerTimeout:         10 * time.Second,
	writeTimeout:          30 * time.Second,
}
