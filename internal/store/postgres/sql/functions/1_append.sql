-- Each store operation is one function, so no lock is held while the server waits for a client,
-- and plans are cached even behind a pooler.
--
-- A queue's tables alternate between empty and very large, so planner statistics are unreliable.
-- The functions allow only one plan: rows are looked up individually, in subqueries with a
-- LIMIT, and deleted by ctid.

-- newest returns a queue's row, or one of nulls.
CREATE FUNCTION newest(_queue text) RETURNS queues LANGUAGE plpgsql STABLE AS $$
DECLARE q queues;
BEGIN
  SELECT * INTO q FROM queues WHERE queue = _queue ORDER BY version DESC LIMIT 1;
  RETURN q;
END $$;

-- lock_queue locks a queue until the transaction ends, creates it if it is missing, and returns its row.
CREATE FUNCTION lock_queue(_queue text, _shards int) RETURNS queues LANGUAGE plpgsql AS $$
DECLARE q queues;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtextextended(_queue, 'queues'::regclass::oid::bigint));
  q := newest(_queue);
  IF q.queue IS NULL THEN
    INSERT INTO queues (queue, shards) VALUES (_queue, _shards) RETURNING * INTO q;
    INSERT INTO shards (queue, shard) SELECT _queue, generate_series(0, _shards - 1);
    INSERT INTO controls (queue) VALUES (_queue);
    INSERT INTO leases (queue, shard) SELECT _queue, generate_series(0, _shards - 1);
  END IF;
  RETURN q;
END $$;

CREATE FUNCTION save_queue(q queues) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE queues SET version = q.version + 1, spread = q.spread, last = q.last, swept = q.swept,
    forgotten = q.forgotten, pending = q.pending, dead = q.dead, bytes = q.bytes
  WHERE queue = q.queue AND version = q.version;
END $$;

