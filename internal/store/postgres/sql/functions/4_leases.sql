-- mark_write marks a transaction as one of Later's own, and makes it durable.
CREATE FUNCTION mark_write() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(1818326117, 0); -- "late" in ASCII
  IF current_setting('synchronous_commit') = 'off' THEN
    PERFORM set_config('synchronous_commit', 'on', true);
  END IF;
END $$;

-- evict terminates the marked transactions whose client has stalled. Each is sent in one batch,
-- but a machine can fail during the send. No server timeout applies then, and the locks would be
-- held until TCP detects the failure.
CREATE FUNCTION evict() RETURNS void LANGUAGE plpgsql AS $$
DECLARE _pid int;
BEGIN
  FOR _pid IN
    SELECT pid FROM pg_stat_get_activity(NULL)
    WHERE backend_xid IS NOT NULL AND wait_event_type = 'Client' AND query_start < clock_timestamp() - interval '3 s'
  LOOP
    PERFORM pg_terminate_backend(pid) FROM pg_locks
    WHERE pid = _pid AND locktype = 'advisory' AND (classid, objid, objsubid) = (1818326117, 0, 2);
  END LOOP;
EXCEPTION WHEN insufficient_privilege THEN -- left to a process that connects as that session's user
END $$;

-- register_member registers _member, replacing the same process's expired member _former. It returns the
-- server's start time.
CREATE FUNCTION register_member(_member bigint, _former bigint, _lease interval) RETURNS timestamptz LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  PERFORM evict();
  DELETE FROM handlers WHERE member = _former;
  DELETE FROM members WHERE member IN (SELECT member FROM members WHERE expires < clock_timestamp() FOR UPDATE SKIP LOCKED);
  INSERT INTO members (member, expires) VALUES (_member, clock_timestamp() + _lease);
  RETURN pg_postmaster_start_time();
END $$;

CREATE FUNCTION register_handler(_member bigint, _queue text, _shards int, _profile text, _ordered bool, _exclusive bool)
RETURNS void LANGUAGE plpgsql {{settings}} AS $$
DECLARE q queues := lock_queue(_queue, _shards);
BEGIN
  -- Sweep everything once: in a restored dump, transaction IDs have started over.
  q.swept := NULL;
  q.spread := NOT _ordered;
  PERFORM save_queue((sweep(q)).q);
  UPDATE controls SET profile = _profile WHERE queue = _queue AND profile <> _profile;
  INSERT INTO handlers (queue, member, exclusive) VALUES (_queue, _member, _exclusive)
  ON CONFLICT (queue, member) DO UPDATE SET exclusive = _exclusive;
END $$;

CREATE FUNCTION is_alive(_member bigint) RETURNS bool LANGUAGE sql
RETURN EXISTS (SELECT FROM members WHERE member = _member AND expires > clock_timestamp());

-- refresh_member renews _member's lease, unless _lease is null, and returns the status of _queues. It
-- returns no rows if the member has expired. It notifies the channel _echo, unless that is
-- empty, so that the member can verify that notifications arrive.
CREATE FUNCTION refresh_member(_member bigint, _lease interval, _echo text, _queues text[])
RETURNS TABLE (queue_name text, last_place bigint, has_staged bool, shard_count int, rivals bigint[], is_exclusive bool, free int[],
  summons_so_far bigint)
LANGUAGE plpgsql {{settings}} AS $$
DECLARE
  _live_members bigint[] := ARRAY(SELECT member FROM members WHERE expires > clock_timestamp());
BEGIN
  IF _member <> ALL (_live_members) OR (SELECT server FROM members WHERE member = _member) <> pg_postmaster_start_time() THEN
    RETURN;
  END IF;
  IF _lease IS NOT NULL THEN
    UPDATE members SET expires = clock_timestamp() + _lease WHERE member = _member;
    PERFORM evict();
  END IF;
  IF _echo <> '' AND pg_notification_queue_usage() < 0.9 THEN -- a full notification queue would fail the renewal
    PERFORM pg_notify(_echo, '');
  END IF;
  RETURN QUERY
  SELECT name, q.last,
    EXISTS (SELECT FROM unswept(name, q.swept)) OR (pg_snapshot_xmax(q.swept) > pg_snapshot_xmax(pg_current_snapshot())) IS TRUE,
    q.shards, h.member_ids, coalesce(h.exclusive, false),
    ARRAY(SELECT shard FROM leases WHERE queue = name AND (member IS NULL OR member <> ALL (_live_members)) ORDER BY shard),
    (SELECT summons FROM controls WHERE queue = name)
  FROM unnest(_queues) AS name,
    LATERAL (SELECT * FROM queues WHERE queue = name ORDER BY version DESC LIMIT 1) AS q,
    LATERAL (
      SELECT array_agg(member ORDER BY joined, member) AS member_ids, bool_or(exclusive) AS exclusive
      FROM handlers WHERE queue = name AND member = ANY (_live_members)) AS h;
END $$;

-- claim_shards leases up to _max_count of the shards in _candidates that are still free, and increments their fencing tokens.
CREATE FUNCTION claim_shards(_member bigint, _queue text, _candidates int[], _max_count int)
RETURNS TABLE (shard_number int, lease_epoch bigint, shard_version bigint, shard_floor bigint, shard_clock bigint,
  parked_jobs bigint, lined_jobs bigint, last_place bigint, crashed bool, reported bool, lists text[],
  state_names text[], state_values text[], state_expiries bigint[])
LANGUAGE plpgsql {{settings}} AS $$
DECLARE l leases;
BEGIN
  FOR l IN
    SELECT * FROM leases WHERE queue = _queue AND shard = ANY (_candidates) AND NOT is_alive(member)
    ORDER BY shard LIMIT _max_count FOR UPDATE SKIP LOCKED
  LOOP
    UPDATE leases SET member = _member, epoch = epoch + 1 WHERE queue = _queue AND shard = l.shard;
    -- A new statement, whose snapshot includes the previous owner's last commit.
    RETURN QUERY
    SELECT l.shard, l.epoch + 1, version, floor, clock, parked, lined, (newest(_queue)).last, l.member IS NOT NULL, l.report IS NOT NULL, ARRAY(
      WITH RECURSIVE names (list) AS ( -- one lookup for each index, regardless of its length
        SELECT ''::text COLLATE "C"
        UNION ALL
        SELECT (SELECT p.list FROM parked AS p WHERE p.queue = _queue AND p.shard = l.shard AND p.list > names.list ORDER BY p.list LIMIT 1)
        FROM names WHERE list IS NOT NULL)
      SELECT list COLLATE "default" FROM names WHERE list <> ''), state_columns.*
    FROM (SELECT * FROM shards WHERE queue = _queue AND shard = l.shard ORDER BY version DESC LIMIT 1) AS newest_row,
      (SELECT array_agg(name COLLATE "default"), array_agg(value), array_agg(expires)
        FROM states WHERE queue = _queue AND shard = l.shard) AS state_columns;
  END LOOP;
END $$;

CREATE FUNCTION release(_queue text, _shard int, _epoch bigint) RETURNS void LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  UPDATE leases SET member = NULL WHERE queue = _queue AND shard = _shard AND epoch = _epoch;
END $$;

CREATE FUNCTION resign(_member bigint, _queue text) RETURNS void LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  DELETE FROM handlers WHERE queue = _queue AND member = _member;
END $$;

CREATE FUNCTION leave(_member bigint) RETURNS void LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  DELETE FROM members WHERE member = _member;
END $$;
