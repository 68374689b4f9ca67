package later_test

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

const (
	killTargetVariable = "LATER_TEST_KILL_TARGET" // "round directory"
	killTargetKeyCount = 8
)

func TestMain(m *testing.M) {
	var round int
	var dir string
	if _, err := fmt.Sscanf(os.Getenv(killTargetVariable), "%d %q", &round, &dir); err == nil {
		runUntilKilled(round, dir)
	}
	if dir := os.Getenv(poisonVariable); dir != "" {
		handlePoisonQueues(dir)
	}
	os.Exit(m.Run())
}

// runUntilKilled pushes and handles jobs until the process is killed, and prints
// each job that was accepted and each that ran.
func runUntilKilled(round int, dir string) {
	box, err := later.Open(dir, discardLogs)
	if err != nil {
		panic(err)
	}
	q := later.Handle(box, "q", func(ctx context.Context, n int) error {
		job := later.JobFrom(ctx)
		if n%16 == 0 && job.Attempt == 1 {
			return errFailed // so that some jobs are parked at the kill
		}
		fmt.Println("ran", job.Key, n, job.ID)
		return nil
	}, later.RetryEvery(1e6))

	var producers sync.WaitGroup
	for key := range killTargetKeyCount {
		producers.Go(func() {
			for n := round * 1e6; n < round*1e6+10_000; n++ {
				id, err := q.Push(context.Background(), n, later.Key(strconv.Itoa(key)))
				if err != nil {
					panic(err)
				}
				fmt.Println("accepted", key, n, id)
			}
		})
	}
	producers.Wait()
	os.Exit(1)
}

type execution struct {
	n  int
	id later.ID
}

func TestKillLosesNoJobAndRepeatsOnlyInFlightJobs(t *testing.T) {
	t.Parallel()
	kills := testutil.SelectByTier(3, 8)
	dir := t.TempDir()
	accepted := map[later.ID]int{}
	var ran [killTargetKeyCount]recorder[execution]

	rng := rand.New(rand.NewPCG(1, 2))
	for round := range kills {
		cmd := testutil.NewCommand(t, os.Args[0])
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %q", killTargetVariable, round, dir))
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		assertEqual(t, "StdoutPipe", err, nil)
		assertEqual(t, "Start", cmd.Start(), nil)

		linesUntilKill := 100 + rng.IntN(600)
		for lines := bufio.NewScanner(out); lines.Scan(); linesUntilKill-- {
			if linesUntilKill == 0 {
				assertEqual(t, "Kill", cmd.Process.Kill(), nil)
			}
			var event string
			var key int
			var s execution
			_, err := fmt.Sscan(lines.Text(), &event, &key, &s.n, &s.id)
			assertEqual(t, lines.Text(), err, nil)
			if event == "ran" {
				ran[key].add(s)
				continue
			}
			if _, used := accepted[s.id]; used {
				t.Fatalf("ID %s was assigned twice", s.id)
			}
			accepted[s.id] = s.n
		}
		if err := cmd.Wait(); linesUntilKill >= 0 {
			t.Fatalf("the process exited before the kill: %v", err)
		}
	}

	box := openBox(t, dir, later.Grace(20*time.Millisecond)) // far less than the drain takes
	later.Handle(box, "q", func(ctx context.Context, n int) error {
		job := later.JobFrom(ctx)
		key, _ := strconv.Atoi(job.Key)
		ran[key].add(execution{n, job.ID})
		return nil
	})
	assertEqual(t, "Shutdown", box.Shutdown(t.Context()), nil)

	for key := range killTargetKeyCount {
		last, repeats := execution{n: -1}, 0
		for _, s := range ran[key].snapshot() {
			switch {
			case s == last:
				repeats++
			case s.n <= last.n:
				t.Fatalf("key %d: %v ran after %v", key, s, last)
			case accepted[s.id] == s.n:
				delete(accepted, s.id)
			}
			last = s
		}
		if repeats > kills {
			t.Errorf("key %d had %d repeats in %d kills", key, repeats, kills)
		}
	}
	assertEqual(t, "accepted jobs that never ran", len(accepted), 0)
}
