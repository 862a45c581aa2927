-- A deleted row's version, so that an older message cannot bring the row back,
-- and pruning that keeps only the deletions that a reject needs.

COMMENT ON TABLE stream_deletions IS
    'Deleted keys: held until the microbatches that come after have caught up, then kept while an older reject could bring one back. One with a version is kept for at least 7 days.';
ALTER TABLE stream_deletions ADD COLUMN version jsonb;
COMMENT ON COLUMN stream_deletions.version IS 'The deleted row''s version column and its value, if the microbatch has one.';

-- The expression is a coarse form of the key. It is equal for keys that citext, numeric,
-- char(n) or a change between number and text make equal.
CREATE INDEX ON stream_deletions (microbatch, translate(lower(key::text), '"0. ', '')) WHERE version IS NOT NULL;

CREATE FUNCTION _has_columns(key jsonb, columns text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE jsonb_typeof(key) WHEN 'object' THEN key ?& columns AND key - columns = '{}' END
$$;

-- A deletion matters to the replay of an older reject that may have the same key. The hour allows
-- for a batch, which stores its rejects after its deletions. One with a version also matters to late messages.
-- A nested loop, which stale statistics could choose, would take quadratic time. Its penalty must not turn on JIT.
CREATE OR REPLACE FUNCTION _prune_deletions() RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_nestloop = off SET jit = off AS $$
DECLARE
    expired constant text = $expired$
        NOT held AND deleted_at < now() - CASE WHEN version IS NULL THEN interval '1 hour' ELSE interval '7 days' END $expired$;
    m record;
    row_key text;
BEGIN
    DELETE FROM stream_deletions WHERE microbatch NOT IN (SELECT id FROM stream_microbatches);
    FOR m IN EXECUTE format($due$
        SELECT b.id, _rejects_table(b) AS rejects, _own_rejects(b.id) AS own FROM stream_microbatches b
        WHERE b.id IN (SELECT microbatch FROM stream_deletions WHERE %s) $due$, expired)
    LOOP
        CONTINUE WHEN has_table_privilege(m.rejects, 'SELECT') IS NOT TRUE;
        row_key = CASE WHEN EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname, atttypid) = (m.rejects, 'row_key', 'jsonb'::regtype))
                       THEN 'row_key' ELSE 'NULL::jsonb' END;
        -- A key of other columns, or an unknown one, may name any row. The oldest such reject is the oldest of
        -- all, unless that has the deletion's columns. The test of the table is for an edit that has moved the rejects meanwhile.
        EXECUTE format($prune$
            WITH rejects AS (
                SELECT %s AS key, min(rejected_at) - interval '1 hour' AS since FROM %s WHERE %s AND rejected_at IS NOT NULL GROUP BY 1),
            oldest AS (
                SELECT since, CASE jsonb_typeof(key) WHEN 'object' THEN ARRAY(SELECT jsonb_object_keys(key)) END AS columns
                FROM (SELECT * FROM rejects ORDER BY since LIMIT 1) AS first),
            coarse AS (
                SELECT translate(lower(key::text), '"0. ', '') AS key, min(since) AS since FROM rejects GROUP BY 1)
            DELETE FROM stream_deletions d
            WHERE microbatch = $1 AND %s AND $2 = (SELECT _rejects_table(b) FROM stream_microbatches b WHERE id = $1)
              AND (deleted_at >= CASE WHEN _has_columns(key, (SELECT columns FROM oldest))
                                      THEN (SELECT min(since) FROM rejects WHERE _has_columns(key, (SELECT columns FROM oldest)) IS NOT TRUE)
                                      ELSE (SELECT since FROM oldest) END) IS NOT TRUE
              AND NOT EXISTS (SELECT FROM coarse WHERE coarse.key = translate(lower(d.key::text), '"0. ', '') AND since <= deleted_at)
            $prune$, row_key, m.rejects, m.own, expired) USING m.id, m.rejects;
    END LOOP;
END $$;

SELECT _grant_new('{}');
