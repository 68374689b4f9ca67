-- Times are Unix nanoseconds, and durations nanoseconds.
--
-- An old snapshot keeps every version of a row, and a lookup by key then scans them all. So the
-- two rows that change with each commit, in queues and shards, have a version in their key: the
-- newest is always found first.

CREATE TABLE format (version int NOT NULL);
INSERT INTO format VALUES (1);

CREATE TABLE queues (
  queue     text COLLATE "C",
  version   bigint DEFAULT 0,
  shards    int NOT NULL,
  spread    bool NOT NULL DEFAULT false, -- jobs without a key may go to any shard
  last      bigint NOT NULL DEFAULT 0,   -- the last sequence number assigned
  swept     pg_snapshot,                 -- the staged rows visible in this snapshot have been swept
  forgotten bigint NOT NULL DEFAULT 0,   -- retention cutoff: the latest completion time of a deleted receipt
  pending   bigint NOT NULL DEFAULT 0,   -- usage is the sum of these three and those in shards
  dead      bigint NOT NULL DEFAULT 0,
  bytes     bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (queue, version)
);

CREATE TABLE shards (
  queue   text COLLATE "C",
  shard   int,
  version bigint DEFAULT 0,              -- incremented by each commit
  floor   bigint NOT NULL DEFAULT 0,     -- checkpoint: jobs up to this sequence number are parked or completed
  clock   bigint NOT NULL DEFAULT 0,     -- the owner's, at its last commit
  parked  bigint NOT NULL DEFAULT 0,
  lined   bigint NOT NULL DEFAULT 0,
  pending bigint NOT NULL DEFAULT 0,
  dead    bigint NOT NULL DEFAULT 0,
  bytes   bigint NOT NULL DEFAULT 0,
  done    bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (queue, shard, version)
);

-- Pending jobs. "place" is the sequence number. It is assigned under the queue's lock, so jobs
-- commit in that order.
CREATE TABLE jobs (
  place       bigint,
  first_place bigint,
  id_seq      bigint,
  origin      bigint,
  pushed      bigint,
  delay       bigint,
  ttl         bigint,
  shard       int,
  size        int,
  queue       text COLLATE "C",
  key         text COLLATE "C",
  target      text,
  token       text COLLATE "C",
  trace       text,
  payload     bytea,
  PRIMARY KEY (queue, shard, place)
);
CREATE INDEX jobs_ids ON jobs (id_seq);

-- Jobs pushed in users' transactions, which must not hold the queue's lock.
-- They move to jobs once they are committed.
CREATE TABLE staged (
  xid     xid8 NOT NULL DEFAULT pg_current_xact_id(),
  turn    bigint GENERATED ALWAYS AS IDENTITY,
  id_seq  bigint,
  origin  bigint,
  pushed  bigint,
  delay   bigint,
  ttl     bigint,
  hash    int,
  size    int,
  queue   text COLLATE "C",
  key     text COLLATE "C",
  target  text,
  token   text COLLATE "C",
  trace   text,
  payload bytea,
  PRIMARY KEY (queue, xid, turn)
);

CREATE TABLE parked (
  place    bigint,
  due      bigint,
  shard    int,
  attempts int,
  queue    text COLLATE "C",
  line     text COLLATE "C",
  list     text COLLATE "C",
  failures text, -- JSON
  PRIMARY KEY (queue, shard, place)
);
-- "line" is the key queue and "list" the due or target index. The "+ 0" gives an index a sort
-- order that the planner cannot get from the primary key.
CREATE INDEX parked_lines ON parked (queue, shard, line, (place + 0)) WHERE line IS NOT NULL;
CREATE INDEX parked_failing ON parked (queue, shard, (place + 0)) WHERE failures IS NOT NULL;
CREATE INDEX parked_lists ON parked (queue, shard, list, due, place) WHERE list IS NOT NULL;

-- The dead-letter queue.
CREATE TABLE dead (
  first_place bigint,
  id_seq      bigint,
  origin      bigint,
  pushed      bigint,
  delay       bigint,
  ttl         bigint,
  ended       bigint,
  shard       int,
  size        int,
  attempts    int,
  queue       text COLLATE "C",
  state       text,
  key         text COLLATE "C",
  target      text,
  token       text COLLATE "C",
  failures    text,
  trace       text,
  payload     bytea,
  PRIMARY KEY (queue, first_place)
);
CREATE INDEX dead_ids ON dead (id_seq);

