-- Additive: run_pipeline, which waits for a load.
--
-- A caller asks for a run by holding an advisory lock, which the scheduler sees at its next
-- heartbeat. A row would not do: the caller may not write, and its transaction may still be open.

-- Those that were asked for, the later ones that their deletions are held for, and all that any of these comes after.
CREATE FUNCTION _awaited_microbatches() RETURNS SETOF bigint
LANGUAGE sql SET search_path FROM CURRENT SET jit = off AS $$
    WITH RECURSIVE wanted (id) AS (
        SELECT objid::bigint FROM pg_locks
        WHERE locktype = 'advisory' AND (classid, objsubid) = ('stream_lock'::regclass, 1)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        UNION
        SELECT o.microbatch FROM wanted JOIN stream_microbatch_order o ON o.after = wanted.id,
               LATERAL (SELECT FROM stream_deletions d WHERE d.microbatch = wanted.id AND held AND last_error IS NULL LIMIT 1) AS holds),
    needed (id) AS (
        TABLE wanted UNION SELECT o.after FROM needed JOIN stream_microbatch_order o ON o.microbatch = needed.id)
    TABLE needed
$$;

CREATE FUNCTION _request_run(its_id bigint) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT pg_advisory_xact_lock_shared('stream_lock'::regclass::oid::bigint << 32 | its_id)
$$;

-- Where the partitions that are behind end, by a measurement that began no earlier than a time. NULL until there is one.
CREATE FUNCTION _ends_since(its_id bigint, moment timestamptz) RETURNS jsonb
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT (SELECT coalesce(jsonb_agg(jsonb_build_object('source_name', source_name, 'source_partition', source_partition, 'end_offset', end_offset)), '[]')
            FROM stream_lag WHERE microbatch_id = its_id AND lag > 0)
    FROM stream_status WHERE microbatch_id = its_id AND measured_at >= moment AND lag IS NOT NULL
$$;

-- The offset to wait for, in the form of _ends_since. NULL until the partition is known.
CREATE FUNCTION _end_after(s stream_status, began timestamptz, topic text, number integer, last_offset bigint) RETURNS jsonb
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    topics text[] = ARRAY(SELECT DISTINCT source_name FROM stream_lag WHERE microbatch_id = s.microbatch_id ORDER BY 1);
BEGIN
    IF topic IS NULL AND cardinality(topics) > 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('pipeline %s reads several topics, so name the one that the offset is of', s.microbatch);
    END IF;
    topic = coalesce(topic, topics[1]);
    IF EXISTS (SELECT FROM stream_lag WHERE (microbatch_id, source_name, source_partition) = (s.microbatch_id, topic, number)) THEN
        RETURN jsonb_build_array(jsonb_build_object('source_name', topic, 'source_partition', number, 'end_offset', last_offset + 1));
    ELSIF s.measured_at >= began AND s.lag IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('pipeline %s does not read partition %s of topic %s', s.microbatch, number, topic);
    END IF;
    RETURN NULL;
END $$;

-- A lag of 0 also covers offsets that compaction has emptied, which next_offset never passes.
CREATE FUNCTION _has_reached(its_id bigint, ends jsonb) RETURNS boolean
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT ends IS NOT NULL AND NOT EXISTS (
        SELECT FROM jsonb_to_recordset(ends) AS wanted (source_name text, source_partition integer, end_offset bigint)
        LEFT JOIN (SELECT * FROM stream_lag WHERE microbatch_id = its_id) AS l USING (source_name, source_partition)
        WHERE (l.next_offset >= wanted.end_offset OR l.lag = 0 AND l.end_offset >= wanted.end_offset) IS NOT TRUE)
$$;

-- Why waiting any longer is of no use, or NULL. An earlier halt does not count, since
-- the request makes it try again. The three seconds allow for a standby instance's takeover.
CREATE FUNCTION _cannot_load(s stream_status, began timestamptz, leader_seen timestamptz) RETURNS text
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT CASE
        WHEN s.state = 'paused' THEN 'it is paused'
        WHEN s.state = 'halted' AND s.last_error_at >= began THEN 'it has halted: ' || s.last_error
        WHEN s.state = 'stopped' AND NOT pg_is_in_recovery() AND leader_seen < clock_timestamp() - interval '3 seconds'
            THEN 'no scheduler is running; start one with: vkconf launch'
                 || CASE current_schema WHEN 'stream_config' THEN '' ELSE format(' --config-schema %L', quote_ident(current_schema)) END
    END
