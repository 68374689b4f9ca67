-- Stop the format 1 processes. The fencing check compares members.server, so this also rejects a
-- commit that is already waiting for a lock. A process keeps its shards until it has canceled its
-- handlers and released them, or its lease expires, so no key runs in two processes.
UPDATE members SET server = '-infinity';
DELETE FROM handlers;

-- The functions that only format 1 calls keep their signatures, for its prepared statements, and
-- raise an error. A commit reports a lost shard instead, which stops deliveries without a retry.
DO $$
DECLARE f record;
BEGIN
  FOR f IN
    SELECT oid, proname FROM pg_proc WHERE pronamespace = current_schema()::regnamespace AND proname = ANY ('{
      append, claim, command, commit_shard, control_shard, enlist, enrol, find, forget, ledger, list_dead, list_pending,
      list_receipts, overviews, read_inbox, read_list, read_orders, read_pending, resolve, stage, survey}')
  LOOP
    EXECUTE format('CREATE OR REPLACE FUNCTION %I(%s) RETURNS %s LANGUAGE plpgsql AS %L',
      f.proname, pg_get_function_arguments(f.oid), pg_get_function_result(f.oid),
      CASE f.proname
        WHEN 'commit_shard' THEN 'BEGIN RETURN false; END'
        WHEN 'control_shard' THEN 'BEGIN END'
        ELSE 'BEGIN RAISE ''the schema was upgraded to format 2: upgrade this process''; END'
      END);
  END LOOP;
END $$;
