package serve

import (
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestAbortedBackgroundReadIsNotHeaderTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		defer func() { _ = client.Close() }()
		conn := &limitedConn{Conn: server, listener: &limitListener{}}
		readErr := make(chan error)
		go func() {
			_, err := conn.Read(make([]byte, 1))
			readErr <- err
		}()
		synctest.Wait()

		conn.markActive()
		if err := server.SetReadDeadline(time.Now()); err != nil {
			t.Fatal(err)
		}
		if err := <-readErr; !errors.Is(err, os.ErrDeadlineExceeded) || conn.rejected {
			t.Errorf("got error %v and rejected=%t, expected only the deadline's error", err, conn.rejected)
		}
	})
}
