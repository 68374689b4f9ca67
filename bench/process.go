package main

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

const (
	buildTimeout        = 20 * time.Minute // for building the later binary
	versionQueryTimeout = 2 * time.Minute  // for the --version calls of all servers

	// pipeCloseTimeout bounds the wait for a grandchild that keeps a command's output pipes open.
	pipeCloseTimeout = 30 * time.Second
)

// newCommand returns a command that is killed when ctx is done, and interrupted when this process
// exits. ctx must have a timeout, except in a trial's child process, which has one as a whole.
func newCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGINT}
	cmd.WaitDelay = pipeCloseTimeout
	return cmd
}

// A tailBuffer keeps the last 8 KiB of a process's output, for error messages.
type tailBuffer struct{ data []byte }

func (t *tailBuffer) Write(p []byte) (int, error) {
	const limit = 8 << 10
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-limit):]
	return len(p), nil
}

func (t *tailBuffer) String() string { return string(t.data) }
