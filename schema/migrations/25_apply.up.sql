-- Additive: the config as a file, and the offsets of deleted microbatches.

-- The rows of a config table and its columns' defaults, as text that no setting of the session changes.
CREATE FUNCTION _config_table(config_table regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET timezone = 'UTC' AS $$
DECLARE
    query text;
    result jsonb;
BEGIN
    SELECT format('SELECT jsonb_build_object(''Rows'', (SELECT jsonb_agg(r) FROM (SELECT %1$s FROM %2$s) r), '
                  '''Defaults'', (SELECT to_jsonb(r) FROM (SELECT %1$s FROM (SELECT %3$s) d) r))',
                  string_agg(format(CASE atttypid WHEN 'interval'::regtype THEN 'extract(epoch FROM %1$I) || '' seconds'' AS %1$I'
                                                  WHEN 'timestamptz'::regtype THEN 'to_jsonb(nullif(%1$I, ''infinity'')) #>> ''{}'' AS %1$I'
                                                  ELSE '%1$I::text' END, attname), ', '),
                  config_table,
                  string_agg(format('(%s)::%s AS %I', coalesce(pg_get_expr(adbin, adrelid), 'NULL'), format_type(atttypid, atttypmod), attname), ', '))
    INTO query
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid = config_table AND attnum > 0 AND NOT attisdropped;
    EXECUTE query INTO result;
    RETURN result;
END $$;

CREATE TABLE stream_dropped_microbatches (
    id bigint PRIMARY KEY,
    microbatch text NOT NULL,
    target_schema text NOT NULL,
    target_table text NOT NULL,
    dropped_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    progress jsonb NOT NULL
);
COMMENT ON TABLE stream_dropped_microbatches IS 'Where each deleted microbatch stopped, so that vkconf apply can resume it and never loads its messages twice.';
COMMENT ON COLUMN stream_dropped_microbatches.id IS 'The id that it had.';
COMMENT ON COLUMN stream_dropped_microbatches.microbatch IS 'Its name.';
COMMENT ON COLUMN stream_dropped_microbatches.target_schema IS 'Its target''s schema.';
COMMENT ON COLUMN stream_dropped_microbatches.target_table IS 'Its target''s name.';
COMMENT ON COLUMN stream_dropped_microbatches.dropped_at IS 'When it was deleted.';
COMMENT ON COLUMN stream_dropped_microbatches.progress IS 'Its offsets and its state at that time.';

-- NULL if the microbatch has no offsets.
CREATE FUNCTION _progress(m stream_microbatches) RETURNS jsonb
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT jsonb_build_object(
        'offsets', jsonb_agg(o), 'transforms', m.transform ~ '\S', 'map_schema', m.map_schema,
        'hosts', (SELECT min(hosts) FROM _sources_of(m.id) s JOIN stream_clusters c ON c.id = s.cluster),
        'state', (SELECT to_jsonb(s) - 'last_error' FROM stream_microbatch_state s WHERE microbatch = m.id),
        'mirror_state', (SELECT coalesce(jsonb_agg(s), '[]') FROM stream_mirror_state s WHERE microbatch = m.id),
        'mirror_tables', (SELECT coalesce(jsonb_agg(t), '[]') FROM stream_mirror_tables t WHERE microbatch = m.id))
    FROM stream_offsets o WHERE microbatch = m.id HAVING count(*) > 0
$$;

CREATE FUNCTION _keep_progress() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    t stream_targets = (SELECT t FROM stream_targets t WHERE id = OLD.target);
    reached jsonb;
BEGIN
    PERFORM _revise(OLD.id); -- waits for the batch in progress
    reached = _progress(OLD);
    IF reached IS NOT NULL THEN
        DELETE FROM stream_dropped_microbatches d
        WHERE id = OLD.id OR (lower(microbatch), target_schema, target_table) = (lower(OLD.microbatch), t.target_schema, t.target_table)
           OR target_table <> '*' AND NOT EXISTS (
               SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = (d.target_schema, d.target_table));
        INSERT INTO stream_dropped_microbatches VALUES (OLD.id, OLD.microbatch, t.target_schema, t.target_table, DEFAULT, reached);
    END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER keep_progress BEFORE DELETE ON stream_microbatches FOR EACH ROW EXECUTE FUNCTION _keep_progress();

-- Gives a new microbatch the offsets and the rejects of a deleted one. Its totals start from 0.
CREATE FUNCTION _resume_dropped(microbatch_id bigint, dropped_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    reached jsonb;
    new_owner jsonb = jsonb_build_object('microbatch', microbatch_id);
BEGIN
    DELETE FROM stream_dropped_microbatches WHERE id = dropped_id RETURNING progress INTO STRICT reached;
    INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset, topic_id, leader_epoch, cluster_id, log_end_offset, reset_at)
    SELECT microbatch_id, source_name, source_partition, next_offset, topic_id, leader_epoch, cluster_id, log_end_offset, reset_at
    FROM jsonb_populate_recordset(NULL::stream_offsets, reached -> 'offsets');
    UPDATE stream_microbatch_state
    SET (first_started_at, start_set_at, topic_starts, topic_patterns, position_columns, rejects_id, old_rejects_name) = (
        SELECT s.first_started_at, s.start_set_at, s.topic_starts, s.topic_patterns, s.position_columns, s.rejects_id, s.old_rejects_name
        FROM jsonb_populate_record(NULL::stream_microbatch_state, reached -> 'state') s)
    WHERE microbatch = microbatch_id;
    INSERT INTO stream_mirror_state
    SELECT s.* FROM jsonb_array_elements(reached -> 'mirror_state') AS kept, jsonb_populate_record(NULL::stream_mirror_state, kept || new_owner) s;
    INSERT INTO stream_mirror_tables
    SELECT t.* FROM jsonb_array_elements(reached -> 'mirror_tables') AS kept, jsonb_populate_record(NULL::stream_mirror_tables, kept || new_owner) t;
END $$;

-- False only if the table is gone, or is known to be empty. It reads no view and runs no policy, since those are another role's SQL.
CREATE FUNCTION _may_have_rows(table_schema text, table_name text) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT SET row_security = off AS $$
DECLARE
    kind "char" = (SELECT relkind FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = (table_schema, table_name));
    has_rows boolean = kind IS NOT NULL;
BEGIN
    IF kind IN ('r', 'p') THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %I.%I)', table_schema, table_name) INTO has_rows;
    END IF;
    RETURN has_rows;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN true;
END $$;

SELECT _grant_new('{stream_dropped_microbatches}');
