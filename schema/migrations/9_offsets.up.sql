-- What an offset is an offset of, and where a start of "latest" lies.

ALTER TABLE stream_offsets
    ADD COLUMN cluster_id text,
    ADD COLUMN reset_at timestamptz,
    ADD COLUMN empty_tail int8range;
ALTER TABLE stream_offsets ALTER reset_at SET DEFAULT now();
UPDATE stream_offsets SET reset_at = now() WHERE next_offset < 0;
COMMENT ON COLUMN stream_offsets.cluster_id IS 'Kafka''s id for the cluster, by which another cluster is noticed.';
COMMENT ON COLUMN stream_offsets.reset_at IS 'When next_offset was set by hand; NULL once the scheduler has taken it up. An offset of -1 is the end at this time.';
COMMENT ON COLUMN stream_offsets.empty_tail IS 'Offsets at the end of a compacted partition in which the broker showed no message. next_offset stays before them, and they count as no lag.';

-- It has no foreign key, since the rows stay in the target when a microbatch is dropped.
CREATE TABLE stream_target_logs (
    target_schema text,
    target_table text,
    microbatch bigint,
    source_name text,
    log_id text,
    PRIMARY KEY (target_schema, target_table, microbatch, source_name, log_id)
);
INSERT INTO stream_target_logs
SELECT DISTINCT target_schema, target_table, m.id, source_name, topic_id::text
FROM stream_offsets o JOIN stream_microbatches m ON m.id = o.microbatch JOIN stream_targets t ON t.id = m.target WHERE topic_id IS NOT NULL;
COMMENT ON TABLE stream_target_logs IS 'The topics that each table has been loaded from, so that it never compares the offsets of two.';
COMMENT ON COLUMN stream_target_logs.target_schema IS 'The table''s schema.';
COMMENT ON COLUMN stream_target_logs.target_table IS 'The table''s name.';
COMMENT ON COLUMN stream_target_logs.microbatch IS 'The id of the microbatch that loaded it, which may be gone.';
COMMENT ON COLUMN stream_target_logs.source_name IS 'The topic.';
COMMENT ON COLUMN stream_target_logs.log_id IS 'The topic''s id, or else its cluster''s id and its name. A truncated log has a suffix.';

ALTER TABLE stream_microbatch_state
    ADD COLUMN start_set_at timestamptz NOT NULL DEFAULT now(),
    ADD COLUMN topic_patterns text[] NOT NULL DEFAULT '{}',
    ADD COLUMN position_columns text[];
UPDATE stream_microbatch_state s
SET topic_patterns = ARRAY(SELECT topic_pattern FROM _sources_of(s.microbatch) WHERE enabled AND topic_pattern IS NOT NULL)
WHERE first_started_at IS NOT NULL;
COMMENT ON COLUMN stream_microbatch_state.start_set_at IS 'When its start was chosen. A start of latest is the end at this time.';
COMMENT ON COLUMN stream_microbatch_state.topic_patterns IS 'The patterns that it has followed. A topic that appears under one is new, and is read from offset 0.';
COMMENT ON COLUMN stream_microbatch_state.position_columns IS 'In a load by position with no column list, the column of each field.';

CREATE FUNCTION _date_reset() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_TABLE_NAME = 'stream_offsets' THEN
        NEW.reset_at = now();
    ELSE
        NEW.start_set_at = now();
    END IF;
    RETURN NEW;
END $$;
-- Its name makes it fire before note_reset, which changes the version.
CREATE TRIGGER date_reset BEFORE UPDATE OF next_offset ON stream_offsets
    FOR EACH ROW WHEN (OLD.version = NEW.version) EXECUTE FUNCTION _date_reset();
CREATE TRIGGER date_reset BEFORE UPDATE OF topic_starts ON stream_microbatch_state
    FOR EACH ROW WHEN (OLD.first_started_at IS NOT NULL AND NOT OLD.topic_starts @> NEW.topic_starts) EXECUTE FUNCTION _date_reset();

-- Until the first start, another start_from replaces the offsets that were looked up for the last.
CREATE FUNCTION _change_start() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE stream_microbatch_state SET start_set_at = now() WHERE microbatch = NEW.id AND first_started_at IS NULL;
    IF FOUND THEN
        DELETE FROM stream_offsets WHERE microbatch = NEW.id AND reset_at IS NULL AND log_end_offset IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER change_start AFTER UPDATE ON stream_microbatches
    FOR EACH ROW WHEN (OLD.start_from IS DISTINCT FROM NEW.start_from) EXECUTE FUNCTION _change_start();

CREATE FUNCTION _forget_position_columns() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE stream_microbatch_state SET position_columns = NULL WHERE microbatch = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_position_columns AFTER UPDATE ON stream_microbatches
    FOR EACH ROW WHEN ((OLD.target, OLD.target_columns) IS DISTINCT FROM (NEW.target, NEW.target_columns))
    EXECUTE FUNCTION _forget_position_columns();

-- Ends a partition's stint at offsets that Kafka no longer has. If there is none,
-- it adds an empty one, so that a loss before the first batch is on record too.
CREATE FUNCTION _note_loss(microbatch_id bigint, topic text, partition_number integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    o stream_offsets;
    stint bigint;
BEGIN
    SELECT * INTO o FROM stream_offsets
    WHERE (microbatch, source_name, source_partition) = (microbatch_id, topic, partition_number) FOR NO KEY UPDATE;
    IF FOUND THEN
        SELECT _stint_at(o, parsing, writing) INTO stint FROM _spec_hashes(microbatch_id);
        UPDATE stream_stints SET ended_by = 'loss' WHERE id = stint;
        UPDATE stream_offsets SET committed_at = now()
        WHERE (microbatch, source_name, source_partition) = (microbatch_id, topic, partition_number) AND committed_at IS NULL;
    END IF;
END $$;

-- Identifies these very tables on this running server, so it differs in a copy
-- of the database and after a restore. It is NULL during a restore: foreign keys
-- are the first thing that one drops, and the last that it makes.
CREATE FUNCTION _installation() RETURNS text
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    RETURN to_hex(hashtextextended(concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(),
                                             to_regclass('stream_lock')::oid, pg_relation_filenode(to_regclass('stream_offsets'))), 0))
    FROM pg_constraint WHERE contype = 'f' AND conrelid IN (to_regclass('stream_offsets'), to_regclass('stream_sources'))
    HAVING count(DISTINCT conrelid) = 2;
END $$;

SELECT _grant_new('{stream_target_logs}');
