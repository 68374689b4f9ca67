-- What the store reads of a job or its receipt.
CREATE TYPE record_row AS (
  place bigint, id_seq bigint, origin bigint, pushed bigint, delay bigint, ttl bigint,
  key text COLLATE "C", target text, token text COLLATE "C", trace text, payload bytea, attempts int, failures text,
  metadata text, reason text, state text, ended bigint, payload_bytes int, receipt bool,
  parked bool, lined bool, list text COLLATE "C", due bigint, behind int
);

-- pending_record counts up to _behind jobs behind the head of a key queue.
CREATE FUNCTION pending_record(_queue text, _shard int, _place bigint, _payload bool, _behind int)
RETURNS SETOF record_row LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT j.place, id_seq, origin, pushed, delay, ttl, key, target, token, trace, CASE WHEN _payload THEN payload END,
    coalesce(attempts, 0), failures, metadata, coalesce(reason, ''), 'pending', 0::bigint, coalesce(octet_length(payload), 0), false,
    p.place IS NOT NULL, line IS NOT NULL, coalesce(list, ''), coalesce(due, 0),
    CASE WHEN _behind > 0 AND line IS NOT NULL AND list IS NOT NULL THEN (
      SELECT count(*)::int FROM (
        SELECT FROM parked AS b WHERE b.queue = _queue AND b.shard = _shard AND b.line = p.line AND b.place + 0 > _place
        ORDER BY b.place + 0 LIMIT _behind) AS rest)
    ELSE 0 END
  FROM (SELECT * FROM jobs WHERE queue = _queue AND shard = _shard AND place = _place LIMIT 1) AS j
    LEFT JOIN (SELECT * FROM parked WHERE queue = _queue AND shard = _shard AND place = _place LIMIT 1) AS p ON true;
END;

CREATE FUNCTION dead_record(d dead, _payload bool) RETURNS SETOF record_row LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT d.first_place, d.id_seq, d.origin, d.pushed, d.delay, d.ttl, d.key, d.target, d.token, d.trace,
    CASE WHEN _payload THEN d.payload END, d.attempts, d.failures, NULL, '', d.state, d.ended, coalesce(octet_length(d.payload), 0),
    false, false, false, '', 0::bigint, 0;
END;

CREATE FUNCTION receipt_record(r receipts) RETURNS SETOF record_row LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT r.id_seq, r.id_seq, r.origin, r.pushed, 0::bigint, 0::bigint, r.key, '', r.token, '', NULL::bytea,
    r.attempts, NULL, NULL, '', r.state, r.ended, 0, true, false, false, '', 0::bigint, 0;
END;

CREATE FUNCTION locate(_queue text, _origin bigint, _id_seq bigint) RETURNS TABLE (shard int, place bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT shard, place FROM (SELECT queue, origin, shard, place FROM jobs WHERE id_seq = _id_seq OFFSET 0) AS j
  WHERE queue = _queue AND origin = _origin;
END;

CREATE FUNCTION find_job(_queue text, _origin bigint, _id_seq bigint, _token text, _payload bool, _behind int)
RETURNS SETOF record_row LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  IF _token <> '' THEN
    SELECT origin, id_seq INTO _origin, _id_seq FROM tokens WHERE queue = _queue AND token = _token;
  END IF;
  RETURN QUERY
  SELECT r.* FROM locate(_queue, _origin, _id_seq) AS j, pending_record(_queue, j.shard, j.place, _payload, _behind) AS r
  UNION ALL
  SELECT r.* FROM (SELECT dead AS d FROM dead WHERE id_seq = _id_seq OFFSET 0) AS found, dead_record(d, _payload) AS r
  WHERE (d).queue = _queue AND (d).origin = _origin
  UNION ALL
  SELECT r.* FROM receipts AS t, receipt_record(t) AS r WHERE t.queue = _queue AND t.id_seq = _id_seq AND t.origin = _origin
  UNION ALL
  SELECT 0, id_seq, origin, pushed, delay, ttl, key, target, token, trace, CASE WHEN _payload THEN payload END,
    0, NULL, NULL, '', 'pending', 0, coalesce(octet_length(payload), 0), false, false, false, '', 0, 0
  FROM staged WHERE ctid = ANY (ARRAY(SELECT tid FROM unswept(_queue, (newest(_queue)).swept))) AND id_seq = _id_seq AND origin = _origin
  LIMIT 1;
END $$;

-- list_pending_jobs merges the first jobs of each shard. It reads the inbox from the checkpoint, to
-- skip the rows that were deleted but not yet vacuumed.
CREATE FUNCTION list_pending_jobs(_queue text, _set text, _key text, _after bigint, _jobs int, _bytes bigint, _payloads bool, _behind int)
RETURNS SETOF record_row LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  SELECT (r).* FROM (
    SELECT r, coalesce(sum(octet_length(r.payload)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS preceding_bytes
    FROM (
      SELECT n, found.place FROM generate_series(0, (newest(_queue)).shards - 1) AS n,
        LATERAL (SELECT floor, parked AS parked_jobs FROM shards WHERE queue = _queue AND shard = n ORDER BY version DESC LIMIT 1) AS s,
        LATERAL (
          (SELECT place FROM jobs AS j WHERE _set IN ('pending', 'inbox') AND queue = _queue AND shard = n AND place > greatest(_after, s.floor)
            AND NOT (_set = 'inbox' AND EXISTS (SELECT FROM parked WHERE queue = _queue AND shard = n AND place = j.place OFFSET 0))
            ORDER BY place LIMIT _jobs)
          UNION ALL
          (SELECT place FROM parked WHERE _set = 'pending' AND parked_jobs > 0 AND queue = _queue AND shard = n
            AND place > _after AND place <= s.floor ORDER BY place LIMIT _jobs)
          UNION ALL
          (SELECT place FROM parked WHERE _set = 'failing' AND parked_jobs > 0 AND queue = _queue AND shard = n
            AND failures IS NOT NULL AND place + 0 > _after ORDER BY place + 0 LIMIT _jobs)
          UNION ALL
          (SELECT place FROM parked WHERE _set = 'line' AND parked_jobs > 0 AND queue = _queue AND shard = n
            AND line = _key AND place + 0 > _after ORDER BY place + 0 LIMIT _jobs)
        ) AS found
      ORDER BY found.place LIMIT _jobs
    ) AS page, pending_record(_queue, n, page.place, _payloads, _behind) AS r
  ) AS sized
  WHERE preceding_bytes < _bytes;
END $$;

CREATE FUNCTION list_dead_jobs(_queue text, _after bigint, _jobs int, _bytes bigint, _payloads bool)
RETURNS SETOF record_row LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  SELECT (r).* FROM (
    SELECT r, coalesce(sum(octet_length(r.payload)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS preceding_bytes
    FROM (SELECT * FROM dead WHERE queue = _queue AND first_place > _after ORDER BY first_place LIMIT _jobs) AS d,
      dead_record(d::dead, _payloads) AS r
  ) AS sized
  WHERE preceding_bytes < _bytes;
END $$;

CREATE FUNCTION list_job_receipts(_queue text, _id_seq bigint, _origin bigint, _jobs int)
RETURNS SETOF record_row LANGUAGE plpgsql STABLE {{settings}} AS $$
BEGIN
  RETURN QUERY
  SELECT r.* FROM (
    SELECT * FROM receipts WHERE queue = _queue AND (id_seq, origin) < (_id_seq, _origin)
    ORDER BY id_seq DESC, origin DESC LIMIT _jobs) AS t, receipt_record(t::receipts) AS r;
END $$;
