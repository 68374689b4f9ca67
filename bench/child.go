package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// childVariable makes this program run the trial that is encoded on its standard input.
	childVariable = "LATER_BENCH_CHILD"
	trialTimeout  = 15 * time.Minute
)

// runIsolatedTrial runs t in a child process, on a new store under parentDir. This process owns
// the directory and the server, so they are removed even if the child crashes.
func runIsolatedTrial(ctx context.Context, t trial, parentDir string) (result metricValues, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout+2*t.Load.Snapshot)
	defer cancel()
	if t.Dir, err = os.MkdirTemp(parentDir, "later-bench-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.Dir)) }()
	if kind := findSystem(t.System).server; kind != nil {
		var stop func()
		if t.Addr, stop, err = startServer(ctx, kind, t.Dir); err != nil {
			return nil, err
		}
		defer stop()
	}
	return runTrialInChild(ctx, t)
}

func runTrialInChild(ctx context.Context, t trial) (result metricValues, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var input, output bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(t); err != nil {
		return nil, err
	}
	var log tailBuffer
	child := newCommand(ctx, self)
	child.Env = append(os.Environ(), childVariable+"=1")
	child.Stdin, child.Stdout, child.Stderr = &input, &output, &log
	if err := child.Run(); err != nil {
		return nil, fmt.Errorf("%w\n%s", errors.Join(ctx.Err(), err), &log)
	}
	err = gob.NewDecoder(&output).Decode(&result)
	return result, err
}

// runChildRoleIfSet runs a trial, a frontend or a Kafka broker and exits, if the environment
// selects one of those roles.
func runChildRoleIfSet() {
	if addr := os.Getenv(frontendVariable); addr != "" {
		exitProcess(serveFrontend(addr, os.Args[1:]))
	}
	if port := os.Getenv(kafkaVariable); port != "" {
		exitProcess(serveKafka(port))
	}
	if os.Getenv(childVariable) != "" {
		exitProcess(runTrialFromStdin())
	}
}

func runTrialFromStdin() error {
	var t trial
	if err := gob.NewDecoder(os.Stdin).Decode(&t); err != nil {
		return err
	}
	results := os.Stdout
	os.Stdout = os.Stderr // River logs to standard output
	// With a context that cannot be canceled, the drivers do not watch it on each call.
	result, err := findMeasure(t.Measure).run(context.Background(), t)
	if err != nil {
		return err
	}
	return gob.NewEncoder(results).Encode(result)
}
