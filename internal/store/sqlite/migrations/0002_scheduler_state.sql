-- Rescue needs the root pages and the leading columns of format 1's tables, so this script drops
-- no table or index, and only appends columns.

-- See the view jobs, at the end.
ALTER TABLE jobs RENAME TO pending_jobs;

CREATE INDEX jobs_expiring ON pending_jobs (seq >> 47, pushed + ttl) WHERE ttl > 0;

ALTER TABLE orders ADD COLUMN detail TEXT;

-- The default saves rewriting the rows of the jobs that wait behind the head of a key queue.
ALTER TABLE parked ADD COLUMN reason TEXT DEFAULT 'key';
ALTER TABLE parked ADD COLUMN metadata TEXT;

-- Format 1 kept the crash count in the last failure, as "marks". The job was held if that failure's
-- "held_until" equaled its due time. Only a held job keeps the failure.
UPDATE parked SET metadata = json_object('crashes', failures ->> '$[#-1].marks')
WHERE failures IS NOT NULL AND CASE WHEN json_valid(failures) THEN failures ->> '$[#-1].marks' END > 0;

UPDATE parked SET reason = 'held', due = 9223372036854775805, -- store.Held
  failures = json_remove(failures, '$[#-1].marks', '$[#-1].held_until')
WHERE failures IS NOT NULL AND CASE WHEN metadata IS NOT NULL THEN failures ->> '$[#-1].held_until' END = due;

UPDATE parked SET failures = nullif(json_remove(failures, '$[#-1]'), '[]')
WHERE failures IS NOT NULL AND metadata IS NOT NULL AND reason != 'held';

UPDATE parked NOT INDEXED SET reason = CASE
    WHEN list GLOB 'target:*' THEN 'target'
    WHEN failures IS NOT NULL THEN 'retry'
    WHEN (SELECT delay FROM pending_jobs WHERE seq = parked.seq) > 0 THEN 'delay'
    ELSE 'key'
  END
WHERE list IS NOT NULL AND reason != 'held';

-- The pending jobs of each named target that has any. Like the counters in queues, these exclude
-- the jobs after last_seq.
CREATE TABLE target_usage (
  queue   INTEGER,
  target  TEXT,
  pending INTEGER,
  bytes   INTEGER,
  PRIMARY KEY (queue, target)
) WITHOUT ROWID;

-- An upsert for each job, because GROUP BY would sort all jobs in memory. 256 is the overhead in store.Job.Size.
INSERT INTO target_usage (queue, target, pending, bytes)
SELECT id, target, 1, coalesce(octet_length(payload), 0) + coalesce(octet_length(key), 0) + octet_length(target) + coalesce(octet_length(token), 0) + 256
FROM queues CROSS JOIN pending_jobs ON seq > id << 47 AND seq <= last_seq WHERE target IS NOT NULL
ON CONFLICT DO UPDATE SET pending = pending + 1, bytes = bytes + excluded.bytes;

-- The records that an owner of a queue leaves to the next.
CREATE TABLE states (
  queue   INTEGER,
  name    TEXT,
  value   TEXT,
  expires INTEGER,
  PRIMARY KEY (queue, name)
) WITHOUT ROWID;
CREATE INDEX states_expiring ON states (queue, expires);

-- A format 1 process that has the store open never reads the version again. But each of its writes
-- and polls reads jobs, and now fails with an error that quotes the name of this missing table.
-- SQLite renames nothing while a view is invalid, so a later migration may have to drop it first.
CREATE VIEW jobs AS SELECT * FROM "[a newer Later upgraded this store to format 2: stop this process and upgrade it]";
