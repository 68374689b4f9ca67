CREATE FUNCTION resolve_dead_jobs(_shards int, _queue text, _replay bool, _now bigint, _origin bigint[], _id_seq bigint[],
  OUT resolved int, OUT last_place bigint)
LANGUAGE plpgsql {{settings}} AS $$
DECLARE
  q queues := (sweep(lock_queue(_queue, _shards))).q;
  d dead;
BEGIN
  resolved := 0;
  FOR n IN 1 .. cardinality(_id_seq) LOOP
    DELETE FROM dead WHERE id_seq = _id_seq[n] AND origin = _origin[n] AND queue || '' = _queue RETURNING * INTO d;
    CONTINUE WHEN NOT FOUND;
    resolved := resolved + 1;
    q.dead := q.dead - 1;
    IF _replay THEN
      q.last := q.last + 1;
      q.pending := q.pending + 1;
      INSERT INTO jobs VALUES (q.last, d.first_place, d.id_seq, d.origin, d.pushed, 0, 0,
        CASE WHEN d.key = '' AND NOT q.spread THEN 0 ELSE d.shard END, d.size, _queue, d.key, d.target, d.token, d.trace, d.payload);
    ELSE
      q.bytes := q.bytes - d.size;
      INSERT INTO receipts VALUES (d.id_seq, d.origin, d.pushed, _now, d.attempts, _queue, d.state, d.key, d.token);
    END IF;
  END LOOP;
  PERFORM save_queue(q);
  last_place := q.last;
END $$;

-- delete_receipts applies retention to one page of receipts after _after: it deletes those completed
-- before _cutoff, and their tokens. It returns the next _after, or null on the last page.
CREATE FUNCTION delete_receipts(_queue text, _cutoff bigint, _after bigint) RETURNS bigint LANGUAGE plpgsql {{settings}} AS $$
DECLARE
  _page_size CONSTANT int := 2000;
  q queues;
  _next_after bigint;
  _latest_completion bigint;
BEGIN
  WITH page AS (
    SELECT ctid AS tid, id_seq, ended FROM receipts
    WHERE queue = _queue AND id_seq > _after AND id_seq <= _cutoff / 1000 ORDER BY id_seq LIMIT _page_size
  ), deleted AS (
    DELETE FROM receipts WHERE ctid = ANY (ARRAY(SELECT tid FROM page WHERE ended < _cutoff)) RETURNING ended, token
  ), deleted_tokens AS (
    DELETE FROM tokens WHERE ctid = ANY (ARRAY(
      SELECT (SELECT ctid FROM tokens WHERE queue = _queue AND token = deleted.token) FROM deleted WHERE token <> ''))
  )
  SELECT (SELECT max(id_seq) FROM page HAVING count(*) = _page_size), (SELECT max(ended) FROM deleted) INTO _next_after, _latest_completion;
  IF _latest_completion IS NOT NULL THEN
    q := lock_queue(_queue, NULL);
    q.forgotten := greatest(q.forgotten, _latest_completion);
    PERFORM save_queue(q);
  END IF;
  RETURN _next_after;
END $$;
