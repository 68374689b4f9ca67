-- The default is for the existing rows, and is dropped after their conversion.
ALTER TABLE parked
  ADD reason   text NOT NULL DEFAULT 'key',
  ADD metadata text; -- JSON

ALTER TABLE orders ADD detail text NOT NULL DEFAULT '';

-- Small records that one owner of a shard leaves to the next.
CREATE TABLE states (
  expires bigint NOT NULL,
  shard   int,
  queue   text COLLATE "C",
  name    text COLLATE "C",
  value   text NOT NULL,
  PRIMARY KEY (queue, shard, name)
);
CREATE INDEX states_expiries ON states (queue, shard, expires);

-- A job without a TTL or a target is in neither index. The end of a TTL saturates at the largest bigint.
CREATE INDEX jobs_expiries ON jobs (queue, shard, (pushed + least(ttl, 9223372036854775807 - greatest(pushed, 0))), place) WHERE ttl > 0;
CREATE INDEX jobs_targets ON jobs (target COLLATE "C", queue) INCLUDE (size) WHERE target <> '';