$$;

CREATE PROCEDURE run_pipeline(
    name text, timeout interval DEFAULT '5 minutes', until timestamptz DEFAULT NULL,
    kafka_topic text DEFAULT NULL, kafka_partition integer DEFAULT NULL, kafka_offset bigint DEFAULT NULL)
LANGUAGE plpgsql SET search_path FROM CURRENT SET jit = off AS $$
DECLARE
    began timestamptz = clock_timestamp();
    moment timestamptz = coalesce(until, began);
    leader_seen timestamptz = began;
    by_offset boolean = num_nonnulls(kafka_topic, kafka_partition, kafka_offset) > 0;
    its_id bigint = (SELECT microbatch_id FROM stream_status WHERE lower(microbatch) = lower(name));
    s stream_status;
    ends jsonb;
    reached_at timestamptz;
    obstacle text;
BEGIN
    IF by_offset AND (until IS NULL AND kafka_partition >= 0 AND kafka_offset >= 0) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'to wait for a message, give its kafka_partition and its kafka_offset, and no until';
    ELSIF until > began + timeout THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is later than the timeout of %s allows; give a longer timeout', until, timeout);
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING MESSAGE = format('a %s transaction sees no new rows; call run_pipeline under READ COMMITTED, before it',
            upper(current_setting('transaction_isolation')));
    ELSIF pg_is_in_recovery() AND NOT by_offset THEN
        RAISE feature_not_supported USING MESSAGE = 'a standby cannot ask the scheduler where the topic ends; call run_pipeline on the primary, or give an offset';
    END IF;

    BEGIN
        LOOP
            SELECT * INTO s FROM stream_status WHERE microbatch_id = its_id;
            IF NOT FOUND THEN
                RAISE undefined_object USING MESSAGE = format('there is no pipeline %s', name);
            END IF;
            ends = coalesce(ends, CASE WHEN by_offset THEN _end_after(s, began, kafka_topic, kafka_partition, kafka_offset) ELSE _ends_since(its_id, moment) END);
            -- A halt or an unknown lag may mean that its offsets are those of another log.
            IF reached_at IS NULL AND (s.state <> 'halted' AND s.health <> 'unknown' AND _has_reached(its_id, ends) OR s.loaded_through >= until AND until <= began) THEN
                reached_at = clock_timestamp();
                SELECT * INTO s FROM stream_status WHERE microbatch_id = its_id; -- the batch that got there may have held deletions
            END IF;
            EXIT WHEN reached_at < coalesce(s.deletions_held_since, 'infinity');

            leader_seen = CASE s.state WHEN 'stopped' THEN leader_seen ELSE clock_timestamp() END;
            obstacle = _cannot_load(s, began, leader_seen);
            IF obstacle IS NOT NULL THEN
                RAISE object_not_in_prerequisite_state USING MESSAGE = format('pipeline %s cannot load: %s', s.microbatch, obstacle);
            ELSIF clock_timestamp() > began + timeout THEN
                RAISE query_canceled USING MESSAGE = format('pipeline %s has not got there within %s: %s', s.microbatch, timeout, CASE
                    WHEN pg_is_in_recovery() THEN 'this standby has not received those rows'
                    WHEN reached_at IS NOT NULL THEN 'it holds deletions until the pipelines that come after it have caught up'
                    WHEN s.state = 'scheduled' THEN format('it next runs at %s', s.next_run_at)
                    WHEN s.health_reason IS NOT NULL THEN s.health_reason
                    WHEN ends IS NULL THEN 'the scheduler has not yet asked Kafka where the topic ends'
                    WHEN s.lag = 0 THEN 'Kafka has no such offset yet'
                    ELSE format('it has %s offsets left to load', s.lag) END);
            END IF;
            PERFORM _request_run(its_id) WHERE clock_timestamp() >= moment;
            PERFORM pg_sleep_for(least(interval '10 ms' + (clock_timestamp() - began) / 10, '250 ms'));
        END LOOP;
        -- Only a rollback releases the request before the caller's transaction ends.
        RAISE SQLSTATE 'VK000';
    EXCEPTION WHEN SQLSTATE 'VK000' THEN
        NULL;
    END;
END $$;
COMMENT ON PROCEDURE run_pipeline IS
    'Returns once the pipeline has committed all that was in its topics at the call, or at the time until, or the message at an offset. One with a cron runs at once.';

SELECT _grant_new('{}');
