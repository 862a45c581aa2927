-- Additive: mirrors, and history tables.

ALTER TABLE stream_microbatches
    ADD COLUMN history boolean NOT NULL DEFAULT false,
    ADD COLUMN topic_prefix text CHECK (topic_prefix ~ '^[A-Za-z0-9._-]+$'),
    ADD COLUMN include_tables text,
    ADD COLUMN exclude_tables text,
    ADD COLUMN map_schema text,
    ADD COLUMN on_new_snapshot text NOT NULL DEFAULT 'halt' CHECK (on_new_snapshot IN ('halt', 'replace', 'merge')),
    ADD COLUMN skip_transaction text;
COMMENT ON COLUMN stream_microbatches.history IS 'Whether each version of a row is kept in a second table, named after the target with _history.';
COMMENT ON COLUMN stream_microbatches.topic_prefix IS 'The topic.prefix of the Debezium connector that it mirrors; NULL unless it is a mirror.';
COMMENT ON COLUMN stream_microbatches.include_tables IS 'For a mirror: a comma list of regular expressions for the schema.table to take. NULL takes all.';
COMMENT ON COLUMN stream_microbatches.exclude_tables IS 'For a mirror: the same for the tables to leave out.';
COMMENT ON COLUMN stream_microbatches.map_schema IS 'For a mirror: a comma list of SOURCE=TARGET schemas, where * is any other.';
COMMENT ON COLUMN stream_microbatches.on_new_snapshot IS 'For a mirror: what another snapshot of a table does: halt, replace its rows, or merge with them.';
COMMENT ON COLUMN stream_microbatches.skip_transaction IS 'For a mirror: a comma list of the source transactions that go to the rejects table.';
SELECT _declare_option('stream_microbatches', option, NULL)
FROM unnest('{history,topic_prefix,include_tables,exclude_tables,map_schema,on_new_snapshot,skip_transaction}'::name[]) AS option;

-- A batch inserts into these two, so a foreign key would deadlock it with the deletion of its microbatch.
CREATE TABLE stream_mirror_state (
    microbatch bigint PRIMARY KEY,
    commit_xid bigint NOT NULL,
    commit_lsn bigint NOT NULL,
    commit_micros bigint NOT NULL,
    first_snapshot bigint,
    not_transactional text NOT NULL,
    has_gaps boolean NOT NULL DEFAULT false,
    begun_xid bigint NOT NULL DEFAULT 0,
    interrupted_xid bigint NOT NULL DEFAULT 0
);
COMMENT ON TABLE stream_mirror_state IS 'The last source transaction of each mirror. It commits with the offsets. Read it through stream_mirror_status.';
COMMENT ON COLUMN stream_mirror_state.microbatch IS 'The mirror''s id in stream_microbatches.';
COMMENT ON COLUMN stream_mirror_state.commit_xid IS 'The transaction''s id at the source; 0 if there has been none.';
COMMENT ON COLUMN stream_mirror_state.commit_lsn IS 'The LSN of its commit, as a number.';
COMMENT ON COLUMN stream_mirror_state.commit_micros IS 'The source''s time of the latest change, in microseconds since 1970.';
COMMENT ON COLUMN stream_mirror_state.first_snapshot IS 'The LSN of the first snapshot that was loaded whole; NULL until then.';
COMMENT ON COLUMN stream_mirror_state.not_transactional IS 'Why readers may see a state that the source never had; empty if they cannot.';
COMMENT ON COLUMN stream_mirror_state.has_gaps IS 'Whether changes have been skipped or lost since the tables were last repaired.';
COMMENT ON COLUMN stream_mirror_state.begun_xid IS 'The transaction whose BEGIN was the last marker read; 0 if that was an END.';
COMMENT ON COLUMN stream_mirror_state.interrupted_xid IS 'A transaction that the connector was stopped in, whose END may not count all of its events; 0 if none.';

