-- Bookkeeping whose cost grows with neither the number of partitions nor the age of the installation.

-- Compare-and-set. Locking a row writes WAL, so a batch locks only the first of its partitions at its start,
-- and the ones that it has moved at its end. Whatever locks all of a microbatch's rows still waits for its batches.

CREATE OR REPLACE FUNCTION _claim(microbatch_id bigint, versions uuid[]) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(class, object) FROM _lock_key('batch');
    PERFORM FROM stream_offsets WHERE microbatch = microbatch_id AND version IN (SELECT unnest(versions))
    ORDER BY source_name, source_partition LIMIT 1 FOR NO KEY UPDATE;
    RETURN cardinality(versions) = count(*) FROM stream_offsets WHERE microbatch = microbatch_id AND version IN (SELECT unnest(versions));
END $$;

-- Locks the partitions that a batch has moved, and says whether all still have the versions given. It never queues
-- for a row: an edit may hold that one while it waits for the batch's first, and must not be ended as a deadlock.
CREATE FUNCTION _claim_moved(microbatch_id bigint, versions uuid[]) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    FOR try IN 1..200 LOOP
        PERFORM FROM stream_offsets WHERE microbatch = microbatch_id AND version IN (SELECT unnest(versions))
        HAVING count(*) = cardinality(versions);
        IF NOT FOUND THEN
            RETURN false;
        END IF;
        PERFORM FROM (SELECT FROM stream_offsets WHERE microbatch = microbatch_id AND version IN (SELECT unnest(versions))
                      FOR NO KEY UPDATE SKIP LOCKED) AS claimed
        HAVING count(*) = cardinality(versions);
        IF FOUND THEN
            RETURN true;
        ELSIF EXISTS (SELECT FROM pg_locks WHERE CASE WHEN NOT granted THEN pg_backend_pid() = ANY (pg_blocking_pids(pid)) END) THEN
            RETURN false;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'a row of stream_offsets is locked';
END $$;

-- A batch would store a mirror's state again after the rewinding of one of its other partitions had deleted it.
CREATE FUNCTION _await_mirror() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF EXISTS (SELECT FROM stream_microbatches WHERE id = OLD.microbatch AND topic_prefix IS NOT NULL) THEN
        PERFORM FROM stream_offsets WHERE microbatch = OLD.microbatch ORDER BY source_name, source_partition FOR NO KEY UPDATE;
    END IF;
    RETURN NEW;
END $$;
-- Its name makes it fire before forget_mirror.
CREATE TRIGGER await_mirror BEFORE UPDATE OF next_offset ON stream_offsets
    FOR EACH ROW WHEN (OLD.version = NEW.version AND NEW.next_offset < OLD.next_offset) EXECUTE FUNCTION _await_mirror();

-- History.

-- A partition's newest rows. With a plain id, the planner could read the primary key backwards instead, through
-- all other partitions. No column here changes when a row is extended, so such updates touch no index.
CREATE INDEX stream_microbatch_history_partition_idx ON stream_microbatch_history (microbatch, source_name, source_partition, (id + 0));
COMMENT ON TABLE stream_microbatch_history IS
    'One row for each partition and frame. A run of frames with no message shares one row. After history_merge_after, so do a partition''s frames of one hour.';

-- Of a microbatch with many quiet partitions, it takes those that have waited longest. The subqueries
-- with OFFSET or LIMIT make every join a look-up by index, whatever the tables' sizes were when it was planned.
CREATE OR REPLACE FUNCTION _record_quiet_frame() RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    frame tstzrange = _frame_at(lower(_frame_at(now())) - interval '1 microsecond');
    quiet record;
    o stream_offsets;
BEGIN
    FOR quiet IN
        SELECT s.microbatch, s.end_reason, s.last_error, s.consecutive_errors, due.*
        FROM stream_microbatch_state s,
        LATERAL (SELECT FROM stream_microbatches WHERE id = s.microbatch AND enabled OFFSET 0) AS m,
        LATERAL (SELECT array_agg(src.source), bool_or(topic_pattern IS NOT NULL) FROM stream_microbatch_source_map map,
                 LATERAL (SELECT * FROM stream_sources WHERE id = map.source AND enabled OFFSET 0) AS src
                 WHERE map.microbatch = s.microbatch) AS sources (topics, has_pattern),
        LATERAL (
            SELECT p.source_name, p.source_partition, p.newest_history,
                   CASE WHEN (h.end_reason, h.start_offset, h.end_offset + 1) = (s.end_reason, p.next_offset, p.next_offset) THEN h.id END AS shared_row
            FROM stream_offsets p
            LEFT JOIN LATERAL (SELECT * FROM stream_microbatch_history WHERE id = p.newest_history OFFSET 0) AS h ON true
            WHERE p.microbatch = s.microbatch AND p.next_offset >= 0 AND (h.frame_end < upper(frame)) IS NOT FALSE
              AND (s.last_error IS NOT NULL OR s.state = 'running' AND p.next_offset >= p.log_end_offset)
              AND (has_pattern OR p.source_name IN (SELECT unnest(topics)))
            ORDER BY h.frame_end NULLS FIRST LIMIT 32) AS due
    LOOP
        IF quiet.shared_row IS NULL THEN
            SELECT * INTO o FROM stream_offsets
            WHERE (microbatch, source_name, source_partition) = (quiet.microbatch, quiet.source_name, quiet.source_partition)
              AND newest_history IS NOT DISTINCT FROM quiet.newest_history FOR NO KEY UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
            quiet.shared_row = _open_history(o, quiet.end_reason, frame);
            UPDATE stream_offsets SET newest_history = quiet.shared_row
            WHERE (microbatch, source_name, source_partition) = (o.microbatch, o.source_name, o.source_partition);
        END IF;
        UPDATE stream_microbatch_history SET
            batch_end = clock_timestamp(), frame_end = upper(frame),
            end_reason_message = quiet.last_error, consecutive_error_count = nullif(quiet.consecutive_errors, 0)
        WHERE id = (SELECT id FROM stream_microbatch_history WHERE id = quiet.shared_row FOR NO KEY UPDATE SKIP LOCKED);
    END LOOP;
