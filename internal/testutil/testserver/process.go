package testserver

import (
	"context"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/later-queue/later/internal/testutil"
)

const (
	startTimeout = testutil.WaitTimeout
	stopTimeout  = 30 * time.Second
)

func findFreeAddress(tb testing.TB) string {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// newServerCommand returns a command for a server. Unlike [testutil.NewCommand]
// it has no limit on its run time, because a fault injection run can last for
// hours. Instead, [waitUntilReady] bounds its start-up, and the caller must call
// [stopServer] in the test's cleanup.
func newServerCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.WaitDelay = stopTimeout // a child process may keep the output pipes open
	return cmd
}

// startServer starts cmd, waits until it listens on all addresses, and kills it in the test's cleanup.
func startServer(tb testing.TB, cmd *exec.Cmd, addresses ...string) {
	tb.Helper()
	cmd.Stdout, cmd.Stderr = tb.Output(), tb.Output()
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { stopServer(cmd, os.Kill) })
	for _, address := range addresses {
		waitUntilReady(tb, cmd.Path, func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err == nil {
				_ = conn.Close()
			}
			return err
		})
	}
}

// waitUntilReady polls connect until it succeeds, and fails the test after startTimeout.
func waitUntilReady(tb testing.TB, serverName string, connect func(context.Context) error) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	var lastErr error
	ready := testutil.PollUntil(startTimeout, func() bool {
		err := connect(ctx)
		if lastErr == nil || ctx.Err() == nil { // the deadline error would hide the cause
			lastErr = err
		}
		return err == nil
	})
	if !ready {
		tb.Fatalf("%s did not start within %v: %v", serverName, startTimeout, lastErr)
	}
}

// stopServer sends signal to cmd and waits for it to exit. It kills cmd after stopTimeout.
func stopServer(cmd *exec.Cmd, signal os.Signal) {
	_ = cmd.Process.Signal(signal) // fails if the process has already exited
	defer time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // the error only reports the signal
}
