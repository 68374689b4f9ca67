//go:build unix

package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// sharedTests run in parallel on one server, directly and through PgBouncer.
var sharedTests = map[string]func(fixture){
	"Contract": testContract,

	"TxCommitAndRollback":                testTxCommitAndRollback,
	"TxSavepointRollbackDiscardsJobs":    testTxSavepointRollbackDiscardsJobs,
	"OpenTxDoesNotBlockOtherJobs":        testOpenTxDoesNotBlockOtherJobs,
	"TxKeepsOrderWithPlainPushes":        testTxKeepsOrderWithPlainPushes,
	"TxTokenFollowsCommitOrRollback":     testTxTokenFollowsCommitOrRollback,
	"StagedJobSurvivesProducerExit":      testStagedJobSurvivesProducerExit,
	"PushRejectsInvalidTx":               testPushRejectsInvalidTx,
	"RebalanceDeliversNoDuplicates":      testRebalanceDeliversNoDuplicates,
	"RateLimitAppliesAcrossFleet":        testRateLimitAppliesAcrossFleet,
	"OrderedQueueKeepsOrderAcrossFleet":  testOrderedQueueKeepsOrderAcrossFleet,
	"FencingRejectsFormerOwnerCommit":    testFencingRejectsFormerOwnerCommit,
	"RetriedCommitIsAppliedOnce":         testRetriedCommitIsAppliedOnce,
	"JobLifecycleAcrossShards":           testJobLifecycleAcrossShards,
	"ConcurrentOpenCreatesSchemaOnce":    testConcurrentOpenCreatesSchemaOnce,
	"OpenUsesManuallyCreatedSchema":      testOpenUsesManuallyCreatedSchema,
	"TextQueryModes":                     testTextQueryModes,
	"OpenRejectsNewerSchema":             testOpenRejectsNewerSchema,
	"OldSnapshotDoesNotIncreaseRowsRead": testOldSnapshotDoesNotIncreaseRowsRead,
	"SweepFindsStagedJobsAfterRestore":   testSweepFindsStagedJobsAfterRestore,

	"BulkPushIsSharedByFleet":  testBulkPushIsSharedByFleet,
	"TxPushObeysTargetShare":   testTxPushObeysTargetShare,
	"LargeTargetUsageIsCached": testLargeTargetUsageIsCached,

	"ShutdownDelaysOnlyRunningKey":           testShutdownDelaysOnlyRunningKey,
	"QueueStopDelaysOnlyRunningKey":          testQueueStopDelaysOnlyRunningKey,
	"JoinDelaysOnlyRunningKey":               testJoinDelaysOnlyRunningKey,
	"JobRepeatsIfOldOwnerExitsAfterHandover": testJobRepeatsIfOldOwnerExitsAfterHandover,

	"MigrationAppliesOnceAndKeepsData": testMigrationAppliesOnceAndKeepsData,
	"NewSchemaRunsAllMigrations":       testNewSchemaRunsAllMigrations,
	"FailedMigrationRollsBack":         testFailedMigrationRollsBack,
	"ManualScriptUpgradesSchema":       testManualScriptUpgradesSchema,

	"NotifierRequiresDirectConnection":    testNotifierRequiresDirectConnection,
	"PollingReplacesDroppedNotifications": testPollingReplacesDroppedNotifications,
	"FalseNotificationSkipsNoJob":         testFalseNotificationSkipsNoJob,

	"DisconnectDuringCommitReleasesShard": testDisconnectDuringCommitReleasesShard,
	"DisconnectDuringPushReleasesLock":    testDisconnectDuringPushReleasesLock,
	"LostPushResponseIsMaybeStored":       testLostPushResponseIsMaybeStored,
	"PushTimesOutOnUnresponsiveServer":    testPushTimesOutOnUnresponsiveServer,
	"EvictIgnoresIdleUserTx":              testEvictIgnoresIdleUserTx,
	"QueuesRejoinUnderHighLatency":        testQueuesRejoinUnderHighLatency,
	"LeaseSurvivesExhaustedPool":          testLeaseSurvivesExhaustedPool,
	"SweepKeepsOrderOfLargeTx":            testSweepKeepsOrderOfLargeTx,
}

