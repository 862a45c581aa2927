-- Two microbatches must not append the same messages to the same table.

-- The topics and patterns that a config schema appends whole to a table, each with
-- the times that it covers. It reads a schema of any version.
CREATE FUNCTION _appends_to(config_schema name, table_schema text, table_name text)
RETURNS TABLE (id bigint, microbatch text, hosts text[], topic text, pattern text, topic_id uuid, starts timestamptz, ends timestamptz)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    RETURN QUERY EXECUTE format($appends$
        SELECT m.id, m.microbatch, array_remove(regexp_split_to_array(lower(c.hosts), '[ ,]+'), ''),
               coalesce(o.source_name, CASE WHEN s.topic_pattern IS NULL THEN s.source END), s.topic_pattern, o.topic_id,
               coalesce(CASE WHEN lower(m.start_from) = 'latest' THEN (to_jsonb(its_state) ->> 'start_set_at')::timestamptz END,
                        _start_time(m.start_from), '-infinity'),
               coalesce(m.end_timestamp, 'infinity')
        FROM %1$I.stream_targets t
        JOIN %1$I.stream_microbatches m ON m.target = t.id
        JOIN %1$I.stream_microbatch_state its_state ON its_state.microbatch = m.id
        JOIN %1$I.stream_load_specs l ON l.id = m.load_spec
        JOIN %1$I.stream_microbatch_source_map map ON map.microbatch = m.id
        JOIN %1$I.stream_sources s ON s.id = map.source
        JOIN %1$I.stream_clusters c ON c.id = s.cluster
        LEFT JOIN %1$I.stream_offsets o
               ON (o.microbatch, o.source_partition) = (m.id, 0) AND (o.source_name = s.source OR s.topic_pattern IS NOT NULL)
        WHERE (t.target_schema, t.target_table) = ($1, $2) AND concat(m.where_clause, m.transform) !~ '\S'
          AND coalesce(m.write_mode = 'append', concat(l.parser, ' ', l.parser_parameters) !~* 'envelope\s*=\W*(debezium|canal|maxwell|goldengate|dms)')
        $appends$, config_schema) USING table_schema, table_name;
END $$;

-- The config schemas of this database that can be read, and safely: a query on a stranger's table could run their code.
CREATE FUNCTION _config_schemas() RETURNS SETOF name
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_roles owner ON owner.oid = relowner
    WHERE relname IN ('stream_targets', 'stream_microbatches', 'stream_microbatch_state', 'stream_load_specs',
                      'stream_microbatch_source_map', 'stream_sources', 'stream_clusters', 'stream_offsets')
      AND (owner.rolsuper OR owner.rolname = current_user OR relowner = _schema_owner())
      AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    GROUP BY nspname HAVING count(*) = 8
$$;

-- PostgreSQL does not read all of RE2. Such a pattern's topics are compared by their ids, once they are known.
CREATE FUNCTION _matches(topic text, pattern text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN topic ~ ('^(?:' || pattern || ')$');
EXCEPTION WHEN invalid_regular_expression THEN
    RETURN false;
END $$;

-- It compares names and hosts at set-up, or else just the topic of the given id.
CREATE FUNCTION _refuse_second_append(microbatch_id bigint, only_topic uuid DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    t stream_targets = (SELECT t FROM stream_targets t JOIN stream_microbatches m ON m.target = t.id WHERE m.id = microbatch_id);
    clash text;
BEGIN
    -- Two edits at once would not see each other.
    PERFORM pg_advisory_xact_lock(hashtextextended(format('vkconf appends %I.%I', t.target_schema, t.target_table), 0));
    SELECT format('microbatch %s%s appends topic %s to table %s.%s already, so with microbatch %s every message would be loaded twice',
                  other.microbatch, ' of config schema ' || nullif(config_schema, current_schema),
                  coalesce(own.topic, other.topic, own.pattern), t.target_schema, t.target_table, own.microbatch) INTO clash
    FROM _appends_to(current_schema, t.target_schema, t.target_table) AS own,
         _config_schemas() AS config_schema, _appends_to(config_schema, t.target_schema, t.target_table) AS other
    WHERE own.id = microbatch_id AND (config_schema, other.id) <> (current_schema, own.id)
      AND greatest(own.starts, other.starts) < least(own.ends, other.ends)
      AND CASE WHEN only_topic IS NOT NULL THEN own.topic_id = only_topic AND other.topic_id = only_topic
               ELSE own.hosts && other.hosts
                    AND (own.topic = other.topic OR own.pattern = other.pattern
                         OR _matches(own.topic, other.pattern) OR _matches(other.topic, own.pattern)) END
    LIMIT 1;
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = clash ||
            '; delete one, give them times that do not overlap (--start, --end-timestamp), or give one a --where or --write-mode ignore';
    END IF;
END $$;

CREATE FUNCTION _check_appends() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT current_setting('check_function_bodies')::boolean THEN
        RETURN NULL; -- a dump is being restored, and must be so whole
    ELSIF TG_TABLE_NAME = 'stream_offsets' THEN
        PERFORM _refuse_second_append(NEW.microbatch, NEW.topic_id);
    ELSIF TG_TABLE_NAME = 'stream_microbatch_source_map' THEN
        PERFORM _refuse_second_append(NEW.microbatch);
    ELSE
        PERFORM _refuse_second_append(id) FROM _users_of(TG_TABLE_NAME, NEW.id);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER one_append AFTER INSERT OR UPDATE ON stream_microbatch_source_map FOR EACH ROW EXECUTE FUNCTION _check_appends();
CREATE TRIGGER one_append AFTER UPDATE ON stream_microbatches FOR EACH ROW
    WHEN ((OLD.target, OLD.load_spec, OLD.write_mode, OLD.where_clause, OLD.transform, OLD.start_from, OLD.end_timestamp) IS DISTINCT FROM
          (NEW.target, NEW.load_spec, NEW.write_mode, NEW.where_clause, NEW.transform, NEW.start_from, NEW.end_timestamp))
    EXECUTE FUNCTION _check_appends();
CREATE TRIGGER one_append AFTER UPDATE ON stream_sources FOR EACH ROW
    WHEN ((OLD.source, OLD.cluster, OLD.topic_pattern) IS DISTINCT FROM (NEW.source, NEW.cluster, NEW.topic_pattern))
    EXECUTE FUNCTION _check_appends();
CREATE TRIGGER one_append AFTER UPDATE ON stream_targets FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION _check_appends();
-- One cluster may have several addresses, so the check is repeated when a microbatch first reads a topic.
CREATE TRIGGER one_append AFTER INSERT ON stream_offsets FOR EACH ROW
    WHEN (NEW.source_partition = 0 AND NEW.topic_id IS NOT NULL) EXECUTE FUNCTION _check_appends();
CREATE TRIGGER one_append_after_reset AFTER UPDATE OF topic_id ON stream_offsets FOR EACH ROW
    WHEN (NEW.source_partition = 0 AND NEW.topic_id IS NOT NULL AND OLD.topic_id IS NULL AND OLD.committed_at IS NULL)
    EXECUTE FUNCTION _check_appends();

SELECT _grant_new('{}');
