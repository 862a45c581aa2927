-- Exports that deliver exactly once. The package comment of export explains how.

ALTER TABLE stream_exports
    ADD COLUMN delivery text NOT NULL DEFAULT 'exactly-once' CHECK (delivery IN ('exactly-once', 'at-least-once')),
    ADD COLUMN transactional_id text NOT NULL DEFAULT 'vkconf-export-' || gen_random_uuid() UNIQUE CHECK (transactional_id <> '');
COMMENT ON COLUMN stream_exports.delivery IS 'exactly-once, in Kafka transactions, or at-least-once, without them.';
COMMENT ON COLUMN stream_exports.transactional_id IS 'Its transactional id in Kafka, and the name of the consumer group that records its commits.';

-- It has no foreign key: a batch in doubt outlives its export, and the table's next export settles it.
CREATE TABLE stream_export_transactions (
    export bigint PRIMARY KEY,
    transactional_id text NOT NULL,
    batches_committed bigint NOT NULL,
    token text NOT NULL,
    claimed_at timestamptz NOT NULL,
    outbox regclass NOT NULL,
    marker_topic text,
    row_ids bigint[],
    row_hashes bigint[]
);
ALTER TABLE stream_export_transactions ALTER row_ids SET STORAGE EXTERNAL, ALTER row_hashes SET STORAGE EXTERNAL;
COMMENT ON TABLE stream_export_transactions IS 'The latest Kafka transaction of each export, by which a crash neither loses nor doubles its rows. Do not edit it.';
COMMENT ON COLUMN stream_export_transactions.export IS 'The export''s id.';
COMMENT ON COLUMN stream_export_transactions.transactional_id IS 'The transactional id that was used.';
COMMENT ON COLUMN stream_export_transactions.batches_committed IS 'How many batches are known to have committed.';
COMMENT ON COLUMN stream_export_transactions.token IS 'A random name for the latest batch, which its marker in Kafka repeats.';
COMMENT ON COLUMN stream_export_transactions.claimed_at IS 'When that batch began.';
COMMENT ON COLUMN stream_export_transactions.outbox IS 'The table that it came from.';
COMMENT ON COLUMN stream_export_transactions.marker_topic IS 'The topic under which the consumer group has its marker.';
COMMENT ON COLUMN stream_export_transactions.row_ids IS 'The ids of its rows; NULL once it is known whether they were sent.';
COMMENT ON COLUMN stream_export_transactions.row_hashes IS 'A hash of each row''s message, by which a later update is told from what was sent.';

CREATE FUNCTION _forget_export_transaction() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM stream_export_transactions WHERE export = OLD.id AND row_ids IS NULL;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_transaction AFTER DELETE ON stream_exports FOR EACH ROW EXECUTE FUNCTION _forget_export_transaction();

CREATE FUNCTION settle_export(name text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    e stream_exports;
BEGIN
    SELECT * INTO e FROM stream_exports WHERE lower(export) = lower(name) FOR UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no export named %s', name);
    END IF;
    IF NOT EXISTS (SELECT FROM stream_export_state WHERE export = e.id AND state IN ('halted', 'retrying')) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE =
            format('export %s is not failing, so there is nothing to settle; the scheduler settles a batch by itself if it can', e.export);
    END IF;
    DELETE FROM stream_export_transactions t
    WHERE export = e.id OR row_ids IS NOT NULL AND outbox IN (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = (e.table_schema, e.table_name));
    -- The new id keeps the old one's prefix, which an ACL may depend on.
    UPDATE stream_exports
    SET transactional_id = regexp_replace(transactional_id, '-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$', '') || '-' || gen_random_uuid()
    WHERE id = e.id;
END $$;
COMMENT ON FUNCTION settle_export IS
    'Has a halted export send all that its outbox now holds, under a new transactional id. First delete the rows that Kafka already has.';

SELECT _grant_new('{stream_export_transactions}');
