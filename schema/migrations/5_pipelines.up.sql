-- Driving the scheduler from any SQL client.

CREATE FUNCTION _microbatch_named(name text) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    found_id bigint = (SELECT id FROM stream_microbatches WHERE lower(microbatch) = lower(name));
BEGIN
    IF found_id IS NULL THEN
        RAISE undefined_object USING MESSAGE = format('there is no microbatch named %s', name);
    END IF;
    RETURN found_id;
END $$;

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
    evolve text DEFAULT NULL, evolve_max_columns integer DEFAULT 200
) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    cluster_id bigint = (SELECT min(id) FROM stream_clusters WHERE hosts = brokers);
    table_schema text = (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = target);
    table_name text = (SELECT relname FROM pg_class WHERE oid = target);
    spec_id bigint;
    microbatch_id bigint;
BEGIN
    IF EXISTS (SELECT FROM stream_microbatches WHERE lower(microbatch) = lower(name)) THEN
        RAISE duplicate_object USING MESSAGE = format('there is already a microbatch named %s', name);
    END IF;
    IF cluster_id IS NULL THEN
        INSERT INTO stream_clusters (cluster, hosts) VALUES (name, brokers) RETURNING id INTO cluster_id;
    END IF;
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
    INSERT INTO stream_microbatch_source_map
    SELECT microbatch_id, s.id FROM stream_sources s WHERE (s.cluster, s.source) = (cluster_id, topic);
    INSERT INTO stream_microbatch_order SELECT DISTINCT microbatch_id, _microbatch_named(earlier) FROM unnest(after) AS earlier;

    IF rejection_table IS NOT NULL AND to_regclass(format('%I.%I', coalesce(rejection_schema, table_schema), rejection_table)) IS NULL THEN
        EXECUTE format('CREATE TABLE %I.%I (LIKE stream_rejects INCLUDING COMMENTS)', coalesce(rejection_schema, table_schema), rejection_table);
    END IF;
    RETURN microbatch_id;
END $$;
COMMENT ON FUNCTION create_pipeline IS
    'Creates a microbatch and a load spec of that name, with the cluster, source and target unless they exist. Returns the microbatch''s id.';

