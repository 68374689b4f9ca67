-- A job as the owner reads it. An index's first job beyond the budget has taken = false and no payload.
CREATE TYPE entry_row AS (
  place bigint, id_seq bigint, origin bigint, pushed bigint, delay bigint, ttl bigint,
  key text, target text, token text, trace text, payload bytea, attempts int, failures text,
  metadata text, reason text, lined bool, due bigint, size int, scan_index int, taken bool
);

-- expect_server prevents an owner from reading a replica or a newly promoted primary. Either may
-- lack jobs, which the owner would treat as completed.
CREATE FUNCTION expect_server(_started timestamptz) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF _started <> pg_postmaster_start_time() THEN
    RAISE 'the server has restarted, or this connection leads to another' USING ERRCODE = 'read_only_sql_transaction';
  END IF;
END $$;

CREATE FUNCTION scan_inbox(_queue text, _shard int, _after bigint, _jobs int, _bytes bigint, _parked bool, _lined bool)
RETURNS SETOF entry_row LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  SELECT place, id_seq, origin, pushed, delay, ttl, key COLLATE "default", target, token COLLATE "default", trace, payload,
    0, NULL::text, NULL::text, '',
    _lined AND (
      SELECT true FROM parked AS p WHERE p.queue = _queue AND p.shard = _shard AND p.line = j.key
      ORDER BY p.place + 0 DESC LIMIT 1) IS NOT NULL,
    0::bigint, size, 0, true
  FROM (
    SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS preceding_bytes FROM (
      SELECT * FROM jobs WHERE queue = _queue AND shard = _shard AND place > _after
        AND NOT (_parked AND EXISTS (
          SELECT FROM parked AS p WHERE p.queue = _queue AND p.shard = _shard AND p.place = jobs.place OFFSET 0))
      ORDER BY place LIMIT _jobs) AS page
  ) AS j
  WHERE preceding_bytes < _bytes;
END $$;

-- scan_indexes performs one scan for each element of its arrays. The scans consume _bytes in order.
-- _excluded is the concatenation of their excluded jobs, with offsets in _excluded_bounds.
CREATE FUNCTION scan_indexes(_queue text, _shard int, _list text[], _from bigint[], _until bigint[], _backward bool[],
  _jobs int[], _excluded bigint[], _excluded_bounds int[], _bytes bigint)
RETURNS SETOF entry_row LANGUAGE plpgsql STABLE {{settings}} AS $$
DECLARE
  e entry_row;
  _skip bigint[];
  _remaining_jobs bigint;
BEGIN
  FOR n IN 1 .. cardinality(_list) LOOP
    _skip := _excluded[_excluded_bounds[n] + 1 : _excluded_bounds[n + 1]];
    _remaining_jobs := CASE WHEN _bytes > 0 THEN _jobs[n] ELSE 0 END;
    FOR e IN
      SELECT p.place, id_seq, origin, pushed, delay, ttl, key, target, token, trace, payload,
        attempts, failures, metadata, reason, line IS NOT NULL, due, size, n - 1, true
      FROM (
        (SELECT * FROM parked WHERE NOT _backward[n] AND queue = _queue AND shard = _shard AND list = _list[n]
          AND due >= _from[n] AND due <= _until[n] AND place <> ALL (_skip) ORDER BY due, place LIMIT _remaining_jobs + 1)
        UNION ALL
        (SELECT * FROM parked WHERE NOT _backward[n] AND queue = _queue AND shard = _shard AND list = _list[n]
          AND due >= _from[n] AND due > _until[n] AND place <> ALL (_skip) ORDER BY due, place LIMIT 1)
        UNION ALL
        (SELECT * FROM parked WHERE _backward[n] AND queue = _queue AND shard = _shard AND list = _list[n]
          AND due <= _until[n] AND place <> ALL (_skip) ORDER BY due DESC, place DESC LIMIT _remaining_jobs)
      ) AS p, LATERAL (SELECT * FROM jobs WHERE queue = _queue AND shard = _shard AND place = p.place LIMIT 1) AS j
    LOOP
      IF e.due > _until[n] OR _remaining_jobs <= 0 OR _bytes <= 0 THEN
        e.taken := false;
        e.payload := NULL;
        RETURN NEXT e;
        EXIT;
      END IF;
      _remaining_jobs := _remaining_jobs - 1;
      _bytes := _bytes - e.size;
      RETURN NEXT e;
    END LOOP;
  END LOOP;
END $$;

-- read_expiring returns the first _max_jobs jobs whose TTL ended by _expired_by, and then the next
-- job to expire. It leaves out the jobs in _running.
CREATE FUNCTION read_expiring(_queue text, _shard int, _expired_by bigint, _running bigint[], _max_jobs int)
RETURNS TABLE (job_place bigint, expires_at bigint) LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  WITH expiring AS NOT MATERIALIZED ( -- matches the index jobs_expiries
    SELECT place, pushed + least(ttl, 9223372036854775807 - greatest(pushed, 0)) AS expires FROM jobs
    WHERE queue = _queue AND shard = _shard AND ttl > 0 AND place <> ALL (_running))
  (SELECT * FROM expiring WHERE expires <= _expired_by ORDER BY expires, place LIMIT _max_jobs)
  UNION ALL
  (SELECT * FROM expiring WHERE expires > _expired_by ORDER BY expires, place LIMIT 1);
