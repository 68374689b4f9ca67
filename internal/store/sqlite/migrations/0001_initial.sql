-- SQLite stores each CREATE statement verbatim, so the comments inside them are part of the format.
-- Stored names and their terms in the code: floor_seq is the checkpoint, forgotten the retention
-- cutoff, summons the command count, orders the pending commands, line the key queue, list the
-- index, and ended the completion time.
--
-- Times are Unix nanoseconds, and durations nanoseconds. A seq holds its
-- queue's id in the bits above the lowest 47, so each queue is one range of rows.

-- The counters exclude the jobs after last_seq: at most maxUncountedJobs.
CREATE TABLE queues (
  id        INTEGER PRIMARY KEY CHECK (id < 65536),
  name      TEXT NOT NULL UNIQUE,
  last_seq  INTEGER NOT NULL,
  floor_seq INTEGER NOT NULL,           -- jobs up to here are parked or gone
  pending   INTEGER NOT NULL DEFAULT 0,
  dead      INTEGER NOT NULL DEFAULT 0,
  bytes     INTEGER NOT NULL DEFAULT 0,
  done      INTEGER NOT NULL DEFAULT 0,
  clock     INTEGER NOT NULL DEFAULT 0, -- the owner's, at its last commit
  forgotten INTEGER NOT NULL DEFAULT 0  -- the latest end among deleted receipts
);

-- Operator settings and status reports. Separate from queues, which changes far more often.
CREATE TABLE controls (
  queue   INTEGER PRIMARY KEY,
  paused  INTEGER NOT NULL DEFAULT 0,
  summons INTEGER NOT NULL DEFAULT 0,   -- counts commands
  profile TEXT,                         -- JSON
  report  TEXT                          -- JSON
);

-- Skip and retry commands that the queue's owner has not yet applied.
CREATE TABLE orders (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  queue  INTEGER,
  verb   TEXT,
  origin INTEGER,
  seq    INTEGER
);

-- Every pending job. The inbox is those that have no row in parked.
CREATE TABLE jobs (
  seq       INTEGER PRIMARY KEY,
  first_seq INTEGER,                    -- the seq in its ID, if it has moved
  origin    INTEGER,
  pushed    INTEGER,
  delay     INTEGER,
  ttl       INTEGER,
  checksum  INTEGER,                    -- CRC-32C of ID, pushed, key, target, token, payload;
                                        -- plus delay and ttl, each modulo 2^31-1
  key       TEXT,
  target    TEXT,
  token     TEXT,
  trace     TEXT,
  payload   BLOB
);
CREATE INDEX jobs_moved ON jobs (first_seq) WHERE first_seq IS NOT NULL;

-- Separate from jobs, so that parking never rewrites a payload.
CREATE TABLE parked (
  seq      INTEGER PRIMARY KEY,
  queue    INTEGER,
  line     TEXT,
  list     TEXT,
  due      INTEGER,
  attempts INTEGER,
  failures TEXT                         -- JSON
);
CREATE INDEX parked_lines ON parked (queue, line) WHERE line IS NOT NULL;
CREATE INDEX parked_lists ON parked (queue, list, due) WHERE list IS NOT NULL;
CREATE INDEX parked_failing ON parked (seq) WHERE failures IS NOT NULL;

-- In the remaining tables, seq is the one in the job's ID.
CREATE TABLE dead (
  seq      INTEGER PRIMARY KEY,
  state    TEXT,
  ended    INTEGER,
  attempts INTEGER,
  failures TEXT,
  size     INTEGER,
  origin   INTEGER,
  pushed   INTEGER,
  delay    INTEGER,
  ttl      INTEGER,
  checksum INTEGER,
  key      TEXT,
  target   TEXT,
  token    TEXT,
  trace    TEXT,
  payload  BLOB
);

CREATE TABLE receipts (
  seq      INTEGER PRIMARY KEY,
  state    TEXT,
  ended    INTEGER,
  attempts INTEGER,
  origin   INTEGER,
  pushed   INTEGER,
  key      TEXT,
  token    TEXT
);

CREATE TABLE tokens (
  queue       INTEGER,
  token       TEXT,
  origin      INTEGER,
  seq         INTEGER,
  fingerprint BLOB,
  PRIMARY KEY (queue, token)
) WITHOUT ROWID;

-- For ad hoc queries. Later itself does not read it.
CREATE VIEW all_jobs AS
SELECT q.name AS queue, printf('%016x%016x', a.origin, a.seq) AS id, a.state, a.key, a.token,
  datetime(a.pushed / 1e9, 'unixepoch') AS pushed, datetime(a.ended / 1e9, 'unixepoch') AS ended,
  a.attempts, a.failures, CAST(a.payload AS TEXT) AS payload
FROM (
  SELECT coalesce(first_seq, seq) AS seq, origin, 'pending' AS state, key, token, pushed, NULL AS ended,
    coalesce(attempts, 0) AS attempts, failures, payload FROM jobs LEFT JOIN parked USING (seq)
  UNION ALL SELECT seq, origin, state, key, token, pushed, ended, attempts, failures, payload FROM dead
  UNION ALL SELECT seq, origin, state, key, token, pushed, ended, attempts, NULL, NULL FROM receipts
) AS a JOIN queues AS q ON q.id = a.seq >> 47;
