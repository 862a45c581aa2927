-- The rules that constraints cannot state. They hold for the command line and
-- for plain SQL alike. A name that begins with _ is for vkconf's own use.

CREATE FUNCTION _sources_of(microbatch_id bigint) RETURNS SETOF stream_sources
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT s.* FROM stream_microbatch_source_map map JOIN stream_sources s ON s.id = map.source
    WHERE map.microbatch = microbatch_id
$$;

-- The microbatches that depend on a row of a config table.
CREATE FUNCTION _users_of(config_table name, row_id bigint) RETURNS SETOF stream_microbatches
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT * FROM stream_microbatches m
    WHERE CASE config_table
        WHEN 'stream_scheduler' THEN true
        WHEN 'stream_microbatches' THEN m.id = row_id
        WHEN 'stream_targets' THEN m.target = row_id
        WHEN 'stream_load_specs' THEN m.load_spec = row_id
        WHEN 'stream_sources' THEN row_id IN (SELECT id FROM _sources_of(m.id))
        WHEN 'stream_clusters' THEN row_id IN (SELECT cluster FROM _sources_of(m.id))
    END
    ORDER BY m.id
$$;

-- A one-row table's row can be restored from a dump, but never be missing.
CREATE FUNCTION _keep_one_row() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        EXECUTE format('DELETE FROM %s', TG_RELID::regclass);
        RETURN NEW;
    ELSIF pg_trigger_depth() = 1 THEN
        RAISE restrict_violation USING MESSAGE = format('%s keeps its one row; update it instead', TG_TABLE_NAME);
    END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER keep_one_row BEFORE INSERT OR DELETE ON stream_scheduler FOR EACH ROW EXECUTE FUNCTION _keep_one_row();
CREATE TRIGGER keep_one_row BEFORE INSERT OR DELETE ON stream_lock FOR EACH ROW EXECUTE FUNCTION _keep_one_row();

CREATE FUNCTION _fold_cluster_name() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    NEW.cluster = lower(NEW.cluster);
    RETURN NEW;
END $$;
CREATE TRIGGER fold_name BEFORE INSERT OR UPDATE ON stream_clusters FOR EACH ROW EXECUTE FUNCTION _fold_cluster_name();

-- A microbatch's rejects table, or NULL while that does not exist.
CREATE FUNCTION _rejects_table(m stream_microbatches) RETURNS regclass
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT CASE WHEN m.rejection_table <> '' THEN (
        SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN stream_targets t ON t.id = m.target
        WHERE (nspname, relname) = (coalesce(m.rejection_schema, target_schema), m.rejection_table))
    ELSE 'stream_rejects'::regclass END::regclass
$$;

-- Rejects are filed by name, and a replay must still find them.
CREATE FUNCTION _rename_rejects() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF has_table_privilege(_rejects_table(OLD), 'UPDATE') THEN
        EXECUTE format('UPDATE %s SET microbatch = $2 WHERE microbatch = $1', _rejects_table(OLD)) USING OLD.microbatch, NEW.microbatch;
    END IF;
    RETURN NULL;
END $$;
-- Its name makes it fire after revise, which waits for the batch in hand.
CREATE TRIGGER with_rejects AFTER UPDATE ON stream_microbatches
    FOR EACH ROW WHEN (OLD.microbatch <> NEW.microbatch) EXECUTE FUNCTION _rename_rejects();

-- The foreign keys would refuse too, but could name only ids.
CREATE FUNCTION _refuse_delete_in_use() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    users text;
BEGIN
    IF TG_TABLE_NAME = 'stream_clusters' THEN
        SELECT string_agg('source ' || source, ', ' ORDER BY source) INTO users FROM stream_sources WHERE cluster = OLD.id;
    ELSIF TG_TABLE_NAME = 'stream_microbatches' THEN
        SELECT string_agg('microbatch ' || m.microbatch, ', ') INTO users
        FROM stream_microbatch_order o JOIN stream_microbatches m ON m.id = o.microbatch WHERE o.after = OLD.id;
    ELSE
        SELECT string_agg('microbatch ' || microbatch, ', ') INTO users FROM _users_of(TG_TABLE_NAME, OLD.id);
    END IF;
    IF users IS NOT NULL THEN
        RAISE foreign_key_violation USING MESSAGE =
            format('%s %s is in use by %s', TG_ARGV[0], to_jsonb(OLD) ->> TG_ARGV[1], users);
    END IF;
    RETURN OLD;
