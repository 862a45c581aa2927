-- Options that can be added without restating a function, and upgrades that stop no instance.

-- It is restated with each new schema_version().
CREATE FUNCTION oldest_program() RETURNS integer
LANGUAGE sql STABLE SET search_path FROM CURRENT AS 'SELECT schema_version()';
COMMENT ON FUNCTION oldest_program IS 'A vkconf can run on this schema if it was built for this schema version or a later one.';

-- The options that were added after version 13, each with its default and the hash that it belongs to.
CREATE FUNCTION _declared_options() RETURNS jsonb LANGUAGE sql STABLE AS $$SELECT '{}'::jsonb$$;

-- A migration calls this for each column that it adds to stream_microbatches or stream_load_specs.
-- The hash is 'parsing' if the option decides which rows a message gives, 'writing' if it decides where
-- they go or how, and otherwise NULL. The column's default must mean what happened before it existed.
CREATE FUNCTION _declare_option(config_table regclass, option name, hash text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET timezone = 'UTC' SET intervalstyle = 'postgres' AS $$
DECLARE
    expression text;
    its_default jsonb;
BEGIN
    IF hash NOT IN ('parsing', 'writing') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the hash of option %s must be parsing, writing or NULL', option);
    END IF;
    SELECT format('(%s)::%s', coalesce(pg_get_expr(adbin, adrelid), 'NULL'), format_type(atttypid, atttypmod)) INTO STRICT expression
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE (attrelid, attname) = (config_table, option);
    EXECUTE format('SELECT to_jsonb(%s)', expression) INTO its_default;
    EXECUTE format('CREATE OR REPLACE FUNCTION _declared_options() RETURNS jsonb LANGUAGE sql STABLE AS %L', format(
        'SELECT %L::jsonb', _declared_options() || jsonb_build_object(option, jsonb_build_object('default', its_default, 'hash', hash))));
END $$;

-- The declared options that a microbatch does not leave at their defaults.
CREATE FUNCTION _options_in_use(m stream_microbatches, l stream_load_specs) RETURNS TABLE (name text, value jsonb, hash text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET timezone = 'UTC' SET intervalstyle = 'postgres' AS $$
BEGIN
    RETURN QUERY
    SELECT declared.key, stored -> declared.key, declared.value ->> 'hash'
    FROM jsonb_each(_declared_options()) AS declared, LATERAL (SELECT to_jsonb(l) || to_jsonb(m)) AS merged (stored)
    WHERE stored -> declared.key <> declared.value -> 'default';
END $$;

-- An option at its default adds nothing, so a new column changes no hash.
CREATE OR REPLACE FUNCTION _spec_hashes(microbatch_id bigint, OUT parsing bigint, OUT writing bigint)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    SELECT hashtextextended(concat((l.filters, l.parser, l.parser_parameters, l.uds_kv_parameters, coalesce(l.message_max_bytes, s.message_max_bytes),
                                    m.target_columns, m.where_clause)::text, for_parsing), 0),
           hashtextextended(concat((t.target_schema, t.target_table, coalesce(m.write_mode, 'append'), m.transform)::text, for_writing), 0)
    INTO parsing, writing
    FROM stream_microbatches m JOIN stream_load_specs l ON l.id = m.load_spec JOIN stream_targets t ON t.id = m.target, stream_scheduler s,
         LATERAL (SELECT jsonb_object_agg(name, value) FILTER (WHERE hash = 'parsing'), jsonb_object_agg(name, value) FILTER (WHERE hash = 'writing')
                  FROM _options_in_use(m, l)) AS declared (for_parsing, for_writing)
    WHERE m.id = microbatch_id;
END $$;

CREATE FUNCTION _option_columns(config_table regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT attname::text FROM pg_attribute
    WHERE attrelid = config_table AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('id', 'target', 'load_spec', 'sql_authors')
$$;

-- Stores those of the options that are columns of the table.
CREATE FUNCTION _set_options(config_table regclass, row_id bigint, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    assignments text = (
        SELECT string_agg(format(CASE value WHEN 'null' THEN '%I = DEFAULT' ELSE '%1$I = given.%1$I' END, key), ', ')
        FROM jsonb_each(options) WHERE key IN (SELECT _option_columns(config_table)));
BEGIN
    IF assignments IS NOT NULL THEN
        EXECUTE format('UPDATE %1$s AS stored SET %2$s FROM jsonb_populate_record(NULL::%1$s, $1) AS given WHERE stored.id = $2',
                       config_table, assignments) USING options, row_id;
    END IF;
END $$;

CREATE FUNCTION alter_pipeline(name text, options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    microbatch_id bigint = _microbatch_named(name);
    m stream_microbatches = (SELECT b FROM stream_microbatches b WHERE id = microbatch_id);
    spec_options text[] = ARRAY(SELECT _option_columns('stream_load_specs'));
    known text[] = ARRAY(SELECT unnest(spec_options) UNION SELECT _option_columns('stream_microbatches') UNION SELECT 'after' ORDER BY 1);
    refused text;
BEGIN
    IF jsonb_typeof(options) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'options must be a JSON object, such as {"batch_records": 10000}';
    END IF;
    SELECT min(key) INTO refused FROM jsonb_object_keys(options) AS key WHERE key <> ALL (known);
    IF refused IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('a pipeline has no option "%s"; the options are: %s', refused, array_to_string(known, ', '));
    END IF;
    SELECT min(microbatch) INTO refused FROM _users_of('stream_load_specs', m.load_spec) WHERE id <> m.id AND options ?| spec_options;
    IF refused IS NOT NULL THEN
        RAISE object_in_use USING MESSAGE = format(
            'microbatch %s shares its load spec with microbatch %s; to change it for both, update stream_load_specs', m.microbatch, refused);
    END IF;

    PERFORM _set_options('stream_load_specs', m.load_spec, options);
    PERFORM _set_options('stream_microbatches', m.id, options);
    IF jsonb_typeof(options -> 'after') NOT IN ('array', 'null') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'option "after" must be an array of microbatch names';
    ELSIF options ? 'after' THEN
        DELETE FROM stream_microbatch_order WHERE microbatch = m.id;
        INSERT INTO stream_microbatch_order
        SELECT DISTINCT m.id, _microbatch_named(earlier) FROM jsonb_array_elements_text(nullif(options -> 'after', 'null')) AS earlier;
    END IF;
END $$;
COMMENT ON FUNCTION alter_pipeline IS
    'Sets columns of a microbatch and of its load spec from a JSON object, in which null stands for the default.';

-- Checks that a name is free, and returns the cluster with these brokers. A new one takes that name.
CREATE FUNCTION _cluster_for_new_microbatch(name text, brokers text) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    cluster_id bigint = (SELECT min(id) FROM stream_clusters WHERE hosts = brokers);
BEGIN
    IF EXISTS (SELECT FROM stream_microbatches WHERE lower(microbatch) = lower(name)) THEN
        RAISE duplicate_object USING MESSAGE = format('there is already a microbatch named %s', name);
    END IF;
    IF cluster_id IS NULL THEN
        INSERT INTO stream_clusters (cluster, hosts) VALUES (name, brokers) RETURNING id INTO cluster_id;
    END IF;
    RETURN cluster_id;
END $$;

ALTER FUNCTION create_pipeline RENAME TO _old_create_pipeline;

-- A new option goes in options, and needs no change here.
CREATE FUNCTION create_pipeline(
    name text, brokers text, topic text, target regclass,
    parser text DEFAULT 'KafkaJSONParser', parser_parameters text DEFAULT NULL, filters text DEFAULT NULL,
    target_columns text DEFAULT NULL, rejection_schema text DEFAULT NULL, rejection_table text DEFAULT NULL,
    topic_pattern boolean DEFAULT false, start_from text DEFAULT NULL, end_timestamp timestamptz DEFAULT NULL,
    cron text DEFAULT NULL, batch_duration interval DEFAULT '100 milliseconds', batch_records bigint DEFAULT 0,
    prefetch_bytes bigint DEFAULT NULL, max_parallelism integer DEFAULT NULL, message_max_bytes integer DEFAULT NULL,
    consumer_group_id text DEFAULT NULL, on_data_loss text DEFAULT 'halt', on_reject_flood text DEFAULT 'halt',
    enabled boolean DEFAULT true,
    write_mode text DEFAULT NULL, key_columns text DEFAULT NULL, version_column text DEFAULT NULL, tombstones text DEFAULT NULL,
    where_clause text DEFAULT NULL, transform text DEFAULT NULL, after text[] DEFAULT '{}',
    evolve text DEFAULT NULL, evolve_max_columns integer DEFAULT 200,
    options jsonb DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    cluster_id bigint = _cluster_for_new_microbatch(name, brokers);
    table_schema text = (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = target);
    table_name text = (SELECT relname FROM pg_class WHERE oid = target);
    spec_id bigint;
    microbatch_id bigint;
BEGIN
    INSERT INTO stream_sources (source, cluster, topic_pattern)
    VALUES (topic, cluster_id, CASE WHEN topic_pattern THEN topic END) ON CONFLICT DO NOTHING;
    INSERT INTO stream_targets (target_schema, target_table) VALUES (table_schema, table_name) ON CONFLICT DO NOTHING;
    INSERT INTO stream_load_specs (load_spec, filters, parser, parser_parameters, message_max_bytes)
    VALUES (name, filters, parser, parser_parameters, message_max_bytes) RETURNING id INTO spec_id;

    INSERT INTO stream_microbatches (
        microbatch, target, load_spec, target_columns, rejection_schema, rejection_table, max_parallelism, enabled,
        consumer_group_id, batch_duration, batch_records, prefetch_bytes, cron, start_from, end_timestamp,
        on_data_loss, on_reject_flood, write_mode, key_columns, version_column, tombstones, where_clause, transform,
        evolve, evolve_max_columns)
    SELECT name, t.id, spec_id, target_columns, rejection_schema, rejection_table, max_parallelism, enabled,
           consumer_group_id, batch_duration, batch_records, prefetch_bytes, cron, start_from, end_timestamp,
           on_data_loss, on_reject_flood, write_mode, key_columns, version_column, tombstones, where_clause, transform,
           evolve, evolve_max_columns
    FROM stream_targets t WHERE (t.target_schema, t.target_table) = (table_schema, table_name)
    RETURNING id INTO microbatch_id;
    INSERT INTO stream_microbatch_order SELECT DISTINCT microbatch_id, _microbatch_named(earlier) FROM unnest(after) AS earlier;
    -- The options come before the source, whose trigger refuses a second append unless they rule one out.
    PERFORM alter_pipeline(name, options) WHERE options IS NOT NULL;
    IF (SELECT relpersistence <> 'p' FROM pg_class WHERE oid = target)
       AND (SELECT m.on_data_loss = 'halt' FROM stream_microbatches m WHERE m.id = microbatch_id) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'table %s is UNLOGGED or temporary, so its rows can vanish while the offsets stay; make it a logged table, or give on_data_loss => ''continue''', target);
    END IF;
    INSERT INTO stream_microbatch_source_map
    SELECT microbatch_id, s.id FROM stream_sources s WHERE (s.cluster, s.source) = (cluster_id, topic);

    IF rejection_table IS NOT NULL AND to_regclass(format('%I.%I', coalesce(rejection_schema, table_schema), rejection_table)) IS NULL THEN
        EXECUTE format('CREATE TABLE %I.%I (LIKE stream_rejects INCLUDING COMMENTS)', coalesce(rejection_schema, table_schema), rejection_table);
    END IF;
    RETURN microbatch_id;
END $$;
COMMENT ON FUNCTION create_pipeline IS
    'Creates a microbatch and a load spec of that name, with the cluster, source and target unless they exist. Returns the microbatch''s id.';

-- Both functions get the grants of the old one. That is dropped, unless a user's view or function depends on it.
DO $$
DECLARE
    old pg_proc = (SELECT p FROM pg_proc p WHERE oid = '_old_create_pipeline'::regproc);
    statement text;
BEGIN
    FOR statement IN
        SELECT format('GRANT EXECUTE ON FUNCTION create_pipeline, alter_pipeline TO %s%s', grantee::regrole, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
        FROM aclexplode(old.proacl) WHERE grantee NOT IN (0, old.proowner)
        UNION ALL
        SELECT 'REVOKE EXECUTE ON FUNCTION create_pipeline, alter_pipeline FROM PUBLIC' WHERE NOT has_function_privilege('public', old.oid, 'EXECUTE')
        UNION ALL
        SELECT 'GRANT EXECUTE ON FUNCTION create_pipeline, alter_pipeline TO PUBLIC' WHERE has_function_privilege('public', old.oid, 'EXECUTE')
    LOOP
        EXECUTE statement;
    END LOOP;
    BEGIN
        DROP FUNCTION _old_create_pipeline;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        NULL;
    END;
END $$;

-- Plainer wording for the comments of earlier migrations.
COMMENT ON COLUMN stream_scheduler.scale_out IS 'Whether all instances load, each its own partitions. If false, one is the leader and the others are standbys.';
COMMENT ON COLUMN stream_microbatches.start_from IS
    'Where it starts the first time: earliest, latest, group:NAME, or a timestamp (UTC unless it has an offset). NULL follows auto.offset.reset, whose default here is earliest.';
COMMENT ON COLUMN stream_microbatches.cron IS 'When to load up to the end of the stream. NULL loads continuously.';
COMMENT ON TABLE stream_offsets IS 'The authoritative offsets of each microbatch. They commit together with the rows.';
COMMENT ON COLUMN stream_offsets.messages IS 'Total messages read.';
COMMENT ON COLUMN stream_offsets.rows_skipped IS 'Records that a rule skipped, and messages that held no record.';
COMMENT ON COLUMN stream_offsets.reset_at IS
    'When next_offset was set by hand; NULL once the scheduler has applied it. An offset of -1 is the end at this time.';
COMMENT ON COLUMN stream_microbatch_history.end_offset IS 'The last offset read, inclusive; start_offset - 1 if none.';
COMMENT ON COLUMN stream_microbatch_history.partition_messages IS 'Messages read, whether loaded, rejected or skipped.';
COMMENT ON COLUMN stream_microbatch_history.consecutive_error_count IS 'Consecutive failures, in a row that records an error.';
COMMENT ON COLUMN stream_microbatch_history.rows_skipped IS 'Records that a rule skipped, and messages that held no record.';
COMMENT ON TABLE stream_stints IS
    'Each contiguous offset range of a partition that was loaded with the same settings, and the sums of its pruned history. These and history add up to the totals in stream_offsets.';
COMMENT ON COLUMN stream_stints.ended_by IS
    'reset; loss (offsets that Kafka no longer had were skipped); edit (of the settings); restart (its row in stream_offsets was deleted, with the totals); NULL for the current range.';
COMMENT ON COLUMN stream_stints.rows_skipped IS 'Records that a rule skipped, and messages that held no record.';
COMMENT ON TABLE stream_microbatch_state IS 'The last reported state of each microbatch. Read it through stream_status.';
COMMENT ON COLUMN stream_microbatch_state.identity IS 'Distinguishes the microbatch from any other that might join its Kafka group.';
COMMENT ON COLUMN stream_microbatch_state.last_error IS 'The current error; NULL once it is resolved.';
COMMENT ON COLUMN stream_microbatch_state.consecutive_errors IS 'Consecutive failures.';
COMMENT ON COLUMN stream_microbatch_state.first_started_at IS 'When it first started to read its partitions; start_from applies until then.';
COMMENT ON COLUMN stream_status.state IS
    'running; waiting (for a lock or another microbatch); retrying (after a transient error); halted (until its error is fixed); scheduled; finished; starting; paused; stopped (no scheduler runs).';
COMMENT ON COLUMN stream_status.last_error IS 'The current error; NULL once it is resolved.';
COMMENT ON COLUMN stream_status.rows_loaded IS 'Total records loaded.';
COMMENT ON COLUMN stream_status.rows_skipped IS 'Records that a rule skipped, and messages that held no record.';
COMMENT ON TABLE stream_export_state IS 'The last reported state of each export. Read it through stream_export_status.';
COMMENT ON COLUMN stream_export_state.last_error IS 'The current error of the whole export; NULL once it is resolved.';
COMMENT ON COLUMN stream_export_state.rows_sent IS 'Total rows sent and deleted.';
COMMENT ON COLUMN stream_export_state.last_sent_at IS 'When the last row was sent.';
COMMENT ON COLUMN stream_export_failures.holds_topic IS 'Whether the error concerns the whole topic, so that all rows for that topic wait.';
COMMENT ON COLUMN stream_export_status.state IS
    'running; holding (it runs, but some rows cannot be sent); waiting (for a lock); retrying (after a transient error); halted (until its error is fixed); starting; paused; stopped (no scheduler runs).';
COMMENT ON COLUMN stream_export_status.last_error IS 'The current error of the export, or else of the row in failed_row_id.';
COMMENT ON COLUMN stream_export_status.rows_sent IS 'Total rows sent and deleted.';
COMMENT ON COLUMN stream_export_status.last_sent_at IS 'When the last row was sent.';

SELECT _grant_new('{}');
