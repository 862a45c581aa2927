-- Additive: partitions on demand.

ALTER TABLE stream_microbatches
    ADD COLUMN create_partitions text CHECK (create_partitions IN ('hour', 'day', 'week', 'month')),
    ADD COLUMN partition_max_past text NOT NULL DEFAULT '10 years' CHECK (_is_span(partition_max_past)),
    ADD COLUMN partition_max_future text NOT NULL DEFAULT '1 year' CHECK (_is_span(partition_max_future)),
    ADD COLUMN partition_retention text CHECK (_is_span(partition_retention));
COMMENT ON COLUMN stream_microbatches.create_partitions IS 'hour, day, week or month: the range of the partitions that are created for rows that have none. NULL creates none.';
COMMENT ON COLUMN stream_microbatches.partition_max_past IS 'No partition is created for a row that is older than this, as in 10 years. The row is rejected.';
COMMENT ON COLUMN stream_microbatches.partition_max_future IS 'The same for a row that is further ahead than this.';
COMMENT ON COLUMN stream_microbatches.partition_retention IS 'The partitions that vkconf created are dropped once they end this long ago, as in 90 days. NULL keeps them.';
SELECT _declare_option('stream_microbatches', option, NULL)
FROM unnest('{create_partitions,partition_max_past,partition_max_future,partition_retention}'::name[]) AS option;

-- The longest retention of a table's microbatches holds for them all, or one would create what another drops.
-- The result never goes back in time, as a month before the 31st would if it kept the time of day.
CREATE FUNCTION _partitions_kept_since(microbatch_id bigint) RETURNS timestamptz
LANGUAGE sql SET search_path FROM CURRENT SET timezone = 'UTC' AS $$
    SELECT min(CASE WHEN partition_retention ~ 'month|year' THEN date_trunc('day', since) ELSE since END)
    FROM stream_microbatches, LATERAL (SELECT clock_timestamp() - partition_retention::interval) AS kept (since)
    WHERE target = (SELECT target FROM stream_microbatches WHERE id = microbatch_id) AND create_partitions IS NOT NULL
$$;

SELECT _grant_new('{}');
