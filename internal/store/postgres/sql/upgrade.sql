-- Creates the schema, or applies the migrations that it lacks. Run it in one transaction.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET LOCAL search_path = "{{schema}}";

-- A migration takes time in proportion to the data.
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
SET LOCAL standard_conforming_strings = on;

DO $migrate$
DECLARE
  _names CONSTANT name[] := '{ {{names}} }'; -- of the functions and types
  _stored_version int := 0;
  _schema regnamespace;
  _old_tables oid[];
  _function_acl aclitem[];
  _owner regrole;
  _statement text;
BEGIN
PERFORM set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'; -- since PostgreSQL 17

-- Serializes concurrent upgrades. Every version of Later must use this key.
PERFORM pg_advisory_xact_lock(hashtextextended('later schema {{schema}}', 0));
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = '{{schema}}' AND tablename = 'format') THEN
  SELECT version INTO STRICT _stored_version FROM "{{schema}}".format;
ELSIF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{{schema}}') THEN
  CREATE SCHEMA "{{schema}}"; -- IF NOT EXISTS would always need the CREATE privilege on the database
END IF;
IF _stored_version >= {{version}} THEN
  RETURN;
END IF;

_schema := '"{{schema}}"';
_old_tables := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = _schema);
SELECT coalesce(proacl, acldefault('f', proowner)), proowner INTO _function_acl, _owner
FROM pg_proc WHERE pronamespace = _schema AND proname = 'mark_write';

-- Drop the previous definitions of the functions and types that are installed below.
FOR _statement IN
  SELECT 'DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', ') FROM pg_proc
  WHERE pronamespace = _schema AND proname = ANY (_names) HAVING count(*) > 0
  UNION ALL
  SELECT 'DROP TYPE ' || oid::regtype FROM pg_type WHERE typnamespace = _schema AND typname = ANY (_names)
LOOP
  EXECUTE _statement;
END LOOP;
{{migrations}}
EXECUTE $functions$
{{functions}}
$functions$;

-- New objects get the owner of the old ones. New tables get the privileges of the table jobs, and
-- functions those that mark_write had.
FOR _statement IN
  WITH objects (kind, name, acl) AS (
    SELECT 'TABLE', oid::regclass::text, (SELECT relacl FROM pg_class WHERE oid = 'jobs'::regclass) FROM pg_class
    WHERE relnamespace = _schema AND relkind = 'r' AND oid <> ALL (_old_tables)
    UNION ALL
    SELECT 'FUNCTION', oid::regprocedure::text, _function_acl FROM pg_proc WHERE pronamespace = _schema AND proname = ANY (_names)
    UNION ALL
    SELECT 'TYPE', oid::regtype::text, NULL FROM pg_type WHERE typnamespace = _schema AND typname = ANY (_names))
  SELECT concat_ws('; ',
    format('ALTER %s %s OWNER TO %s', kind, name, _owner),
    CASE kind WHEN 'FUNCTION' THEN format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', name) END,
    (SELECT string_agg(format('GRANT %s ON %s %s TO %s', privilege_type, kind, name,
      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END), '; ') FROM aclexplode(acl)))
  FROM objects WHERE _owner IS NOT NULL
LOOP
  EXECUTE _statement;
END LOOP;
END $migrate$;

SET LOCAL search_path TO DEFAULT;
