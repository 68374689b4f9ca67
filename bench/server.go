package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"time"
)

// A serverKind is a server that a system needs.
type serverKind interface {
	// findProgram returns the server's program, or an error that says what to install.
	findProgram() (string, error)
	// prepareCommand creates an empty store in dir, and returns the command that serves it on port.
	prepareCommand(ctx context.Context, program, dir, port string) (*exec.Cmd, error)
	ping(ctx context.Context, addr string) error
}

const (
	loopback          = "127.0.0.1"
	serverStopTimeout = 30 * time.Second
)

// startServer serves a fresh store in dir on a free loopback port.
func startServer(ctx context.Context, kind serverKind, dir string) (addr string, stop func(), err error) {
	program, err := kind.findProgram()
	if err != nil {
		return "", nil, err
	}
	port, err := findFreePort()
	if err != nil {
		return "", nil, err
	}
	addr = net.JoinHostPort(loopback, port)
	stop, err = launchServer(ctx,
		func(ctx context.Context) (*exec.Cmd, error) { return kind.prepareCommand(ctx, program, dir, port) },
		func(ctx context.Context) error { return kind.ping(ctx, addr) })
	return addr, stop, err
}

// launchServer starts the command that prepare returns, and waits until ping succeeds.
func launchServer(ctx context.Context, prepare func(context.Context) (*exec.Cmd, error), ping func(context.Context) error) (stop func(), err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	cmd, err := prepare(ctx)
	if err != nil {
		return nil, err
	}
	var output tailBuffer
	cmd.Stdout, cmd.Stderr = &output, &output
	// On SIGINT each of these servers shuts down and stops its own child processes.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	cmd.WaitDelay = serverStopTimeout
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		cancel()
		_ = cmd.Wait() // reports the cancellation
	}

	if err := retryUntilSuccess(ctx, func() error { return ping(ctx) }); err != nil {
		stop()
		return nil, fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, &output)
	}
	return stop, nil
}

func findFreePort() (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, listener.Close())
}
