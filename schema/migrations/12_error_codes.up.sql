-- A stable code beside each stored error, so that no one has to match its text, and a key beside each reject.

CREATE FUNCTION _add_error_columns(rejects regclass) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    EXECUTE format($add$
        ALTER TABLE %1$s ADD COLUMN error_code text, ADD COLUMN error_column text, ADD COLUMN error_constraint text, ADD COLUMN row_key jsonb;
        COMMENT ON COLUMN %1$s.error_code IS 'The cause as a stable code, such as invalid_json. NULL for a record that was rejected before schema version 12.';
        COMMENT ON COLUMN %1$s.error_column IS 'The column whose value was refused, if known.';
        COMMENT ON COLUMN %1$s.error_constraint IS 'The constraint that was violated, if known.';
        COMMENT ON COLUMN %1$s.row_key IS 'The key of the row that the record would write, as in stream_deletions, if known.'
        $add$, rejects);
EXCEPTION WHEN duplicate_column OR wrong_object_type THEN
    NULL; -- it uses one of the names itself, or is a partition or a typed table
END $$;

SELECT _add_error_columns('stream_rejects');

-- Loads also work with a rejects table that lacks these columns. So this skips a table that
-- the caller may not alter, and one with a trigger or a rule, which may count on its columns.
SELECT _add_error_columns(oid) FROM pg_class
WHERE oid IN (SELECT _rejects_table(m) FROM stream_microbatches m UNION SELECT _shared_rejects_tables())
  AND oid <> 'stream_rejects'::regclass AND _is_rejects_table(oid) AND _may_alter(oid) AND NOT relhastriggers AND NOT relhasrules;

DROP FUNCTION _add_error_columns;

ALTER TABLE stream_events ADD COLUMN error_code text;
COMMENT ON COLUMN stream_events.error_code IS 'The kind of error or event as a stable code, such as offsets_lost, if it has one.';
ALTER TABLE stream_microbatch_state ADD COLUMN error_code text;
COMMENT ON COLUMN stream_microbatch_state.error_code IS 'The stable code of last_error.';
ALTER TABLE stream_export_state ADD COLUMN error_code text;
COMMENT ON COLUMN stream_export_state.error_code IS 'The stable code of last_error.';
ALTER TABLE stream_export_failures ADD COLUMN error_code text;
COMMENT ON COLUMN stream_export_failures.error_code IS 'The stable code of the error.';

DROP FUNCTION _log_event;
CREATE FUNCTION _log_event(level text, microbatch_id bigint, message text, exception text, code text DEFAULT NULL) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO stream_events (log_level, frame_start, frame_end, microbatch, message, exception, error_code)
    SELECT level, lower(frame), upper(frame), microbatch_id, message, exception, nullif(code, '') FROM _frame_at(clock_timestamp()) AS frame
$$;

-- As before, but its event has a code.
CREATE OR REPLACE FUNCTION _take_over(instance_id uuid, vkconf_version text) RETURNS void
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
    PERFORM _log_event('INFO', NULL, format('scheduler %s (%s) took the lead', scheduler_id, process_info), NULL, 'leader_elected') FROM stream_lock;
END $$;

CREATE OR REPLACE VIEW stream_status AS
SELECT m.microbatch,
       CASE WHEN NOT m.enabled THEN 'paused'
            WHEN NOT (SELECT EXISTS (SELECT FROM _lock_holders('leader'))) THEN 'stopped'
            ELSE coalesce(s.state, 'starting') END AS state,
       s.last_error, s.last_error_at, totals.last_commit,
       (SELECT sum(lag)::bigint FROM stream_lag l WHERE l.microbatch = m.microbatch) AS lag,
       coalesce(totals.loaded, 0) AS rows_loaded, coalesce(totals.rejected, 0) AS rows_rejected,
       coalesce(totals.skipped, 0) AS rows_skipped, coalesce(totals.altered, 0) AS values_altered,
       s.next_run_at, t.target_schema, t.target_table,
       CASE WHEN s.last_error IS NOT NULL THEN s.error_code END AS error_code
FROM stream_microbatches m
JOIN stream_targets t ON t.id = m.target
LEFT JOIN stream_microbatch_state s ON s.microbatch = m.id,
LATERAL (SELECT max(committed_at), sum(rows_loaded)::bigint, sum(rows_rejected)::bigint,
                sum(rows_skipped)::bigint, sum(values_altered)::bigint
         FROM stream_offsets o WHERE o.microbatch = m.id) AS totals (last_commit, loaded, rejected, skipped, altered);
COMMENT ON COLUMN stream_status.error_code IS 'The stable code of last_error.';

CREATE OR REPLACE VIEW stream_export_status AS
SELECT e.export,
       CASE WHEN NOT e.enabled THEN 'paused'
            WHEN NOT (SELECT EXISTS (SELECT FROM _lock_holders('leader'))) THEN 'stopped'
            WHEN s.state = 'running' AND f.row_id IS NOT NULL THEN 'holding'
            ELSE coalesce(s.state, 'starting') END AS state,
       coalesce(s.last_error, 'row ' || f.row_id || ': ' || f.error) AS last_error,
       greatest(s.last_error_at, f.failed_at) AS last_error_at,
       f.row_id AS failed_row_id,
       (SELECT count(*) FROM stream_export_failures WHERE export = e.id) AS rows_failed,
       coalesce(s.rows_sent, 0) AS rows_sent, s.last_sent_at, c.cluster, e.table_schema, e.table_name,
       CASE WHEN s.last_error IS NOT NULL THEN s.error_code ELSE f.error_code END AS error_code
FROM stream_exports e
JOIN stream_clusters c ON c.id = e.cluster
LEFT JOIN stream_export_state s ON s.export = e.id
LEFT JOIN LATERAL (SELECT * FROM stream_export_failures WHERE export = e.id ORDER BY row_id LIMIT 1) AS f ON true;
COMMENT ON COLUMN stream_export_status.error_code IS 'The stable code of last_error.';

SELECT _grant_new('{}');
