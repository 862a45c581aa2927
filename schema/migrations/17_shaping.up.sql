-- Additive: skipping records whose ids have been loaded.

ALTER TABLE stream_microbatches
    ADD COLUMN dedupe_by text,
    ADD COLUMN dedupe_window interval CHECK (dedupe_window BETWEEN '1 second' AND '10 years');
COMMENT ON COLUMN stream_microbatches.dedupe_by IS 'A comma list of the fields that make up a record''s id. A record is skipped if its id was loaded within dedupe_window.';
COMMENT ON COLUMN stream_microbatches.dedupe_window IS 'How long an id is remembered. NULL is 24 hours.';
SELECT _declare_option('stream_microbatches', 'dedupe_by', 'parsing');
SELECT _declare_option('stream_microbatches', 'dedupe_window', NULL);

CREATE FUNCTION _dedupe_window(m stream_microbatches) RETURNS interval
LANGUAGE sql STABLE AS $$ SELECT extract(epoch FROM coalesce(m.dedupe_window, '24 hours')) * interval '1 second' $$;

CREATE FUNCTION _new_dedupe_set() RETURNS bigint
LANGUAGE sql AS $$ SELECT hashtextextended(gen_random_uuid()::text, 0) $$;

ALTER TABLE stream_microbatch_state ADD COLUMN dedupe_set bigint NOT NULL DEFAULT _new_dedupe_set();
COMMENT ON COLUMN stream_microbatch_state.dedupe_set IS 'A random number that is added to its ids in stream_dedupe_ids. A new one forgets them.';

-- A batch inserts into these two, so a foreign key would deadlock it with the deletion of its microbatch.
CREATE TABLE stream_dedupe_ids (
    id uuid PRIMARY KEY,
    loaded_at timestamptz NOT NULL DEFAULT statement_timestamp()
);
COMMENT ON TABLE stream_dedupe_ids IS 'The ids that microbatches with dedupe_by have loaded. They commit with the rows.';
COMMENT ON COLUMN stream_dedupe_ids.id IS 'The id or its hash, plus the microbatch''s dedupe_set.';
COMMENT ON COLUMN stream_dedupe_ids.loaded_at IS 'When it was loaded.';

CREATE TABLE stream_dedupe_batches (
    microbatch bigint,
    loaded_at timestamptz DEFAULT statement_timestamp(),
    batch uuid DEFAULT gen_random_uuid(),
    ids uuid[] NOT NULL,
    PRIMARY KEY (microbatch, loaded_at, batch)
);
ALTER TABLE stream_dedupe_batches ALTER ids SET STORAGE EXTERNAL;
COMMENT ON TABLE stream_dedupe_batches IS 'The same ids by microbatch and time, for pruning.';
COMMENT ON COLUMN stream_dedupe_batches.microbatch IS 'The microbatch''s id.';
COMMENT ON COLUMN stream_dedupe_batches.loaded_at IS 'When the ids had been stored.';
COMMENT ON COLUMN stream_dedupe_batches.batch IS 'Tells apart the rows of one moment.';
COMMENT ON COLUMN stream_dedupe_batches.ids IS 'The ids that were stored together.';

-- For many ids the planner would read the whole table, above all while its statistics are stale.
CREATE FUNCTION _find_ids(ids uuid[]) RETURNS SETOF stream_dedupe_ids
LANGUAGE sql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
    SELECT * FROM stream_dedupe_ids WHERE id = ANY (ids)
$$;

-- A locked id is being removed already, and waiting for it could deadlock.
CREATE FUNCTION _remove_ids(ids uuid[], loaded_by timestamptz) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
    DELETE FROM stream_dedupe_ids
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM stream_dedupe_ids WHERE id = ANY (ids) AND loaded_at <= loaded_by FOR UPDATE SKIP LOCKED))
$$;

-- Removes about max_ids of the ids whose windows have ended, and returns whether there may be more. A retry
-- that still waits in Kafka needs its id, so the window ends later by the microbatch's lag, up to a week.
CREATE FUNCTION _prune_ids(max_ids integer DEFAULT 20000) RETURNS boolean
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    -- A small batch costs about as much to prune as this many ids.
    least_cost constant integer = 20;
    holder bigint = (SELECT min(microbatch) FROM stream_dedupe_batches);
    kept interval;
    cutoff timestamptz;
    old stream_dedupe_batches;
