-- The statements of the swap. A table takes its indexes and sequences along to another schema, so nothing is
-- renamed, and the definitions that are read here mean the new table once it has the old one's place.
, -- The partitions that the load has made in the shadow table alone get their parent's place and rights.
made AS (
    SELECT t.oid, format('%s.%I', t.relnamespace::regnamespace, c.relname) AS live, c.oid::regclass::text AS shadow, t.relowner, t.relnamespace, t.relrowsecurity
    FROM tables t JOIN pg_inherits ON inhparent = t.shadow::regclass JOIN pg_class c ON c.oid = inhrelid WHERE c.relname NOT IN (SELECT relname FROM tables)),
relations (oid, live, shadow, relowner, acl_kind) AS (
    SELECT oid, live, shadow, relowner, 'r'::"char" FROM tables
    UNION ALL
    SELECT oid, live, shadow, relowner, 'r' FROM made
    UNION ALL
    SELECT seqrelid, seqrelid::regclass::text, shadow_sequence, relowner, 's' FROM sequences JOIN tables t ON t.oid = attrelid WHERE is_identity),
-- Default privileges may have given the new table other rights.
acls AS (
    SELECT r.*, coalesce(old.relacl, acldefault(acl_kind, r.relowner)) AS wanted, coalesce(new.relacl, acldefault(acl_kind, r.relowner)) AS present
    FROM relations r JOIN pg_class old USING (oid) JOIN pg_class new ON new.oid = shadow::regclass WHERE old.relacl IS DISTINCT FROM new.relacl),
-- If pg_publication_rel lacks a column, as in PostgreSQL 14, its name falls through to the NULL in absent.
published AS (
    SELECT pubname, t.oid, live, p.* FROM (SELECT NULL::pg_node_tree, NULL::int2vector) AS absent (prqual, prattrs), tables t,
    LATERAL (SELECT prpubid, prqual AS filter, prattrs::int2[] AS numbers FROM pg_publication_rel WHERE prrelid = t.oid) AS p
    JOIN pg_publication b ON b.oid = prpubid),
