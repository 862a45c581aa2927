-- A publication FOR ALL TABLES refuses updates and deletions in a table that has no replica identity.
ALTER TABLE stream_scheduler REPLICA IDENTITY FULL;
ALTER TABLE stream_lock REPLICA IDENTITY FULL;
ALTER TABLE stream_events REPLICA IDENTITY FULL;
ALTER TABLE stream_rejects REPLICA IDENTITY FULL;

-- Rejects carry this number in statement_id. A new column would not do, since
-- an upgrade cannot alter a rejects table that another role owns.
ALTER TABLE stream_microbatch_state
    ADD COLUMN rejects_id bigint NOT NULL DEFAULT (hashtextextended(gen_random_uuid()::text, 0) & x'7fffffffffffffff'::bigint | 2);
COMMENT ON COLUMN stream_microbatch_state.rejects_id IS 'The statement_id of its rejects: a random number that never changes.';

-- The roles that add_operator has named.
CREATE FUNCTION _operators() RETURNS SETOF regrole
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT DISTINCT grantee::regrole FROM pg_class, aclexplode(relacl)
    WHERE oid = 'stream_microbatches'::regclass AND privilege_type = 'UPDATE' AND grantee NOT IN (0, relowner)
      AND has_schema_privilege(grantee, relnamespace, 'USAGE')
$$;

CREATE FUNCTION _schema_owner() RETURNS regrole
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT relowner::regrole FROM pg_class WHERE oid = 'stream_microbatches'::regclass
$$;

-- A migration ends with this, naming its new tables and views. They go to the
-- schema's owner, even if a superuser upgrades, and the operators get their rights.
CREATE FUNCTION _grant_new(relations regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s OWNER TO %s', oid::regclass, _schema_owner())
        FROM pg_class WHERE oid = ANY (relations) AND relowner <> _schema_owner()
        UNION ALL
        SELECT format('ALTER FUNCTION %s OWNER TO %s', oid::regprocedure, _schema_owner()) FROM pg_proc
        WHERE pronamespace = quote_ident(current_schema)::regnamespace AND proowner <> _schema_owner()
          AND xmin = pg_current_xact_id()::xid
        UNION ALL
        SELECT format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s', relation, operator)
        FROM unnest(relations) AS relation, _operators() AS operator
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

SELECT _grant_new('{}');