CREATE TABLE stream_mirror_tables (
    microbatch bigint NOT NULL,
    source_schema text NOT NULL,
    source_table text NOT NULL,
    target_schema text NOT NULL,
    target_table text NOT NULL,
    key_columns jsonb,
    fields jsonb,
    dropped_columns jsonb,
    snapshot bigint NOT NULL DEFAULT 0,
    after_lsn bigint NOT NULL DEFAULT 0,
    xid bigint NOT NULL DEFAULT 0,
    lsn bigint NOT NULL DEFAULT 0,
    event_order bigint NOT NULL DEFAULT 0,
    exact boolean NOT NULL DEFAULT false,
    PRIMARY KEY (microbatch, source_schema, source_table),
    UNIQUE (target_schema, target_table)
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_mirror_tables IS 'The tables that each mirror has had an event for.';
COMMENT ON COLUMN stream_mirror_tables.microbatch IS 'The mirror''s id in stream_microbatches.';
COMMENT ON COLUMN stream_mirror_tables.source_schema IS 'The table''s schema at the source.';
COMMENT ON COLUMN stream_mirror_tables.source_table IS 'Its name there.';
COMMENT ON COLUMN stream_mirror_tables.target_schema IS 'The schema of its copy.';
COMMENT ON COLUMN stream_mirror_tables.target_table IS 'The name of its copy.';
COMMENT ON COLUMN stream_mirror_tables.key_columns IS 'The source''s key; NULL if it has none.';
COMMENT ON COLUMN stream_mirror_tables.fields IS 'The source''s columns as of its last event, by which a change of them is noticed.';
COMMENT ON COLUMN stream_mirror_tables.dropped_columns IS 'The columns that the source has dropped, and the copy may still have.';
COMMENT ON COLUMN stream_mirror_tables.snapshot IS 'The LSN of the last snapshot that it has rows from; 0 if none.';
COMMENT ON COLUMN stream_mirror_tables.after_lsn IS 'The LSN of the commit before its last event''s. An event at or before this one is a repeat.';
COMMENT ON COLUMN stream_mirror_tables.xid IS 'That event''s transaction.';
COMMENT ON COLUMN stream_mirror_tables.lsn IS 'Its own LSN.';
COMMENT ON COLUMN stream_mirror_tables.exact IS 'Whether the copy was empty at first and has had every change, so that one that does not fit it halts the mirror.';
COMMENT ON COLUMN stream_mirror_tables.event_order IS 'Its number among the table''s events in that transaction.';

CREATE FUNCTION _read_mirror(microbatch_id bigint) RETURNS jsonb
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT coalesce((SELECT to_jsonb(s) FROM stream_mirror_state s WHERE microbatch = microbatch_id), '{"not_transactional": "it is loading a snapshot"}')
        || jsonb_build_object('tables', (
               SELECT jsonb_agg(to_jsonb(t) || jsonb_build_object(
                   'source', jsonb_build_object('Schema', source_schema, 'Name', source_table),
                   'target', jsonb_build_object('Schema', target_schema, 'Name', target_table)) ORDER BY source_schema, source_table)
               FROM stream_mirror_tables t WHERE microbatch = microbatch_id))
$$;

CREATE FUNCTION _store_mirror(microbatch_id bigint, mirror jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO stream_mirror_state
    SELECT * FROM jsonb_populate_record(NULL::stream_mirror_state, mirror || jsonb_build_object('microbatch', microbatch_id))
    ON CONFLICT (microbatch) DO UPDATE
    SET (commit_xid, commit_lsn, commit_micros, first_snapshot, not_transactional, has_gaps, begun_xid, interrupted_xid) =
        (excluded.commit_xid, excluded.commit_lsn, excluded.commit_micros, excluded.first_snapshot, excluded.not_transactional,
         excluded.has_gaps, excluded.begun_xid, excluded.interrupted_xid);
    UPDATE stream_mirror_tables t
    SET (key_columns, fields, dropped_columns, snapshot, after_lsn, xid, lsn, event_order, exact) =
        (given.key_columns, given.fields, given.dropped_columns, given.snapshot, given.after_lsn, given.xid, given.lsn, given.event_order, given.exact)
    FROM jsonb_array_elements(mirror -> 'tables') AS listed, jsonb_populate_record(NULL::stream_mirror_tables, listed) AS given
    WHERE (t.microbatch, t.source_schema, t.source_table) = (microbatch_id, listed #>> '{source,Schema}', listed #>> '{source,Name}');
END $$;

-- Returns the source's table that has the target already, if it is another.
CREATE FUNCTION _claim_mirror_table(microbatch_id bigint, from_schema text, from_table text, to_schema text, to_table text) RETURNS text
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    other text = (
        SELECT format('%s.%s in mirror %s', source_schema, source_table, m.microbatch)
        FROM stream_mirror_tables t JOIN stream_microbatches m ON m.id = t.microbatch
        WHERE (target_schema, target_table) = (to_schema, to_table) AND (t.microbatch, source_schema, source_table) <> (microbatch_id, from_schema, from_table));
BEGIN
    INSERT INTO stream_mirror_tables AS t SELECT microbatch_id, from_schema, from_table, to_schema, to_table WHERE other IS NULL
    ON CONFLICT (microbatch, source_schema, source_table) DO UPDATE SET target_schema = to_schema WHERE t.target_schema <> to_schema;
    RETURN other;
END $$;

-- Messages that a person has a mirror read again must not be taken for a connector's repeats.
CREATE FUNCTION _forget_mirror() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    microbatch_id bigint = to_jsonb(OLD) ->> TG_ARGV[0];
BEGIN
    DELETE FROM stream_mirror_state WHERE microbatch = microbatch_id;
    DELETE FROM stream_mirror_tables WHERE microbatch = microbatch_id;
    RETURN coalesce(NEW, OLD);
END $$;
-- Its name makes it fire before note_reset, which changes the version.
CREATE TRIGGER forget_mirror BEFORE UPDATE OF next_offset ON stream_offsets
    FOR EACH ROW WHEN (OLD.version = NEW.version AND NEW.next_offset < OLD.next_offset AND NEW.next_offset <> -1) EXECUTE FUNCTION _forget_mirror('microbatch');
-- The deletion of its offsets has waited for the batch in progress by then.
CREATE TRIGGER forget_mirror AFTER DELETE ON stream_microbatches
    FOR EACH ROW WHEN (OLD.topic_prefix IS NOT NULL) EXECUTE FUNCTION _forget_mirror('id');

CREATE VIEW stream_mirror_status AS
SELECT m.microbatch, m.topic_prefix, status.state, coalesce(s.not_transactional = '' AND NOT has_gaps, false) AS transactional,
       CASE WHEN has_gaps THEN 'changes were skipped or lost; repair the tables, and call mark_mirror_repaired()'
            ELSE nullif(coalesce(s.not_transactional, 'it has loaded nothing yet'), '') END AS not_transactional,
       CASE WHEN commit_lsn > 0 THEN commit_xid || ':' || commit_lsn END AS last_transaction,
       timestamptz 'epoch' + nullif(commit_micros, 0) * interval '1 microsecond' AS source_time,
       (SELECT count(*) FROM stream_mirror_tables t WHERE t.microbatch = m.id) AS tables, status.lag
FROM stream_microbatches m JOIN stream_status status USING (microbatch) LEFT JOIN stream_mirror_state s ON s.microbatch = m.id
WHERE m.topic_prefix IS NOT NULL;
COMMENT ON VIEW stream_mirror_status IS 'How far each mirror has come in its source''s time. It is in stream_status too.';
COMMENT ON COLUMN stream_mirror_status.microbatch IS 'The mirror''s name.';
COMMENT ON COLUMN stream_mirror_status.topic_prefix IS 'The connector''s topic.prefix.';
COMMENT ON COLUMN stream_mirror_status.state IS 'As in stream_status.';
COMMENT ON COLUMN stream_mirror_status.transactional IS 'Whether the tables, in the same snapshot as this row, are in a state that the source had.';
COMMENT ON COLUMN stream_mirror_status.not_transactional IS 'Why they may not be; NULL if they are.';
COMMENT ON COLUMN stream_mirror_status.last_transaction IS 'Debezium''s id of the last source transaction that was applied: its xid and its commit''s LSN.';
COMMENT ON COLUMN stream_mirror_status.source_time IS 'When the source committed the latest change that was applied.';
COMMENT ON COLUMN stream_mirror_status.tables IS 'How many tables have had an event.';
COMMENT ON COLUMN stream_mirror_status.lag IS 'As in stream_status.';

CREATE FUNCTION create_mirror(name text, brokers text, topic_prefix text, options jsonb DEFAULT '{}') RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    cluster_id bigint = _cluster_for_new_microbatch(name, brokers);
    pattern text = replace(topic_prefix, '.', '\.') || '\..+';
    spec_id bigint;
    microbatch_id bigint;
BEGIN
    INSERT INTO stream_sources (source, cluster, topic_pattern) VALUES (pattern, cluster_id, pattern) ON CONFLICT DO NOTHING;
    INSERT INTO stream_targets (target_schema, target_table) VALUES ('*', '*') ON CONFLICT DO NOTHING;
    INSERT INTO stream_load_specs (load_spec, parser) VALUES (name, 'KafkaJSONParser') RETURNING id INTO spec_id;
    INSERT INTO stream_microbatches (microbatch, target, load_spec, write_mode, topic_prefix)
    SELECT name, t.id, spec_id, 'upsert', topic_prefix FROM stream_targets t WHERE (t.target_schema, t.target_table) = ('*', '*')
    RETURNING id INTO microbatch_id;
    PERFORM alter_pipeline(name, options);
    INSERT INTO stream_microbatch_source_map SELECT microbatch_id, s.id FROM stream_sources s WHERE (s.cluster, s.source) = (cluster_id, pattern);
    RETURN microbatch_id;
END $$;
COMMENT ON FUNCTION create_mirror IS
    'Creates a mirror of a Debezium connector, with options as alter_pipeline takes them. It is a microbatch, whose id is returned, so pause, resume and drop_pipeline work on it.';

CREATE FUNCTION mark_mirror_repaired(name text) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT _revise(_microbatch_named(name));
    UPDATE stream_mirror_state SET has_gaps = false WHERE microbatch = _microbatch_named(name)
$$;
COMMENT ON FUNCTION mark_mirror_repaired IS 'Says that the changes which a mirror skipped or lost have been made good, so that it counts as transactional again.';

-- A column's sequence is one that it owns, as a serial or an identity does, or that its default calls.
CREATE FUNCTION set_mirror_sequences(name text) RETURNS TABLE (sequence regclass, last_value bigint)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    microbatch_id bigint = _microbatch_named(name);
    query text;
BEGIN
    IF NOT EXISTS (SELECT FROM stream_microbatches WHERE id = microbatch_id AND topic_prefix IS NOT NULL) THEN
        RAISE wrong_object_type USING MESSAGE = format('microbatch %s is not a mirror', name);
    END IF;
    FOR sequence, query IN
        WITH copies AS (SELECT to_regclass(format('%I.%I', target_schema, target_table)) AS copy FROM stream_mirror_tables WHERE microbatch = microbatch_id),
        uses (used, copy, number) AS (
            SELECT objid, copy, refobjsubid FROM copies JOIN pg_depend ON (classid, refclassid, refobjid) = ('pg_class'::regclass, 'pg_class'::regclass, copy)
          UNION
            SELECT refobjid, copy, adnum FROM copies JOIN pg_attrdef d ON adrelid = copy
            JOIN pg_depend ON (classid, objid, refclassid) = ('pg_attrdef'::regclass, d.oid, 'pg_class'::regclass))
        SELECT used::regclass, format('SELECT %s(%s, (SELECT last_value FROM %s WHERE is_called))',
                   CASE WHEN seqincrement > 0 THEN 'greatest' ELSE 'least' END,
                   string_agg(format('(SELECT %s(%I)::bigint FROM %s)', CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, attname, copy::regclass), ', '),
                   used::regclass)
        FROM uses JOIN pg_sequence ON seqrelid = used JOIN pg_attribute ON (attrelid, attnum) = (copy, number) JOIN pg_type t ON t.oid = atttypid
        WHERE typcategory = 'N' GROUP BY used, seqincrement ORDER BY used::regclass::text
    LOOP
        EXECUTE query INTO last_value;
        CONTINUE WHEN NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = sequence AND CASE WHEN seqincrement > 0 THEN last_value >= seqmin ELSE last_value <= seqmax END);
        PERFORM setval(sequence, last_value);
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION set_mirror_sequences IS
    'Moves each sequence of a mirror''s tables past the values that they hold, so that the copy can take over from its source. It never moves one back.';

SELECT _grant_new('{stream_mirror_state,stream_mirror_tables,stream_mirror_status}');
