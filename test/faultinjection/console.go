//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
)

// A consoleTB is a [testing.TB] for use outside "go test", so that the command can share
// trials and test servers with the tests. It implements only the methods that those call.
type consoleTB struct {
	testing.TB
	ctx      context.Context
	name     string
	cleanups []func()
	failed   atomic.Bool
}

func runWithConsoleTB(ctx context.Context, name string, run func(*consoleTB)) (passed bool) {
	ctx, cancel := context.WithCancel(ctx)
	c := &consoleTB{ctx: ctx, name: name}
	runInGoroutine(func() { run(c) })
	cancel()
	for _, cleanup := range slices.Backward(c.cleanups) {
		runInGoroutine(cleanup)
	}
	return !c.Failed()
}

// runInGoroutine waits for f, which may call [runtime.Goexit].
func runInGoroutine(f func()) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		f()
	}()
	<-exited
}

func (c *consoleTB) Helper()                  {}
func (c *consoleTB) Name() string             { return c.name }
func (c *consoleTB) Context() context.Context { return c.ctx }
func (c *consoleTB) Output() io.Writer        { return os.Stderr }
func (c *consoleTB) Failed() bool             { return c.failed.Load() }
func (c *consoleTB) Cleanup(f func())         { c.cleanups = append(c.cleanups, f) }
func (c *consoleTB) Fatal(args ...any)        { c.Fatalf("%s", fmt.Sprint(args...)) }
func (c *consoleTB) Error(args ...any)        { c.Errorf("%s", fmt.Sprint(args...)) }

// Skipf fails the trial, because a requested trial that did not run has verified nothing.
func (c *consoleTB) Skipf(format string, args ...any) { c.Fatalf(format, args...) }

func (c *consoleTB) Logf(format string, args ...any) {
	fmt.Printf("%s: %s\n", c.name, fmt.Sprintf(format, args...))
}

func (c *consoleTB) Errorf(format string, args ...any) {
	c.failed.Store(true)
	c.Logf("FAILED: "+format, args...)
}

func (c *consoleTB) Fatalf(format string, args ...any) {
	c.Errorf(format, args...)
	runtime.Goexit()
}

func (c *consoleTB) TempDir() string {
	dir, err := os.MkdirTemp("", "later-faultinjection")
	assertNoError(c, err)
	c.Cleanup(func() { assertNoError(c, os.RemoveAll(dir)) })
	return dir
}
