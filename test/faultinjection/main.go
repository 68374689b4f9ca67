//go:build linux

// Faultinjection runs "later serve" under load, injects faults, and checks the recorded
// pushes and deliveries for violations of Later's promises.
//
// Usage, from a checkout:
//
//	make torture
//	make torture ARGS='-faults 50 -seed 7 sqlite/kill'
//
// See docs/reliability.md for the trials and their figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	var opts options
	flag.Uint64Var(&opts.seed, "seed", 1, "the random seed for the faults and their timing")
	flag.IntVar(&opts.faultCount, "faults", 0, "the number of faults in each trial (default: the trial's own number)")
	flag.DurationVar(&opts.timeLimit, "limit", 0, "start no fault after this long")
	flag.IntVar(&opts.pushRate, "rate", 300, "pushes a second")
	flag.DurationVar(&opts.soakDuration, "soak", 30*time.Minute, "how long sqlite/soak runs")
	flag.IntVar(&opts.backlogSize, "backlog", 10_000_000, "how many jobs sqlite/backlog stores")
	flag.DurationVar(&opts.measureDuration, "watch", 20*time.Second, "how long sqlite/backlog measures the process, in each phase")
	flag.StringVar(&opts.backlogDirectory, "keep", "", "a directory in which sqlite/backlog keeps its store, to continue filling it in another run")
	flag.StringVar(&opts.binary, "binary", "", "the binary to test (default: built from this checkout)")
	flag.Usage = printUsage
	flag.Parse()

	selected, err := selectTrials(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		os.Exit(2)
	}
	if !runTrials(selected, opts) {
		os.Exit(1)
	}
}

func printUsage() {
	fmt.Fprintln(os.Stderr, "Usage: torture [flags] [STORE | TRIAL]...\n\nFlags:")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nTrials:")
	for _, t := range trials {
		fmt.Fprintln(os.Stderr, " ", t.name)
	}
}

func selectTrials(names []string) (selected []trial, err error) {
	if len(names) == 0 {
		return trials, nil
	}
	for _, name := range names {
		matches := slices.DeleteFunc(slices.Clone(trials), func(t trial) bool { return !strings.HasPrefix(t.name+"/", name+"/") })
		if len(matches) == 0 {
			return nil, fmt.Errorf("there is no trial or store %q: see -help", name)
		}
		selected = append(selected, matches...)
	}
	return selected, nil
}

func runTrials(selected []trial, opts options) bool {
	// A signal cancels the trial, so that its cleanup functions run and unmount its disks.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // otherwise a closed stdout would end the process before the cleanup

	passed := true
	return runWithConsoleTB(ctx, "build", func(c *consoleTB) {
		if opts.binary == "" {
			opts.binary = buildBinary(c)
		}
		for _, t := range selected {
			passed = ctx.Err() == nil && runWithConsoleTB(ctx, t.name, func(c *consoleTB) { t.run(c, opts) }) && passed
		}
	}) && passed
}
