package later_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
)

const tmpfsVariable = "LATER_TEST_TMPFS"

// runOnTmpfs runs the test again in a subprocess with a private 16 MiB tmpfs.
func runOnTmpfs(t *testing.T, test func(t *testing.T, dir string)) {
	t.Helper()
	if dir := os.Getenv(tmpfsVariable); dir != "" {
		assertEqual(t, "mount", syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"), nil)
		synctest.Test(t, func(t *testing.T) { test(t, dir) })
		return
	}
	t.Parallel()
	cmd := testutil.NewCommand(t, os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), tmpfsVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if refused := cmd.ProcessState == nil || strings.Contains(string(out), "mount:"); refused && os.Getenv("CI") == "" {
		t.Skipf("this system does not allow unprivileged mounts: %v %s", err, out)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// fillDisk consumes all free space, as another program might.
func fillDisk(dir string) {
	f, err := os.OpenFile(filepath.Join(dir, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	for err == nil {
		_, err = f.Write(make([]byte, 4096))
	}
	_ = f.Close()
}

// pushUntilFull returns the number of jobs that were accepted.
func pushUntilFull(t *testing.T, q *later.Queue[[]byte], size int) (n int) {
	t.Helper()
	for batch, refusals := make([][]byte, 20), 0; refusals < 20; {
		for i := range batch {
			batch[i] = fmt.Appendf(nil, "%0*d", size, n+i)
		}
		switch _, err := q.PushMany(t.Context(), batch); {
		case err == nil:
			n += len(batch)
		case errors.Is(err, later.ErrFull) && strings.Contains(err.Error(), "no space left"):
			refusals++
			time.Sleep(time.Second)
		default:
			t.Fatalf("after %d jobs: %v", n, err)
		}
	}
	return n
}

func TestFullDiskRefusesPushesDrainsAndRecovers(t *testing.T) {
	for _, c := range []struct {
		name    string
		size    int
		restart bool
	}{{"Small", 300, false}, {"Large", 9000, false}, {"Restarted", 300, true}} {
		t.Run(c.name, func(t *testing.T) {
			if c.size < 1000 { // filling the disk takes tens of thousands of small jobs
				testutil.RequireFullTier(t)
			}
			runOnTmpfs(t, func(t *testing.T, dir string) {
				var up atomic.Bool
				var next atomic.Int64
				handle := func(_ context.Context, payload []byte) error {
					if !up.Load() {
						return later.Unavailable(errFailed)
					}
					if n, _ := strconv.ParseInt(string(payload), 10, 64); n != next.Add(1)-1 {
						t.Errorf("job %d ran out of order", n)
					}
					return nil
				}
				box := openBox(t, dir)
				var q *later.Queue[[]byte]
				if q = later.Producer[[]byte](box, "q"); !c.restart {
					q = later.Handle(box, "q", handle, later.Ordered())
				}
				stored := pushUntilFull(t, q, c.size)
				if c.restart {
					assertEqual(t, "Close", box.Close(), nil)
					fillDisk(dir)
					q = later.Handle(openBox(t, dir), "q", handle, later.Ordered())
				}
				fillDisk(dir)
				time.Sleep(time.Minute)
				fillDisk(dir)

				up.Store(true)
				time.Sleep(time.Minute)
				assertEqual(t, "jobs delivered", next.Load(), int64(stored))
				if stored*c.size < 1<<20 {
					t.Errorf("only %d jobs fitted", stored)
				}
				_, err := q.Push(t.Context(), fmt.Append(nil, stored))
				assertEqual(t, "a push after the drain", err, nil)
			})
		})
	}
}

func TestDiskSpaceIsReclaimedAfterBacklog(t *testing.T) {
	testutil.RequireFullTier(t)
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		box := openBox(t, dir)
		size := func() int64 {
			info, err := os.Stat(filepath.Join(dir, "later.db"))
			assertEqual(t, "Stat", err, nil)
			return info.Size()
		}
		for producer := later.Producer[[]byte](box, "q"); size() < 30<<20; {
			_, err := producer.Push(t.Context(), make([]byte, 1<<20))
			assertEqual(t, "Push", err, nil)
		}
		later.Handle(box, "q", func(context.Context, []byte) error { return nil })
		time.Sleep(time.Minute)
		if size() > 5<<20 {
			t.Fatalf("the file still has %d bytes", size())
		}
	})
}
