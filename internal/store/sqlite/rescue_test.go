package sqlite

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

const rescueJobCount = 600

func buildRescuePayload(n int) []byte { return fmt.Appendf(nil, "job %04d %0*d", n, 100+n%7*200, 0) }

// writeCorruptedStore returns a store directory whose database is a copy of intact, modified by
// corrupt.
func writeCorruptedStore(t *testing.T, intact []byte, corrupt func([]byte) []byte) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, databaseFileName), corrupt(bytes.Clone(intact)), 0o600))
	return dir
}

// rescueAndVerify checks that only intact jobs are pending, in order, and returns how many.
func rescueAndVerify(t *testing.T, dir string) (Rescued, int) {
	t.Helper()
	to := filepath.Join(t.TempDir(), "rescued")
	found, err := Rescue(t.Context(), dir, to, func(int) {})
	must(t, err)
	pending, err := mustOpen(t, to).ListJobs(t.Context(), "q", store.Query{WithPayloads: true, Budget: store.Budget{Jobs: rescueJobCount + 1, Bytes: math.MaxInt}})
	must(t, err)
	last := -1
	for _, r := range pending {
		var n int
		if _, err := fmt.Sscanf(string(r.Payload), "job %d", &n); err != nil || n <= last || r.Damaged || !bytes.Equal(r.Payload, buildRescuePayload(n)) {
			t.Fatalf("after job %d comes %+v", last, r)
		}
		last = n
	}
	if q := found[0]; q.Pending != len(pending) || q.Pending+q.Dead+q.Lost < rescueJobCount {
		t.Fatalf("%d are pending, and not all are accounted for in %+v", len(pending), found)
	}
	return found[0], len(pending)
}

func TestRescueCopiesIntactJobsAndCountsLostJobs(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	pushes := make([]store.Push, rescueJobCount)
	for n := range pushes {
		pushes[n].Job = store.Job{Payload: buildRescuePayload(n), Key: "k"}
	}
	must(t, s.AppendJobs(t.Context(), "q", store.Limits{Pending: rescueJobCount, Bytes: math.MaxInt}, pushes))
	must(t, s.Close())
	intact, err := os.ReadFile(filepath.Join(dir, databaseFileName))
	must(t, err)
	middle := bytes.Index(intact, []byte("job 0300"))
	rowID := bytes.LastIndex(intact[:middle], []byte{0xa0, 0x80, 0x80, 0x80, 0x80}) // as a varint

	for name, c := range map[string]struct {
		corrupt             func([]byte) []byte
		minPending, damaged int
	}{
		"intact":         {func(b []byte) []byte { return b }, rescueJobCount, 0},
		"bit flip":       {func(b []byte) []byte { b[middle+20] ^= 1; return b }, rescueJobCount - 1, 1},
		"truncated":      {func(b []byte) []byte { return b[:middle/4096*4096] }, 290, 0},
		"no header":      {func(b []byte) []byte { clear(b[:pageSize]); return b }, rescueJobCount, 0},
		"corrupt schema": {func(b []byte) []byte { b[bytes.LastIndex(b, []byte("floor_seq"))] ^= 1; return b }, rescueJobCount, 0},
		"corrupt rowid":  {func(b []byte) []byte { b[rowID+2] ^= 1; return b }, rescueJobCount - 1, 1},
		"zeroed page":    {func(b []byte) []byte { clear(b[middle/4096*4096:][:4096]); return b }, rescueJobCount - 10, 0},
	} {
		t.Run(name, func(t *testing.T) {
			if q, n := rescueAndVerify(t, writeCorruptedStore(t, intact, c.corrupt)); n < c.minPending || q.Damaged != c.damaged {
				t.Fatalf("got %+v", q)
			}
		})
	}

	first := bytes.Index(intact, []byte("job 0000")) / 4096 * 4096
	for seed := range testutil.SelectByTier[uint64](2, 12) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			_, n := rescueAndVerify(t, writeCorruptedStore(t, intact, func(b []byte) []byte {
				for range 3 { // in the page header and the first cell pointers
					b[first+rng.IntN((len(b)-first)/4096)*4096+rng.IntN(20)] ^= 1 << rng.IntN(8)
				}
				return b
			}))
			if n < rescueJobCount-60 {
				t.Fatalf("only %d jobs were rescued", n)
			}
		})
	}
}

func TestRescueCountsLostJobsAndRecoversQueueName(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	for range 3 {
		_, err := appendJob(t.Context(), s, "a payload")
		must(t, err)
	}
	must(t, s.Close())
	intact, err := os.ReadFile(filepath.Join(dir, databaseFileName))
	must(t, err)

	for offset, expected := range map[int]Rescued{
		bytes.Index(intact, []byte("a payload")): {Queue: "q", Lost: 3},
		2 * pageSize:                             {Queue: "q", Pending: 3}, // the table of queues
	} {
		dir := writeCorruptedStore(t, intact, func(b []byte) []byte { clear(b[offset/pageSize*pageSize:][:pageSize]); return b })
		actual, err := Rescue(t.Context(), dir, filepath.Join(t.TempDir(), "rescued"), func(int) {})
		if len(actual) != 1 || actual[0] != expected {
			t.Errorf("got %+v, %v; expected %+v", actual, err, expected)
		}
	}
}

func TestChecksumCoversDelayAndTTL(t *testing.T) {
	for _, column := range []string{"delay", "ttl"} {
		dir := t.TempDir()
		s := mustOpen(t, dir)
		_, err := appendJob(t.Context(), s, "x")
		must(t, err)
		mustExec(t, openSQLClient(t, dir), "UPDATE pending_jobs SET "+column+" = 1")
		jobs, err := s.ListJobs(t.Context(), "q", store.Query{WithPayloads: true, Budget: store.Budget{Jobs: 1, Bytes: math.MaxInt}})
		if len(jobs) != 1 || !jobs[0].Damaged {
			t.Errorf("with another %s: got %+v, %v", column, jobs, err)
		}
	}
}

// A crashed owner leaves its crash marker, and a WAL whose first page overrides that of the file.
func TestRescueCopiesStoreOfCrashedOwnerWithDamagedSchema(t *testing.T) {
	live, crashed := t.TempDir(), t.TempDir()
	s := mustOpen(t, live)
	joinQueue(t.Context(), t, s)
	must(t, s.Close())
	_, err := appendJob(t.Context(), mustOpen(t, live), strings.Repeat("only in the WAL", pageSize))
	must(t, err)
	must(t, os.CopyFS(crashed, os.DirFS(live)))
	file := []byte(readAllFiles(t, crashed)[databaseFileName])
	clear(getPage(file, bytes.LastIndex(file, []byte("floor_seq"))/pageSize+1))
	must(t, os.WriteFile(filepath.Join(crashed, databaseFileName), file, 0o600))

	found, err := Rescue(t.Context(), crashed, filepath.Join(t.TempDir(), "rescued"), func(int) {})
	if expected := (Rescued{Queue: "q", Pending: 1}); len(found) != 1 || found[0] != expected {
		t.Fatalf("got %+v, %v; expected %+v", found, err, expected)
	}
}
