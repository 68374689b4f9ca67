// Command bench measures Later and other queues, and prints Markdown tables. See README.md for the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

func main() {
	runChildRoleIfSet()
	exitProcess(runCommand())
}

func runCommand() error {
	c, err := parseFlags(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	if err := requireDisk(c.dir); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return runBenchmarks(ctx, c, os.Stdout, os.Stderr)
}

// runBenchmarks prints the report even if some runs fail, and returns their errors.
func runBenchmarks(ctx context.Context, c config, out, progress io.Writer) (err error) {
	r := report{config: c}
	if r.machine, err = describeMachine(c.dir); err != nil {
		return err
	}
	if r.versions, err = describeVersions(ctx, c.systems); err != nil {
		return err
	}
	if c.profileDir != "" {
		if err := os.MkdirAll(c.profileDir, 0o755); err != nil {
			return err
		}
	}
	if c.binary == "" && slices.ContainsFunc(c.systems, matchOnly(laterServeSystem)) {
		dir, err := os.MkdirTemp(c.dir, "later-bench-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if c.binary, err = buildLater(ctx, dir); err != nil {
			return err
		}
	}
	if r.syncLatency, err = measureSyncLatency(c.dir, c.load.Payloads.buildPayload(0), c.load.Span/4); err != nil {
		return err
	}
	if r.results, err = collectResults(ctx, c, progress); r.results == nil {
		return err
	}
	_, writeErr := io.WriteString(out, r.renderMarkdown())
	return errors.Join(err, writeErr, r.writePlot())
}

func exitProcess(err error) {
	if err == nil || errors.Is(err, flag.ErrHelp) {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(1)
}
