package serve

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestListenRequiresTokenForNonLoopbackAddress(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		if _, err := Listen(address, false); err == nil || !strings.Contains(err.Error(), "without a token") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestShutdownFinishesPushesInProgress(t *testing.T) {
	fx := newFixture(t)
	unused := fx.dial()
	pushing := fx.dial().write(formatRequestHead("POST /to/q", formatContentLength(2), "Expect: 100-continue"))
	pushing.expectStatus(http.StatusContinue)

	begin := time.Now()
	stopped := make(chan error, 1)
	go func() { stopped <- fx.stop() }()
	if _, err := unused.responses.ReadByte(); !errors.Is(err, io.EOF) {
		t.Fatalf("an unused connection was not closed: %v", err)
	}

	pushing.write("41").expectStatus(http.StatusAccepted)
	if got := fx.receiveRequest(); got.body != "41" {
		t.Errorf("got %+v", got)
	}
	if err := <-stopped; err != nil || time.Since(begin) >= shutdownTimeout {
		t.Errorf("stopped after %v: %v", time.Since(begin), err)
	}
}