END $$;
CREATE TRIGGER in_use BEFORE DELETE ON stream_clusters FOR EACH ROW EXECUTE FUNCTION _refuse_delete_in_use('cluster', 'cluster');
CREATE TRIGGER in_use BEFORE DELETE ON stream_sources FOR EACH ROW EXECUTE FUNCTION _refuse_delete_in_use('source', 'source');
CREATE TRIGGER in_use BEFORE DELETE ON stream_targets FOR EACH ROW EXECUTE FUNCTION _refuse_delete_in_use('target', 'target_table');
CREATE TRIGGER in_use BEFORE DELETE ON stream_load_specs FOR EACH ROW EXECUTE FUNCTION _refuse_delete_in_use('load spec', 'load_spec');
CREATE TRIGGER in_use BEFORE DELETE ON stream_microbatches FOR EACH ROW EXECUTE FUNCTION _refuse_delete_in_use('microbatch', 'microbatch');

CREATE FUNCTION _refuse_cycle() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    circle text;
BEGIN
    -- Two edits at once could each make half of a cycle.
    PERFORM pg_advisory_xact_lock(hashtextextended('vkconf order', 0));
    WITH RECURSIVE earlier (id) AS (
        SELECT NEW.after UNION SELECT after FROM stream_microbatch_order JOIN earlier ON microbatch = id)
    SELECT format('%s cannot come after %s, as it would then come after itself', m.microbatch, a.microbatch) INTO circle
    FROM earlier, stream_microbatches m, stream_microbatches a WHERE (earlier.id, m.id, a.id) = (NEW.microbatch, NEW.microbatch, NEW.after);
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = 'microbatch ' || circle;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER no_cycle AFTER INSERT OR UPDATE ON stream_microbatch_order FOR EACH ROW EXECUTE FUNCTION _refuse_cycle();

CREATE FUNCTION _require_one_cluster() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    mixed text;
BEGIN
    SELECT m.microbatch INTO mixed
    FROM stream_microbatches m
    JOIN stream_microbatch_source_map map ON map.microbatch = m.id
    JOIN stream_sources s ON s.id = map.source
    GROUP BY m.id HAVING min(s.cluster) <> max(s.cluster);
    IF FOUND THEN
        RAISE check_violation USING MESSAGE = format('the sources of microbatch %s must all be in one cluster', mixed);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER one_cluster AFTER INSERT OR UPDATE ON stream_microbatch_source_map EXECUTE FUNCTION _require_one_cluster();
CREATE TRIGGER one_cluster AFTER UPDATE OF cluster ON stream_sources EXECUTE FUNCTION _require_one_cluster();

-- Every microbatch has a state from the start. Inserting one, as the restore of
-- an extension does, replaces it.
CREATE FUNCTION _keep_state() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_TABLE_NAME = 'stream_microbatches' THEN
        INSERT INTO stream_microbatch_state (microbatch) VALUES (NEW.id);
    ELSE
        DELETE FROM stream_microbatch_state WHERE microbatch = NEW.microbatch;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER keep_state AFTER INSERT ON stream_microbatches FOR EACH ROW EXECUTE FUNCTION _keep_state();
CREATE TRIGGER keep_state BEFORE INSERT ON stream_microbatch_state FOR EACH ROW EXECUTE FUNCTION _keep_state();