CREATE FUNCTION drop_pipeline(name text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    sources stream_sources[] = ARRAY(SELECT s FROM _sources_of(_microbatch_named(name)) s);
    dropped stream_microbatches;
BEGIN
    DELETE FROM stream_microbatches WHERE id = _microbatch_named(name) RETURNING * INTO dropped;
    DELETE FROM stream_load_specs WHERE id = dropped.load_spec AND id NOT IN (SELECT load_spec FROM stream_microbatches);
    DELETE FROM stream_targets WHERE id = dropped.target AND id NOT IN (SELECT target FROM stream_microbatches);
    DELETE FROM stream_sources
    WHERE id IN (SELECT id FROM unnest(sources)) AND id NOT IN (SELECT source FROM stream_microbatch_source_map);
    DELETE FROM stream_clusters
    WHERE id IN (SELECT cluster FROM unnest(sources)) AND id NOT IN (SELECT cluster FROM stream_sources);
END $$;
COMMENT ON FUNCTION drop_pipeline IS
    'Deletes a microbatch, its offsets, and the config that it alone used. Rows, rejects and history stay.';

CREATE FUNCTION pause(name text) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE stream_microbatches SET enabled = false FROM _microbatch_named(name) AS wanted WHERE id = wanted
$$;
COMMENT ON FUNCTION pause IS 'Disables a microbatch. Once this has committed, none of its batches can.';

CREATE FUNCTION resume(name text) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE stream_microbatches SET enabled = true FROM _microbatch_named(name) AS wanted WHERE id = wanted
$$;
COMMENT ON FUNCTION resume IS 'Enables a microbatch, which goes on from its offsets.';

CREATE FUNCTION reset_offsets(name text, next_offset bigint DEFAULT -2, partition integer DEFAULT NULL, topic text DEFAULT NULL)
RETURNS integer
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    microbatch_id bigint = _microbatch_named(name);
    topics text[];
    phantom text;
    moved integer;
BEGIN
    topics = ARRAY(
        SELECT s.source FROM _sources_of(microbatch_id) s WHERE s.topic_pattern IS NULL
        UNION
        SELECT known FROM _sources_of(microbatch_id) s,
            LATERAL (SELECT o.source_name FROM stream_offsets o WHERE o.microbatch = microbatch_id UNION SELECT topic) AS seen (known)
        WHERE s.topic_pattern IS NOT NULL AND known IS NOT NULL
        ORDER BY 1);
    IF topic <> ALL (topics) OR topics = '{}' THEN
        RAISE undefined_object USING MESSAGE = format('microbatch %s reads no topic %s', name, coalesce(topic, 'yet'));
    ELSIF topic IS NOT NULL THEN
        topics = ARRAY[topic];
    ELSIF next_offset >= 0 AND cardinality(topics) > 1 THEN
        RAISE invalid_parameter_value USING MESSAGE =
            format('microbatch %s reads several topics, so name one of: %s', name, array_to_string(topics, ', '));
    END IF;

    IF (next_offset >= -3) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'next_offset must be an offset, -1 (the end), -2 (the oldest) or -3 (the group''s)';
    END IF;
    -- Only once the scheduler has counted a topic's partitions is the count sure.
    SELECT format('topic %s has partitions 0 to %s, and no partition %s', s.source, s.partitions - 1, partition) INTO phantom
    FROM _sources_of(microbatch_id) s
    WHERE s.source = ANY (topics) AND partition >= s.partitions AND EXISTS (
        SELECT FROM stream_offsets o WHERE (o.microbatch, o.source_name) = (microbatch_id, s.source) AND log_end_offset IS NOT NULL);
    IF FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = phantom || '; if it has grown, run vkconf sync';
    END IF;

    PERFORM _revise(microbatch_id);
    UPDATE stream_microbatch_state SET topic_starts = topic_starts || (
        SELECT coalesce(jsonb_object_agg(wanted, next_offset), '{}') FROM unnest(topics) AS wanted
        WHERE partition IS NULL AND NOT EXISTS (
            SELECT FROM stream_offsets o WHERE (o.microbatch, o.source_name) = (microbatch_id, wanted) AND log_end_offset IS NOT NULL))
    WHERE microbatch = microbatch_id;
    INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset)
    SELECT microbatch_id, wanted, number, next_offset
    FROM unnest(topics) AS wanted LEFT JOIN _sources_of(microbatch_id) s ON s.source = wanted,
         generate_series(coalesce(partition, 0), coalesce(partition, s.partitions - 1)) AS number
    ON CONFLICT DO NOTHING;
    UPDATE stream_offsets o SET next_offset = next_offset
    WHERE o.microbatch = microbatch_id AND o.source_name = ANY (topics) AND o.source_partition = coalesce(partition, o.source_partition);
    GET DIAGNOSTICS moved = ROW_COUNT;
    RETURN moved;
END $$;
COMMENT ON FUNCTION reset_offsets IS
    'Sets the next offset to load (-2 the oldest, -1 the end, -3 the group''s) in one partition or all, and returns how many it set. It is safe while the scheduler runs.';

CREATE FUNCTION add_operator(operator regrole) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO %s', current_schema, operator);
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %I TO %s', current_schema, operator);
END $$;
COMMENT ON FUNCTION add_operator IS 'Lets a role configure and launch the scheduler. It gets no rights on targets.';

CREATE FUNCTION remove_operator(operator regrole) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA %I FROM %s', current_schema, operator);
    EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', current_schema, operator);
END $$;
COMMENT ON FUNCTION remove_operator IS 'Takes back what add_operator granted.';
