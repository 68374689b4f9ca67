-- In format 1 the last failure may be a crash marker, which ends with "marks", its crash count, and
-- "held_until". The JSON is matched as text, because a cast fails if it is malformed or has \u0000.
-- A held job keeps the marker as a plain failure, and any other job loses it.
UPDATE parked SET metadata = format('{"crashes":%s}', substring(failures FROM ',"marks":([0-9]+)[^{]*$'))
WHERE failures ~ ',"marks":[0-9]+(,"held_until":[0-9]+)?}]$';

UPDATE parked SET reason = 'held', due = 9223372036854775805, -- store.Held
  failures = regexp_replace(failures, ',"marks":[^{]*$', '}]')
WHERE metadata IS NOT NULL AND failures LIKE format('%%,"held\_until":%s}]', due);

UPDATE parked SET failures = nullif(regexp_replace(failures, ',?{"at":"[^"]*","error":"([^"\\]|\\.)*","marks":[^{]*$', ']'), '[]')
WHERE metadata IS NOT NULL AND reason <> 'held';

-- A job is read with one lookup, so the time does not depend on planner statistics.
UPDATE parked SET reason = CASE WHEN list LIKE 'target:%' THEN 'target' WHEN failures IS NOT NULL THEN 'retry' ELSE 'delay' END
WHERE reason <> 'held' AND list IS NOT NULL AND (
  list LIKE 'target:%' OR failures IS NOT NULL
  OR (SELECT delay > 0 FROM jobs WHERE queue = parked.queue AND shard = parked.shard AND place = parked.place));

ALTER TABLE parked ALTER reason DROP DEFAULT;