-- An id_seq is at least the time of the push in microseconds, so these are in that order.
CREATE TABLE receipts (
  id_seq   bigint,
  origin   bigint,
  pushed   bigint,
  ended    bigint,
  attempts int,
  queue    text COLLATE "C",
  state    text,
  key      text,
  token    text COLLATE "C",
  PRIMARY KEY (queue, id_seq, origin)
);

CREATE TABLE tokens (
  id_seq      bigint,
  origin      bigint,
  queue       text COLLATE "C",
  token       text COLLATE "C",
  fingerprint bytea,
  PRIMARY KEY (queue, token)
);

CREATE TABLE controls (
  queue   text COLLATE "C" PRIMARY KEY,
  paused  bool NOT NULL DEFAULT false,
  summons bigint NOT NULL DEFAULT 0, -- command count
  profile text NOT NULL DEFAULT ''   -- JSON
);

-- Pending commands: skips and retries that the shard's owner has not yet applied.
CREATE TABLE orders (
  number bigint GENERATED ALWAYS AS IDENTITY,
  id_seq bigint,
  origin bigint,
  shard  int,
  queue  text COLLATE "C",
  verb   text,
  PRIMARY KEY (queue, shard, number)
);

-- A process that handles queues. Renewing its one row renews all its leases.
CREATE TABLE members (
  member  bigint PRIMARY KEY,
  expires timestamptz NOT NULL,
  -- A failover may lose commits, so a membership is valid only until the server restarts.
  server  timestamptz NOT NULL DEFAULT pg_postmaster_start_time()
);

CREATE TABLE handlers (
  queue     text COLLATE "C",
  member    bigint REFERENCES members ON DELETE CASCADE,
  exclusive bool NOT NULL,
  joined    timestamptz NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (queue, member)
);

CREATE TABLE leases (
  queue  text COLLATE "C",
  shard  int,
  member bigint,
  epoch  bigint NOT NULL DEFAULT 0, -- fencing token, checked by commit_batch
  report text, -- JSON: the last owner's status report
  PRIMARY KEY (queue, shard)
);

-- Vacuum by the count of dead rows, not their share, and never lock a table to shrink it.
DO $$
DECLARE table_name text;
BEGIN
  FOREACH table_name IN ARRAY '{queues, shards, jobs, staged, parked}'::text[] LOOP
    EXECUTE format('ALTER TABLE %I SET (autovacuum_vacuum_scale_factor = 0,
      autovacuum_vacuum_threshold = 10000, vacuum_truncate = false)', table_name);
  END LOOP;
END $$;

-- The default compression costs more than all the rest of a job with a large payload.
DO $$
BEGIN
  ALTER TABLE jobs ALTER payload SET COMPRESSION lz4;
  ALTER TABLE staged ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN -- the server was built without it
END $$;

-- For manual queries. Later does not read it.
CREATE VIEW all_jobs AS
SELECT queue, lpad(to_hex(origin), 16, '0') || lpad(to_hex(id_seq), 16, '0') AS id, state, key, token,
  to_timestamp(pushed / 1e9) AS pushed, to_timestamp(ended / 1e9) AS ended, attempts, failures,
  encode(payload, 'escape') AS payload
FROM (
  SELECT queue, id_seq, origin, 'pending' AS state, key, token, pushed, NULL::bigint AS ended,
    coalesce(attempts, 0) AS attempts, failures, payload FROM jobs LEFT JOIN parked USING (queue, shard, place)
  UNION ALL SELECT queue, id_seq, origin, 'pending', key, token, pushed, NULL, 0, NULL, payload FROM staged
  UNION ALL SELECT queue, id_seq, origin, state, key, token, pushed, ended, attempts, failures, payload FROM dead
  UNION ALL SELECT queue, id_seq, origin, state, key, token, pushed, ended, attempts, NULL, NULL FROM receipts
) AS everything;