-- Tells the scheduler of an edit, and voids every batch that was planned before
-- it. A batch that is already being written commits first: the edit waits for it.
CREATE FUNCTION _revise(microbatch_id bigint) RETURNS void
LANGUAGE sql SET search_path FROM CURRENT AS $$
    UPDATE stream_microbatch_state SET revision = gen_random_uuid() WHERE microbatch = (SELECT id FROM stream_microbatches WHERE id = microbatch_id);
    UPDATE stream_offsets SET version = gen_random_uuid()
    WHERE (microbatch, source_name, source_partition) IN (
        SELECT microbatch, source_name, source_partition FROM stream_offsets
        WHERE microbatch = (SELECT id FROM stream_microbatches WHERE id = microbatch_id) -- unless it is being deleted
        ORDER BY source_name, source_partition FOR NO KEY UPDATE);
$$;

CREATE FUNCTION _revise_users() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF OLD IS NOT DISTINCT FROM NEW THEN
        RETURN NULL;
    ELSIF to_jsonb(OLD) - 'partitions' = to_jsonb(NEW) - 'partitions' AND (SELECT auto_sync FROM stream_scheduler) THEN
        RETURN NULL; -- the count is then only a copy of Kafka's
    ELSIF TG_TABLE_NAME = 'stream_microbatch_source_map' THEN
        PERFORM _revise(OLD.microbatch), _revise(NEW.microbatch);
    ELSIF TG_TABLE_NAME = 'stream_microbatch_order' THEN
        PERFORM _revise(OLD.microbatch), _revise(OLD.after), _revise(NEW.microbatch), _revise(NEW.after);
    ELSE
        PERFORM _revise(id) FROM _users_of(TG_TABLE_NAME, (to_jsonb(NEW) ->> 'id')::bigint);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER revise AFTER INSERT OR UPDATE ON stream_scheduler FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER UPDATE ON stream_clusters FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER UPDATE ON stream_sources FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER UPDATE ON stream_targets FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER UPDATE ON stream_load_specs FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER UPDATE ON stream_microbatches FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE ON stream_microbatch_source_map FOR EACH ROW EXECUTE FUNCTION _revise_users();
CREATE TRIGGER revise AFTER INSERT OR UPDATE OR DELETE ON stream_microbatch_order FOR EACH ROW EXECUTE FUNCTION _revise_users();

-- Held deletions would be carried out in the new table. The triggers' names
-- make them fire after revise, which waits for the batch in hand.
CREATE FUNCTION _refuse_move_while_held() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    holder text = (SELECT min(m.microbatch) FROM _users_of(TG_TABLE_NAME, NEW.id) m JOIN stream_deletions d ON d.microbatch = m.id AND held);
BEGIN
    IF holder IS NOT NULL THEN
        RAISE object_in_use USING MESSAGE = format(
            'microbatch %s holds deletions for its present target; wait until they are carried out, or remove them from stream_deletions', holder);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER while_held AFTER UPDATE ON stream_microbatches
    FOR EACH ROW WHEN (OLD.target <> NEW.target) EXECUTE FUNCTION _refuse_move_while_held();
CREATE TRIGGER while_held AFTER UPDATE ON stream_targets
    FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION _refuse_move_while_held();

-- A batch sets the version itself, so a move that leaves it alone is a person's.
CREATE FUNCTION _note_reset() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE stream_microbatch_state SET revision = gen_random_uuid()
    WHERE microbatch = (SELECT id FROM stream_microbatches WHERE id = OLD.microbatch); -- unless it is being deleted
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    NEW.version = gen_random_uuid();
    NEW.topic_id = NULL;
    NEW.leader_epoch = -1;
    UPDATE stream_stints SET ended_by = 'reset'
    WHERE (microbatch, source_name, source_partition) = (OLD.microbatch, OLD.source_name, OLD.source_partition) AND ended_by IS NULL;
    NEW.newest_history = _open_history(NEW, 'RESET_OFFSET', _frame_at(now()));
    RETURN NEW;
END $$;
CREATE TRIGGER note_reset BEFORE UPDATE OF next_offset ON stream_offsets
    FOR EACH ROW WHEN (OLD.version = NEW.version) EXECUTE FUNCTION _note_reset();
CREATE TRIGGER note_delete BEFORE DELETE ON stream_offsets FOR EACH ROW EXECUTE FUNCTION _note_reset();
