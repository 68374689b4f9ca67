package admin_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/store"
	"github.com/later-queue/later/internal/store/memory"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/admintest"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// A countingStore counts ListJobs calls plus the records that they return.
type countingStore struct {
	store.Store
	operationCount int
}

func (s *countingStore) ListJobs(ctx context.Context, queue string, query store.Query) ([]store.Record, error) {
	records, err := s.Store.ListJobs(ctx, queue, query)
	s.operationCount += 1 + len(records)
	return records, err
}

func TestStoreOperationCountIsIndependentOfBacklogSize(t *testing.T) {
	t.Parallel()
	const batchSize = 2000
	jobCount := testutil.SelectByTier(20_000, 1_000_000)
	counting := &countingStore{Store: memory.New()}
	box := bridge.NewBox(counting, admintest.DiscardLogs)
	defer func() { _ = box.Close() }()
	q, h := later.Producer[[]byte](box, "q", admintest.LargeCapacity...), admin.Handler(admin.New(box))
	view := admintest.NewQueueView("q", "pending")
	view.Requests = append(view.Requests, "/why?queue=q&key=absent", "/jobs?queue=q&key=absent", "/jobs?queue=q&state=failing")

	pushAndCountOperations := func(batchCount int) int {
		for range batchCount {
			admintest.Must(q.PushMany(t.Context(), make([][]byte, batchSize)))
		}
		counting.operationCount = 0
		view.SendRequests(t, h)
		return counting.operationCount
	}
	if smallCost, largeCost := pushAndCountOperations(1), pushAndCountOperations(jobCount/batchSize-1); smallCost != largeCost || smallCost == 0 {
		t.Errorf("got %d operations with %d jobs, and %d with %d", smallCost, batchSize, largeCost, jobCount)
	}
	if n := admintest.Must(admin.New(box).Status(t.Context())).Queues[0].Pending; n != jobCount {
		t.Errorf("got %d pending jobs, expected %d", n, jobCount)
	}
}

// assertConstantCost doubles a backlog that already exceeds every scan limit, and
// checks that the cost of each view grows by at most maxCostPerJob per added job.
// It opens a new box for each view, so that nothing is cached.
func assertConstantCost(t *testing.T, open openBoxFunc, maxCostPerJob float64, readTotalCost func() int) {
	const jobCount = 17_000 // PostgreSQL reads up to 2,001 failing jobs from each of 8 shards
	var costs [2][]int
	var views []admintest.View
	for size, n := range []int{jobCount, 2 * jobCount} {
		box := open("doubled")
		admintest.FillBacklog(t, box, n)
		views = admintest.ListViews(box)
		_ = box.Close() // the error only reports unfinished jobs
		for _, v := range views {
			before := readTotalCost()
			box := open("doubled")
			v.SendRequests(t, admin.Handler(admin.New(box)))
			if err := box.Close(); err != nil {
				t.Fatal(err)
			}
			costs[size] = append(costs[size], readTotalCost()-before)
		}
	}
	for i, v := range views {
		smallCost, largeCost := costs[0][i], costs[1][i]
		if t.Logf("%s: %d, then %d", v.Name, smallCost, largeCost); smallCost == 0 || float64(largeCost-smallCost) > maxCostPerJob*jobCount {
			t.Errorf("the cost of view %s grows with the backlog", v.Name)
		}
	}
}

func TestSQLiteBytesReadAreIndependentOfBacklogSize(t *testing.T) {
	testutil.RequireFullTier(t)
	assertConstantCost(t, newSQLiteOpener(t.TempDir()), 8, func() (bytes int) {
		admintest.Must(fmt.Sscanf(string(admintest.Must(os.ReadFile("/proc/self/io"))), "rchar: %d", &bytes))
		return bytes
	})
}

func TestPostgresRowsReadAreIndependentOfBacklogSize(t *testing.T) {
	t.Parallel()
	url := testserver.StartPostgres(t).URL
	conn := admintest.Must(pgx.Connect(t.Context(), url))
	defer func() { _ = conn.Close(t.Context()) }()
	queryInt := func(query string) (n int) {
		if err := conn.QueryRow(t.Context(), query).Scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	assertConstantCost(t, newPostgresOpener(url), 0.1, func() int {
		// PostgreSQL flushes the statistics of a connection when it closes.
		testutil.WaitUntil(t, "the box's connections to close", func() bool {
			return queryInt(`SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'`) <= 1
		})
		return queryInt(`SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)`)
	})
}
