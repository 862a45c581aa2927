-- CREATE TABLE ... PARTITION OF would lock out the parent's readers and writers, and ATTACH PARTITION does not.
-- It adds the parent's indexes, foreign keys and triggers.
    parent pg_catalog.pg_class = (SELECT c FROM pg_catalog.pg_class c WHERE oid = parent_oid);
    statement text;
BEGIN
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION) %s %s',
                   child, parent_oid::regclass, (SELECT format('USING %I', amname) FROM pg_catalog.pg_am WHERE oid = parent.relam),
                   (SELECT format('TABLESPACE %I', spcname) FROM pg_catalog.pg_tablespace WHERE oid = parent.reltablespace));
    EXECUTE format('COMMENT ON TABLE %s IS %L', child, mark);
    EXECUTE format('ALTER TABLE %s OWNER TO %s', child, parent.relowner::regrole);
    EXECUTE format('ALTER TABLE %s ATTACH PARTITION %s FOR VALUES %s', parent_oid::regclass, child, bounds);

    -- A query that names the partition gets no more than one that names the parent, whatever the default privileges.
    FOR statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', child, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM pg_catalog.pg_class, aclexplode(relacl) WHERE oid = child::regclass AND grantee <> relowner
    LOOP
        EXECUTE statement;
    END LOOP;
    FOR statement IN
        SELECT format('GRANT %s ON %s TO %s %s', privilege_type, child, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM aclexplode(parent.relacl) WHERE grantee <> parent.relowner
        UNION ALL
        SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', child) WHERE parent.relrowsecurity
        -- A publication goes by the partition's own replica identity.
        UNION ALL
        SELECT format('ALTER TABLE %s REPLICA IDENTITY FULL', child) WHERE parent.relreplident = 'f'
        UNION ALL
        SELECT format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', child, relname)
        FROM pg_catalog.pg_index theirs JOIN pg_catalog.pg_inherits ON inhparent = theirs.indexrelid
        JOIN pg_catalog.pg_index own ON own.indexrelid = inhrelid JOIN pg_catalog.pg_class c ON c.oid = inhrelid
        WHERE theirs.indrelid = parent_oid AND theirs.indisreplident AND own.indrelid = child::regclass
    LOOP
        EXECUTE statement;
    END LOOP;
END
