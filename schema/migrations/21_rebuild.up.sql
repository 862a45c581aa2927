-- Additive: rebuilds.

CREATE TABLE stream_rebuilds (
    microbatch bigint PRIMARY KEY REFERENCES stream_microbatches ON DELETE CASCADE,
    state text NOT NULL DEFAULT 'loading' CHECK (state IN ('loading', 'indexing', 'catching up', 'swapped', 'done')),
    shadow_schema text NOT NULL,
    old_schema text,
    started_at timestamptz NOT NULL DEFAULT now(),
    swapped_at timestamptz,
    runner uuid NOT NULL,
    settings_hash text NOT NULL,
    built_first text[] NOT NULL DEFAULT '{}',
    dedupe_set bigint NOT NULL DEFAULT _new_dedupe_set(),
    unvalidated text[] NOT NULL DEFAULT '{}'
);
COMMENT ON TABLE stream_rebuilds IS 'The rebuilds that are under way, or whose old table is still kept.';
COMMENT ON COLUMN stream_rebuilds.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_rebuilds.state IS 'loading; indexing; catching up; swapped (only foreign keys are left to validate); done.';
COMMENT ON COLUMN stream_rebuilds.shadow_schema IS 'The schema that holds the shadow table until the swap.';
COMMENT ON COLUMN stream_rebuilds.old_schema IS 'The schema that holds the old table after the swap.';
COMMENT ON COLUMN stream_rebuilds.started_at IS 'When it began to load, or last began again.';
COMMENT ON COLUMN stream_rebuilds.swapped_at IS 'When the tables were swapped.';
COMMENT ON COLUMN stream_rebuilds.runner IS 'Chosen by the process that last took it up. No other can commit.';
COMMENT ON COLUMN stream_rebuilds.settings_hash IS 'A hash of the settings that the shadow table is loaded with. If it is not today''s, the rebuild begins again.';
COMMENT ON COLUMN stream_rebuilds.built_first IS 'What is built before the load, since it refuses some rows: unique, index, foreign key.';
COMMENT ON COLUMN stream_rebuilds.dedupe_set IS 'The set that the shadow table''s ids are remembered in. It becomes the microbatch''s at the swap.';
COMMENT ON COLUMN stream_rebuilds.unvalidated IS 'The foreign keys to the table that were valid before the swap, and are validated again after it.';