BEGIN
    WHILE holder IS NOT NULL LOOP
        kept = (SELECT _dedupe_window(m) FROM stream_microbatches m WHERE id = holder AND dedupe_by ~ '\S');
        cutoff = coalesce(now() - kept, 'infinity');
        IF kept IS NOT NULL AND (SELECT min(loaded_at) FROM stream_dedupe_batches WHERE microbatch = holder) < cutoff THEN
            cutoff = greatest(now() - interval '7 days', (SELECT loaded_through FROM stream_status WHERE microbatch_id = holder)) - kept;
        END IF;
        -- A rebuild has yet to read the retries of what it has loaded, however long it takes.
        cutoff = least(cutoff, (SELECT started_at FROM stream_rebuilds WHERE microbatch = holder AND kept IS NOT NULL AND swapped_at IS NULL));
        LOOP
            DELETE FROM stream_dedupe_batches WHERE ctid = (
                SELECT ctid FROM stream_dedupe_batches WHERE microbatch = holder AND loaded_at < cutoff
                ORDER BY loaded_at LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING * INTO old;
            EXIT WHEN NOT FOUND;
            PERFORM _remove_ids(old.ids, old.loaded_at);
            max_ids = max_ids - greatest(cardinality(old.ids), least_cost);
            IF max_ids <= 0 THEN
                RETURN true;
            END IF;
        END LOOP;
        holder = (SELECT min(microbatch) FROM stream_dedupe_batches WHERE microbatch > holder);
    END LOOP;
    RETURN false;
END $$;

CREATE FUNCTION _forget_ids(microbatch_id bigint) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE stream_microbatch_state SET dedupe_set = _new_dedupe_set() WHERE microbatch = microbatch_id
$$;

CREATE FUNCTION forget_ids(name text) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT _revise(wanted), _forget_ids(wanted) FROM _microbatch_named(name) AS wanted
$$;
COMMENT ON FUNCTION forget_ids IS 'Makes a microbatch with dedupe_by forget the ids that it has loaded, so that it loads their records again.';

-- The ids say what one table has of one field. For another they would skip records that were never loaded.
CREATE FUNCTION _forget_ids_after_edit() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM _forget_ids(NEW.id);
    RETURN NULL;
END $$;
CREATE TRIGGER forget_ids AFTER UPDATE ON stream_microbatches
    FOR EACH ROW WHEN ((OLD.target, translate(lower(OLD.dedupe_by), ' ', '')) IS DISTINCT FROM (NEW.target, translate(lower(NEW.dedupe_by), ' ', '')))
    EXECUTE FUNCTION _forget_ids_after_edit();

-- Whoever empties a table and rewinds wants all of its rows again, the latest too.
-- A transform that does not name the table may never write it.
CREATE FUNCTION _forget_ids_of_empty_table() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    target_oid regclass = (
        SELECT c.oid FROM stream_microbatches m JOIN stream_targets t ON t.id = m.target
        JOIN pg_namespace n ON nspname = target_schema JOIN pg_class c ON (relnamespace, relname) = (n.oid, target_table)
        WHERE m.id = OLD.microbatch AND dedupe_by IS NOT NULL AND (transform IS NULL OR strpos(lower(transform), lower(target_table)) > 0)
          AND relkind IN ('r', 'p') AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid));
    has_rows boolean = true;
BEGIN
    IF target_oid IS NULL THEN
        RETURN coalesce(NEW, OLD);
    END IF;
    -- Even planning a query may run the code that comes with another role's table.
    IF (SELECT owners IS NULL FROM stream_microbatches, _foreign_code(target_oid, sql_authors) WHERE id = OLD.microbatch) THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s)', target_oid) INTO has_rows;
    END IF;
    PERFORM _forget_ids(OLD.microbatch) WHERE NOT has_rows;
    RETURN coalesce(NEW, OLD);
END $$;
-- Its name makes it fire before note_reset, which changes the version.
CREATE TRIGGER forget_ids BEFORE UPDATE OF next_offset ON stream_offsets
    FOR EACH ROW WHEN (OLD.version = NEW.version AND NEW.next_offset < OLD.next_offset AND NEW.next_offset <> -1)
    EXECUTE FUNCTION _forget_ids_of_empty_table();
CREATE TRIGGER forget_ids_at_restart BEFORE DELETE ON stream_offsets FOR EACH ROW EXECUTE FUNCTION _forget_ids_of_empty_table();

SELECT _grant_new('{stream_dedupe_ids,stream_dedupe_batches}');
