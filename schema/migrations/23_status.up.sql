-- Additive: lag and freshness that are measured apart from the batches, a health for each job, and a role that only reads.
--
-- The new tables have no foreign keys, which would make a measurement wait for an edit, and so for
-- its batch. _prune_status() deletes the rows of jobs that are gone.

-- Measurements. A round writes its time once, and only those other rows that have changed.

CREATE TABLE stream_measurements (
    subject text PRIMARY KEY,
    measured_at timestamptz NOT NULL
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_measurements IS 'When the scheduler last measured each Kafka cluster, and the rejects and outbox tables.';
COMMENT ON COLUMN stream_measurements.subject IS '"cluster" and its id, or "tables".';
COMMENT ON COLUMN stream_measurements.measured_at IS 'When the measurement began.';

CREATE TABLE stream_measured_microbatches (
    microbatch bigint PRIMARY KEY,
    subject text NOT NULL,
    error text,
    rejects_cleared bigint DEFAULT 0
);
COMMENT ON TABLE stream_measured_microbatches IS 'What was last measured of each microbatch. Read it through stream_status.';
COMMENT ON COLUMN stream_measured_microbatches.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_measured_microbatches.subject IS 'The row of stream_measurements that says when.';
COMMENT ON COLUMN stream_measured_microbatches.error IS 'Why its lag could not be measured.';
COMMENT ON COLUMN stream_measured_microbatches.rejects_cleared IS 'How many of its rejects have been replayed or deleted; NULL if they could not be counted.';

CREATE TABLE stream_measured_partitions (
    microbatch bigint,
    source_name text,
    source_partition integer,
    next_offset bigint NOT NULL,
    is_stored boolean NOT NULL,
    stable_offset bigint,
    end_offset bigint,
    open_since timestamptz,
    oldest_waiting_at timestamptz,
    timestamp_offset bigint,
    loaded_through timestamptz,
    mark_offset bigint,
    mark_at timestamptz,
    PRIMARY KEY (microbatch, source_name, source_partition)
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_measured_partitions IS 'What was last measured of each partition. Read it through stream_lag.';
COMMENT ON COLUMN stream_measured_partitions.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_measured_partitions.source_name IS 'The topic.';
COMMENT ON COLUMN stream_measured_partitions.source_partition IS 'The partition.';
COMMENT ON COLUMN stream_measured_partitions.next_offset IS 'The next offset to load at the time.';
COMMENT ON COLUMN stream_measured_partitions.is_stored IS 'False if stream_offsets had no offset yet, so that next_offset is where the microbatch would start.';
COMMENT ON COLUMN stream_measured_partitions.stable_offset IS 'Where its committed messages ended.';
COMMENT ON COLUMN stream_measured_partitions.end_offset IS 'As in stream_lag; NULL if it could not be measured.';
COMMENT ON COLUMN stream_measured_partitions.open_since IS 'When the open transaction at stable_offset was first seen.';
COMMENT ON COLUMN stream_measured_partitions.oldest_waiting_at IS 'As in stream_lag.';
COMMENT ON COLUMN stream_measured_partitions.timestamp_offset IS 'The offset whose timestamp that is; NULL if it is an estimate.';
COMMENT ON COLUMN stream_measured_partitions.loaded_through IS 'As in stream_lag; NULL also if all was loaded.';
COMMENT ON COLUMN stream_measured_partitions.mark_offset IS 'An earlier end_offset that had not been reached.';
COMMENT ON COLUMN stream_measured_partitions.mark_at IS 'When that was measured. It becomes loaded_through once mark_offset is reached.';

CREATE TABLE stream_measured_exports (
    export bigint PRIMARY KEY,
    rows_waiting bigint,
    mark_id bigint,
    mark_at timestamptz
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_measured_exports IS 'What was last measured of each outbox. Read it through stream_export_status.';
COMMENT ON COLUMN stream_measured_exports.export IS 'The export''s id.';
COMMENT ON COLUMN stream_measured_exports.rows_waiting IS 'Its rows; NULL if they could not be counted.';
COMMENT ON COLUMN stream_measured_exports.mark_id IS 'The highest id at an earlier count, some of whose rows are still there.';
COMMENT ON COLUMN stream_measured_exports.mark_at IS 'When that count was.';

-- It stores nothing unless the last measurement is the one that the caller started from.
CREATE FUNCTION _store_lag(its_subject text, previous timestamptz, began timestamptz, microbatches jsonb, changed jsonb, gone jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO stream_measurements AS t VALUES (its_subject, began)
    ON CONFLICT (subject) DO UPDATE SET measured_at = began WHERE t.measured_at = previous;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO stream_measured_microbatches (microbatch, subject, error)
    SELECT microbatch, its_subject, nullif(error, '') FROM jsonb_to_recordset(microbatches) AS given (microbatch bigint, error text)
    ON CONFLICT (microbatch) DO UPDATE SET subject = its_subject, error = excluded.error;
    DELETE FROM stream_measured_partitions p USING jsonb_populate_recordset(NULL::stream_measured_partitions, gone) AS g
    WHERE (p.microbatch, p.source_name, p.source_partition) = (g.microbatch, g.source_name, g.source_partition);
    INSERT INTO stream_measured_partitions SELECT * FROM jsonb_populate_recordset(NULL::stream_measured_partitions, changed)
    ON CONFLICT (microbatch, source_name, source_partition) DO UPDATE
    SET (next_offset, is_stored, stable_offset, end_offset, open_since, oldest_waiting_at, timestamp_offset, loaded_through, mark_offset, mark_at) =
        (excluded.next_offset, excluded.is_stored, excluded.stable_offset, excluded.end_offset, excluded.open_since,
         excluded.oldest_waiting_at, excluded.timestamp_offset, excluded.loaded_through, excluded.mark_offset, excluded.mark_at);
END $$;

-- Counts the rejects of the microbatches that share a table, in one pass. What it
-- stores is the difference from their totals, which new rejects leave as it is.
CREATE FUNCTION _count_rejects(microbatch_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    rejects regclass = (SELECT _rejects_table(m) FROM stream_microbatches m WHERE id = microbatch_ids[1]);
    cleared jsonb;
BEGIN
    BEGIN
        EXECUTE format($count$
            WITH kept AS MATERIALIZED (
                SELECT statement_id, microbatch, CASE statement_id WHEN 1 THEN rejected_at END AS rejected_at, count(*) FROM %s WHERE %L GROUP BY 1, 2, 3)
            SELECT jsonb_object_agg(id, (SELECT sum(rows_rejected) FROM stream_offsets WHERE microbatch = id) - coalesce(open, 0))
            FROM (VALUES %s) AS counted (id, open) $count$,
            coalesce(rejects, 'stream_rejects'), rejects IS NOT NULL,
            (SELECT string_agg(format('(%s, (SELECT sum(count) FROM kept WHERE %s))', id, coalesce(_own_rejects(id), 'false')), ', ')
             FROM unnest(microbatch_ids) AS id)) INTO cleared;
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        NULL; -- the table is locked, too large or not readable, so the counts are unknown
    END;
    UPDATE stream_measured_microbatches SET rejects_cleared = (cleared ->> microbatch::text)::bigint
    WHERE microbatch = ANY (microbatch_ids) AND rejects_cleared IS DISTINCT FROM (cleared ->> microbatch::text)::bigint;
END $$;

CREATE FUNCTION _store_backlog(export_id bigint, waiting bigint, lowest_id bigint, highest_id bigint) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO stream_measured_exports
    SELECT export_id, waiting, CASE WHEN stays THEN mark_id ELSE highest_id END, CASE WHEN stays THEN mark_at WHEN waiting > 0 THEN now() END
    FROM (VALUES (export_id)) AS wanted (export) LEFT JOIN stream_measured_exports old USING (export),
         LATERAL (SELECT waiting IS NULL OR lowest_id <= mark_id) AS mark (stays)
    WHERE old.export IS NULL OR waiting IS DISTINCT FROM rows_waiting OR waiting > 0 AND stays IS NOT TRUE
    ON CONFLICT (export) DO UPDATE SET (rows_waiting, mark_id, mark_at) = (excluded.rows_waiting, excluded.mark_id, excluded.mark_at)
$$;

-- Waits. They are kept apart from the jobs' states, which the transaction that waits may have locked.

CREATE TABLE stream_waits (
    pid integer PRIMARY KEY,
    kind text NOT NULL,
    job bigint NOT NULL,
    wait_event text NOT NULL,
    error_code text NOT NULL,
    message text NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT now()
);
COMMENT ON TABLE stream_waits IS 'The scheduler''s transactions that are waiting on the server. Read it through stream_status and stream_export_status.';
COMMENT ON COLUMN stream_waits.pid IS 'The process id of the server''s backend.';
COMMENT ON COLUMN stream_waits.kind IS 'microbatch or export.';
COMMENT ON COLUMN stream_waits.job IS 'The id of that microbatch or export.';
COMMENT ON COLUMN stream_waits.wait_event IS 'The event''s type and name in pg_stat_activity.';
COMMENT ON COLUMN stream_waits.error_code IS 'waiting_for_standby or server_wait.';
COMMENT ON COLUMN stream_waits.message IS 'The same in words.';
COMMENT ON COLUMN stream_waits.seen_at IS 'When it was last seen waiting. A row counts for 10 seconds.';

-- Rejects.

CREATE TABLE stream_recent_rejects (
    microbatch bigint PRIMARY KEY,
    in_a_row bigint NOT NULL DEFAULT 0,
    rows_loaded bigint NOT NULL DEFAULT 0,
    window_start timestamptz NOT NULL DEFAULT '-infinity',
    records_before bigint NOT NULL DEFAULT 0,
    rejected bigint NOT NULL DEFAULT 0,
    rising_until timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_recent_rejects IS 'Each microbatch''s rejects across batches. Read it through stream_status.';
COMMENT ON COLUMN stream_recent_rejects.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_recent_rejects.in_a_row IS 'Records rejected since the last batch that had a valid one.';
COMMENT ON COLUMN stream_recent_rejects.rows_loaded IS 'The microbatch''s total at the time. If that has changed since, in_a_row is really 0.';
COMMENT ON COLUMN stream_recent_rejects.window_start IS 'The start of the five minutes in which rejects are being counted.';
COMMENT ON COLUMN stream_recent_rejects.records_before IS 'The microbatch''s total of records at that start.';
COMMENT ON COLUMN stream_recent_rejects.rejected IS 'Records rejected since that start.';
COMMENT ON COLUMN stream_recent_rejects.rising_until IS 'Ten minutes after they were last at least 10, and at least 1% of the records.';

-- A batch calls this after _record_batch, unless it has loaded rows and rejected none.
-- new_rise is NULL, or says how many rejects made a rise begin.
CREATE FUNCTION _note_rejects(microbatch_id bigint, batch_records bigint, batch_rejected bigint, some_valid boolean,
                              OUT rejected_in_a_row bigint, OUT new_rise text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    r stream_recent_rejects;
    loaded bigint;
    records bigint;
BEGIN
    IF batch_rejected = 0 THEN
        UPDATE stream_recent_rejects SET in_a_row = 0 WHERE microbatch = microbatch_id AND in_a_row > 0 AND some_valid;
        rejected_in_a_row = 0;
        RETURN;
    END IF;
    INSERT INTO stream_recent_rejects VALUES (microbatch_id) ON CONFLICT DO NOTHING;
    SELECT * INTO STRICT r FROM stream_recent_rejects WHERE microbatch = microbatch_id FOR NO KEY UPDATE;
    SELECT sum(rows_loaded), sum(rows_loaded + rows_rejected + rows_skipped) INTO loaded, records FROM stream_offsets WHERE microbatch = microbatch_id;

    rejected_in_a_row = CASE WHEN some_valid THEN 0 WHEN r.rows_loaded = loaded THEN r.in_a_row + batch_rejected ELSE batch_rejected END;
    IF r.window_start < clock_timestamp() - interval '5 minutes' OR r.records_before > records - batch_records THEN
        SELECT clock_timestamp(), records - batch_records, 0 INTO r.window_start, r.records_before, r.rejected;
    END IF;
    r.rejected = r.rejected + batch_rejected;
    IF r.rejected >= 10 AND 100 * r.rejected >= records - r.records_before THEN
        IF r.rising_until < clock_timestamp() THEN
            new_rise = format('%s of the last %s records were rejected', r.rejected, records - r.records_before);
        END IF;
        r.rising_until = clock_timestamp() + interval '10 minutes';
    END IF;
    UPDATE stream_recent_rejects SET (in_a_row, rows_loaded, window_start, records_before, rejected, rising_until) =
        (rejected_in_a_row, loaded, r.window_start, r.records_before, r.rejected, r.rising_until)
    WHERE microbatch = microbatch_id;
END $$;

-- Fields.

CREATE TABLE stream_fields (
    microbatch bigint,
    field text,
    filled integer NOT NULL DEFAULT 0,
    gap bigint NOT NULL DEFAULT 0,
    gap_limit bigint NOT NULL DEFAULT 20,
    vanished_at timestamptz,
    PRIMARY KEY (microbatch, field)
) WITH (fillfactor = 50);
COMMENT ON TABLE stream_fields IS 'The fields that have filled each microbatch''s columns. Delete the row of one that has vanished to accept that it is gone.';
COMMENT ON COLUMN stream_fields.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_fields.field IS 'The name by which the load asks for the field.';
COMMENT ON COLUMN stream_fields.filled IS 'How many records have had it, up to 20. Only then can it vanish.';
COMMENT ON COLUMN stream_fields.gap IS 'How many records in a row have lacked it, counted until it vanishes.';
COMMENT ON COLUMN stream_fields.gap_limit IS 'The gap at which it counts as vanished. It grows with the gaps after which the field came back.';
COMMENT ON COLUMN stream_fields.vanished_at IS 'When that was noticed; NULL unless it has vanished.';

-- Adds what was seen of all the fields of a load, and returns those that have vanished or come back.
CREATE FUNCTION _note_fields(microbatch_id bigint, seen jsonb) RETURNS TABLE (name text, has_vanished boolean)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    s record;
    old stream_fields;
    f stream_fields;
    ended_gap bigint;
BEGIN
    -- Under scale-out several instances call it.
    PERFORM pg_advisory_xact_lock(hashtextextended(format('vkconf fields %s %s', current_schema, microbatch_id), 0));
    DELETE FROM stream_fields WHERE microbatch = microbatch_id AND field NOT IN (SELECT jsonb_array_elements(seen) ->> 'field');
    FOR s IN SELECT DISTINCT ON (field) * FROM jsonb_to_recordset(seen) AS s (field text, filled bigint, first_gap bigint, longest_gap bigint, last_gap bigint) LOOP
        SELECT * INTO old FROM stream_fields WHERE (microbatch, field) = (microbatch_id, s.field);
        CONTINUE WHEN s.filled = 0 AND (NOT FOUND OR old.vanished_at IS NOT NULL);
        IF NOT FOUND THEN
            INSERT INTO stream_fields VALUES (microbatch_id, s.field) RETURNING * INTO old;
        END IF;
        f = old;
        IF s.filled > 0 THEN
            -- A gap past the limit may have been an incident, which must not hide the next one for long.
            ended_gap = greatest(CASE WHEN old.filled > 0 THEN old.gap + s.first_gap END, s.longest_gap);
            f.gap_limit = greatest(old.gap_limit, CASE WHEN ended_gap < old.gap_limit THEN 20 * (ended_gap + 1) ELSE 4 * ended_gap END);
            f.filled = least(old.filled + s.filled, 20);
            f.gap = 0;
        END IF;
        f.gap = f.gap + s.last_gap;
        f.vanished_at = CASE WHEN f.filled = 20 AND f.gap >= f.gap_limit THEN coalesce(old.vanished_at, now()) END;
        CONTINUE WHEN f IS NOT DISTINCT FROM old;
        UPDATE stream_fields SET (filled, gap, gap_limit, vanished_at) = (f.filled, f.gap, f.gap_limit, f.vanished_at)
        WHERE (microbatch, field) = (microbatch_id, s.field);
        RETURN QUERY SELECT s.field, old.vanished_at IS NULL WHERE (f.vanished_at IS NULL) <> (old.vanished_at IS NULL);
    END LOOP;
END $$;

CREATE FUNCTION _prune_status() RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    DELETE FROM stream_measured_microbatches t WHERE NOT EXISTS (SELECT FROM stream_microbatches WHERE id = t.microbatch);
    DELETE FROM stream_measured_partitions t WHERE NOT EXISTS (SELECT FROM stream_microbatches WHERE id = t.microbatch);
    DELETE FROM stream_recent_rejects t WHERE NOT EXISTS (SELECT FROM stream_microbatches WHERE id = t.microbatch);
    DELETE FROM stream_fields t WHERE NOT EXISTS (SELECT FROM stream_microbatches WHERE id = t.microbatch);
    DELETE FROM stream_measured_exports t WHERE NOT EXISTS (SELECT FROM stream_exports WHERE id = t.export);
    DELETE FROM stream_measurements t WHERE subject <> 'tables' AND measured_at < now() - interval '1 hour'
        AND NOT EXISTS (SELECT FROM stream_measured_microbatches WHERE subject = t.subject);
    DELETE FROM stream_waits WHERE seen_at < now() - interval '1 minute';
$$;

-- The status page shows each microbatch's newest events.
CREATE INDEX ON stream_events (microbatch, event_time);

-- The views. They call no function that reads a table, since that would need the reader's own rights.

CREATE FUNCTION _has_leader() RETURNS boolean
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT EXISTS (SELECT FROM _lock_holders('leader'))
$$;

CREATE OR REPLACE VIEW stream_lag AS
SELECT m.microbatch, p.source_name, p.source_partition, o.next_offset, greatest(o.log_end_offset, p.stable_offset) AS log_end_offset,
       lag, o.committed_at AS last_commit, m.id AS microbatch_id, known_end AS end_offset,
       CASE WHEN lag = 0 THEN '0' ELSE statement_timestamp() - oldest END AS lag_age, oldest AS oldest_waiting_at,
       CASE WHEN reached >= p.end_offset THEN t.measured_at WHEN reached >= p.next_offset THEN p.loaded_through END AS loaded_through,
       t.measured_at, CASE WHEN lag > 0 AND reached >= p.stable_offset THEN p.open_since END AS open_transaction_since
FROM stream_microbatches m
JOIN stream_measured_microbatches measured ON measured.microbatch = m.id
JOIN stream_measurements t USING (subject)
JOIN stream_measured_partitions p ON p.microbatch = m.id
LEFT JOIN stream_offsets o ON (o.microbatch, o.source_name, o.source_partition) = (p.microbatch, p.source_name, p.source_partition),
LATERAL (SELECT CASE WHEN o.empty_tail @> o.next_offset THEN upper(o.empty_tail) WHEN o.next_offset >= 0 THEN o.next_offset
                     WHEN NOT p.is_stored THEN p.next_offset END,
                -- A batch may have seen a later end since.
                CASE WHEN p.end_offset IS NOT NULL AND t.measured_at > statement_timestamp() - interval '30 seconds' AND (SELECT _has_leader())
                     THEN greatest(p.end_offset, CASE WHEN m.end_timestamp IS NULL THEN o.log_end_offset END) END OFFSET 0) AS offsets (reached, known_end),
LATERAL (SELECT CASE WHEN known_end <= reached THEN 0 ELSE known_end - reached END) AS behind (lag),
LATERAL (SELECT CASE WHEN lag > 0 AND reached >= p.next_offset
                     THEN CASE WHEN reached < p.end_offset THEN p.oldest_waiting_at ELSE t.measured_at END END) AS waiting (oldest)
UNION ALL
SELECT m.microbatch, o.source_name, o.source_partition, o.next_offset, o.log_end_offset, NULL, o.committed_at, m.id, NULL, NULL, NULL, NULL, NULL, NULL
FROM stream_microbatches m JOIN stream_offsets o ON o.microbatch = m.id
WHERE NOT EXISTS (SELECT FROM stream_measured_partitions p
                  WHERE (p.microbatch, p.source_name, p.source_partition) = (o.microbatch, o.source_name, o.source_partition))
  AND EXISTS (SELECT FROM stream_microbatch_source_map map JOIN stream_sources s ON s.id = map.source
              WHERE map.microbatch = m.id AND (s.source = o.source_name OR s.topic_pattern IS NOT NULL));
COMMENT ON VIEW stream_lag IS 'How far each partition is behind. A figure that is not known is NULL.';
COMMENT ON COLUMN stream_lag.next_offset IS 'The next offset to load; NULL until the microbatch starts on the partition.';
COMMENT ON COLUMN stream_lag.lag IS 'The offsets from there to end_offset.';
COMMENT ON COLUMN stream_lag.microbatch_id IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_lag.end_offset IS
    'The high watermark, or where the microbatch''s end_timestamp comes. NULL if no scheduler runs, Kafka did not answer, or measured_at is over 30 seconds ago.';
COMMENT ON COLUMN stream_lag.lag_age IS 'The age of the oldest message that is not yet loaded; 0 if there is none.';
COMMENT ON COLUMN stream_lag.oldest_waiting_at IS 'That message''s timestamp. For one that has just come, or that has no timestamp, it is about when it came.';
COMMENT ON COLUMN stream_lag.loaded_through IS 'Every message that reached Kafka before this time has been loaded, rejected or skipped.';
COMMENT ON COLUMN stream_lag.measured_at IS 'When the scheduler last asked Kafka.';
COMMENT ON COLUMN stream_lag.open_transaction_since IS 'If an open Kafka transaction keeps the next message from being read, when it was first seen.';

CREATE OR REPLACE VIEW stream_status AS
SELECT microbatch, state, last_error, last_error_at, last_commit, lag, rows_loaded, rows_rejected, rows_skipped, values_altered,
       next_run_at, target_schema, target_table, error_code,
       microbatch_id, verdict[1] AS health, verdict[2] AS health_code, verdict[3] AS health_reason,
       lag_age, oldest_waiting_at, loaded_through, measured_at, partitions, rejects_open, rejects_in_a_row, rejects_rising, vanished_fields, wait_event,
       (SELECT deleted_at FROM stream_deletions d WHERE d.microbatch = microbatch_id AND held AND d.last_error IS NULL ORDER BY id LIMIT 1) AS deletions_held_since
FROM (
    SELECT m.id AS microbatch_id, m.microbatch, target_schema, target_table, s.last_error_at, s.next_run_at, w.wait_event,
           CASE WHEN NOT m.enabled THEN 'paused' WHEN NOT (SELECT _has_leader()) THEN 'stopped'
                WHEN w.job IS NOT NULL THEN 'waiting' ELSE coalesce(s.state, 'starting') END AS state,
           coalesce(w.message, s.last_error) AS last_error,
           coalesce(w.error_code, CASE WHEN s.last_error IS NOT NULL THEN s.error_code END) AS error_code,
           totals.*, t.measured_at, measured.error AS lag_error, l.partitions, l.open_since,
           CASE WHEN is_known AND l.lags = l.partitions THEN coalesce(l.lag, 0) END AS lag,
           CASE WHEN is_known AND l.ages = l.partitions THEN coalesce(l.age, '0') END AS lag_age,
           CASE WHEN is_known AND l.ages = l.partitions THEN l.oldest END AS oldest_waiting_at,
           CASE WHEN l.throughs = l.partitions THEN coalesce(l.through, CASE WHEN measured.error IS NULL THEN t.measured_at END) END AS loaded_through,
           l.waiting_since, (SELECT frame_duration FROM stream_scheduler) AS frame,
           CASE WHEN totals.rows_rejected = 0 THEN 0
                WHEN (SELECT measured_at > statement_timestamp() - interval '30 seconds' AND _has_leader() FROM stream_measurements WHERE subject = 'tables')
                THEN totals.rows_rejected - measured.rejects_cleared END AS rejects_open,
           CASE WHEN r.rows_loaded = totals.rows_loaded THEN r.in_a_row ELSE 0 END AS rejects_in_a_row,
           coalesce(r.rising_until > statement_timestamp(), false) AS rejects_rising,
           ARRAY(SELECT field FROM stream_fields f WHERE f.microbatch = m.id AND vanished_at IS NOT NULL ORDER BY field) AS vanished_fields
    FROM stream_microbatches m
    JOIN stream_targets target ON target.id = m.target
    LEFT JOIN stream_microbatch_state s ON s.microbatch = m.id
    LEFT JOIN stream_measured_microbatches measured ON measured.microbatch = m.id
    LEFT JOIN stream_measurements t USING (subject)
    LEFT JOIN stream_recent_rejects r ON r.microbatch = m.id
    LEFT JOIN (SELECT DISTINCT ON (job) * FROM stream_waits
               WHERE kind = 'microbatch' AND seen_at > statement_timestamp() - interval '10 seconds' ORDER BY job, pid) AS w ON w.job = m.id,
    LATERAL (SELECT max(committed_at), coalesce(sum(rows_loaded), 0)::bigint, coalesce(sum(rows_rejected), 0)::bigint,
                    coalesce(sum(rows_skipped), 0)::bigint, coalesce(sum(values_altered), 0)::bigint
             FROM stream_offsets o WHERE o.microbatch = m.id) AS totals (last_commit, rows_loaded, rows_rejected, rows_skipped, values_altered),
    LATERAL (SELECT count(*) AS partitions, count(lag) AS lags, sum(lag)::bigint AS lag, count(lag_age) AS ages, max(lag_age) AS age,
                    min(oldest_waiting_at) AS oldest, count(loaded_through) AS throughs, min(loaded_through) AS through,
                    min(open_transaction_since) AS open_since, min(coalesce(loaded_through, oldest_waiting_at)) FILTER (WHERE lag > 0) AS waiting_since
             FROM stream_lag WHERE microbatch_id = m.id AND measured_at IS NOT NULL) AS l,
    LATERAL (SELECT measured.error IS NULL AND t.measured_at > statement_timestamp() - interval '30 seconds' AND (SELECT _has_leader())) AS known (is_known)
    OFFSET 0) AS figures,
LATERAL (SELECT CASE
    WHEN state = 'paused' THEN ARRAY['paused']
    WHEN state = 'stopped' THEN ARRAY['failing', 'no_scheduler', 'no scheduler is running']
    WHEN state IN ('halted', 'retrying') OR error_code IN ('lock_timeout', 'waiting_for_standby') THEN ARRAY['failing', error_code, last_error]
    WHEN (rejects_in_a_row >= 10 OR rejects_in_a_row > 0 AND rows_loaded = 0) AND rejects_open IS DISTINCT FROM 0
        THEN ARRAY['failing', 'reject_flood', format('every record is being rejected: %s in a row', rejects_in_a_row)]
    WHEN last_error IS NOT NULL THEN ARRAY['warning', error_code, last_error]
    WHEN open_since < statement_timestamp() - least(frame, '10 seconds')
        THEN ARRAY['warning', 'open_transaction', 'an open Kafka transaction holds back the messages behind it']
    WHEN rejects_rising AND rejects_open IS DISTINCT FROM 0 THEN ARRAY['warning', 'rejects_rising', 'over 1% of recent records were rejected']
    WHEN vanished_fields <> '{}' THEN ARRAY['warning', 'field_vanished', 'the records no longer have ' || array_to_string(vanished_fields, ', ')]
    WHEN state = 'finished' THEN ARRAY['ok']
    WHEN state <> 'scheduled' AND waiting_since < statement_timestamp() - greatest(3 * frame, '30 seconds')
        THEN ARRAY['warning', 'behind', 'it is behind by ' || date_trunc('second', statement_timestamp() - waiting_since)]
    WHEN lag IS NULL THEN ARRAY['unknown', 'lag_unknown', coalesce('its lag cannot be measured: ' || lag_error, 'its lag has not been measured lately')]
    ELSE ARRAY['ok'] END OFFSET 0) AS judged (verdict);
COMMENT ON VIEW stream_status IS 'How each microbatch is doing. A figure that is not known is NULL.';
COMMENT ON COLUMN stream_status.state IS
    'running; waiting (for a lock, the server or another microbatch); retrying (after a transient error); halted (until its error is fixed); scheduled; finished; starting; paused; stopped (no scheduler runs).';
COMMENT ON COLUMN stream_status.lag IS 'Offsets still to load, as in stream_lag.';
COMMENT ON COLUMN stream_status.microbatch_id IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_status.health IS 'ok, paused, unknown, warning or failing.';
COMMENT ON COLUMN stream_status.health_code IS 'The stable code of the cause, unless it is ok or paused.';
COMMENT ON COLUMN stream_status.health_reason IS 'The cause in words.';
COMMENT ON COLUMN stream_status.lag_age IS 'The age of the oldest message that is not yet loaded; 0 if there is none.';
COMMENT ON COLUMN stream_status.oldest_waiting_at IS 'That message''s timestamp.';
COMMENT ON COLUMN stream_status.loaded_through IS 'Every message that reached Kafka before this time has been loaded, rejected or skipped.';
COMMENT ON COLUMN stream_status.measured_at IS 'When the scheduler last asked Kafka.';
COMMENT ON COLUMN stream_status.partitions IS 'How many partitions it read at that time.';
COMMENT ON COLUMN stream_status.rejects_open IS 'Its rejects that have not been replayed or deleted.';
COMMENT ON COLUMN stream_status.rejects_in_a_row IS 'Records rejected since the last batch that had a valid one.';
COMMENT ON COLUMN stream_status.rejects_rising IS 'True for ten minutes after it rejected at least 10 records, and at least 1%, within five minutes.';
COMMENT ON COLUMN stream_status.vanished_fields IS 'The fields that used to fill columns, and that the records no longer have.';
COMMENT ON COLUMN stream_status.wait_event IS 'What its transaction is waiting for on the server, such as IPC:SyncRep.';
COMMENT ON COLUMN stream_status.deletions_held_since IS 'When it loaded the oldest deletion that still waits for the microbatches that come after it.';

CREATE OR REPLACE VIEW stream_export_status AS
SELECT export, state, last_error, last_error_at, failed_row_id, rows_failed, rows_sent, last_sent_at, cluster, table_schema, table_name, error_code,
       verdict[1] AS health, verdict[2] AS health_code, verdict[3] AS health_reason, lag, lag_age, measured_at, wait_event
FROM (
    SELECT e.export, c.cluster, e.table_schema, e.table_name, s.last_sent_at, w.wait_event, t.measured_at,
           CASE WHEN NOT e.enabled THEN 'paused' WHEN NOT (SELECT _has_leader()) THEN 'stopped' WHEN w.job IS NOT NULL THEN 'waiting'
                WHEN s.state = 'running' AND f.row_id IS NOT NULL THEN 'holding' ELSE coalesce(s.state, 'starting') END AS state,
           coalesce(w.message, s.last_error, 'row ' || f.row_id || ': ' || f.error) AS last_error,
           coalesce(w.error_code, CASE WHEN s.last_error IS NOT NULL THEN s.error_code ELSE f.error_code END) AS error_code,
           greatest(s.last_error_at, f.failed_at) AS last_error_at, f.row_id AS failed_row_id,
           (SELECT count(*) FROM stream_export_failures WHERE export = e.id) AS rows_failed, coalesce(s.rows_sent, 0) AS rows_sent,
           lag, CASE WHEN lag = 0 THEN '0' WHEN lag > 0 THEN statement_timestamp() - measured.mark_at END AS lag_age
    FROM stream_exports e
    JOIN stream_clusters c ON c.id = e.cluster
    LEFT JOIN stream_export_state s ON s.export = e.id
    LEFT JOIN stream_measured_exports measured ON measured.export = e.id
    LEFT JOIN stream_measurements t ON t.subject = 'tables' AND measured.export IS NOT NULL
    LEFT JOIN (SELECT DISTINCT ON (job) * FROM stream_waits
               WHERE kind = 'export' AND seen_at > statement_timestamp() - interval '10 seconds' ORDER BY job, pid) AS w ON w.job = e.id
    LEFT JOIN LATERAL (SELECT * FROM stream_export_failures WHERE export = e.id ORDER BY row_id LIMIT 1) AS f ON true,
    LATERAL (SELECT CASE WHEN t.measured_at > statement_timestamp() - interval '30 seconds' AND (SELECT _has_leader()) THEN rows_waiting END) AS known (lag)
    OFFSET 0) AS figures,
LATERAL (SELECT CASE
    WHEN state = 'paused' THEN ARRAY['paused']
    WHEN state = 'stopped' THEN ARRAY['failing', 'no_scheduler', 'no scheduler is running']
    WHEN state IN ('halted', 'retrying', 'holding') OR error_code IN ('lock_timeout', 'waiting_for_standby') THEN ARRAY['failing', error_code, last_error]
    WHEN last_error IS NOT NULL THEN ARRAY['warning', error_code, last_error]
    WHEN lag_age > '30 seconds' THEN ARRAY['warning', 'behind', 'it is behind by at least ' || date_trunc('second', lag_age)]
    WHEN lag IS NULL THEN ARRAY['unknown', 'lag_unknown', 'its outbox has not been counted lately']
    ELSE ARRAY['ok'] END OFFSET 0) AS judged (verdict);
COMMENT ON VIEW stream_export_status IS 'How each export is doing. A figure that is not known is NULL.';
COMMENT ON COLUMN stream_export_status.state IS
    'running; holding (it runs, but some rows cannot be sent); waiting (for a lock or the server); retrying (after a transient error); halted (until its error is fixed); starting; paused; stopped (no scheduler runs).';
COMMENT ON COLUMN stream_export_status.health IS 'As in stream_status.';
COMMENT ON COLUMN stream_export_status.health_code IS 'As in stream_status.';
COMMENT ON COLUMN stream_export_status.health_reason IS 'As in stream_status.';
COMMENT ON COLUMN stream_export_status.lag IS 'The rows in the outbox at the last count.';
COMMENT ON COLUMN stream_export_status.lag_age IS 'The oldest of them has waited at least this long; 0 if there is none.';
COMMENT ON COLUMN stream_export_status.measured_at IS 'When the scheduler last counted its outboxes. A very large one is counted less often.';
COMMENT ON COLUMN stream_export_status.wait_event IS 'As in stream_status.';

COMMENT ON COLUMN stream_microbatches.on_reject_flood IS 'What to do when 1,000 records in a row are rejected: halt or continue.';

-- Readers. They get no config table, since a load spec can hold a secret, and no table that holds messages or keys.

CREATE FUNCTION _reader_relations() RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT 'stream_status, stream_lag, stream_mirror_status, stream_export_status, stream_events, stream_microbatch_history, stream_scheduler'
$$;

CREATE FUNCTION add_reader(reader regrole) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO %s', current_schema, reader);
    EXECUTE format('GRANT SELECT ON %s TO %s', _reader_relations(), reader);
END $$;
COMMENT ON FUNCTION add_reader IS 'Lets a role read the status, the events and the history. It can change nothing, and sees no load spec and no reject.';

CREATE FUNCTION remove_reader(reader regrole) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF reader IN (SELECT _operators() UNION SELECT _schema_owner()) THEN
        RAISE object_in_use USING MESSAGE = format('role %s is an operator or the owner, and needs those rights; to remove an operator, use remove_operator', reader);
    END IF;
    EXECUTE format('REVOKE SELECT ON %s FROM %s', _reader_relations(), reader);
    EXECUTE format('REVOKE USAGE ON SCHEMA %I FROM %s', current_schema, reader);
END $$;
COMMENT ON FUNCTION remove_reader IS 'Takes back what add_reader granted.';

SELECT _grant_new('{stream_measurements,stream_measured_microbatches,stream_measured_partitions,stream_measured_exports,stream_waits,stream_recent_rejects,stream_fields}');
