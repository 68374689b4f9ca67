package main

import (
	"context"
	"errors"
	"net"
	"os/exec"
)

// redis syncs its append-only file before each response. Snapshots and rewrites are off, so that
// no run waits for a fork.
type redis struct{}

func (redis) findProgram() (string, error) {
	program, err := exec.LookPath("redis-server")
	if err != nil {
		return "", errors.New(`the Redis server is not installed: run "apt-get install redis-server"`)
	}
	return program, nil
}

func (redis) prepareCommand(ctx context.Context, program, dir, port string) (*exec.Cmd, error) {
	return newCommand(ctx, program, "--bind", loopback, "--port", port, "--dir", dir,
		"--appendonly", "yes", "--appendfsync", "always",
		"--save", "", "--auto-aof-rewrite-percentage", "0"), nil
}

func (redis) ping(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