firing (code, words) AS (VALUES ('O'::"char", 'ENABLE'), ('D', 'DISABLE'), ('R', 'ENABLE REPLICA'), ('A', 'ENABLE ALWAYS'))
SELECT sql FROM (
    SELECT 1, 0::bigint, format('SELECT pg_catalog.setval(%L, %s(old.last_value, new.last_value), old.is_called OR new.is_called) FROM %s old, %1$s new',
                                shadow_sequence, CASE WHEN seqincrement > 0 THEN 'greatest' ELSE 'least' END, seqrelid::regclass)
    FROM sequences WHERE is_identity

    -- The old table is cut loose. A deletion may yet cascade to it, which must have no effect.
    UNION ALL SELECT 2, 0, format('ALTER PUBLICATION %I DROP TABLE ONLY %s', pubname, live) FROM published
    UNION ALL SELECT 2, 0, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM foreign_keys WHERE NOT outgoing AND conparentid = 0
    UNION ALL SELECT 2, 0, format('ALTER SEQUENCE %s OWNED BY NONE', seqrelid::regclass) FROM sequences WHERE NOT is_identity
    UNION ALL SELECT 2, 0, format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname) FROM triggers WHERE tgparentid = 0
    UNION ALL SELECT 2, 0, format('DROP RULE %I ON %s', rulename, ev_class::regclass) FROM rules WHERE ev_class IN (SELECT oid FROM tables)
    UNION ALL SELECT 2, 0, format('DROP POLICY %I ON %s', polname, polrelid::regclass) FROM policies WHERE polrelid NOT IN (SELECT oid FROM tables)

    -- The shadow table had these for the load. They are made again below, with the rest.
    UNION ALL
    SELECT 3, 0, format('DROP TRIGGER %I ON %s', tgname, shadow) FROM tables JOIN pg_trigger ON tgrelid = shadow::regclass WHERE NOT tgisinternal AND tgparentid = 0
    UNION ALL
    SELECT 3, 0, format('COMMENT ON %s %s IS NULL', CASE objsubid WHEN 0 THEN 'TABLE' ELSE 'COLUMN' END, (pg_identify_object(classoid, objoid, objsubid)).identity)
    FROM tables JOIN pg_description ON (objoid, classoid) = (shadow::regclass, 'pg_class'::regclass)

    UNION ALL SELECT 4, 0, format('ALTER TABLE %s SET SCHEMA %I', live, old_schema) FROM given, tables
    UNION ALL SELECT 4, 0, format('ALTER STATISTICS %s.%I SET SCHEMA %I', stxnamespace::regnamespace, stxname, old_schema) FROM given, statistics
    UNION ALL SELECT 5, 0, format('ALTER TABLE %s SET SCHEMA %s', shadow, relnamespace::regnamespace) FROM tables
    UNION ALL SELECT 5, 0, format('ALTER TABLE %s SET SCHEMA %s', shadow, relnamespace::regnamespace) FROM made
    UNION ALL SELECT 5, 0, format('ALTER STATISTICS %I.%I SET SCHEMA %s', shadow_schema, stxname, stxnamespace::regnamespace) FROM given, statistics

    UNION ALL SELECT 6, 0, format('ALTER SEQUENCE %s OWNED BY %s.%I', seqrelid::regclass, attrelid::regclass, attname) FROM sequences WHERE NOT is_identity
    UNION ALL SELECT 6, 0, format('ALTER TABLE %s CLUSTER ON %I', indrelid::regclass, index_name) FROM indexes WHERE indisclustered AND indisvalid
    UNION ALL SELECT 6, 0, pg_get_functiondef(oid) FROM functions
    UNION ALL SELECT 6, 1, pg_get_triggerdef(oid) FROM triggers WHERE tgparentid = 0
    UNION ALL
    SELECT 6, 2, format('ALTER TABLE ONLY %s %s TRIGGER %I', tgrelid::regclass, words, tgname) FROM triggers JOIN firing ON code = tgenabled WHERE code <> 'O'
    UNION ALL
    SELECT 7, 0, CASE ev_type
        WHEN '1' THEN format('CREATE OR REPLACE VIEW %s%s AS %s', ev_class::regclass, (
            SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
            FROM pg_class c, pg_options_to_table(reloptions) WHERE c.oid = ev_class), pg_get_viewdef(ev_class))
        ELSE 'CREATE OR REPLACE' || substr(pg_get_ruledef(oid), length('CREATE') + 1) END
    FROM rules
    UNION ALL
    SELECT 7, 1, format('ALTER TABLE %s %s RULE %I', ev_class::regclass, words, rulename) FROM rules JOIN firing ON code = ev_enabled WHERE code <> 'O'

    UNION ALL
    SELECT 8, 0, format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
                        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                        (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ') FROM unnest(polroles) AS role),
                        ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM policies
    UNION ALL SELECT 8, 0, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', live) FROM tables WHERE relrowsecurity
    UNION ALL SELECT 8, 0, format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', live) FROM made WHERE relrowsecurity
    UNION ALL SELECT 8, 0, format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', live) FROM tables WHERE relforcerowsecurity

    UNION ALL
    SELECT 9, 0, format('ALTER TABLE %s ADD CONSTRAINT %I %s%s', conrelid::regclass, conname, pg_get_constraintdef(oid), CASE WHEN convalidated THEN ' NOT VALID' END)
    FROM foreign_keys WHERE NOT outgoing AND conparentid = 0
    UNION ALL
    SELECT 9, 0, format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s', pubname, live,
                        (SELECT ' (' || string_agg(quote_ident(attname), ', ') || ')' FROM pg_attribute WHERE attrelid = p.oid AND attnum = ANY (numbers)),
                        ' WHERE (' || pg_get_expr(filter, p.oid) || ')')
    FROM published p

    UNION ALL
    SELECT 10, 0, format('COMMENT ON %s %s IS %L', keyword, identity, description)
    FROM (TABLE replaced UNION SELECT classid, objid FROM dependents) AS o JOIN pg_description d ON (objoid, classoid) = (objid, classid),
         pg_identify_object(classoid, objoid, objsubid) JOIN (VALUES
        ('table', 'TABLE'), ('table column', 'COLUMN'), ('index', 'INDEX'), ('sequence', 'SEQUENCE'), ('type', 'TYPE'), ('table constraint', 'CONSTRAINT'),
        ('trigger', 'TRIGGER'), ('rule', 'RULE'), ('policy', 'POLICY'), ('statistics object', 'STATISTICS')) AS kinds (type, keyword) USING (type)
    WHERE type <> 'index' OR objid IN (SELECT indexrelid FROM indexes WHERE indisvalid)

    UNION
    SELECT 11, 0, format('REVOKE ALL ON %s FROM %s', live, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) FROM acls, aclexplode(present)
    -- A right that another role passed on is granted as that role, so that it can still take it back.
    UNION ALL
    SELECT CASE WHEN grantor = relowner THEN 12 WHEN attname IS NULL THEN 13 ELSE 14 END, min(place), format(
        CASE grantor WHEN relowner THEN '%s' ELSE 'SET LOCAL ROLE %2$s; %1$s; SET LOCAL ROLE %3$I' END,
        format('GRANT %s ON %s TO %s%s', string_agg(concat(privilege, ' (' || quote_ident(attname) || ')'), ', '), live,
               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN grantable THEN ' WITH GRANT OPTION' END),
        grantor::regrole, current_user)
    FROM (SELECT live, relowner, NULL::name, wanted FROM acls
          UNION ALL SELECT live, relowner, attname, attacl FROM columns JOIN tables t ON t.oid = attrelid) AS a (live, relowner, attname, acl),
         aclexplode(acl) WITH ORDINALITY AS e (grantor, grantee, privilege, grantable, place)
    GROUP BY live, relowner, attname, grantor, grantee, grantable
) AS statements (step, place, sql) ORDER BY step, place, sql
