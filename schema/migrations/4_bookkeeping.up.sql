-- What the scheduler calls. These are functions so that a batch needs no
-- search_path of its own, which the target's triggers would see.

CREATE FUNCTION _frame_at(moment timestamptz) RETURNS tstzrange
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT tstzrange(start, start + frame_duration)
    FROM stream_scheduler, date_bin(frame_duration, moment, 'epoch') AS start
$$;

-- Advisory locks have the keys (kind, this schema's stream_lock). Leaders hold
-- the first kind, and take office under the second. Open batches share the
-- third, so that they can be found.
CREATE FUNCTION _lock_key(kind text, OUT class integer, OUT object integer)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT CASE kind WHEN 'leader' THEN x'766b6c64' WHEN 'election' THEN x'766b656c' WHEN 'batch' THEN x'766b6274' END::integer,
           'stream_lock'::regclass::oid::integer
$$;

CREATE FUNCTION _lock_holders(kind text) RETURNS SETOF integer
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT pid FROM pg_locks, _lock_key(kind)
    WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (class::oid, object::oid, 2)
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
$$;

-- A client that froze inside a COPY ignores every timeout, and would keep its locks for ever.
CREATE FUNCTION _end_batches(pids integer[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM unnest(pids) AS pid;
EXCEPTION WHEN insufficient_privilege THEN
    PERFORM _log_event('WARN', NULL, 'could not end the batch of an instance that runs as another role', SQLERRM);
END $$;

-- Ends the batches that have claimed any of these versions.
CREATE FUNCTION _evict(microbatch_id bigint, versions uuid[]) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT _end_batches(array_agg(DISTINCT l.pid))
    FROM stream_offsets o JOIN pg_locks l ON l.locktype = 'transactionid' AND l.granted AND l.transactionid = o.xmax
    WHERE o.microbatch = microbatch_id AND o.version IN (SELECT unnest(versions)) AND l.pid IN (SELECT _lock_holders('batch'))
$$;

CREATE FUNCTION _take_over(instance_id uuid, vkconf_version text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(class, object) FROM _lock_key('election');
    IF (SELECT count(*) FROM _lock_holders('leader')) = 1 THEN
        PERFORM _end_batches(ARRAY(SELECT _lock_holders('batch')));
        UPDATE stream_microbatch_state SET state = 'starting', next_run_at = NULL
        WHERE microbatch IN (SELECT microbatch FROM stream_microbatch_state FOR NO KEY UPDATE SKIP LOCKED);
    END IF;
    WITH elected AS (
        INSERT INTO stream_scheduler_history
        SELECT now(), host, launcher, (SELECT coalesce(max(scheduler_id) + 1, 0) FROM stream_scheduler_history), vkconf_version
        FROM stream_instances WHERE id = instance_id
        RETURNING scheduler_id)
    INSERT INTO stream_lock
    SELECT scheduler_id, now(), format('%s, pid %s', host, pid) FROM elected, stream_instances WHERE id = instance_id;
    PERFORM _log_event('INFO', NULL, format('scheduler %s (%s) took the lead', scheduler_id, process_info), NULL) FROM stream_lock;
END $$;

CREATE FUNCTION _log_event(level text, microbatch_id bigint, message text, exception text) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO stream_events (log_level, frame_start, frame_end, microbatch, message, exception)
    SELECT level, lower(frame), upper(frame), microbatch_id, message, exception FROM _frame_at(clock_timestamp()) AS frame
$$;

-- Adds a history row that has read nothing yet.
CREATE FUNCTION _open_history(o stream_offsets, reason text, frame tstzrange) RETURNS bigint
LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO stream_microbatch_history (
        source_name, source_cluster, source_partition, start_offset, end_offset, end_reason, microbatch_id, microbatch,
        target_schema, target_table, timeslice, batch_start, batch_end, frame_start, frame_end)
    SELECT o.source_name, (SELECT c.cluster FROM _sources_of(m.id) s JOIN stream_clusters c ON c.id = s.cluster LIMIT 1),
           o.source_partition, o.next_offset, greatest(o.next_offset - 1, -1), reason, m.id, m.microbatch,
           t.target_schema, t.target_table, upper(frame) - lower(frame), now(), clock_timestamp(), lower(frame), upper(frame)
    FROM stream_microbatches m JOIN stream_targets t ON t.id = m.target WHERE m.id = o.microbatch
    RETURNING id
$$;

CREATE FUNCTION _spec_hashes(microbatch_id bigint, OUT parsing bigint, OUT writing bigint)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    SELECT hashtextextended((l.filters, l.parser, l.parser_parameters, l.uds_kv_parameters, coalesce(l.message_max_bytes, s.message_max_bytes),
                             m.target_columns, m.where_clause)::text, 0),
           hashtextextended((t.target_schema, t.target_table, coalesce(m.write_mode, 'append'), m.transform)::text, 0)
    INTO parsing, writing
    FROM stream_microbatches m JOIN stream_load_specs l ON l.id = m.load_spec JOIN stream_targets t ON t.id = m.target, stream_scheduler s
    WHERE m.id = microbatch_id;
END $$;

-- The stint of a batch that begins at o. It is a new one unless the last still lasts.
CREATE FUNCTION _stint_at(o stream_offsets, its_parsing bigint, its_writing bigint) RETURNS bigint
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    stint bigint;
BEGIN
    SELECT id INTO stint FROM stream_stints
    WHERE (microbatch, source_name, source_partition) = (o.microbatch, o.source_name, o.source_partition)
      AND ended_by IS NULL AND (parsing, writing) = (its_parsing, its_writing) AND o.committed_at IS NOT NULL;
    IF NOT FOUND THEN
        UPDATE stream_stints SET ended_by = CASE WHEN o.committed_at IS NULL THEN 'restart' ELSE 'edit' END
        WHERE (microbatch, source_name, source_partition) = (o.microbatch, o.source_name, o.source_partition)
          AND (ended_by IS NULL OR o.committed_at IS NULL);
        INSERT INTO stream_stints (microbatch, source_name, source_partition, topic_id, parsing, writing, start_offset, history_offset)
        VALUES (o.microbatch, o.source_name, o.source_partition, o.topic_id, its_parsing, its_writing, o.next_offset, o.next_offset)
        RETURNING id INTO stint;
    END IF;
    RETURN stint;
END $$;

-- The compare of compare-and-set: locks the partitions, and says whether all
-- still have the versions given.
CREATE FUNCTION _claim(microbatch_id bigint, versions uuid[]) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(class, object) FROM _lock_key('batch');
    RETURN cardinality(versions) = count(*) FROM (
        SELECT FROM stream_offsets WHERE microbatch = microbatch_id AND version IN (SELECT unnest(versions))
        ORDER BY source_name, source_partition FOR NO KEY UPDATE) AS claimed;
END $$;

-- The set of compare-and-set, and the batch's history.
CREATE FUNCTION _record_batch(microbatch_id bigint, lane integer, lanes integer, moves jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    ended timestamptz = clock_timestamp();
    frame tstzrange = _frame_at(ended);
    spec record = _spec_hashes(microbatch_id);
    o stream_offsets;
    move record;
    its_stint bigint;
BEGIN
    FOR move IN SELECT * FROM jsonb_populate_recordset(NULL::stream_offsets, moves) LOOP
        SELECT * INTO STRICT o FROM stream_offsets
        WHERE (microbatch, source_name, source_partition) = (_record_batch.microbatch_id, move.source_name, move.source_partition);
        its_stint = _stint_at(o, spec.parsing, spec.writing);
        IF NOT EXISTS (SELECT FROM stream_microbatch_history
                       WHERE id = o.newest_history AND frame_start = lower(frame) AND end_offset + 1 = o.next_offset
                         AND stint = its_stint) THEN
            o.newest_history = _open_history(o, 'DEADLINE', frame);
        END IF;
        UPDATE stream_microbatch_history SET
            end_offset = move.next_offset - 1,
            end_reason = CASE WHEN move.next_offset >= move.log_end_offset THEN 'END_OF_STREAM' ELSE 'DEADLINE' END,
            partition_messages = partition_messages + move.messages, partition_bytes = partition_bytes + move.bytes,
            rows_loaded = rows_loaded + move.rows_loaded, rows_rejected = rows_rejected + move.rows_rejected,
            rows_skipped = rows_skipped + move.rows_skipped, values_altered = values_altered + move.values_altered,
            batch_end = ended, last_batch_duration = ended - now(), transaction_id = txid_current(),
            last_batch_parallelism = lanes, microbatch_sub_id = lane, stint = its_stint
        WHERE id = o.newest_history;
        UPDATE stream_offsets SET
            next_offset = move.next_offset, leader_epoch = move.leader_epoch, version = move.version,
            log_end_offset = move.log_end_offset, committed_at = ended, newest_history = o.newest_history,
            messages = messages + move.messages, bytes = bytes + move.bytes,
            rows_loaded = rows_loaded + move.rows_loaded, rows_rejected = rows_rejected + move.rows_rejected,
            rows_skipped = rows_skipped + move.rows_skipped, values_altered = values_altered + move.values_altered
        WHERE (microbatch, source_name, source_partition) = (o.microbatch, o.source_name, o.source_partition);
    END LOOP;
END $$;

-- Accounts for the frame just ended in each partition that had no batch in it,
-- because it had caught up or because its microbatch is failing.
CREATE FUNCTION _record_quiet_frame() RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    frame tstzrange = _frame_at(lower(_frame_at(now())) - interval '1 microsecond');
    quiet record;
BEGIN
    FOR quiet IN
        SELECT o AS offsets, s.end_reason, s.last_error, s.consecutive_errors,
               CASE WHEN (h.end_reason, h.start_offset, h.end_offset + 1) = (s.end_reason, o.next_offset, o.next_offset)
                    THEN h.id END AS shared_row
        FROM stream_offsets o
        JOIN stream_microbatches m ON m.id = o.microbatch
        JOIN stream_microbatch_state s ON s.microbatch = o.microbatch
        LEFT JOIN stream_microbatch_history h ON h.id = o.newest_history
        WHERE m.enabled AND o.next_offset >= 0 AND (h.frame_end < upper(frame)) IS NOT FALSE
          AND (s.last_error IS NOT NULL OR s.state = 'running' AND o.next_offset >= o.log_end_offset)
          AND EXISTS (SELECT FROM stream_microbatch_source_map map JOIN stream_sources src ON src.id = map.source
                      WHERE map.microbatch = m.id AND src.enabled AND (src.source = o.source_name OR src.topic_pattern IS NOT NULL))
        FOR NO KEY UPDATE OF o SKIP LOCKED
    LOOP
        IF quiet.shared_row IS NULL THEN
            quiet.shared_row = _open_history(quiet.offsets, quiet.end_reason, frame);
            UPDATE stream_offsets SET newest_history = quiet.shared_row
            WHERE (microbatch, source_name, source_partition) =
                  ((quiet.offsets).microbatch, (quiet.offsets).source_name, (quiet.offsets).source_partition);
        END IF;
        UPDATE stream_microbatch_history SET
            batch_end = clock_timestamp(), frame_end = upper(frame),
            end_reason_message = quiet.last_error, consecutive_error_count = nullif(quiet.consecutive_errors, 0)
        WHERE id = quiet.shared_row;
    END LOOP;
END $$;

-- A deletion matters only to the replay of a reject that is older. The hour
-- allows for a batch, which stores its rejects after its deletions.
CREATE FUNCTION _prune_deletions() RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    m record;
BEGIN
    DELETE FROM stream_deletions WHERE microbatch NOT IN (SELECT id FROM stream_microbatches);
    FOR m IN
        SELECT b.id, b.microbatch, _rejects_table(b) AS rejects FROM stream_microbatches b
        WHERE b.id IN (SELECT microbatch FROM stream_deletions WHERE NOT held AND deleted_at < now() - interval '1 hour')
    LOOP
        CONTINUE WHEN has_table_privilege(m.rejects, 'SELECT') IS NOT TRUE;
        EXECUTE format($prune$
            DELETE FROM stream_deletions WHERE microbatch = $1 AND NOT held
              AND deleted_at < (SELECT coalesce(min(rejected_at), now()) - interval '1 hour' FROM %s WHERE microbatch = $2)
            $prune$, m.rejects) USING m.id, m.microbatch;
    END LOOP;
END $$;

-- What is pruned is added to its stint, so that the totals can still be accounted
-- for. A stint that a reset holds waits for the next time, lest the two deadlock.
-- The planner must see the cutoff, or it reads all of history.
CREATE FUNCTION _prune_history(cutoff timestamptz) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    WITH old AS (
        SELECT id, stint FROM stream_microbatch_history h
        WHERE frame_start < cutoff AND batch_end < cutoff AND NOT EXISTS (SELECT FROM stream_offsets WHERE newest_history = h.id)),
    held AS (
        SELECT id FROM stream_stints WHERE id IN (SELECT stint FROM old) FOR NO KEY UPDATE SKIP LOCKED),
    pruned AS (
        DELETE FROM stream_microbatch_history h USING old
        WHERE h.id = old.id AND (old.stint IN (TABLE held) OR NOT EXISTS (SELECT FROM stream_stints WHERE id = old.stint))
        RETURNING h.*)
    UPDATE stream_stints s SET
        history_offset = greatest(history_offset, sums.next_offset), messages = s.messages + sums.messages, bytes = s.bytes + sums.bytes,
        rows_loaded = rows_loaded + loaded, rows_rejected = rows_rejected + rejected,
        rows_skipped = rows_skipped + skipped, values_altered = values_altered + altered
    FROM (SELECT stint, max(end_offset) + 1, sum(partition_messages), sum(partition_bytes),
                 sum(rows_loaded), sum(rows_rejected), sum(rows_skipped), sum(values_altered)
          FROM pruned GROUP BY stint) AS sums (stint, next_offset, messages, bytes, loaded, rejected, skipped, altered)
    WHERE s.id = sums.stint;
END $$;

CREATE FUNCTION _prune() RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT _prune_history(now() - history_retention) FROM stream_scheduler;
    DELETE FROM stream_stints WHERE microbatch NOT IN (SELECT id FROM stream_microbatches);
    DELETE FROM stream_events WHERE event_time < (SELECT now() - history_retention FROM stream_scheduler);
    DELETE FROM stream_instances WHERE seen_at < now() - interval '1 minute';
    SELECT _prune_deletions();
$$;
