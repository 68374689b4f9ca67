-- submit_command stores a command. It returns nulls if its job is not pending.
CREATE FUNCTION submit_command(_shards int, _queue text, _verb text, _origin bigint, _id_seq bigint, _detail text,
  OUT summons_so_far bigint, OUT last_place bigint)
LANGUAGE plpgsql {{settings}} AS $$
DECLARE q queues := (sweep(lock_queue(_queue, _shards))).q;
BEGIN
  PERFORM save_queue(q);
  IF _verb NOT IN ('pause', 'resume') THEN
    INSERT INTO orders (queue, shard, verb, origin, id_seq, detail)
    SELECT _queue, shard, _verb, _origin, _id_seq, _detail FROM locate(_queue, _origin, _id_seq);
    IF NOT FOUND THEN
      RETURN;
    END IF;
  END IF;
  UPDATE controls SET summons = summons + 1, paused = CASE _verb WHEN 'pause' THEN true WHEN 'resume' THEN false ELSE paused END
  WHERE queue = _queue RETURNING summons, q.last INTO summons_so_far, last_place;
END $$;

CREATE FUNCTION is_paused(_queue text) RETURNS bool LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN (SELECT paused FROM controls WHERE queue = _queue);
END $$;

-- read_commands returns pending commands, each with its job's sequence number, or 0 if the job is
-- not in the shard.
CREATE FUNCTION read_commands(_queue text, _shard int, _max_count int)
RETURNS TABLE (order_number bigint, order_verb text, order_detail text, job_place bigint) LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  SELECT number, verb, detail, coalesce((SELECT j.place FROM locate(_queue, o.origin, o.id_seq) AS j WHERE j.shard = _shard), 0)
  FROM orders AS o WHERE queue = _queue AND shard = _shard ORDER BY number LIMIT _max_count;
END $$;

CREATE FUNCTION read_pending_jobs(_queue text, _shard int, _places bigint[])
RETURNS SETOF record_row LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY SELECT r.* FROM unnest(_places) AS requested, pending_record(_queue, _shard, requested, false, 0) AS r;
END $$;

-- commit_control_state deletes the applied commands, and stores _report and the state records. It
-- repeats the fencing check of commit_batch, which precedes it in the transaction and has locked the lease.
CREATE FUNCTION commit_control_state(_queue text, _shard int, _epoch bigint, _applied bigint[], _report text,
  _now bigint, _state_name text[], _state_value text[], _state_expires bigint[])
RETURNS void LANGUAGE plpgsql {{settings}} AS $$
BEGIN
  PERFORM FROM leases WHERE queue = _queue AND shard = _shard AND epoch = _epoch
    AND (SELECT server FROM members WHERE member = leases.member) = pg_postmaster_start_time();
  IF NOT FOUND THEN
    RETURN;
  END IF;
  DELETE FROM orders WHERE queue = _queue AND shard = _shard AND number = ANY (_applied);
  UPDATE leases SET report = nullif(_report, '') WHERE _report IS NOT NULL AND queue = _queue AND shard = _shard;
  IF _state_name <> '{}' THEN
    DELETE FROM states WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM states WHERE queue = _queue AND shard = _shard AND expires < _now ORDER BY expires));
    INSERT INTO states (queue, shard, name, value, expires)
    SELECT _queue, _shard, * FROM unnest(_state_name, _state_value, _state_expires)
    ON CONFLICT (queue, shard, name) DO UPDATE SET value = excluded.value, expires = excluded.expires;
  END IF;
END $$;

CREATE FUNCTION list_queues()
RETURNS TABLE (queue_name text, usage text, done_jobs bigint, is_paused bool, handler text,
  shard_count bigint, owned bigint, order_count bigint, reports text[])
LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  SELECT c.queue COLLATE "default", read_admission_state(c.queue, NULL), l.done::bigint, c.paused, c.profile,
    l.shards, l.owned, (SELECT count(*) FROM orders WHERE queue = c.queue), l.reports
  FROM controls AS c, LATERAL (
    SELECT count(*) AS shards, count(*) FILTER (WHERE is_alive(member)) AS owned, array_remove(array_agg(report), NULL) AS reports,
      sum((SELECT done FROM shards AS s WHERE s.queue = c.queue AND s.shard = leases.shard ORDER BY version DESC LIMIT 1)) AS done
    FROM leases WHERE queue = c.queue) AS l
  ORDER BY c.queue;
END $$;