func TestSharedServer(t *testing.T) {
	t.Parallel()
	direct := testserver.PostgresURL(t)
	for route, url := range map[string]func(*testing.T) string{
		"directly":  func(*testing.T) string { return direct },
		"PgBouncer": func(t *testing.T) string { return testserver.StartPgBouncer(t, direct) },
	} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			base := fixture{url: url(t), directURL: direct}
			for name, test := range sharedTests {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(base.withNewSchema(t))
				})
			}
		})
	}
}

// A fixture is a test with its own schema. url may lead through a pooler or proxy; directURL does not.
type fixture struct {
	*testing.T
	url, directURL string
	schema         string
}

func (s fixture) withNewSchema(t *testing.T) fixture {
	s.T, s.schema = t, fmt.Sprintf("later_test_%x", rand.Uint64())
	t.Cleanup(func() {
		if conn, err := pgx.Connect(context.Background(), s.directURL); err == nil {
			_, _ = conn.Exec(context.Background(), "DROP SCHEMA IF EXISTS "+s.schema+" CASCADE")
			_ = conn.Close(context.Background())
		}
	})
	return s
}

func (s fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s fixture) assertErrorContains(err error, cause string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		s.Fatalf("got error %v, expected one that says %q", err, cause)
	}
}

func (s fixture) config() Config { return Config{URL: s.url, Schema: s.schema} }

// openStore opens a store, which stands for one more process.
func (s fixture) openStore() *pgStore {
	s.Helper()
	opened, err := s.config().open(s.Context(), loadMigrations())
	s.must(err)
	s.Cleanup(func() { _ = opened.Close() })
	return opened
}

func (s fixture) newBoxOn(st *pgStore) *later.Box {
	box := bridge.NewBox(st, later.Logger(slog.New(slog.NewTextHandler(s.Output(), &slog.HandlerOptions{Level: slog.LevelError}))), later.Grace(time.Second))
	s.Cleanup(func() { _ = box.Close() })
	return box
}

func (s fixture) openBox() *later.Box { return s.newBoxOn(s.openStore()) }

// openAppPool opens a pool that stands for the application's own.
func (s fixture) openAppPool() *pgxpool.Pool {
	s.Helper()
	config, err := pgxpool.ParseConfig(s.url)
	s.must(err)
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	s.must(err)
	s.Cleanup(pool.Close)
	return pool
}

// execScript runs a script, in which @ stands for the schema.
func (s fixture) execScript(script string) {
	s.Helper()
	conn, err := pgx.Connect(s.Context(), s.directURL)
	s.must(err)
	defer func() { _ = conn.Close(context.Background()) }()
	_, err = conn.Exec(s.Context(), strings.ReplaceAll(script, "@", s.schema))
	s.must(err)
}

func (s fixture) push(q *later.Queue[string], value string, opts ...later.PushOption) later.ID {
	s.Helper()
	id, err := q.Push(s.Context(), value, opts...)
	s.must(err)
	return id
}

// handleQueue returns the queue "q", and a channel of the values that its handler receives.
func handleQueue(box *later.Box, opts ...later.QueueOption) (*later.Queue[string], chan string) {
	received := make(chan string, 10_000)
	return later.Handle(box, "q", func(_ context.Context, value string) error {
		received <- value
		return nil
	}, opts...), received
}

// assertReceived fails unless the next values of received are expected, in order.
func (s fixture) assertReceived(received <-chan string, expected ...string) {
	s.Helper()
	for _, value := range expected {
		if actual := testutil.Receive(s, fmt.Sprintf("job %q", value), received); actual != value {
			s.Fatalf("got job %q, expected %q", actual, value)
		}
	}
}

func (s fixture) waitForStats(q *later.Queue[string], pending, dead int) {
	s.Helper()
	testutil.WaitUntil(s, fmt.Sprint(pending, " pending and ", dead, " dead"), func() bool {
		stats, err := q.Stats(s.Context())
		return err == nil && stats.Pending == pending && stats.Dead == dead && (stats.Bytes == 0) == (pending+dead == 0)
	})
}