END $$;

CREATE FUNCTION unpark(_queue text, _shard int, _places bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM parked WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM parked WHERE queue = _queue AND shard = _shard AND place = requested) FROM unnest(_places) AS requested));
END $$;

-- commit_batch stores an owner's commit batch. It returns false if the fencing token _epoch is
-- stale. All the jobs from _run_first to _run_last are done at their first attempt.
CREATE FUNCTION commit_batch(_queue text, _shard int, _epoch bigint, _version bigint,
  _floor bigint, _clock bigint, _now bigint, _parked bigint, _lined bigint, _dead int, _freed bigint,
  _park bigint[], _park_line text[], _park_list text[], _park_due bigint[], _park_attempts int[], _park_failures text[],
  _park_reason text[], _park_metadata text[], _requeue bigint[], _unpark bigint[],
  _run_first bigint, _run_last bigint, _run_jobs int,
  _end bigint[], _end_state text[], _end_attempts int[], _end_failures text[],
  _advance bigint[], _advance_line text[], _due_list text)
RETURNS bool LANGUAGE plpgsql {{settings}} AS $$
DECLARE
  q queues;
  _completed_count int := _run_jobs + coalesce(cardinality(_end), 0);
BEGIN
  -- Fencing check: reject a former owner's commit. Each claim increments the fencing token,
  -- leases.epoch. FOR SHARE prevents a takeover between this check and the commit.
  PERFORM FROM leases WHERE queue = _queue AND shard = _shard AND epoch = _epoch
    AND (SELECT server FROM members WHERE member = leases.member) = pg_postmaster_start_time() FOR SHARE;
  IF NOT FOUND THEN
    RETURN false;
  END IF;
  UPDATE shards SET version = _version, floor = _floor, clock = _clock, parked = _parked, lined = _lined,
    pending = pending - _completed_count, dead = dead + _dead, done = done + _completed_count - _dead,
    bytes = bytes - _freed
  WHERE queue = _queue AND shard = _shard AND version = _version - 1;
  IF NOT FOUND THEN
    RETURN true; -- a retry of a batch that is already committed
  END IF;

  IF _park <> '{}' THEN
    INSERT INTO parked SELECT place, due, _shard, attempts, _queue, line, list, failures, reason, metadata
    FROM unnest(_park, _park_line, _park_list, _park_due, _park_attempts, _park_failures, _park_reason, _park_metadata)
      AS p (place, line, list, due, attempts, failures, reason, metadata)
    ON CONFLICT (queue, shard, place) DO UPDATE
    SET line = excluded.line, list = excluded.list, due = excluded.due, attempts = excluded.attempts, failures = excluded.failures,
      reason = excluded.reason, metadata = excluded.metadata;
  END IF;
  IF _unpark <> '{}' THEN
    PERFORM unpark(_queue, _shard, _unpark);
  END IF;

  IF _run_jobs > 0 THEN
    WITH completed AS (
      DELETE FROM jobs WHERE queue = _queue AND shard = _shard AND place BETWEEN _run_first AND _run_last
      RETURNING id_seq, origin, pushed, key, token)
    INSERT INTO receipts SELECT id_seq, origin, pushed, _now, 1, _queue, 'done', key, token FROM completed;
  END IF;
  IF _end <> '{}' THEN
    WITH completed AS (
      SELECT e.*, j.* FROM unnest(_end, _end_state, _end_attempts, _end_failures) AS e (place, state, attempts, failures),
        LATERAL (
          SELECT ctid AS tid, first_place, id_seq, origin, pushed, delay, ttl, size, key, target, token, trace,
            CASE WHEN e.state <> 'done' THEN payload END AS payload
          FROM jobs WHERE queue = _queue AND shard = _shard AND place = e.place LIMIT 1) AS j
    ), new_receipts AS (
      INSERT INTO receipts SELECT id_seq, origin, pushed, _now, attempts, _queue, state, key, token FROM completed WHERE state = 'done'
    ), dead_letters AS (
      INSERT INTO dead SELECT first_place, id_seq, origin, pushed, delay, ttl, _now, _shard, size, attempts,
        _queue, state, key, target, token, failures, trace, payload FROM completed WHERE _dead > 0 AND state <> 'done'
    )
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(SELECT tid FROM completed));
  END IF;

  IF _advance <> '{}' THEN
    UPDATE parked SET list = _due_list, due = _clock WHERE ctid = ANY (ARRAY(
      SELECT (
        SELECT ctid FROM parked WHERE queue = _queue AND shard = _shard AND line = a.line AND place + 0 > a.place
        ORDER BY place + 0 LIMIT 1)
      FROM unnest(_advance, _advance_line) AS a (place, line)));
  END IF;

  IF _requeue <> '{}' THEN
    q := (sweep(lock_queue(_queue, NULL))).q;
    FOR n IN 1 .. cardinality(_requeue) LOOP
      q.last := q.last + 1;
      UPDATE jobs SET place = q.last, delay = 0 WHERE queue = _queue AND shard = _shard AND place = _requeue[n];
    END LOOP;
    PERFORM save_queue(q);
  END IF;
  RETURN true;
END $$;

CREATE FUNCTION last_place(_queue text) RETURNS bigint LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN coalesce((newest(_queue)).last, 0);
END $$;
