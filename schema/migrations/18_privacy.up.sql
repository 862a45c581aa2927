-- Additive: a retention for rejects, rejects with no payload, and selecting rejects by what they hold.

-- A span is text, so that it reads back as it was given.
CREATE FUNCTION _is_span(span text) RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT CASE WHEN span ~ '^[1-9][0-9]{0,4} (hour|day|week|month|year)s?$' THEN span::interval <= interval '1000 years' ELSE false END
$$;

ALTER TABLE stream_microbatches
    ADD COLUMN reject_retention text CHECK (_is_span(reject_retention)),
    ADD COLUMN reject_payload text NOT NULL DEFAULT 'keep' CHECK (reject_payload IN ('keep', 'omit'));
COMMENT ON COLUMN stream_microbatches.reject_retention IS 'Its rejects are deleted once they are this old, as in 30 days. NULL keeps them.';
COMMENT ON COLUMN stream_microbatches.reject_payload IS 'keep or omit: whether a new reject has the record, its key and its headers. Without them, a replay fetches it from Kafka.';
SELECT _declare_option('stream_microbatches', option, NULL) FROM unnest('{reject_retention,reject_payload}'::name[]) AS option;

CREATE FUNCTION _qualified(relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT format('%I.%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = relation
$$;

-- Retention.

-- Each rejects table that has a retention, with the pages of its largest partition.
CREATE FUNCTION _rejects_to_prune() RETURNS TABLE (rejects text, pages bigint)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT _qualified(root), (
        WITH RECURSIVE family (oid) AS (SELECT root::oid UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = oid)
        SELECT max(pg_relation_size(oid)) / current_setting('block_size')::integer FROM family)
    FROM (SELECT DISTINCT _rejects_table(m) FROM stream_microbatches m WHERE reject_retention IS NOT NULL) AS found (root)
    WHERE _is_rejects_table(root) ORDER BY 1
$$;

-- The condition, as SQL, for a table's rejects that are past their own microbatch's retention. Its locks keep
-- replays and edits away until the transaction ends. A microbatch that one of those is busy with waits for the next time.
CREATE FUNCTION _expired_rejects(rejects text) RETURNS text
LANGUAGE sql SET search_path FROM CURRENT SET timezone = 'UTC' SET datestyle = ISO AS $$
    WITH owners AS MATERIALIZED (
        SELECT m.id, rejects_id, reject_retention FROM stream_microbatches m JOIN stream_microbatch_state s ON s.microbatch = m.id
        WHERE reject_retention IS NOT NULL AND _qualified(_rejects_table(m)) = rejects)
    SELECT coalesce(string_agg(format('%s AND rejected_at < %L', _own_rejects(id), now() - reject_retention::interval), ' OR '), 'false')
    FROM owners WHERE pg_try_advisory_xact_lock(rejects_id)
$$;

-- Selection. A reject may leave its message's large parts to another, which same_as_row_number names.

-- Whether the names or the values of stored headers have a text. Numbers and objects there are vkconf's own.
CREATE FUNCTION _headers_contain(headers jsonb, wanted text) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog AS $$
    SELECT EXISTS (
        SELECT FROM jsonb_each(CASE jsonb_typeof(headers) WHEN 'object' THEN headers END), jsonb_path_query(value, 'lax $[*]') AS item
        WHERE jsonb_typeof(item) IN ('string', 'null') AND (strpos(key, wanted) > 0 OR strpos(item #>> '{}', wanted) > 0))
$$;

-- The condition, as SQL, for those among some rejects that meet all the criteria that are not NULL.
CREATE FUNCTION _selected_rejects(rejects regclass, among text, key bytea, contains text, before timestamptz) RETURNS text
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET timezone = 'UTC' SET datestyle = ISO SET bytea_output = hex AS $$
DECLARE
    message constant text = 'transaction_id, statement_id, kafka_topic, kafka_partition, kafka_offset';
    -- Whether a reject takes its parts from one that meets a condition.
    takes_from constant text = format($takes$kafka_headers ? 'same_as_row_number'
        AND (%1$s, kafka_headers -> 'same_as_row_number') IN (SELECT %1$s, to_jsonb(row_number) FROM %%s WHERE %%s)$takes$, message);
    has_headers text = format('%I._headers_contain(kafka_headers, %L)', current_schema, contains);
    bytes text = format('%L::bytea', convert_to(contains, 'UTF8'));
    conditions text[] = ARRAY[among];
BEGIN
    IF key = '' OR contains = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the key or the text to look for is empty';
    END IF;
    IF before IS NOT NULL THEN
        conditions = conditions || format('(rejected_at < %L) IS NOT FALSE', before);
    END IF;
    IF key IS NOT NULL THEN
        conditions = conditions || format('(kafka_key = %L::bytea OR %s)', key, format(takes_from, _qualified(rejects), format('kafka_key = %L::bytea', key)));
    END IF;
    IF contains IS NOT NULL THEN
        conditions = conditions || format($contains$(
            jsonb_typeof(kafka_headers -> 'omitted') IS DISTINCT FROM 'object' AND (
                position(%1$s IN rejected_bytes) > 0 OR position(%1$s IN kafka_key) > 0 OR %2$s
                OR strpos(rejected_data, %3$L) > 0 OR strpos(rejected_reason, %3$L) > 0)
            OR %4$s
            OR kafka_headers ? 'same_as_row_number' AND (%5$s, kafka_headers -> 'same_as_row_number', kafka_headers -> 'shared_bytes') IN (
                SELECT %5$s, number, shared
                FROM (SELECT DISTINCT %5$s, kafka_headers -> 'same_as_row_number' AS number, kafka_headers -> 'shared_bytes' AS shared FROM %6$s) AS taker
                JOIN (SELECT %5$s, to_jsonb(row_number) AS number, position(%1$s IN rejected_bytes) AS found FROM %6$s) AS whole USING (%5$s, number)
                WHERE found > 0 AND to_jsonb(found + length(%1$s) - 1) <= shared))$contains$,
            bytes, has_headers, contains, format(takes_from, _qualified(rejects), format('position(%s IN kafka_key) > 0 OR %s', bytes, has_headers)),
            message, _qualified(rejects));
    END IF;
    RETURN array_to_string(conditions, ' AND ');
END $$;

-- Deletes rejects, and returns how many. The last of those that took their parts from a deleted one gets the parts,
-- and the others then name it. The table's triggers run with the caller's search_path.
CREATE FUNCTION _delete_rejects(rejects text, condition text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    deleted bigint;
BEGIN
    EXECUTE format($delete$
        WITH gone AS (
            DELETE FROM %1$s WHERE %2$s RETURNING tableoid AS part, ctid AS tid, %3$s, row_number, kafka_key, kafka_headers, rejected_bytes),
        orphans AS (
            SELECT part, tid, shared, whole.kafka_key AS key, whole.kafka_headers AS headers, whole.rejected_bytes AS bytes,
                   first_value(taker.row_number) OVER last_first AS heir, first_value(shared) OVER last_first AS heirs_shared
            FROM (SELECT tableoid AS part, ctid AS tid, %3$s, row_number, kafka_headers -> 'same_as_row_number' AS number, (kafka_headers ->> 'shared_bytes')::integer AS shared
                  FROM %1$s AS r WHERE jsonb_typeof(kafka_headers -> 'same_as_row_number') = 'number'
                    AND NOT EXISTS (SELECT FROM gone WHERE (gone.part, gone.tid) = (r.tableoid, r.ctid))) AS taker
            JOIN (SELECT %3$s, to_jsonb(row_number) AS number, kafka_key, kafka_headers, rejected_bytes FROM gone) AS whole USING (%3$s, number)
            WINDOW last_first AS (PARTITION BY %3$s, number ORDER BY taker.row_number DESC)),
        mended AS (
            UPDATE %1$s AS r SET
                kafka_key = CASE r.row_number WHEN o.heir THEN coalesce(r.kafka_key, o.key) ELSE r.kafka_key END,
                kafka_headers = CASE r.row_number WHEN o.heir THEN o.headers
                                ELSE jsonb_build_object('same_as_row_number', o.heir, 'shared_bytes', least(o.shared, o.heirs_shared)) END,
                rejected_bytes = CASE WHEN r.row_number = o.heir THEN substr(o.bytes, 1, o.shared)
                                      WHEN o.shared > o.heirs_shared THEN substr(o.bytes, o.heirs_shared + 1, o.shared - o.heirs_shared)
                                      ELSE '' END || r.rejected_bytes
            FROM orphans AS o WHERE (r.tableoid, r.ctid) = (o.part, o.tid))
        SELECT count(*) FROM gone $delete$,
        rejects, condition, 'transaction_id, statement_id, kafka_topic, kafka_partition, kafka_offset') INTO deleted;
    RETURN deleted;
END $$;

-- The rejects of one microbatch or of all, or else all the rows of a table.
CREATE FUNCTION _rejects_among(name text, in_table regclass) RETURNS TABLE (rejects regclass, among text, rejects_id bigint)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    wanted bigint = CASE WHEN name IS NOT NULL THEN _microbatch_named(name) END;
    m stream_microbatches;
    code_owners text[];
BEGIN
    IF in_table IS NOT NULL AND name IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'give a microbatch''s name or in_table, not both';
    ELSIF NOT _is_rejects_table(in_table) AND in_table IS NOT NULL THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a rejects table', in_table);
    ELSIF in_table IS NOT NULL THEN
        RETURN QUERY SELECT in_table, 'true', NULL::bigint;
        RETURN;
    END IF;
    FOR m IN SELECT * FROM stream_microbatches b WHERE id = coalesce(wanted, id) AND _is_rejects_table(_rejects_table(b)) ORDER BY microbatch LOOP
        code_owners = (_foreign_code(_rejects_table(m), m.sql_authors)).owners;
        IF code_owners IS NOT NULL THEN
            RAISE EXCEPTION 'the rejects table of microbatch % would run SQL of role % with your rights; do this as that role, or name the table with in_table',
                m.microbatch, array_to_string(code_owners, ', ');
        END IF;
        RETURN QUERY SELECT _rejects_table(m), _own_rejects(m.id), s.rejects_id FROM stream_microbatch_state s WHERE s.microbatch = m.id;
    END LOOP;
END $$;

CREATE FUNCTION find_rejects(name text DEFAULT NULL, key bytea DEFAULT NULL, contains text DEFAULT NULL, before timestamptz DEFAULT NULL, in_table regclass DEFAULT NULL)
RETURNS TABLE (microbatch text, rejected_at timestamptz, kafka_topic text, kafka_partition integer, kafka_offset bigint, record_ordinal integer,
               rejected_reason text, rejected_data text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    part record;
BEGIN
    FOR part IN SELECT * FROM _rejects_among(name, in_table) LOOP
        RETURN QUERY EXECUTE format(
            'SELECT microbatch::text, rejected_at, kafka_topic::text, kafka_partition, kafka_offset, record_ordinal, rejected_reason::text, rejected_data::text FROM %s WHERE %s',
            part.rejects, _selected_rejects(part.rejects, part.among, key, contains, before));
    END LOOP;
END $$;
COMMENT ON FUNCTION find_rejects IS 'The rejects that delete_rejects would delete.';

CREATE FUNCTION delete_rejects(name text DEFAULT NULL, key bytea DEFAULT NULL, contains text DEFAULT NULL, before timestamptz DEFAULT NULL, in_table regclass DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    part record;
    deleted bigint = 0;
BEGIN
    IF num_nonnulls(key, contains, before) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'say which rejects to delete, with key, contains or before; before => now() is all of them';
    END IF;
    -- A replay under way would store a reject again where this could not see it.
    PERFORM pg_advisory_xact_lock(rejects_id) FROM _rejects_among(name, in_table);
    FOR part IN SELECT * FROM _rejects_among(name, in_table) LOOP
        PERFORM _set_replica_identity(part.rejects);
        deleted = deleted + _delete_rejects(_qualified(part.rejects), _selected_rejects(part.rejects, part.among, key, contains, before));
    END LOOP;
    RETURN deleted;
END $$;
COMMENT ON FUNCTION delete_rejects IS 'Deletes the rejects that have a Kafka key, contain a text, or were rejected before a time, and returns how many.';

SELECT _grant_new('{}');
