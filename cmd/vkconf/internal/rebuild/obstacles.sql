-- Why the tables cannot be replaced, as sentences. Whatever depends on them and is not known to be carried over is an obstacle.
SELECT DISTINCT reason FROM (
    SELECT format('%s cannot be carried over to a new table; drop it, and create it again afterwards',
                  coalesce(CASE classid WHEN 'pg_rewrite'::regclass THEN (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM rules WHERE oid = objid) END,
                           pg_describe_object(classid, objid, objsubid)))
    FROM dependents
    WHERE deptype <> 'i' AND CASE classid
        WHEN 'pg_class'::regclass THEN objid IN (SELECT oid FROM tables UNION ALL SELECT indexrelid FROM indexes UNION ALL SELECT seqrelid FROM sequences)
        -- A constant such as 'orders'::regclass would go on naming the old table.
        WHEN 'pg_attrdef'::regclass THEN refobjsubid <> 0
        WHEN 'pg_constraint'::regclass THEN (
            SELECT conrelid IN (SELECT oid FROM tables)
                   OR contype = 'f' AND (SELECT relkind = 'r' AND relpersistence <> 't' FROM pg_class WHERE oid = conrelid)
            FROM pg_constraint WHERE oid = objid)
        WHEN 'pg_trigger'::regclass THEN (SELECT tgisinternal OR tgrelid IN (SELECT oid FROM tables) FROM pg_trigger WHERE oid = objid)
        WHEN 'pg_rewrite'::regclass THEN (SELECT relkind <> 'm' AND relpersistence <> 't' FROM rules r JOIN pg_class c ON c.oid = ev_class WHERE r.oid = objid)
        WHEN 'pg_proc'::regclass THEN refclassid <> 'pg_type'::regclass
        ELSE classid IN ('pg_policy'::regclass, 'pg_statistic_ext'::regclass, 'pg_publication_rel'::regclass)
    END IS NOT TRUE

    UNION ALL
    SELECT format(reason, live) FROM tables t, LATERAL (VALUES
        (relkind NOT IN ('r', 'p') OR relpersistence = 't', '%s is not an ordinary table'),
        (depth = 0 AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid), 'table %s is a partition or a child of another, which cannot be carried over'),
        (reloftype <> 0, 'table %s is of a type, which cannot be carried over; run ALTER TABLE ... NOT OF'),
        (EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, t.oid, 'e')), 'table %s belongs to an extension'),
        (EXISTS (SELECT FROM pg_seclabel WHERE (classoid, objoid) = ('pg_class'::regclass, t.oid)), 'table %s has security labels, which cannot be carried over'),
        (EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = t.oid), 'a subscription writes table %s too'),
        (EXISTS (SELECT FROM pg_rewrite WHERE ev_class = t.oid AND is_instead AND ev_type <> '1' AND ev_enabled IN ('O', 'A')),
         'table %s has a DO INSTEAD rule, which decides what it holds and cannot be run again'),
        (row_security_active(t.oid), 'row-level security hides rows of %s from this role; use one with BYPASSRLS')) AS checks (applies, reason)
    WHERE applies

    UNION ALL
    SELECT format('two partitions, or their indexes or statistics, have the name %I in different schemas; rename one', name)
    FROM (SELECT relname, 'relation' FROM tables UNION ALL SELECT index_name, 'relation' FROM indexes UNION ALL SELECT stxname, 'statistics' FROM statistics) AS n (name, kind)
    GROUP BY name, kind HAVING count(*) > 1

    UNION ALL
    SELECT format('%s belongs to role %s, whose rights this role lacks', pg_describe_object(class, object, 0), owner::regrole)
    FROM (SELECT 'pg_class'::regclass, oid, relowner FROM pg_class WHERE oid = ANY (ARRAY(
              SELECT oid FROM tables UNION SELECT ev_class FROM rules UNION SELECT polrelid FROM policies UNION SELECT conrelid FROM foreign_keys))
          UNION ALL SELECT 'pg_proc'::regclass, oid, proowner FROM functions
          UNION ALL SELECT 'pg_statistic_ext'::regclass, oid, stxowner FROM statistics
          UNION ALL SELECT 'pg_publication'::regclass, p.oid, pubowner
                    FROM tables t JOIN pg_publication_rel ON prrelid = t.oid JOIN pg_publication p ON p.oid = prpubid) AS owned (class, object, owner)
    WHERE NOT pg_has_role(owner, 'USAGE')

    UNION ALL
    SELECT format('role %s has granted rights on %s, and this role cannot SET ROLE to grant them again', grantor::regrole, live)
    FROM tables t, LATERAL (SELECT relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = t.oid) AS a (acl), aclexplode(acl)
    WHERE grantor <> relowner AND NOT pg_has_role(session_user, grantor, 'MEMBER')

    UNION ALL
    SELECT format('this role lacks a right; run: GRANT %s TO %I', lacking, current_user) FROM (
        SELECT format('CREATE ON DATABASE %I', current_database()) WHERE NOT has_database_privilege(current_database(), 'CREATE')
        UNION ALL
        SELECT 'USAGE, CREATE ON SCHEMA ' || home::regnamespace FROM (
            SELECT relnamespace FROM tables UNION SELECT relnamespace FROM rules JOIN pg_class c ON c.oid = ev_class WHERE ev_type = '1'
            UNION SELECT pronamespace FROM functions UNION SELECT stxnamespace FROM statistics) AS homes (home)
        WHERE NOT (has_schema_privilege(home, 'CREATE') AND has_schema_privilege(home, 'USAGE'))
        UNION ALL
        SELECT 'REFERENCES ON ' || confrelid::regclass FROM foreign_keys, unnest(confkey) AS number
        WHERE outgoing AND conparentid = 0 AND NOT has_column_privilege(confrelid, number, 'REFERENCES')
        UNION ALL
        SELECT 'EXECUTE ON FUNCTION ' || tgfoid::regprocedure FROM triggers WHERE NOT has_function_privilege(tgfoid, 'EXECUTE')) AS rights (lacking)
) AS obstacles (reason) ORDER BY 1
