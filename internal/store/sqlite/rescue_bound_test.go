package sqlite

import (
	"bytes"
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/testutil"
)

var rescueSeedCount = flag.Int("rescue-seeds", testutil.SelectByTier(5, 60), "number of seeds for TestRescueIsBoundedForRandomCorruption")

// A rescueFixture is an intact store with two queues and multi-level b-trees of
// jobs, dead jobs, receipts and tokens.
type rescueFixture struct {
	file []byte
	jobs map[store.ID]store.Job // pending and dead
	// pushed includes completed jobs, whose deleted rows a corrupt pointer can expose.
	pushed map[store.ID]store.Job
	roots  map[string]int
}

func buildRescueFixture(t *testing.T) *rescueFixture {
	f := &rescueFixture{pushed: map[store.ID]store.Job{}, roots: map[string]int{}}
	dir := t.TempDir()
	// Append would choose a random origin, and a seed would not reproduce a file.
	_, err := createStoreDirectory(dir)
	must(t, err)
	writer, err := openDatabase(dir, Options{NoSync: true}, embeddedMigrations())
	must(t, err)
	must(t, writer.exec("BEGIN"))
	for _, name := range []string{"q0", "q1"} {
		q, err := createQueue(writer, name)
		must(t, err)
		for i := range 150 {
			size := i % 9 * 60
			if i%25 == 2 || i%25 == 4 {
				size = 3700 + i*60 // on either side of the overflow threshold
			}
			job := store.Job{
				ID: store.ID{Origin: 1 << 60, Seq: q.id.baseSeq() + store.Seq(i+1)}, Pushed: time.Unix(1e9, int64(i)),
				Key: "k", Token: fmt.Sprintf("token-%s-%030d", name, i), Payload: fmt.Appendf(nil, "%s job %0*d", name, size, i),
			}
			f.pushed[job.ID] = job
			must(t, writer.exec(`INSERT INTO pending_jobs VALUES (?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
				appendJobValues(args{int64(job.ID.Seq)}, &job, computeChecksum(&job))...))
		}
	}
	must(t, writer.exec("COMMIT"))
	must(t, writer.close())
	db := openSQLClient(t, dir)
	mustExec(t, db, `
		INSERT INTO tokens SELECT seq >> 47, token, origin, seq, CAST(token AS BLOB) FROM pending_jobs;
		INSERT INTO dead SELECT seq, 'dead', 1, 2, NULL, 0, `+jobColumns+` FROM pending_jobs WHERE seq % 5 = 0;
		INSERT INTO receipts SELECT seq, 'done', 1, 2, origin, pushed, key, token FROM pending_jobs WHERE seq % 5 IN (1, 2);
		DELETE FROM pending_jobs WHERE seq % 5 < 3;
		UPDATE pending_jobs SET first_seq = seq, seq = seq + 1000 WHERE seq % 35 = 3;
		UPDATE controls SET paused = 1, profile = '{}' WHERE queue = 2;
		UPDATE queues SET last_seq = (id << 47) + 1150, pending = 60, dead = 30`)
	for name := range rescuedBtrees {
		var root int
		must(t, db.QueryRowContext(t.Context(), `SELECT rootpage FROM sqlite_schema WHERE name = ?`, name).Scan(&root))
		f.roots[name] = root
	}
	must(t, db.Close())
	f.jobs, _ = listIntactJobs(t, dir, []Rescued{{Queue: "q0"}, {Queue: "q1"}})
	f.file, err = os.ReadFile(filepath.Join(dir, databaseFileName))
	must(t, err)
	return f
}

var rescuedBtrees = map[string]btreeKind{
	"queues": tableBtree, "controls": tableBtree, "pending_jobs": tableBtree, "dead": tableBtree, "receipts": tableBtree,
	"tokens": indexBtree, "sqlite_autoindex_queues_1": indexBtree,
}

// listIntactJobs opens the store in dir, and returns its jobs that pass their
// checksum and the row counts of each queue. It fails on a duplicate ID.
func listIntactJobs(t *testing.T, dir string, queues []Rescued) (jobs map[store.ID]store.Job, counts [][3]int) {
	t.Helper()
	s, err := Open(dir, Options{NoSync: true})
	must(t, err)
	defer func() { must(t, s.Close()) }()
	jobs, seen := map[store.ID]store.Job{}, map[store.ID]bool{}
	for _, q := range queues {
		var count [3]int
		for i, query := range []store.Query{{Set: store.PendingJobs}, {Set: store.DeadJobs}, {Set: store.Receipts}} {
			query.WithPayloads, query.Budget = true, store.Budget{Jobs: math.MaxInt, Bytes: math.MaxInt}
			records, err := s.ListJobs(t.Context(), q.Queue, query)
			must(t, err)
			count[i] = len(records)
			for _, r := range records {
				if seen[r.ID] || r.Damaged && query.Set == store.PendingJobs {
					t.Fatalf("job %v is a duplicate, or is pending and damaged", r.ID)
				}
				if seen[r.ID] = true; !r.Damaged && !r.IsReceipt {
					r.Trace = "" // not covered by the checksum
					jobs[r.ID] = r.Job
				}
			}
		}
		counts = append(counts, count)
	}
	return jobs, counts
}

// checkRescue rescues file, asserts the bounds on work and the validity of the
// output, and returns the intact jobs.
func (f *rescueFixture) checkRescue(t *testing.T, file []byte) map[store.ID]store.Job {
	t.Helper()
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "rescued")
	must(t, os.WriteFile(filepath.Join(from, databaseFileName), file, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	maxRows := len(file) / 16
	queues, err := Rescue(ctx, from, to, func(rowCount int) {
		if rowCount > maxRows {
			cancel()
		}
	})
	if ctx.Err() != nil {
		t.Fatalf("read more than %d rows from %d bytes", maxRows, len(file))
	}
	must(t, err)
	checkScanBounds(t, from, len(file))
	output, err := os.Stat(filepath.Join(to, databaseFileName))
	must(t, err)
	if maxSize := int64(2*len(file) + 20*pageSize); output.Size() > maxSize {
		t.Fatalf("output has %d bytes, expected at most %d", output.Size(), maxSize)
	}
	jobs, counts := listIntactJobs(t, to, queues)
	for i, q := range queues {
		if counts[i] != [3]int{q.Pending, q.Dead, q.Receipts} {
			t.Fatalf("reported %+v, but the pending, dead and receipt counts are %v", q, counts[i])
		}
	}
	for id, job := range jobs {
		if !reflect.DeepEqual(job, f.pushed[id]) {
			t.Fatalf("job %v is %+v, expected %+v", id, job, f.pushed[id])
		}
	}
	return jobs
}

func getPage(file []byte, number int) []byte { return file[(number-1)*pageSize:][:pageSize] }

// getChildPointers returns the 4-byte child pointers of an interior page.
func getChildPointers(page []byte) (pointers [][]byte) {
	for i := range int(binary.BigEndian.Uint16(page[3:])) {
		pointers = append(pointers, page[binary.BigEndian.Uint16(page[12+2*i:]):][:4])
	}
	return append(pointers, page[8:12])
}

func (f *rescueFixture) getChildren(name string) (numbers []int) {
	for _, pointer := range getChildPointers(getPage(f.file, f.roots[name])) {
		numbers = append(numbers, int(binary.BigEndian.Uint32(pointer)))
	}
	return numbers
}

// corruptFile returns a truncated or modified copy of the file. The queues
// table, and the pages before it, are never truncated.
func (f *rescueFixture) corruptFile(seed int) []byte {
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	file, pageCount := bytes.Clone(f.file), len(f.file)/pageSize
	for range (seed % 5 / 2) * (1 + rng.IntN(12)) {
		page := getPage(file, 2+rng.IntN(pageCount-1))
		offset := rng.IntN([]int{12, 64, pageSize}[rng.IntN(3)])
		switch rng.IntN(5) {
		case 0, 1:
			page[offset] ^= 1 << rng.IntN(8)
		case 2:
			clear(page[offset:min(pageSize, offset+1<<rng.IntN(13))])
		case 3: // a huge size, key or serial type in one of the first cells
			offset = int(binary.BigEndian.Uint16(page[8+2*rng.IntN(3):])) + rng.IntN(16)
			copy(page[offset%pageSize:], bytes.Repeat([]byte{0xff}, 1+rng.IntN(9)))
		case 4: // a child or overflow pointer to an arbitrary page
			root := f.roots[[]string{"pending_jobs", "dead", "receipts", "tokens"}[rng.IntN(4)]]
			pointer := [][]byte{page, getPage(file, root)[8:]}[rng.IntN(2)]
			binary.BigEndian.PutUint32(pointer, uint32(1+rng.IntN(pageCount)))
		}
	}
	switch size := (4 + rng.IntN(pageCount-4)) * pageSize; seed % 5 {
	case 0:
		return file[:size]
	case 1, 2:
		return file[:size+rng.IntN(pageSize)]
	}
	return file
}

func TestRescueIsBoundedForRandomCorruption(t *testing.T) {
	f := buildRescueFixture(t)
	seeds := []int{1219, 1904} // these expose the deleted row of a moved job
	for seed := range *rescueSeedCount {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { f.checkRescue(t, f.corruptFile(seed)) })
	}
}

// SQLite pads a partial page with zeros, so its cells have key 0.
func TestRescueIsBoundedForAPartialLeafPage(t *testing.T) {
	f := buildRescueFixture(t)
	for _, leaf := range f.getChildren("pending_jobs")[:testutil.SelectByTier(1, 3)] {
		aligned := f.checkRescue(t, f.file[:(leaf-1)*pageSize])
		partial := f.checkRescue(t, f.file[:(leaf-1)*pageSize+100])
		if len(partial) != len(aligned) {
			t.Fatalf("rescued %d jobs with part of page %d and %d without it", len(partial), leaf, len(aligned))
		}
	}
}

func TestRescueIsBoundedForCorruptPointers(t *testing.T) {
	f := buildRescueFixture(t)
	for _, name := range testutil.SelectByTier([]string{"pending_jobs"}, []string{"pending_jobs", "dead", "receipts", "tokens"}) {
		root, children := f.roots[name], f.getChildren(name)
		// Only the jobs in the corrupted pages may be lost.
		countCells := func(numbers ...int) (cellCount int) {
			for _, number := range numbers {
				if name == "pending_jobs" || name == "dead" {
					cellCount += int(binary.BigEndian.Uint16(getPage(f.file, number)[3:]))
				}
			}
			return cellCount
		}
		checkLoss := func(t *testing.T, file []byte, maxLost int) {
			if lost := len(f.jobs) - len(f.checkRescue(t, file)); lost > maxLost {
				t.Fatalf("lost %d jobs, expected at most %d", lost, maxLost)
			}
		}
		for kind, target := range map[string]int{"cycle": root, "duplicate child": children[0]} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				file := bytes.Clone(f.file)
				binary.BigEndian.PutUint32(getChildPointers(getPage(file, root))[1], uint32(target))
				checkLoss(t, file, countCells(children[1]))
			})
		}
		t.Run(name+"/exponential path count", func(t *testing.T) {
			// The root and 15 copies of it form a chain, each with all pointers to the next.
			file := slices.Concat(f.file, bytes.Repeat(getPage(f.file, root), 15))
			clear(file[pageCountOffset:][:4])
			target := children[0]
			for number := len(file) / pageSize; target != root; number-- {
				if number == len(f.file)/pageSize {
					number = root
				}
				for _, pointer := range getChildPointers(getPage(file, number)) {
					binary.BigEndian.PutUint32(pointer, uint32(target))
				}
				target = number
			}
			checkLoss(t, file, countCells(children[1:]...))
		})
	}
	t.Run("overflow cycle in a 1 GB record", func(t *testing.T) {
		file := slices.Concat(f.file, make([]byte, pageSize))
		clear(file[pageCountOffset:][:4])
		overflowPage := len(file) / pageSize
		binary.BigEndian.PutUint32(getPage(file, overflowPage), uint32(overflowPage))
		leaf := getPage(file, f.getChildren("pending_jobs")[0])
		maxLost := int(binary.BigEndian.Uint16(leaf[3:]))
		// One cell at offset 16: size 2^30, key 1, a 6-byte header, a blob of 2^30-6 bytes.
		copy(leaf, []byte{0x0d, 0, 0, 0, 1, 0, 16, 0, 0, 16})
		copy(leaf[16:], []byte{0x84, 0x80, 0x80, 0x80, 0, 1, 6, 0x88, 0x80, 0x80, 0x80, 0})
		binary.BigEndian.PutUint32(leaf[22+getLocalSize(1<<30, pageSize, tableBtree):], uint32(overflowPage))
		if lost := len(f.jobs) - len(f.checkRescue(t, file)); lost > maxLost {
			t.Fatalf("lost %d jobs, expected at most %d", lost, maxLost)
		}
	})
}

func TestRescueRenamesAQueueWithADuplicateName(t *testing.T) {
	f := buildRescueFixture(t)
	file := bytes.Clone(f.file)
	page := getPage(file, f.roots["queues"])
	copy(page, bytes.ReplaceAll(page, []byte("q1"), []byte("q0")))
	if jobs := f.checkRescue(t, file); len(jobs) != len(f.jobs) {
		t.Fatalf("rescued %d jobs, expected %d", len(jobs), len(f.jobs))
	}
}
