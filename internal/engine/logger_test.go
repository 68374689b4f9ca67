package engine

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLoggerRateLimitsStoreErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var text strings.Builder
		logger := newRateLimitedLogger(slog.New(slog.NewTextHandler(&text, nil)))
		for range 60 {
			logger.logStoreError("read jobs", errors.New("no connection"))
			time.Sleep(250 * time.Millisecond)
		}
		if got := text.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "similar_omitted=39") {
			t.Errorf("15 s of errors gave the log\n%s", got)
		}
	})
}
