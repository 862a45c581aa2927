-- Additive: rewinding to a time, and moving to another Kafka cluster.

-- Look-ups by time. SQL cannot ask Kafka, so it asks the scheduler. As in run_pipeline, the
-- question is a set of advisory locks, since the caller's transaction is still open.

CREATE TABLE stream_time_lookups (
    microbatch bigint,
    millis bigint,
    asked_at timestamptz NOT NULL,
    partitions jsonb,
    error text,
    PRIMARY KEY (microbatch, millis)
);
COMMENT ON TABLE stream_time_lookups IS 'The offsets that the scheduler has lately looked up for a call of rewind().';
COMMENT ON COLUMN stream_time_lookups.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_time_lookups.millis IS 'The time that was looked up, in milliseconds since 1970.';
COMMENT ON COLUMN stream_time_lookups.asked_at IS 'When the look-up began.';
COMMENT ON COLUMN stream_time_lookups.partitions IS 'Each partition''s first offset at or after that time, and its oldest.';
COMMENT ON COLUMN stream_time_lookups.error IS 'Why the look-up failed.';

-- One lock has the microbatch's id. Two more have the halves of the time, and bit 30 marks the lower.
CREATE FUNCTION _wanted_lookups() RETURNS TABLE (microbatch bigint, millis bigint)
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT DISTINCT max(objid::bigint) FILTER (WHERE objsubid = 1),
           min(objid::bigint) FILTER (WHERE objsubid = 2) << 30 | (max(objid::bigint) FILTER (WHERE objsubid = 2) - (1 << 30))
    FROM pg_locks
    WHERE locktype = 'advisory' AND classid = 'stream_time_lookups'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    GROUP BY pid HAVING count(*) FILTER (WHERE objsubid = 1) = 1 AND count(*) FILTER (WHERE objsubid = 2) = 2
$$;

CREATE FUNCTION _look_up_time(microbatch_id bigint, to_time timestamptz) RETURNS jsonb
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    began timestamptz = clock_timestamp();
    class oid = 'stream_time_lookups'::regclass;
    wanted bigint = ceil(extract(epoch FROM greatest(to_time, 'epoch')) * 1000);
    answer stream_time_lookups;
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING MESSAGE = 'call rewind under READ COMMITTED, or it cannot see the scheduler''s answer';
    END IF;
    BEGIN
        -- No microbatch has the id 0, so that request only gets the scheduler's attention.
        PERFORM pg_advisory_xact_lock_shared(class::bigint << 32 | microbatch_id), pg_advisory_xact_lock_shared(class::integer, (wanted >> 30)::integer),
                pg_advisory_xact_lock_shared(class::integer, (wanted % (1 << 30) + (1 << 30))::integer), _request_run(0);
        LOOP
            SELECT * INTO answer FROM stream_time_lookups WHERE (microbatch, millis) = (microbatch_id, wanted) AND asked_at >= began;
            EXIT WHEN FOUND;
            IF clock_timestamp() > began + (CASE WHEN _has_leader() THEN interval '90 seconds' ELSE '3 seconds' END) THEN
                RAISE object_not_in_prerequisite_state USING MESSAGE = 'SQL cannot ask Kafka, and no scheduler has answered; launch one, or use vkconf rewind';
            END IF;
            PERFORM pg_sleep(0.05);
        END LOOP;
        -- Only a rollback releases the locks before the caller's transaction ends.
        RAISE SQLSTATE 'VK000';
    EXCEPTION WHEN SQLSTATE 'VK000' THEN
        NULL;
    END;
    IF answer.error IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the scheduler could not ask Kafka: ' || answer.error;
    END IF;
    RETURN answer.partitions;
END $$;

-- Rewinding.

