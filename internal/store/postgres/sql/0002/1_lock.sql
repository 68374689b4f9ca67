-- Format 1 processes may be running. They lock these tables in several orders, so every lock that
-- this migration needs is taken here, and all are released if one is not granted soon. An attempt
-- ends before the default deadlock_timeout of 1 s, so neither side fails with a deadlock.
-- A transaction of the application that has pushed a job holds none of these locks.

-- This mode conflicts with no process. It waits for deadlock_timeout, which cancels an autovacuum.
LOCK leases, members, handlers, jobs, parked, orders IN SHARE UPDATE EXCLUSIVE MODE;

DO $$
DECLARE _deadline CONSTANT timestamptz := clock_timestamp() + interval '1 min';
BEGIN
  LOOP
    BEGIN
      SET LOCAL lock_timeout = '150ms';
      LOCK leases, members, handlers, jobs IN EXCLUSIVE MODE;
      LOCK parked, orders IN ACCESS EXCLUSIVE MODE;
      SET LOCAL lock_timeout = 0;
      RETURN;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      IF clock_timestamp() > _deadline THEN
        RAISE 'another session, such as pg_dump or an open transaction, has held a lock on the tables for a minute: retry when it has ended'
          USING ERRCODE = 'lock_not_available';
      END IF;
      PERFORM pg_sleep(0.2);
    END;
  END LOOP;
END $$;
