//go:build unix

package postgres

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

func testConcurrentOpenCreatesSchemaOnce(s fixture) {
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(func() {
			box, err := s.config().openBox(s.Context())
			if err == nil {
				_, err = later.Producer[string](box, "q").Push(s.Context(), "x")
				err = errors.Join(err, box.Close())
			}
			if err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	s.waitForStats(later.Producer[string](s.openBox(), "q"), 6, 0)
}

func testOpenUsesManuallyCreatedSchema(s fixture) {
	script, err := SQL(s.schema)
	s.must(err)
	s.execScript(script)

	pool := s.openAppPool()
	box, err := Config{Pool: pool, Schema: s.schema}.openBox(s.Context())
	s.must(err)
	q, received := handleQueue(box)
	id := s.push(q, "hello", later.Key("k"))
	s.assertReceived(received, "hello")
	s.must(box.Close())

	var row string
	s.must(pool.QueryRow(s.Context(), "SELECT concat_ws(' ', queue, id, state, key) FROM "+s.schema+".all_jobs").Scan(&row))
	if expected := "q " + string(id) + " done k"; row != expected {
		s.Fatalf("the view shows %q, expected %q", row, expected)
	}
}

// Apps choose these modes to suit a pooler. They send every value as text.
func testTextQueryModes(s fixture) {
	pooled := s.url != s.directURL
	for _, mode := range []string{"exec", "simple_protocol"} {
		s.Run(mode, func(t *testing.T) {
			s := s.withNewSchema(t)
			u, err := url.Parse(s.url)
			s.must(err)
			query := u.Query()
			query.Set("default_query_exec_mode", mode)
			u.RawQuery = query.Encode()
			s.url = u.String()
			testJobLifecycleAcrossShards(s)
			if mode == "exec" && !pooled {
				testContract(s)
			}
		})
	}
}

func testOpenRejectsNewerSchema(s fixture) {
	s.openStore()
	s.execScript("UPDATE @.format SET version = 99")
	_, err := s.config().openBox(s.Context())
	s.assertErrorContains(err, "format version 99")
}

func TestOpenRejectsBadURLAndRedactsPassword(t *testing.T) {
	s := fixture{T: t}
	for url, cause := range map[string]string{
		"":                                     "needs a URL",
		"postgres://u:hunter2/x@127.0.0.1:1/d": "",
		"postgres://127.0.0.1:1/hunter2@127.0.0.1:1/d":                 "percent-encode",
		"postgres://u:hun@ter2@127.0.0.1:1/d":                          "",
		"postgres://127.0.0.1:1?hunter2@127.0.0.1:1/d?sslmode=disable": "",
		"postgres://u:hun%ter2@127.0.0.1:1/d":                          "malformed",
		"postgres://u:hunter2@127.0.0.1:1/d?sslmode=maybe":             "sslmode",
		"postgres://u:hunter2@127.0.0.1:1/d?later_shards=65":           "shards",
		"postgres://u:hunter2@127.0.0.1:1/d?later_schema=a%22b":        "schema's name",
		"postgres://u@127.0.0.1:1/d?password=hunter2":                  "refused",
		"mysql://u:hunter2@127.0.0.1:1/d":                              "malformed",
	} {
		_, err := openURL(url)
		if s.assertErrorContains(err, cause); strings.Contains(err.Error(), "ter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func startDedicatedServer(t *testing.T) (fixture, *testserver.Postgres) {
	t.Helper()
	t.Parallel()
	server := testserver.StartPostgres(t)
	return fixture{T: t, url: server.URL, directURL: server.URL, schema: DefaultSchema}, server
}

func TestOpenReportsUnusableServerAndChangesNothing(t *testing.T) {
	s, server := startDedicatedServer(t)
	s.execScript("CREATE USER app PASSWORD 'hunter2'")
	as := func(password string) string { return strings.Replace(s.url, "admin", "app:"+password, 1) }
	refused := func(url, cause string) {
		t.Helper()
		_, err := openURL(url)
		if s.assertErrorContains(err, cause); strings.Contains(err.Error(), "hunter") {
			t.Errorf("the password is in %q", err)
		}
	}

	refused(as("hunter3"), "password authentication failed")
	refused(strings.Replace(as("hunter2"), "/postgres?", "/nowhere?", 1), `"nowhere" does not exist`)
	refused(as("hunter2"), "permission denied for database")
	refused(s.url+"&default_transaction_read_only=on", "read-only")
	s.execScript("CREATE SCHEMA @; CREATE TABLE @.jobs ()") // fails if any of those left a schema
	refused(s.url, `"jobs" already exists`)
	s.execScript("DROP TABLE @.jobs; DROP SCHEMA @") // fails if that left a table

	s.must(s.openStore().Close())
	refused(as("hunter2"), "permission denied for schema")
	s.execScript("GRANT USAGE ON SCHEMA @ TO app; GRANT SELECT, INSERT, UPDATE ON ALL TABLES IN SCHEMA @ TO app")
	refused(as("hunter2"), "lacks DELETE")

	s.execScript("GRANT DELETE ON ALL TABLES IN SCHEMA @ TO app")
	limited := s
	limited.url = as("hunter2") + "&default_transaction_isolation=serializable"
	box := limited.openBox()
	q, received := handleQueue(box)
	tx := limited.beginPgx()
	s.push(q, "allowed", tx.option)
	s.must(tx.commit())
	s.assertReceived(received, "allowed")
	s.must(box.Close())

	server.Crash()
	server.WriteFile("standby.signal", "")
	server.Start()
	refused(s.url, "replica")
}

func TestDeliveryResumesAfterServerCrash(t *testing.T) {
	s, server := startDedicatedServer(t)
	s.execScript("ALTER SYSTEM SET synchronous_commit = off") // which must not make a push less safe
	s.execScript("ALTER SYSTEM SET wal_writer_delay = '10s'")
	server.Crash()
	server.Start()

	received, proceed := make(chan string, 100), make(chan struct{})
	q := later.Handle(s.openBox(), "q", func(ctx context.Context, value string) error {
		received <- value
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, later.Ordered())
	var expected []string
	for n := range 20 {
		expected = append(expected, strconv.Itoa(n))
		s.push(q, expected[n])
	}
	s.assertReceived(received, "0")

	server.Crash()
	testutil.WaitUntil(s, "a push that is certainly not stored", func() bool {
		_, err := q.Push(s.Context(), "refused")
		if err == nil {
			t.Fatal("a push succeeded with no server")
		}
		return !errors.Is(err, later.ErrMaybeStored) && strings.Contains(err.Error(), "no connection to PostgreSQL")
	})

	server.Start()
	s.assertReceived(received, "0") // it was in flight
	close(proceed)
	s.push(q, "after")
	s.assertReceived(received, append(expected[1:], "after")...)
	s.waitForStats(q, 0, 0)
}

func TestPushOnTerminatedConnectionIsMaybeStored(t *testing.T) {
	s, _ := startDedicatedServer(t)
	q := later.Producer[string](s.openBox(), "q")
	s.push(q, "first")
	s.execScript(`CREATE FUNCTION @.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.key = 'cut' THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10); END IF;
			RAISE 'the disk is full';
		END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON @.jobs FOR EACH ROW EXECUTE FUNCTION @.refuse()`)

	for key, maybe := range map[string]bool{"cut": true, "refused": false} {
		if _, err := q.Push(s.Context(), "x", later.Key(key)); err == nil || errors.Is(err, later.ErrMaybeStored) != maybe {
			t.Errorf("%s: got %v", key, err)
		}
	}
}