END $$;

ALTER TABLE stream_scheduler ADD COLUMN history_merge_after interval NOT NULL DEFAULT '1 hour' CHECK (history_merge_after >= '10 minutes');
COMMENT ON COLUMN stream_scheduler.history_merge_after IS 'The age at which a partition''s history is merged into one row for each hour.';

CREATE TABLE stream_history_merge (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    last_id bigint NOT NULL
);
COMMENT ON TABLE stream_history_merge IS 'How far history has been merged. It has one row at most.';
COMMENT ON COLUMN stream_history_merge.one_row IS 'Always true.';
COMMENT ON COLUMN stream_history_merge.last_id IS 'The id of the last row of stream_microbatch_history that was looked at.';

-- Folds a partition's rows of one hour into the last of them, if they continue each other within a stint. The quiet
-- rows between them go. A reset, an error, a gap or an overlap ends the run, so it stays on record. A run may
-- have begun before the slice, with at most one quiet row since.
CREATE FUNCTION _merge_history_between(after_id bigint, last_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan SET jit = off AS $$
BEGIN
    WITH slice AS MATERIALIZED (
        SELECT * FROM stream_microbatch_history WHERE id > after_id AND id <= last_id),
    considered AS (
        TABLE slice
        UNION ALL
        SELECT earlier.* FROM (SELECT DISTINCT microbatch, source_name, source_partition FROM slice) AS p, LATERAL (
            SELECT * FROM stream_microbatch_history
            WHERE (microbatch, source_name, source_partition) = (p.microbatch, p.source_name, p.source_partition) AND id + 0 <= after_id
            ORDER BY id + 0 DESC LIMIT 2) AS earlier),
    marked AS (
        SELECT *, (stint, end_reason, end_reason_message, partition_messages, end_offset + 1)
                  IS NOT DISTINCT FROM (NULL, 'END_OF_STREAM', NULL, 0, start_offset) AS is_quiet
        FROM considered),
    compared AS (
        SELECT *, NOT is_quiet AND ((stint, start_offset, date_bin('1 hour', frame_start, 'epoch'), coalesce(source_cluster, '')) = (
                      lag(stint) OVER alike, lag(end_offset) OVER alike + 1, date_bin('1 hour', lag(frame_start) OVER alike, 'epoch'),
                      coalesce(lag(source_cluster) OVER alike, ''))) IS NOT TRUE AS begins_run
        FROM marked WINDOW alike AS (PARTITION BY microbatch, source_name, source_partition, is_quiet ORDER BY id)),
    numbered AS (
        SELECT *, max(id) FILTER (WHERE begins_run) OVER (PARTITION BY microbatch, source_name, source_partition ORDER BY id) AS run FROM compared),
    runs AS MATERIALIZED (
        SELECT max(id) FILTER (WHERE NOT is_quiet) AS kept, array_agg(id) AS ids,
               min(start_offset) FILTER (WHERE id = run) AS first_offset, min(batch_start) AS first_batch, min(frame_start) AS first_frame,
               sum(partition_messages) AS messages, sum(partition_bytes) AS bytes, sum(rows_loaded) AS loaded,
               sum(rows_rejected) AS rejected, sum(rows_skipped) AS skipped, sum(values_altered) AS altered
        FROM numbered WHERE run IS NOT NULL GROUP BY run HAVING count(*) FILTER (WHERE NOT is_quiet) > 1),
    folded AS (
        DELETE FROM stream_microbatch_history WHERE id = ANY (ARRAY(SELECT member FROM runs, unnest(ids) AS member WHERE member < kept)))
    UPDATE stream_microbatch_history h SET
        (start_offset, batch_start, frame_start, partition_messages, partition_bytes, rows_loaded, rows_rejected, rows_skipped, values_altered) =
        (first_offset, first_batch, first_frame, messages, bytes, loaded, rejected, skipped, altered)
    FROM runs WHERE h.id = kept AND h.id = ANY (ARRAY(SELECT kept FROM runs));
END $$;

-- Merges the next slice of old rows, and returns how many it looked at. It stops at a row that a batch could still extend.
CREATE FUNCTION _merge_history(cutoff timestamptz, max_rows integer) RETURNS integer
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    after_id bigint = coalesce((SELECT last_id FROM stream_history_merge WHERE last_id <= (SELECT max(id) FROM stream_microbatch_history)), 0);
    slice record;
BEGIN
    SELECT max(id) AS last_id, count(*) AS size INTO slice FROM (
        SELECT id, bool_and(CASE WHEN stint IS NULL THEN frame_start ELSE frame_end END < cutoff) OVER (ORDER BY id) AS is_old
        FROM (SELECT * FROM stream_microbatch_history WHERE id > after_id ORDER BY id LIMIT max_rows) AS following) AS aged
    WHERE is_old;
    IF slice.size > 0 THEN
        PERFORM _merge_history_between(after_id, slice.last_id);
        INSERT INTO stream_history_merge (last_id) VALUES (slice.last_id) ON CONFLICT (one_row) DO UPDATE SET last_id = excluded.last_id;
    END IF;
    RETURN slice.size;
END $$;

-- Prunes the oldest rows, and returns how many. What is pruned is added to its stint, so that the totals can still be
-- accounted for. A stint that a reset holds waits for the next time, lest the two deadlock. The planner must see the cutoff.
DROP FUNCTION _prune_history;
CREATE FUNCTION _prune_history(cutoff timestamptz, max_rows integer) RETURNS integer
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    total integer;
BEGIN
    WITH old AS (
        SELECT id, stint FROM stream_microbatch_history
        WHERE frame_start < cutoff AND batch_end < cutoff AND id NOT IN (SELECT newest_history FROM stream_offsets WHERE newest_history IS NOT NULL)
        ORDER BY frame_start LIMIT max_rows),
    held AS (
        SELECT id FROM stream_stints WHERE id = ANY (ARRAY(SELECT DISTINCT stint FROM old)) FOR NO KEY UPDATE SKIP LOCKED),
    pruned AS (
        DELETE FROM stream_microbatch_history WHERE id = ANY (ARRAY(
            SELECT id FROM old WHERE stint IN (TABLE held) OR NOT EXISTS (SELECT FROM stream_stints s WHERE s.id = stint)))
        RETURNING *),
    summed AS (
        UPDATE stream_stints s SET
            history_offset = greatest(history_offset, sums.next_offset), messages = s.messages + sums.messages, bytes = s.bytes + sums.bytes,
            rows_loaded = rows_loaded + loaded, rows_rejected = rows_rejected + rejected,
            rows_skipped = rows_skipped + skipped, values_altered = values_altered + altered
        FROM (SELECT stint, max(end_offset) + 1, sum(partition_messages), sum(partition_bytes),
                     sum(rows_loaded), sum(rows_rejected), sum(rows_skipped), sum(values_altered)
              FROM pruned GROUP BY stint) AS sums (stint, next_offset, messages, bytes, loaded, rejected, skipped, altered)
        WHERE s.id = sums.stint)
    SELECT count(*) INTO total FROM pruned;
    RETURN total;
END $$;

-- Does a slice of the housekeeping, and says whether there may be more.
DROP FUNCTION _prune;
CREATE FUNCTION _prune(max_rows integer DEFAULT 10000) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    cutoff timestamptz = (SELECT now() - history_retention FROM stream_scheduler);
    events integer;
BEGIN
    -- Two instances must not each count one row.
    PERFORM pg_advisory_xact_lock(hashtextextended('vkconf history', 'stream_lock'::regclass::oid::bigint));
    IF _prune_history(cutoff, max_rows) = max_rows THEN
        RETURN true;
    END IF;
    DELETE FROM stream_events WHERE ctid = ANY (ARRAY(SELECT ctid FROM stream_events WHERE event_time < cutoff ORDER BY event_time LIMIT max_rows));
    GET DIAGNOSTICS events = ROW_COUNT;
    DELETE FROM stream_stints WHERE microbatch NOT IN (SELECT id FROM stream_microbatches);
    DELETE FROM stream_instances WHERE seen_at < now() - interval '1 minute';
    RETURN greatest(events, _merge_history((SELECT now() - history_merge_after FROM stream_scheduler), max_rows)) = max_rows;
END $$;

COMMENT ON COLUMN stream_rejects.kafka_headers IS
    'The message''s headers. If they, its key or its framing are large, it names the reject that has them, as same_as_row_number. A reject with no payload has only its message''s digest, under omitted.';

SELECT _grant_new('{stream_history_merge}');
