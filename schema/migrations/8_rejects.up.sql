-- Whose the rejects are, who may read them, and who wrote a microbatch's SQL.

-- A publication FOR ALL TABLES refuses updates and deletions in a table that has no replica identity.
ALTER TABLE stream_scheduler REPLICA IDENTITY FULL;
ALTER TABLE stream_lock REPLICA IDENTITY FULL;
ALTER TABLE stream_events REPLICA IDENTITY FULL;
ALTER TABLE stream_rejects REPLICA IDENTITY FULL;

-- Does the same for a rejects table and its partitions, where the caller may.
CREATE FUNCTION _set_replica_identity(rejects regclass) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    lacking regclass;
BEGIN
    FOR lacking IN
        SELECT oid FROM pg_class c
        WHERE oid IN (SELECT rejects UNION SELECT relid FROM pg_partition_tree(rejects)) AND _is_rejects_table(oid) AND _may_alter(oid)
          AND relreplident IN ('d', 'n') AND (relreplident = 'n' OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', lacking);
    END LOOP;
END $$;

CREATE FUNCTION _may_alter(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'USAGE') FROM pg_class WHERE oid = relation
$$;

CREATE FUNCTION _rejects_columns() RETURNS SETOF name
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT attname FROM pg_attribute WHERE attrelid = 'stream_rejects'::regclass AND attnum BETWEEN 1 AND 21 ORDER BY attnum
$$;

CREATE FUNCTION _is_rejects_table(relation regclass) RETURNS boolean
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p'))
       AND NOT EXISTS (SELECT _rejects_columns() EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = relation)
$$;

-- Privileges.

CREATE FUNCTION _schema_owner() RETURNS regrole
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT relowner::regrole FROM pg_class WHERE oid = 'stream_microbatches'::regclass
$$;

-- The roles that may edit the config, besides its owner.
CREATE FUNCTION _operators() RETURNS SETOF regrole
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT DISTINCT grantee::regrole FROM pg_class, aclexplode(relacl)
    WHERE oid = 'stream_microbatches'::regclass AND privilege_type = 'UPDATE'
      AND CASE WHEN grantee NOT IN (0, relowner) THEN has_schema_privilege(grantee, relnamespace, 'USAGE') END
$$;

CREATE FUNCTION _grant_to_operators(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    operators text = (SELECT string_agg(operator::text, ', ') FROM _operators() AS operator);
BEGIN
    IF operators IS NOT NULL THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s', relation, operators);
    END IF;
END $$;

-- Takes back what ALTER DEFAULT PRIVILEGES gave on a new table.
CREATE FUNCTION _make_private(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    grantees text = (
        SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
        FROM pg_class, aclexplode(relacl) WHERE oid = relation AND grantee <> relowner AND grantee::regrole NOT IN (SELECT _operators()));
BEGIN
    IF grantees IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantees);
    END IF;
END $$;
-- In a schema that has been used, the grants may be deliberate.
SELECT _make_private('stream_rejects') FROM pg_type WHERE oid = 'stream_rejects'::regtype AND age(xmin) <= 0 AND NOT EXISTS (SELECT FROM stream_microbatches);

-- This comment marks the named rejects tables that operators get rights on. A
-- row of config would not do, since an operator could make it name any table.
CREATE FUNCTION _rejects_comment() RETURNS text
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT format('Rejected records of the vkconf scheduler in schema %I, whose operators have rights here.', current_schema)
$$;

CREATE FUNCTION _shared_rejects_tables() RETURNS SETOF regclass
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT objoid::regclass FROM pg_description WHERE (classoid, objsubid) = ('pg_class'::regclass, 0) AND description = (SELECT _rejects_comment())
$$;

-- Only its grantor can revoke a grant, so the schema's owner grants, whoever made the table.
CREATE FUNCTION _grant_as_schema_owner(rejects regclass) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path FROM CURRENT AS $$
    SELECT _grant_to_operators(rejects) WHERE rejects IN (SELECT _shared_rejects_tables())
$$;

CREATE FUNCTION _share_rejects_table(rejects regclass) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    made pg_class = (SELECT c FROM pg_class c WHERE oid = rejects);
BEGIN
    EXECUTE format('COMMENT ON TABLE %s IS %L', rejects, _rejects_comment());
    IF made.relowner <> _schema_owner() THEN
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s WITH GRANT OPTION', rejects, _schema_owner());
    END IF;
    IF has_schema_privilege(_schema_owner(), made.relnamespace, 'USAGE') THEN
        PERFORM _grant_as_schema_owner(rejects);
    ELSE
        PERFORM _grant_to_operators(rejects);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION add_operator(operator regrole) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    rejects regclass;
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO %s', current_schema, operator);
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %I TO %s', current_schema, operator);
    FOR rejects IN SELECT _shared_rejects_tables() LOOP
        BEGIN
            EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s', rejects, operator);
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE WARNING 'role % got no rights on rejects table %: %', operator, rejects, SQLERRM;
        END;
    END LOOP;
END $$;
COMMENT ON FUNCTION add_operator IS 'Lets a role configure and launch the scheduler, and use the rejects tables that it made. It gets no rights on targets.';

CREATE OR REPLACE FUNCTION remove_operator(operator regrole) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    rejects regclass;
BEGIN
    EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA %I FROM %s', current_schema, operator);
    EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', current_schema, operator);
    FOR rejects IN SELECT oid FROM pg_class WHERE oid IN (SELECT _shared_rejects_tables()) AND relowner <> operator LOOP
        BEGIN
            EXECUTE format('REVOKE SELECT, INSERT, UPDATE, DELETE ON %s FROM %s', rejects, operator);
        EXCEPTION WHEN insufficient_privilege THEN
            NULL; -- another role's table must not keep an operator from being removed
        END;
    END LOOP;
    IF _still_readable(operator) IS NOT NULL THEN
        RAISE WARNING '%', _still_readable(operator);
    END IF;
END $$;

-- A warning about the rejects tables that a former operator owns, or has from their owner. NULL if there are none.
CREATE FUNCTION _still_readable(operator regrole) RETURNS text
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT format('role %s can still read the rejects in ', operator) || string_agg(DISTINCT oid::regclass::text, ', ')
           || ', as their owner or by a grant of their owner; change that with ALTER TABLE ... OWNER TO, or with REVOKE'
    FROM pg_class, aclexplode(relacl) WHERE oid IN (SELECT _shared_rejects_tables()) AND grantee = operator AND privilege_type = 'SELECT'
$$;

-- pg_dump leaves out the grants that an extension's script makes, so a migration's wait for its commit.
CREATE TABLE stream_pending_grants (
    relation regclass PRIMARY KEY
);
COMMENT ON TABLE stream_pending_grants IS 'The tables that operators get rights on when an upgrade commits. At all other times it is empty.';
COMMENT ON COLUMN stream_pending_grants.relation IS 'A table or a view.';

CREATE FUNCTION _grant_pending() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    reader text;
BEGIN
    IF _is_rejects_table(NEW.relation) THEN
        -- An earlier version made it, and let default privileges apply. Other grants are deliberate.
        FOR reader IN
            SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
            FROM pg_class c JOIN pg_default_acl ON defaclrole = relowner AND defaclnamespace IN (0, relnamespace) AND defaclobjtype = 'r',
                 aclexplode(defaclacl)
            WHERE c.oid = NEW.relation AND grantee <> relowner AND privilege_type = 'SELECT' AND NOT is_grantable
        LOOP
            EXECUTE format('REVOKE SELECT ON %s FROM %s', NEW.relation, reader);
        END LOOP;
        PERFORM _share_rejects_table(NEW.relation);
    ELSE
        PERFORM _grant_to_operators(NEW.relation);
    END IF;
    DELETE FROM stream_pending_grants WHERE relation = NEW.relation;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON stream_pending_grants
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION _grant_pending();

-- A migration ends with this, naming its new tables and views. They and its functions
-- go to the schema's owner, even if a superuser upgrades, and the operators get their rights.
CREATE FUNCTION _grant_new(relations regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s OWNER TO %s', oid::regclass, _schema_owner())
        FROM pg_class WHERE oid = ANY (relations) AND relowner <> _schema_owner()
        UNION ALL
        SELECT format('ALTER ROUTINE %s OWNER TO %s', oid::regprocedure, _schema_owner()) FROM pg_proc
        WHERE pronamespace = quote_ident(current_schema)::regnamespace AND proowner <> _schema_owner() AND age(xmin) <= 0
    LOOP
        EXECUTE statement;
    END LOOP;
    INSERT INTO stream_pending_grants SELECT unnest(relations) ON CONFLICT DO NOTHING;
END $$;

-- Rejects.

-- A reject names its microbatch in statement_id. A new column would not do, since
-- an upgrade cannot alter a rejects table that another role owns.
ALTER TABLE stream_microbatch_state
    ADD COLUMN rejects_id bigint NOT NULL DEFAULT (hashtextextended(gen_random_uuid()::text, 0) & x'7fffffffffffffff'::bigint | 2),
    ADD COLUMN old_rejects_name text;
UPDATE stream_microbatch_state s SET old_rejects_name = m.microbatch
FROM stream_microbatches m WHERE m.id = s.microbatch AND first_started_at IS NOT NULL;
COMMENT ON COLUMN stream_microbatch_state.rejects_id IS 'The statement_id of its rejects: a random number that never changes.';
COMMENT ON COLUMN stream_microbatch_state.old_rejects_name IS 'The name on its rejects from before schema version 8, whose statement_id is 1.';
COMMENT ON COLUMN stream_rejects.statement_id IS 'The microbatch''s rejects_id in stream_microbatch_state, or 0 for a one-off COPY. If it is NULL, the name decides whose the record is.';

-- The condition, as SQL, that picks a microbatch's own rows from its rejects table.
CREATE FUNCTION _own_rejects(microbatch_id bigint) RETURNS text
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT format('(statement_id = %s OR statement_id IS NULL AND microbatch = %L%s)', rejects_id, m.microbatch,
                  CASE WHEN old_rejects_name IS NOT NULL THEN format(
                      ' OR statement_id = 1 AND microbatch = %L AND rejected_at >= %L', old_rejects_name, to_json(first_started_at) #>> '{}') END)
    FROM stream_microbatches m JOIN stream_microbatch_state s ON s.microbatch = m.id WHERE m.id = microbatch_id
$$;

-- Creates a microbatch's rejects table if it is missing and the caller may. Returns it, or NULL.
CREATE FUNCTION _make_rejects_table(microbatch_id bigint) RETURNS regclass
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    m stream_microbatches = (SELECT b FROM stream_microbatches b WHERE id = microbatch_id);
    home name = coalesce(m.rejection_schema, (SELECT target_schema FROM stream_targets WHERE id = m.target));
    qualified text = quote_ident(home) || '.' || quote_ident(m.rejection_table);
BEGIN
    IF _rejects_table(m) IS NOT NULL OR NOT EXISTS (
        SELECT FROM pg_namespace WHERE nspname = home AND has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')) THEN
        RETURN _rejects_table(m);
    END IF;
    PERFORM pg_advisory_xact_lock(hashtextextended('vkconf rejects ' || m.rejection_table, 0));
    BEGIN
        EXECUTE format('CREATE TABLE %s (LIKE stream_rejects INCLUDING COMMENTS)', qualified);
    EXCEPTION WHEN duplicate_table THEN
        RETURN qualified::regclass;
    END;
    PERFORM _set_replica_identity(qualified::regclass), _make_private(qualified::regclass), _share_rejects_table(qualified::regclass);
    RETURN qualified::regclass;
END $$;

-- Takes a microbatch's rejects from the table that held them to the one that it
-- has now, under the name that it has now. An edit that would leave them behind fails.
CREATE FUNCTION _move_rejects(m stream_microbatches, old_table regclass, old_authors jsonb) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    its_id bigint = (SELECT rejects_id FROM stream_microbatch_state WHERE microbatch = m.id);
    own text = _own_rejects(m.id);
    new_table regclass;
    some_left boolean;
    code_owners text;
BEGIN
    -- Each page of a replay shares this lock.
    PERFORM pg_advisory_xact_lock(its_id);
    new_table = _make_rejects_table(m.id);
    IF NOT _is_rejects_table(old_table) THEN
        RETURN;
    END IF;
    SELECT array_to_string(coalesce(a.owners, b.owners), ', ') INTO code_owners
    FROM _foreign_code(old_table, old_authors) AS a, _foreign_code(new_table, m.sql_authors) AS b;
    IF code_owners IS NOT NULL AND old_table = new_table THEN
        RETURN;
    ELSIF code_owners IS NOT NULL THEN
        RAISE EXCEPTION 'moving the rejects of microbatch % would run triggers or other SQL of role % with your rights; make this edit as that role',
            m.microbatch, code_owners;
    END IF;
    PERFORM _set_replica_identity(old_table);
    IF old_table = new_table THEN
        BEGIN
            EXECUTE format('UPDATE %s SET microbatch = $1, statement_id = $2 WHERE %s AND microbatch <> $1', old_table, own) USING m.microbatch, its_id;
        EXCEPTION WHEN insufficient_privilege OR object_not_in_prerequisite_state THEN
            NULL; -- they keep the old name, which is only a label
        END;
        RETURN;
    END IF;

    BEGIN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', old_table, own) INTO some_left;
        IF NOT some_left THEN
            RETURN;
        ELSIF new_table IS NULL THEN
            RAISE undefined_table USING MESSAGE = 'the new rejects table does not exist, and this role cannot create it';
        ELSIF NOT _is_rejects_table(new_table) THEN
            RAISE undefined_table USING MESSAGE = format('%s is not a rejects table', new_table);
        END IF;
        EXECUTE (
            SELECT format('WITH moved AS (DELETE FROM %s WHERE %s RETURNING *) INSERT INTO %s (%s) SELECT %s FROM moved',
                          old_table, own, new_table, string_agg(quote_ident(c), ', '),
                          string_agg(CASE c WHEN 'microbatch' THEN '$1' WHEN 'statement_id' THEN '$2' ELSE quote_ident(c) END, ', '))
            -- A table from before version 12 may lack the last columns.
            FROM (SELECT attname FROM pg_attribute o WHERE attrelid = 'stream_rejects'::regclass AND attnum > 0 AND (
                      attname IN (SELECT _rejects_columns()) OR 2 = (SELECT count(*) FROM pg_attribute WHERE attrelid IN (old_table, new_table)
                                                                     AND (attname, atttypid, attgenerated) = (o.attname, o.atttypid, '')))
                 ) AS shared (c)) USING m.microbatch, its_id;
    EXCEPTION WHEN insufficient_privilege OR object_not_in_prerequisite_state OR undefined_table THEN
        RAISE EXCEPTION 'the rejects of microbatch % cannot be moved out of %: %; fix that, or replay or delete them first', m.microbatch, old_table, SQLERRM;
    END;
END $$;

CREATE OR REPLACE FUNCTION _rename_rejects() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    m stream_microbatches;
BEGIN
    IF TG_OP = 'INSERT' THEN
        PERFORM _make_rejects_table(NEW.id);
    ELSIF TG_TABLE_NAME = 'stream_microbatches' THEN
        PERFORM _move_rejects(NEW, _rejects_table(OLD), OLD.sql_authors);
    ELSE
        FOR m IN SELECT * FROM _users_of(TG_TABLE_NAME, NEW.id) WHERE rejection_schema IS NULL AND rejection_table <> '' LOOP
            PERFORM _move_rejects(m, (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                                      WHERE (nspname, relname) = (OLD.target_schema, m.rejection_table)), m.sql_authors);
        END LOOP;
    END IF;
    RETURN NULL;
END $$;
ALTER FUNCTION _rename_rejects RENAME TO _keep_rejects;
-- Their name makes them fire after revise, which waits for the current batch.
DROP TRIGGER with_rejects ON stream_microbatches;
CREATE TRIGGER with_rejects AFTER UPDATE ON stream_microbatches FOR EACH ROW
    WHEN ((OLD.microbatch, OLD.target, OLD.rejection_schema, OLD.rejection_table) IS DISTINCT FROM
          (NEW.microbatch, NEW.target, NEW.rejection_schema, NEW.rejection_table))
    EXECUTE FUNCTION _keep_rejects();
CREATE TRIGGER with_rejects AFTER UPDATE ON stream_targets
    FOR EACH ROW WHEN (OLD.target_schema <> NEW.target_schema) EXECUTE FUNCTION _keep_rejects();
CREATE TRIGGER with_rejects_table AFTER INSERT ON stream_microbatches
    FOR EACH ROW WHEN (NEW.rejection_table <> '') EXECUTE FUNCTION _keep_rejects();

CREATE OR REPLACE FUNCTION _prune_deletions() RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    m record;
BEGIN
    DELETE FROM stream_deletions WHERE microbatch NOT IN (SELECT id FROM stream_microbatches);
    FOR m IN
        SELECT b.id, _rejects_table(b) AS rejects, _own_rejects(b.id) AS own FROM stream_microbatches b
        WHERE b.id IN (SELECT microbatch FROM stream_deletions WHERE NOT held AND deleted_at < now() - interval '1 hour')
    LOOP
        CONTINUE WHEN has_table_privilege(m.rejects, 'SELECT') IS NOT TRUE;
        -- The second test of the table is for an edit that has moved the rejects meanwhile.
        EXECUTE format($prune$
            DELETE FROM stream_deletions WHERE microbatch = $1 AND NOT held
              AND deleted_at < (SELECT coalesce(min(rejected_at), now()) - interval '1 hour' FROM %s WHERE %s)
              AND $2 = (SELECT _rejects_table(b) FROM stream_microbatches b WHERE id = $1)
            $prune$, m.rejects, m.own) USING m.id, m.rejects;
    END LOOP;
END $$;

-- Authors. The tools run a microbatch's SQL with their caller's rights, so they must know who wrote it.

ALTER TABLE stream_microbatches ADD COLUMN sql_authors jsonb NOT NULL DEFAULT '{}';
COMMENT ON COLUMN stream_microbatches.sql_authors IS
    'The roles, superusers aside, that last set target_columns, where_clause, transform, target and rejection_table. A trigger keeps it.';

-- The settings that can make the server run something.
CREATE FUNCTION _sql_settings(m stream_microbatches) RETURNS TABLE (setting text, value text)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    VALUES ('target_columns', m.target_columns), ('where_clause', m.where_clause), ('transform', m.transform),
           ('target', m.target::text), ('rejection_table', CASE WHEN m.rejection_table <> '' THEN (m.rejection_schema, m.rejection_table)::text END)
$$;

-- Any role that may edit the config could have written what it holds so far.
UPDATE stream_microbatches m SET sql_authors = (
    SELECT coalesce(jsonb_object_agg(setting, editors), '{}') FROM _sql_settings(m),
        (SELECT jsonb_agg(rolname ORDER BY rolname) FROM pg_roles
         WHERE NOT rolsuper AND oid IN (SELECT _schema_owner() UNION SELECT _operators())) AS e (editors)
    WHERE value <> '' AND editors IS NOT NULL);

CREATE FUNCTION _current_roles() RETURNS jsonb
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT coalesce(jsonb_agg(rolname ORDER BY rolname), '[]') FROM pg_roles WHERE rolname IN (current_user, session_user) AND NOT rolsuper
$$;

-- The roles that have all the rights of the login role, which SET ROLE cannot shed.
CREATE FUNCTION _trusted_roles() RETURNS TABLE (id oid, name text)
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT oid, rolname::text FROM pg_roles WHERE pg_has_role(oid, session_user, 'MEMBER')
$$;

-- Those of a setting's authors who would gain rights if the caller ran their SQL, or NULL.
-- None does if the running scheduler has the caller's rights, since it runs that SQL anyway.
CREATE FUNCTION _foreign_roles(authors jsonb) RETURNS text[]
LANGUAGE sql SET search_path FROM CURRENT AS $$
    SELECT array_agg(author ORDER BY author) FROM jsonb_array_elements_text(authors) AS author
    WHERE authors <> _current_roles() AND author NOT IN (SELECT name FROM _trusted_roles())
      AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid IN (SELECT _lock_holders('leader')) AND usesysid IN (SELECT id FROM _trusted_roles()))
$$;

-- What a write to a table runs, if a foreign role chose the table, and such a role owns it or a partition of it.
CREATE FUNCTION _foreign_code(relation regclass, sql_authors jsonb, OUT code text, OUT owners text[])
LANGUAGE sql SET search_path FROM CURRENT AS $$
    WITH RECURSIVE family (oid) AS (
        SELECT relation::oid WHERE coalesce(_foreign_roles(sql_authors -> 'target'), _foreign_roles(sql_authors -> 'rejection_table')) IS NOT NULL
        UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = oid)
    SELECT string_agg(format('%s: %s', relname, text), E'\n' ORDER BY relname, text), array_agg(DISTINCT pg_get_userbyid(relowner)::text)
    FROM family JOIN pg_class c USING (oid), LATERAL (
        SELECT pg_get_triggerdef(t.oid) || E'\n' || prosrc FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = c.oid AND NOT tgisinternal
        UNION SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid
        UNION SELECT 'DEFAULT ' || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid
        UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
        UNION SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid AND num_nonnulls(indexprs, indpred) > 0
        UNION SELECT 'PARTITION BY ' || pg_get_partkeydef(c.oid) FROM pg_partitioned_table WHERE partrelid = c.oid AND partexprs IS NOT NULL
        UNION SELECT concat_ws(' ', 'POLICY', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE polrelid = c.oid
        UNION SELECT format('column %I of type %s', attname, atttypid::regtype) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
              WHERE attrelid = c.oid AND typowner NOT IN (SELECT id FROM _trusted_roles())) AS found (text)
    WHERE relowner NOT IN (SELECT id FROM _trusted_roles())
$$;

-- Whoever changes a setting becomes its author. Anyone may add authors, as a restore does, but not remove one.
CREATE FUNCTION _record_authors() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_TABLE_NAME = 'stream_targets' THEN
        UPDATE stream_microbatches SET sql_authors = jsonb_build_object('target', _current_roles())
        WHERE target = NEW.id AND NOT coalesce(sql_authors -> 'target', '[]') @> _current_roles();
        RETURN NULL;
    END IF;
    NEW.sql_authors = (
        SELECT coalesce(jsonb_object_agg(setting, authors), '{}')
        FROM _sql_settings(NEW) AS after JOIN _sql_settings(OLD) AS before USING (setting),
        LATERAL (SELECT jsonb_agg(DISTINCT author ORDER BY author) FROM jsonb_array_elements_text(
            CASE WHEN after.value = before.value THEN coalesce(OLD.sql_authors -> setting, '[]') ELSE _current_roles() END ||
            CASE WHEN NEW.sql_authors IS DISTINCT FROM OLD.sql_authors THEN coalesce(NEW.sql_authors -> setting, '[]') ELSE '[]' END) AS author
        ) AS a (authors)
        WHERE after.value <> '' AND authors IS NOT NULL);
    RETURN NEW;
END $$;
CREATE TRIGGER record_authors BEFORE INSERT OR UPDATE ON stream_microbatches FOR EACH ROW EXECUTE FUNCTION _record_authors();
CREATE TRIGGER record_authors AFTER UPDATE ON stream_targets
    FOR EACH ROW WHEN (OLD IS DISTINCT FROM NEW) EXECUTE FUNCTION _record_authors();

SELECT _grant_new('{stream_pending_grants}');

-- The named rejects tables that exist are treated as new ones, where the caller may. One with a comment is the user's own work.
WITH named AS (
    SELECT DISTINCT rejects, obj_description(rejects, 'pg_class') AS comment FROM stream_microbatches m, _rejects_table(m) AS rejects
    WHERE rejects <> 'stream_rejects'::regclass AND _is_rejects_table(rejects) AND _may_alter(rejects)),
shared AS (
    INSERT INTO stream_pending_grants SELECT rejects FROM named WHERE comment IS NULL)
SELECT _set_replica_identity(rejects) FROM named;