CREATE FUNCTION shard_of(_key text, _hash int, _spread bool, _shards int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _key = '' AND NOT _spread THEN 0 ELSE _hash % _shards END;

-- unswept returns the staged jobs that were not visible in the snapshot _swept. It scans neither
-- swept rows that await vacuum nor the rows of open transactions.
CREATE FUNCTION unswept(_queue text, _swept pg_snapshot) RETURNS TABLE (tid tid, turn bigint, size int) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT ctid, turn, size FROM staged WHERE queue = _queue AND xid >= coalesce(pg_snapshot_xmax(_swept), '0')
  UNION ALL
  SELECT s.* FROM pg_snapshot_xip(_swept) AS open,
    LATERAL (SELECT ctid, turn, size FROM staged WHERE queue = _queue AND xid = open OFFSET 0) AS s
  WHERE pg_visible_in_snapshot(open, pg_current_snapshot());
END;

-- sweep moves committed jobs from staged to the inbox, in push order, and sets a bit in
-- "reached" for each shard that gets one. It sets "behind" if jobs remain beyond _max_jobs or
-- _max_bytes.
CREATE FUNCTION sweep(INOUT q queues, OUT reached bigint, OUT behind bool) LANGUAGE plpgsql AS $$
DECLARE
  _max_jobs CONSTANT int := 20000;
  _max_bytes CONSTANT int := 32 << 20;
  _tids tid[];
  _bytes bigint;
  _snapshot pg_snapshot;
BEGIN
  reached := 0;
  behind := false;
  IF pg_snapshot_xmax(q.swept) > pg_snapshot_xmax(pg_current_snapshot()) THEN
    q.swept := NULL; -- it is from another cluster
  END IF;
  SELECT pg_current_snapshot() INTO _snapshot WHERE NOT EXISTS (SELECT FROM unswept(q.queue, q.swept));
  IF FOUND THEN
    q.swept := _snapshot;
    RETURN;
  END IF;

  SELECT array_agg(tid) FILTER (WHERE fits), sum(size) FILTER (WHERE fits), NOT bool_and(fits), pg_current_snapshot()
  INTO _tids, _bytes, behind, _snapshot
  FROM (
    SELECT tid, size, count(*) OVER running_total <= _max_jobs AND sum(size) OVER running_total - size < _max_bytes AS fits
    FROM (SELECT * FROM unswept(q.queue, q.swept) ORDER BY turn LIMIT _max_jobs + 1) AS earliest
    WINDOW running_total AS (ORDER BY turn ROWS UNBOUNDED PRECEDING)) AS page;
  IF NOT behind THEN
    q.swept := _snapshot;
  END IF;
  WITH moved AS (DELETE FROM staged WHERE ctid = ANY (_tids) RETURNING *),
    numbered AS (SELECT q.last + row_number() OVER (ORDER BY turn) AS place, * FROM moved),
    added AS (
      INSERT INTO jobs SELECT place, place, id_seq, origin, pushed, delay, ttl, shard_of(key, hash, q.spread, q.shards),
        size, queue, key, target, token, trace, payload FROM numbered RETURNING shard)
  SELECT bit_or(1::bigint << shard) INTO reached FROM added;
  q.last := q.last + cardinality(_tids);
  q.pending := q.pending + cardinality(_tids);
  q.bytes := q.bytes + _bytes;
END $$;

-- read_admission_state returns the admission state as JSON: the queue's usage, its retention cutoff, and the
-- records of _tokens.
CREATE FUNCTION read_admission_state(_queue text, _tokens text[], OUT state_json text) LANGUAGE plpgsql STABLE {{settings}} AS $$
DECLARE q queues := newest(_queue);
BEGIN
  SELECT json_build_object(
    'Pending', coalesce(q.pending, 0) + sum(pending),
    'Dead', coalesce(q.dead, 0) + sum(dead),
    'Bytes', coalesce(q.bytes, 0) + sum(bytes),
    'Forgotten', coalesce(q.forgotten, 0),
    'Holders', (
      SELECT json_agg(h) FROM unnest(_tokens) AS requested, LATERAL (
        SELECT token, origin, id_seq AS seq, encode(fingerprint, 'hex') AS fingerprint
        FROM tokens WHERE queue = _queue AND token = requested LIMIT 1) AS h))
  INTO state_json
  FROM (
    SELECT count(*) AS pending, 0 AS dead, coalesce(sum(size), 0) AS bytes FROM unswept(_queue, q.swept)
    UNION ALL
    SELECT s.* FROM generate_series(0, q.shards - 1) AS n, LATERAL (
      SELECT pending, dead, bytes FROM shards WHERE queue = _queue AND shard = n ORDER BY version DESC LIMIT 1) AS s
  ) AS parts;
END $$;

-- read_target_usage returns the usage of each of _targets, as a JSON object. It counts at most
-- _max_jobs jobs of a target, or all if that is null.
CREATE FUNCTION read_target_usage(_queue text, _targets text[], _max_jobs bigint) RETURNS text LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN (
    WITH staged_jobs AS MATERIALIZED (
      SELECT target, size FROM staged WHERE ctid = ANY (ARRAY(SELECT tid FROM unswept(_queue, (newest(_queue)).swept))))
    SELECT json_object_agg(requested, (
      SELECT json_build_object('Pending', count(*), 'Bytes', coalesce(sum(size), 0)) FROM (
        SELECT size FROM jobs WHERE queue = _queue AND target <> '' AND target COLLATE "C" = requested
        UNION ALL
        SELECT size FROM staged_jobs WHERE target = requested
        LIMIT _max_jobs) AS counted))
    FROM unnest(_targets) AS requested);
END $$;

-- take_tokens inserts all the tokens, or none if one already exists.
CREATE FUNCTION take_tokens(_queue text, _origin bigint, _id_seq bigint[], _token text[], _fingerprint bytea[])
RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
  _token_count int := cardinality(array_remove(_token, ''));
  _inserted_tids tid[];
BEGIN
  WITH inserted AS (
    INSERT INTO tokens SELECT id_seq, _origin, _queue, token, fingerprint
    FROM unnest(_id_seq, _token, _fingerprint) AS t (id_seq, token, fingerprint)
    WHERE token <> '' ORDER BY token -- so that two pushes cannot deadlock
    ON CONFLICT DO NOTHING RETURNING ctid)
  SELECT array_agg(ctid) INTO _inserted_tids FROM inserted;
  IF cardinality(_inserted_tids) = _token_count THEN
    RETURN true;
  END IF;
  DELETE FROM tokens WHERE ctid = ANY (_inserted_tids);
  RETURN false;
END $$;

-- pushes converts column arrays to rows. A column that no job uses may be null. _payloads is the
-- concatenated payloads, with offsets in _bounds, which saves copies. In FROM, unnest would
-- first materialize each column.
CREATE FUNCTION pushes(_id_seq bigint[], _pushed bigint[], _delay bigint[], _ttl bigint[], _hash int[], _size int[],
  _key text[], _target text[], _token text[], _trace text[], _bounds int[], _payloads bytea)
RETURNS TABLE (n int, id_seq bigint, pushed bigint, delay bigint, ttl bigint, hash int, size int,
  key text, target text, token text, trace text, payload bytea) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  SELECT n, id_seq, pushed, coalesce(delay, 0), coalesce(ttl, 0), hash, size,
    coalesce(key, ''), coalesce(target, ''), coalesce(token, ''), coalesce(trace, ''),
    substr(_payloads, _bounds[n] + 1, _bounds[n + 1] - _bounds[n])
  FROM (
    SELECT generate_series(1, cardinality(_id_seq)), unnest(_id_seq), unnest(_pushed), unnest(_delay), unnest(_ttl),
      unnest(_hash), unnest(_size), unnest(_key), unnest(_target), unnest(_token), unnest(_trace)
  ) AS j (n, id_seq, pushed, delay, ttl, hash, size, key, target, token, trace);
END;

-- append_jobs inserts jobs into the inbox, after sweeping the committed staged jobs. Swept jobs get
-- sequence numbers above "before", and the new jobs above "after". It stores no new job, and
-- sets "again", if a token exists or the sweep is incomplete. _lock_timeout is the lock timeout for
-- a token that an open transaction has inserted.
CREATE FUNCTION append_jobs(_shards int, _lock_timeout text, _queue text, _origin bigint, _id_seq bigint[],
  _pushed bigint[], _delay bigint[], _ttl bigint[], _hash int[], _size int[],
  _key text[], _target text[], _token text[], _fingerprint bytea[], _trace text[], _bounds int[], _payloads bytea,
  OUT before bigint, OUT after bigint, OUT reached bigint, OUT shard_of_job int[], OUT again bool)
LANGUAGE plpgsql {{settings}} SET lock_timeout = 0 AS $$
DECLARE
  q queues;
  _swept record;
  _bytes bigint;
BEGIN
  before := 0; after := 0; reached := 0; again := true;
  IF _token IS NOT NULL THEN
    PERFORM set_config('lock_timeout', _lock_timeout, true);
    IF NOT take_tokens(_queue, _origin, _id_seq, _token, _fingerprint) THEN
      RETURN;
    END IF;
    PERFORM set_config('lock_timeout', '0', true);
  END IF;

  q := lock_queue(_queue, _shards);
  before := q.last;
  _swept := sweep(q);
  q := _swept.q;
  after := q.last; reached := _swept.reached; again := _swept.behind;
  IF again OR _id_seq = '{}' THEN
    DELETE FROM tokens WHERE queue = _queue AND token = ANY (_token);
    PERFORM save_queue(q);
    RETURN;
  END IF;
  WITH added AS (
    INSERT INTO jobs SELECT after + n, after + n, id_seq, _origin, pushed, delay, ttl,
      shard_of(key, hash, q.spread, q.shards), size, _queue, key, target, token, trace, payload
    FROM pushes(_id_seq, _pushed, _delay, _ttl, _hash, _size, _key, _target, _token, _trace, _bounds, _payloads)
    RETURNING shard, size)
  SELECT array_agg(shard), coalesce(sum(size), 0) INTO shard_of_job, _bytes FROM added;
  q.last := q.last + cardinality(_id_seq);
  q.pending := q.pending + cardinality(_id_seq);
  q.bytes := q.bytes + _bytes;
  PERFORM save_queue(q);
END $$;

-- stage_jobs is append_jobs for a user's transaction. It returns the transaction ID, or '' if a token exists.
CREATE FUNCTION stage_jobs(_queue text, _origin bigint, _id_seq bigint[],
  _pushed bigint[], _delay bigint[], _ttl bigint[], _hash int[], _size int[],
  _key text[], _target text[], _token text[], _fingerprint bytea[], _trace text[], _bounds int[], _payloads bytea)
RETURNS text LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  IF _token IS NOT NULL AND NOT take_tokens(_queue, _origin, _id_seq, _token, _fingerprint) THEN
    RETURN '';
  END IF;
  INSERT INTO staged (queue, origin, id_seq, pushed, delay, ttl, hash, size, key, target, token, trace, payload)
  SELECT _queue, _origin, id_seq, pushed, delay, ttl, hash, size, key, target, token, trace, payload
  FROM pushes(_id_seq, _pushed, _delay, _ttl, _hash, _size, _key, _target, _token, _trace, _bounds, _payloads);
  RETURN pg_current_xact_id();
END $$;