CREATE TABLE stream_rebuild_offsets (
    microbatch bigint NOT NULL REFERENCES stream_rebuilds ON DELETE CASCADE,
    source_name text NOT NULL,
    source_partition integer NOT NULL,
    start_offset bigint NOT NULL,
    next_offset bigint NOT NULL,
    leader_epoch integer NOT NULL DEFAULT -1,
    messages bigint NOT NULL DEFAULT 0,
    bytes bigint NOT NULL DEFAULT 0,
    rows_loaded bigint NOT NULL DEFAULT 0,
    rows_rejected bigint NOT NULL DEFAULT 0,
    rows_skipped bigint NOT NULL DEFAULT 0,
    values_altered bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (microbatch, source_name, source_partition)
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_rebuild_offsets IS 'How far each shadow table is loaded. It commits with the rows, and never passes stream_offsets.';
COMMENT ON COLUMN stream_rebuild_offsets.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_rebuild_offsets.source_name IS 'The topic.';
COMMENT ON COLUMN stream_rebuild_offsets.source_partition IS 'The partition.';
COMMENT ON COLUMN stream_rebuild_offsets.start_offset IS 'The offset that the rebuild began at.';
COMMENT ON COLUMN stream_rebuild_offsets.next_offset IS 'The next offset to load.';
COMMENT ON COLUMN stream_rebuild_offsets.leader_epoch IS 'The epoch of the last offset loaded; -1 if unknown.';
COMMENT ON COLUMN stream_rebuild_offsets.messages IS 'Messages read.';
COMMENT ON COLUMN stream_rebuild_offsets.bytes IS 'Bytes of their values.';
COMMENT ON COLUMN stream_rebuild_offsets.rows_loaded IS 'Records loaded.';
COMMENT ON COLUMN stream_rebuild_offsets.rows_rejected IS 'Records rejected.';
COMMENT ON COLUMN stream_rebuild_offsets.rows_skipped IS 'Records that a rule skipped, and messages that held no record.';
COMMENT ON COLUMN stream_rebuild_offsets.values_altered IS 'Values that a rule cut, stripped or made NULL.';

-- The shadow table would be left behind, with foreign keys that hold up other tables.
CREATE FUNCTION _refuse_delete_in_rebuild() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF EXISTS (SELECT FROM stream_rebuilds WHERE microbatch = OLD.id AND state <> 'done') THEN
        RAISE object_in_use USING MESSAGE = format('microbatch %s is being rebuilt; let vkconf rebuild finish, or run it with --cancel', OLD.microbatch);
    END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER in_rebuild BEFORE DELETE ON stream_microbatches FOR EACH ROW EXECUTE FUNCTION _refuse_delete_in_rebuild();

-- Each transaction of a rebuild shares this advisory lock, and a process that takes the rebuild over holds it alone.
CREATE FUNCTION _rebuild_lock_key(microbatch_id bigint, OUT class integer, OUT object integer)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT x'766b7262'::integer, hashtext(format('%s %s', current_schema, microbatch_id))
$$;

-- Returns the microbatch's revision, or NULL if the rebuild is not this runner's.
CREATE FUNCTION _claim_rebuild(microbatch_id bigint, its_runner uuid) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(class, object) FROM _rebuild_lock_key(microbatch_id);
    RETURN revision FROM stream_rebuilds JOIN stream_microbatch_state USING (microbatch) WHERE (microbatch, runner) = (microbatch_id, its_runner);
END $$;

-- The server does not notice a killed client until its index is built, so its transactions are ended.
CREATE FUNCTION _take_over_rebuild(microbatch_id bigint, new_runner uuid) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    BEGIN
        PERFORM pg_terminate_backend(pid) FROM pg_locks, _rebuild_lock_key(microbatch_id)
        WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (class::oid, object::oid, 2)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXCEPTION WHEN insufficient_privilege THEN
        NULL; -- they are waited for instead
    END;
    PERFORM pg_advisory_xact_lock(class, object) FROM _rebuild_lock_key(microbatch_id);
    UPDATE stream_rebuilds SET runner = new_runner WHERE microbatch = microbatch_id;
END $$;

-- Names the other jobs that write any of these tables. A transform counts if it spells out such a statement.
CREATE FUNCTION _other_writers(microbatch_id bigint, tables oid[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    config_schema name;
BEGIN
    FOR config_schema IN SELECT _config_schemas() LOOP
        RETURN QUERY EXECUTE format($writers$
            SELECT DISTINCT concat('microbatch ', m.microbatch, ' of config schema ' || nullif(%1$L, current_schema))
            FROM %1$I.stream_microbatches m JOIN %1$I.stream_targets t ON t.id = m.target, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE c.oid = ANY ($2) AND (%1$L <> current_schema OR m.id <> $1)
              AND ((target_schema, target_table) = (nspname, relname) OR EXISTS (
                  SELECT FROM regexp_matches(replace(m.transform, '"', ''), '\m(?:into|update|delete\s+from)\s+(?:only\s+)?([^\s(;]+)', 'gi') AS written
                  WHERE lower(written[1]) IN (lower(relname), lower(nspname || '.' || relname))))
            $writers$, config_schema) USING microbatch_id, tables;
    END LOOP;
    RETURN QUERY
    SELECT job FROM (SELECT 'mirror ' || m.microbatch, target_schema, target_table FROM stream_mirror_tables t JOIN stream_microbatches m ON m.id = t.microbatch
                     UNION ALL SELECT 'export ' || export, table_schema, table_name FROM stream_exports) AS others (job, nspname, relname)
    JOIN pg_namespace n USING (nspname) JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, others.relname) WHERE c.oid = ANY (tables);
END $$;

-- Makes the rebuild's account of the rows the microbatch's own, as if its history had been pruned.
-- The rows of history stay, and belong to no stint. The caller has locked the offsets with _revise.
CREATE FUNCTION _adopt_rebuild(microbatch_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM stream_stints WHERE microbatch = microbatch_id;
    INSERT INTO stream_stints (microbatch, source_name, source_partition, topic_id, parsing, writing, began_at, start_offset, history_offset,
                               messages, bytes, rows_loaded, rows_rejected, rows_skipped, values_altered)
    SELECT microbatch, source_name, source_partition, o.topic_id, parsing, writing, started_at, r.start_offset, r.next_offset,
           r.messages, r.bytes, r.rows_loaded, r.rows_rejected, r.rows_skipped, r.values_altered
    FROM stream_rebuild_offsets r JOIN stream_offsets o USING (microbatch, source_name, source_partition) JOIN stream_rebuilds USING (microbatch),
         _spec_hashes(microbatch_id)
    WHERE microbatch = microbatch_id;

    UPDATE stream_offsets SET (messages, bytes, rows_loaded, rows_rejected, rows_skipped, values_altered) = (0, 0, 0, 0, 0, 0)
    WHERE microbatch = microbatch_id;
    -- The offsets differ only where the rebuild met an empty tail, which the microbatch then looks at too.
    UPDATE stream_offsets o
    SET (next_offset, leader_epoch, messages, bytes, rows_loaded, rows_rejected, rows_skipped, values_altered, version) =
        (r.next_offset, r.leader_epoch, r.messages, r.bytes, r.rows_loaded, r.rows_rejected, r.rows_skipped, r.values_altered, gen_random_uuid())
    FROM stream_rebuild_offsets r
    WHERE r.microbatch = microbatch_id AND (o.microbatch, o.source_name, o.source_partition) = (r.microbatch, r.source_name, r.source_partition);

    UPDATE stream_microbatch_state s SET dedupe_set = r.dedupe_set FROM stream_rebuilds r WHERE (s.microbatch, r.microbatch) = (microbatch_id, microbatch_id);
    DELETE FROM stream_recent_rejects WHERE microbatch = microbatch_id;
    UPDATE stream_measured_microbatches SET rejects_cleared = 0 WHERE microbatch = microbatch_id;

    DELETE FROM stream_target_logs l USING stream_microbatches m JOIN stream_targets t ON t.id = m.target
    WHERE m.id = microbatch_id AND (l.target_schema, l.target_table) = (t.target_schema, t.target_table) AND NOT EXISTS (
        SELECT FROM stream_offsets o WHERE (o.microbatch, l.microbatch, o.source_name) = (m.id, m.id, l.source_name)
           AND l.log_id = coalesce(o.topic_id::text, concat(o.cluster_id, '/', o.source_name)));
END $$;

SELECT _grant_new('{stream_rebuilds,stream_rebuild_offsets}');