CREATE FUNCTION _check_rewind(microbatch_id bigint, to_time timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    obstacle text;
BEGIN
    SELECT format('microbatch %s cannot be rewound: ', microbatch) || CASE
        WHEN (to_time <= clock_timestamp()) IS NOT TRUE THEN 'the time must lie in the past'
        WHEN topic_prefix IS NOT NULL THEN 'it is a mirror, and a time would cut through its source''s transactions; '
            'empty its tables and call reset_offsets, or have the connector take a new snapshot'
        WHEN NOT EXISTS (SELECT FROM stream_offsets o WHERE o.microbatch = id) THEN 'it has not started; choose where it does with --start'
    END INTO obstacle FROM stream_microbatches WHERE id = microbatch_id;
    IF obstacle IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = obstacle;
    END IF;
END $$;

-- What becomes of messages that a microbatch reads again. before_move says that it had some of them from another cluster.
CREATE FUNCTION _effect_of_rereading(microbatch_id bigint, before_move boolean, OUT effect text, OUT doubles boolean)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    m record;
    has_rows boolean = true;
BEGIN
    SELECT b.*, target_schema, target_table, coalesce(transform ~ '\S', false) AS transforms,
           coalesce(write_mode, CASE WHEN concat(parser, ' ', parser_parameters) ~* 'envelope\s*=\W*(debezium|canal|maxwell|goldengate|dms)'
                                     THEN 'upsert' ELSE 'append' END) AS mode
    INTO m FROM stream_microbatches b JOIN stream_targets t ON t.id = b.target JOIN stream_load_specs l ON l.id = b.load_spec WHERE b.id = microbatch_id;
    -- Even planning a query may run the code that comes with another role's table.
    IF (SELECT owners IS NULL FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, _foreign_code(c.oid, m.sql_authors)
        WHERE (nspname, relname) = (m.target_schema, m.target_table)) THEN
        has_rows = _may_have_rows(m.target_schema, m.target_table);
    END IF;
    doubles = m.transforms OR m.history OR has_rows AND (m.mode = 'append' OR before_move);
    effect = CASE
        WHEN m.transforms THEN 'the transform runs on them again'
        WHEN m.history THEN 'the history table may get their old versions again'
        WHEN NOT has_rows THEN 'the table is empty, so nothing is doubled'
        WHEN m.mode = 'append' THEN 'rows are doubled, unless a unique key rejects them'
        WHEN before_move THEN 'some were loaded from another cluster, so rows are doubled if the key has kafka_offset'
        WHEN m.mode = 'ignore' THEN 'records whose keys are stored are skipped'
        WHEN m.version_column ~ '\S' THEN 'no row is doubled, and none is replaced by an older version'
        ELSE 'no row is doubled, but rows show older values until it has caught up' END;
    IF has_rows AND m.dedupe_by ~ '\S' THEN
        effect = effect || '; records whose ids are still remembered are skipped, unless you call forget_ids()';
    END IF;
END $$;

-- looked_up is as in stream_time_lookups.partitions.
CREATE FUNCTION _plan_rewind(its_id bigint, to_time timestamptz, looked_up jsonb)
RETURNS TABLE (source_name text, source_partition integer, next_offset bigint, rewind_offset bigint, loaded_twice bigint, effect text, risks text[])
LANGUAGE plpgsql SET search_path FROM CURRENT SET jit = off AS $$
#variable_conflict use_column
DECLARE
    p record;
    usual record = _effect_of_rereading(its_id, false);
    reread record;
BEGIN
    FOR p IN
        WITH kafka AS (
            SELECT * FROM jsonb_to_recordset(looked_up)
                AS (source_name text, source_partition integer, at_time bigint, oldest bigint, topic_id uuid, cluster_id text)),
        -- What retention has removed is older than the time if the last of it had been loaded by then.
        expired_earlier AS MATERIALIZED (
            SELECT stint FROM stream_microbatch_history JOIN kafka USING (source_name, source_partition)
            WHERE microbatch_id = its_id AND oldest - 1 BETWEEN start_offset AND end_offset AND batch_end < to_time)
        SELECT source_name, source_partition, o.next_offset, at_time, oldest, loaded.*,
               committed_at < to_time AND oldest <= o.next_offset AS idle_since,
               coalesce(o.topic_id <> kafka.topic_id, o.cluster_id <> kafka.cluster_id AND o.reset_at IS NULL) AS other_log
        FROM kafka JOIN stream_offsets o USING (source_name, source_partition), LATERAL (
            SELECT coalesce(min(start_offset) FILTER (WHERE is_here), o.next_offset) AS first_loaded,
                   bool_or(is_here AND s.id IN (TABLE expired_earlier)) AS expired_is_older, coalesce(bool_or(ended_by = 'move'), false) AS has_moved
            FROM stream_stints s, LATERAL (SELECT ended_by IS DISTINCT FROM 'move' AND (s.topic_id <> kafka.topic_id) IS NOT TRUE) AS log (is_here)
            WHERE (s.microbatch, s.source_name, s.source_partition) = (its_id, o.source_name, o.source_partition)) AS loaded
        WHERE o.microbatch = its_id ORDER BY 1, 2
    LOOP
        IF p.next_offset < 0 OR p.other_log THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = format('partition %s|%s cannot be rewound: %s', p.source_name, p.source_partition,
                CASE WHEN p.other_log THEN 'its offset is of another topic or cluster than the one that Kafka has now; set one with reset_offsets'
                     ELSE 'its offset has been reset; let a scheduler look that up first' END);
        END IF;
        SELECT p.source_name, p.source_partition, p.next_offset, least(p.at_time, p.next_offset), 'nothing is read again', '{}'
        INTO source_name, source_partition, next_offset, rewind_offset, effect, risks;
        -- What precedes the first offset on record counts too. It may be in the table from another cluster, a backfill or an earlier loader.
        loaded_twice = next_offset - rewind_offset;
        IF loaded_twice > 0 THEN
            reread = usual;
            IF rewind_offset < p.first_loaded AND p.has_moved THEN
                reread = _effect_of_rereading(its_id, true);
            ELSIF rewind_offset < p.first_loaded THEN
                reread.effect = reread.effect || format('; this microbatch itself began at offset %s', p.first_loaded);
            END IF;
            effect = reread.effect;
            risks = CASE WHEN reread.doubles THEN '{doubled-rows}' ELSE risks END;
        END IF;
        IF p.at_time <= p.oldest AND p.oldest > 0 AND (p.expired_is_older OR p.idle_since) IS NOT TRUE THEN
            effect = effect || format('; Kafka no longer has the offsets before %s, which may include some from that time on', p.oldest);
            risks = risks || text 'missing-messages';
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- The caller has locked the offsets with _revise.
CREATE FUNCTION _carry_out_rewind(its_id bigint, to_time timestamptz, looked_up jsonb, allow text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    refusal text;
    total bigint;
BEGIN
    SELECT format('not rewound: in partition %s|%s, with %s offsets to read again, %s. To go on, allow %s', source_name, source_partition, loaded_twice, effect,
                  (SELECT string_agg(DISTINCT risk, ',') FROM _plan_rewind(its_id, to_time, looked_up), unnest(risks) AS risk))
    INTO refusal FROM _plan_rewind(its_id, to_time, looked_up) WHERE NOT risks <@ coalesce(allow, '{}') LIMIT 1;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = refusal;
    END IF;
    WITH plan AS MATERIALIZED (SELECT * FROM _plan_rewind(its_id, to_time, looked_up) WHERE loaded_twice > 0),
    rewound AS (
        UPDATE stream_offsets o SET next_offset = rewind_offset FROM plan
        WHERE (o.microbatch, o.source_name, o.source_partition) = (its_id, plan.source_name, plan.source_partition) RETURNING loaded_twice)
    SELECT sum(loaded_twice) INTO total FROM rewound;
    PERFORM _log_event('INFO', its_id, format('rewound by %s offsets, to %s', total, to_time), NULL, 'rewound') WHERE total > 0;
END $$;

CREATE FUNCTION rewind(name text, to_time timestamptz, dry_run boolean DEFAULT true, allow text[] DEFAULT '{}')
RETURNS TABLE (source_name text, source_partition integer, next_offset bigint, rewind_offset bigint, loaded_twice bigint, effect text, risks text[])
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    its_id bigint = _microbatch_named(name);
    looked_up jsonb;
BEGIN
    IF NOT allow <@ '{doubled-rows,missing-messages}' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'allow may list doubled-rows and missing-messages';
    END IF;
    PERFORM _check_rewind(its_id, to_time);
    looked_up = _look_up_time(its_id, to_time);
    PERFORM _revise(its_id) WHERE NOT dry_run;
    RETURN QUERY SELECT * FROM _plan_rewind(its_id, to_time, looked_up);
    PERFORM _carry_out_rewind(its_id, to_time, looked_up, allow) WHERE NOT dry_run;
END $$;
COMMENT ON FUNCTION rewind IS
    'Says for each partition what a rewind to a time would load twice. With dry_run => false it also rewinds, unless there is a risk that allow does not list.';

-- Moving.

ALTER TABLE stream_stints DROP CONSTRAINT stream_stints_ended_by_check, ADD CHECK (ended_by IN ('reset', 'loss', 'edit', 'restart', 'move'));
COMMENT ON COLUMN stream_stints.ended_by IS
    'reset; loss (offsets that Kafka no longer had were skipped); edit (of the settings); restart (its row in stream_offsets was deleted, with the totals); move (its offsets are of an earlier cluster); NULL for the current range.';

-- Gives a microbatch other sources. Those that it leaves stay as they are for any other microbatch.
CREATE FUNCTION _move_sources(its_id bigint, to_cluster bigint, sources jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    s record;
    new_id bigint;
BEGIN
    DELETE FROM stream_microbatch_source_map WHERE microbatch = its_id;
    FOR s IN SELECT old.*, "Name" AS new_name, nullif("Pattern", '') AS new_pattern
             FROM jsonb_to_recordset(sources) AS given ("ID" bigint, "Name" text, "Pattern" text) JOIN stream_sources old ON id = "ID" ORDER BY id
    LOOP
        INSERT INTO stream_sources (source, cluster, partitions, enabled, topic_pattern)
        VALUES (s.new_name, to_cluster, s.partitions, s.enabled, s.new_pattern) ON CONFLICT DO NOTHING;
        SELECT id INTO new_id FROM stream_sources
        WHERE (cluster, source, enabled) = (to_cluster, s.new_name, s.enabled) AND topic_pattern IS NOT DISTINCT FROM s.new_pattern;
        IF NOT FOUND THEN
            RAISE duplicate_object USING MESSAGE = format('the new cluster has a source %s already, whose pattern or enabled differs; make them agree', s.new_name);
        END IF;
        INSERT INTO stream_microbatch_source_map VALUES (its_id, new_id);
        UPDATE stream_microbatch_state SET topic_patterns = array_replace(topic_patterns, s.topic_pattern, s.new_pattern) WHERE microbatch = its_id;
        DELETE FROM stream_sources WHERE id = s.id AND id NOT IN (SELECT source FROM stream_microbatch_source_map);
    END LOOP;
END $$;

-- names has the new name of each renamed topic, and places has rows of stream_offsets. The caller has locked the offsets with _revise.
-- Setting the version keeps this from counting as a reset, so a mirror's state and the ids of dedupe_by stay.
CREATE FUNCTION _move_offsets(its_id bigint, names jsonb, places jsonb, same_offsets boolean) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('vkconf history', 'stream_lock'::regclass::oid::bigint));
    IF names <> '{}' THEN
        UPDATE stream_offsets SET source_name = names ->> source_name WHERE microbatch = its_id AND names ? source_name;
        UPDATE stream_stints SET source_name = names ->> source_name WHERE microbatch = its_id AND names ? source_name;
        UPDATE stream_microbatch_history SET source_name = names ->> source_name WHERE microbatch_id = its_id AND names ? source_name;
    END IF;
    UPDATE stream_stints s
    SET topic_id = CASE WHEN same_offsets AND s.topic_id IS NOT DISTINCT FROM o.topic_id THEN p.topic_id ELSE s.topic_id END,
        ended_by = CASE WHEN same_offsets OR ended_by = 'restart' THEN ended_by ELSE 'move' END
    FROM stream_offsets o JOIN jsonb_populate_recordset(NULL::stream_offsets, places) AS p USING (source_name, source_partition)
    WHERE o.microbatch = its_id AND (s.microbatch, s.source_name, s.source_partition) = (its_id, o.source_name, o.source_partition);

    INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset, topic_id, cluster_id, log_end_offset, reset_at)
    SELECT its_id, source_name, source_partition, next_offset, topic_id, cluster_id, log_end_offset, NULL
    FROM jsonb_populate_recordset(NULL::stream_offsets, places)
    ON CONFLICT (microbatch, source_name, source_partition) DO UPDATE
    SET (next_offset, topic_id, cluster_id, log_end_offset, version, leader_epoch, reset_at, empty_tail) =
        (excluded.next_offset, excluded.topic_id, excluded.cluster_id, excluded.log_end_offset, excluded.version, -1, NULL, NULL);
    UPDATE stream_offsets o SET newest_history = _open_history(o, 'RESET_OFFSET', _frame_at(now()))
    FROM jsonb_populate_recordset(NULL::stream_offsets, places) AS p
    WHERE (o.microbatch, o.source_name, o.source_partition) = (its_id, p.source_name, p.source_partition) AND NOT same_offsets;
    UPDATE stream_microbatch_state SET topic_starts = '{}' WHERE microbatch = its_id;

    -- The table's offsets have been dealt with, so the scheduler need not read it again.
    INSERT INTO stream_target_logs
    SELECT DISTINCT target_schema, target_table, its_id, source_name, coalesce(topic_id::text, concat(cluster_id, '/', source_name))
    FROM stream_microbatches m JOIN stream_targets t ON t.id = m.target, jsonb_populate_recordset(NULL::stream_offsets, places)
    WHERE m.id = its_id AND topic_prefix IS NULL ON CONFLICT DO NOTHING;
    DELETE FROM stream_measured_microbatches WHERE microbatch = its_id;
    DELETE FROM stream_measured_partitions WHERE microbatch = its_id;
END $$;

SELECT _grant_new('{stream_time_lookups}');
