-- How the microbatches are doing.

CREATE VIEW stream_lag AS
SELECT m.microbatch, o.source_name, o.source_partition, o.next_offset, o.log_end_offset,
       CASE WHEN o.next_offset >= 0 AND o.log_end_offset IS NOT NULL
            THEN greatest(o.log_end_offset - o.next_offset, 0) END AS lag,
       o.committed_at AS last_commit
FROM stream_offsets o JOIN stream_microbatches m ON m.id = o.microbatch
WHERE o.source_name IN (SELECT source FROM _sources_of(m.id)) OR EXISTS (SELECT FROM _sources_of(m.id) WHERE topic_pattern IS NOT NULL);
COMMENT ON VIEW stream_lag IS 'How far each partition is behind.';
COMMENT ON COLUMN stream_lag.microbatch IS 'The microbatch''s name.';
COMMENT ON COLUMN stream_lag.source_name IS 'The topic.';
COMMENT ON COLUMN stream_lag.source_partition IS 'The partition.';
COMMENT ON COLUMN stream_lag.next_offset IS 'The next offset to load.';
COMMENT ON COLUMN stream_lag.log_end_offset IS 'Where its committed messages ended when the scheduler last looked.';
COMMENT ON COLUMN stream_lag.lag IS 'The offsets between the two.';
COMMENT ON COLUMN stream_lag.last_commit IS 'When its last batch was written.';

CREATE VIEW stream_status AS
SELECT m.microbatch,
       CASE WHEN NOT m.enabled THEN 'paused'
            WHEN NOT (SELECT EXISTS (SELECT FROM _lock_holders('leader'))) THEN 'stopped'
            ELSE coalesce(s.state, 'starting') END AS state,
       s.last_error, s.last_error_at, totals.last_commit,
       (SELECT sum(lag)::bigint FROM stream_lag l WHERE l.microbatch = m.microbatch) AS lag,
       coalesce(totals.loaded, 0) AS rows_loaded, coalesce(totals.rejected, 0) AS rows_rejected,
       coalesce(totals.skipped, 0) AS rows_skipped, coalesce(totals.altered, 0) AS values_altered,
       s.next_run_at, t.target_schema, t.target_table
FROM stream_microbatches m
JOIN stream_targets t ON t.id = m.target
LEFT JOIN stream_microbatch_state s ON s.microbatch = m.id,
LATERAL (SELECT max(committed_at), sum(rows_loaded)::bigint, sum(rows_rejected)::bigint,
                sum(rows_skipped)::bigint, sum(values_altered)::bigint
         FROM stream_offsets o WHERE o.microbatch = m.id) AS totals (last_commit, loaded, rejected, skipped, altered);
COMMENT ON VIEW stream_status IS 'How each microbatch is doing.';
COMMENT ON COLUMN stream_status.microbatch IS 'The microbatch''s name.';
COMMENT ON COLUMN stream_status.state IS 'running; waiting (for a lock or another microbatch); retrying (a passing fault); halted (a fault to mend); scheduled; finished; starting; paused; stopped (no scheduler runs).';
COMMENT ON COLUMN stream_status.last_error IS 'The present failure; NULL once it has passed.';
COMMENT ON COLUMN stream_status.last_error_at IS 'When the last failure happened.';
COMMENT ON COLUMN stream_status.last_commit IS 'When its last batch was written.';
COMMENT ON COLUMN stream_status.lag IS 'Offsets still to load, when the scheduler last looked.';
COMMENT ON COLUMN stream_status.rows_loaded IS 'Records loaded, in all.';
COMMENT ON COLUMN stream_status.rows_rejected IS 'Records rejected.';
COMMENT ON COLUMN stream_status.rows_skipped IS 'Records, and messages without any, that a rule passed over.';
COMMENT ON COLUMN stream_status.values_altered IS 'Values that a rule cut, stripped or made NULL.';
COMMENT ON COLUMN stream_status.next_run_at IS 'When it is tried again, or when its cron next fires.';
COMMENT ON COLUMN stream_status.target_schema IS 'The target''s schema.';
COMMENT ON COLUMN stream_status.target_table IS 'The target''s name.';
