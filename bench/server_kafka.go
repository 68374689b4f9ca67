package main

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"strconv"

	"github.com/twmb/franz-go/pkg/kfake"
)

// kafkaVariable makes this program a broker, on the port that it gives.
const kafkaVariable = "LATER_BENCH_KAFKA"

// fakeKafka is franz-go's kfake in a process of its own: one broker, in memory.
type fakeKafka struct{}

func (fakeKafka) findProgram() (string, error) { return os.Executable() }

func (fakeKafka) prepareCommand(ctx context.Context, program, _, port string) (*exec.Cmd, error) {
	cmd := newCommand(ctx, program)
	cmd.Env = append(os.Environ(), kafkaVariable+"="+port)
	return cmd, nil
}

func (fakeKafka) ping(ctx context.Context, addr string) error { return redis{}.ping(ctx, addr) }

func serveKafka(port string) error {
	number, err := strconv.Atoi(port)
	if err != nil {
		return err
	}
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cluster, err := kfake.NewCluster(kfake.Ports(number))
	if err != nil {
		return err
	}
	defer cluster.Close()
	<-interrupted.Done()
	return nil
}
