package later_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/testutil"
)

const poisonVariable = "LATER_TEST_POISON" // the directory

// handlePoisonQueues drains two queues. A slow job is in flight whenever the
// poison job crashes the process, unless the poison job runs alone.
func handlePoisonQueues(dir string) {
	box, err := later.Open(dir, discardLogs)
	if err != nil {
		panic(err)
	}
	handle := func(_ context.Context, text string) error {
		switch text {
		case "poison":
			time.Sleep(20 * time.Millisecond)
			os.Exit(3)
		case "slow":
			time.Sleep(300 * time.Millisecond)
		}
		fmt.Println(text)
		return nil
	}
	later.Handle(box, "a", handle)
	later.Handle(box, "b", handle)
	if err := box.Close(); err != nil {
		panic(err)
	}
	os.Exit(0)
}

// runPoisonProcess returns the jobs that the subprocess handled, and whether it
// exited with status 0.
func runPoisonProcess(t *testing.T, dir string) (handled string, succeeded bool) {
	cmd := testutil.NewCommand(t, os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), poisonVariable+"="+dir), os.Stderr
	out, err := cmd.Output()
	return string(out), err == nil
}

func TestCrashIsolationHoldsOnlyPoisonJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	box := openBox(t, dir)
	a, b := later.Producer[string](box, "a"), later.Producer[string](box, "b")
	push := func(q *later.Queue[string], text, key string) later.ID {
		id, err := q.Push(t.Context(), text, later.Key(key), later.TTL(time.Hour)) // a TTL must not hide that the job is held
		assertEqual(t, "Push", err, nil)
		return id
	}
	push(a, "slow", "1")
	poison := push(a, "poison", "2")
	push(a, "behind", "2")
	push(a, "slow", "3")
	push(b, "slow", "4")

	crashCount := 0
	for ; crashCount < 10; crashCount++ {
		handled, succeeded := runPoisonProcess(t, dir)
		if strings.Contains(handled, "behind") {
			t.Fatal("a job overtook the one that is held")
		}
		if succeeded {
			break
		}
	}
	assertEqual(t, "crashes", crashCount, 5)
	op := admin.New(box)
	status, err := op.Status(t.Context())
	assertEqual(t, "Status", err, nil)
	assertEqual(t, "pending", [2]int{status.Queues[0].Pending, status.Queues[1].Pending}, [2]int{2, 0})
	job, _ := op.Show(t.Context(), string(poison))
	assertEqual(t, "what it waits for", job.Waits, admin.WaitOperator)

	_, err = op.Retry(t.Context(), string(poison))
	assertEqual(t, "Retry", err, nil)
	for _, expected := range []bool{false, true} {
		_, succeeded := runPoisonProcess(t, dir)
		assertEqual(t, "clean exit after a retry", succeeded, expected)
	}
	_, err = op.Skip(t.Context(), string(poison))
	assertEqual(t, "Skip", err, nil)
	handled, _ := runPoisonProcess(t, dir)
	assertEqual(t, "handled after the skip", handled, "behind\n")
}
