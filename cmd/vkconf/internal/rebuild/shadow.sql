-- The parts of the shadow table, in the order in which they are made. A partition gets its own before
-- its parent does, so that they keep their names. The kinds are explained in shadow.go.
SELECT kind, relname::text, depth, name, step = 1, sql, encode(sha256(textsend(concat_ws(' ', t.oid, relname, step, coalesce(signature, sql)))), 'hex')
FROM given, tables t,
LATERAL (SELECT concat(
    ' USING ' || (SELECT quote_ident(amname) FROM pg_am WHERE oid = relam),
    ' WITH (' || (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
                  FROM (SELECT '', t.reloptions UNION ALL SELECT 'toast.', reloptions FROM pg_class WHERE oid = t.reltoastrelid) AS o (prefix, options),
                       pg_options_to_table(options)) || ')',
    ' TABLESPACE ' || (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace))) AS stored (storage),
LATERAL (
    SELECT 1, 0, CASE depth WHEN 0 THEN 'shape' ELSE 'partition' END, t.oid::text, '',
           format('SET LOCAL default_tablespace = ''''; CREATE %sTABLE %s (LIKE %s INCLUDING COMMENTS INCLUDING COMPRESSION INCLUDING DEFAULTS '
                  'INCLUDING GENERATED INCLUDING STORAGE)%s%s; COMMENT ON TABLE %2$s IS %6$L', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END,
                  shadow, live, ' PARTITION BY ' || pg_get_partkeydef(t.oid), storage, obj_description(t.oid, 'pg_class'))

    -- What that statement copied, so that a change to it is noticed. A partition has its parent's columns.
    UNION ALL
    SELECT 2, 0, 'shape', '', concat_ws(' ', relpersistence, storage, obj_description(t.oid, 'pg_class') ~ 'Created by vkconf' IS TRUE, ARRAY(
               SELECT (attname, attnotnull, attstorage, attcompression, pg_get_expr(adbin, adrelid))
               FROM pg_attribute JOIN pg_type y ON y.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
               WHERE attrelid = t.oid AND attnum > 0 AND (attnotnull OR atthasdef OR attstorage <> typstorage OR attcompression <> '') ORDER BY attnum)), ''
    UNION ALL
    SELECT 3, attnum, 'column', attname::text, concat_ws(' ', attnum, attname, atttypid, atttypmod, attcollation, attgenerated, comment ~ 'inferred by vkconf' IS TRUE),
           format('ALTER TABLE %s ADD COLUMN IF NOT EXISTS %I %s%s; COMMENT ON COLUMN %1$s.%2$I IS %5$L',
                  shadow, attname, format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, 0)::regcollation, comment)
    FROM pg_attribute, col_description(attrelid, attnum) AS comment WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND depth = 0

    -- The owner comes early, since the server runs an index's expressions as that role.
    UNION ALL
    SELECT 4, 0, 'setting', '', NULL, format('GRANT ALL ON SCHEMA %I TO %s; ALTER TABLE %s OWNER TO %2$s', shadow_schema, relowner::regrole, shadow)
    UNION ALL
    SELECT 5, attnum, 'setting', '', NULL, format('ALTER TABLE ONLY %s ALTER %I SET %s', shadow, attname, setting)
    FROM pg_attribute, LATERAL (
        SELECT 'STATISTICS ' || nullif(attstattarget, -1)
        UNION ALL SELECT format('(%I = %L)', option_name, option_value) FROM pg_options_to_table(attoptions)) AS s (setting)
    WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND setting IS NOT NULL
    UNION ALL
    SELECT 6, 0, 'setting', '', NULL, format('ALTER TABLE %s REPLICA IDENTITY %s', shadow, CASE relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END)
    WHERE relreplident IN ('f', 'n')

    UNION ALL
    SELECT 7, 0, CASE WHEN convalidated THEN 'setting' ELSE 'late' END, conname::text, NULL,
           format('ALTER TABLE %s ADD CONSTRAINT %I %s', shadow, conname, pg_get_constraintdef(k.oid))
    FROM pg_constraint k WHERE conrelid = t.oid AND contype = 'c'

    UNION ALL
    SELECT 8, part, CASE WHEN NOT in_target THEN 'setting' WHEN indisunique OR indisexclusion THEN 'unique' ELSE 'index' END, index_name::text, NULL, statement
    FROM (SELECT * FROM pg_index WHERE indrelid = t.oid AND indisvalid) AS i
    JOIN LATERAL (SELECT relname, relkind, reloptions, reltablespace FROM pg_class WHERE oid = indexrelid) AS c (index_name, index_kind, options, tablespace) ON true
    LEFT JOIN pg_constraint k ON (conrelid, conindid) = (t.oid, indexrelid) AND contype IN ('p', 'u', 'x'),
    format('CREATE %sINDEX %I ON ', CASE WHEN indisunique THEN 'UNIQUE ' END, index_name) AS head,
    LATERAL (
        SELECT 1, concat(
            format('SET LOCAL default_tablespace = %L; ', coalesce((SELECT spcname FROM pg_tablespace WHERE oid = c.tablespace), '')),
            CASE WHEN k.oid IS NULL
                 THEN head || shadow || substr(pg_get_indexdef(indexrelid), length(concat(head, CASE index_kind WHEN 'I' THEN 'ONLY ' END, live)) + 1)
                 ELSE format('ALTER TABLE %s ADD CONSTRAINT %I %s', shadow, conname, pg_get_constraintdef(k.oid)) END,
            (SELECT string_agg(format('; ALTER INDEX %I.%I SET (%I = %L)', shadow_schema, index_name, option_name, option_value), '')
             FROM pg_options_to_table(options) WHERE k.oid IS NOT NULL AND index_kind = 'i'),
            (SELECT string_agg(format('; ALTER INDEX %I.%I ALTER %s SET STATISTICS %s', shadow_schema, index_name, attnum, attstattarget), '')
             FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0))
        UNION ALL
        SELECT 2, format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', shadow, index_name) WHERE indisreplident) AS s (part, statement)

    -- Added as NOT VALID, a foreign key holds up the writers of the other table only for a moment.
    -- A partitioned table's then takes over those of its partitions.
    UNION ALL
    SELECT 9, part, 'foreign key', k.conname::text, NULL, statement
    FROM pg_constraint k LEFT JOIN pg_constraint parent ON parent.oid = k.conparentid LEFT JOIN tables own ON own.oid = k.confrelid,
    LATERAL (
        SELECT 1, format('ALTER TABLE %s ADD CONSTRAINT %I %s%s', t.shadow, k.conname,
                         replace(pg_get_constraintdef(k.oid), format(' REFERENCES %s(', own.live), format(' REFERENCES %s(', own.shadow)),
                         CASE WHEN k.convalidated AND t.relkind = 'r' THEN ' NOT VALID' END)
        UNION ALL
        SELECT 2, format('ALTER TABLE %s VALIDATE CONSTRAINT %I', t.shadow, k.conname) WHERE k.convalidated AND t.relkind = 'r') AS s (part, statement)
    WHERE k.conrelid = t.oid AND k.contype = 'f' AND (parent.confrelid <> k.confrelid) IS NOT TRUE

    UNION ALL
    SELECT 10, 0, 'shape', '', NULL, format('ALTER TABLE %s ATTACH PARTITION %s %s', parent.shadow, t.shadow, pg_get_expr(t.relpartbound, t.oid))
    FROM pg_inherits JOIN tables parent ON parent.oid = inhparent WHERE inhrelid = t.oid

    UNION ALL
    SELECT 11, 0, 'shape', sequence_name::text, NULL, format(
        'ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE); '
        'SELECT pg_catalog.setval(%4$L, last_value, is_called) FROM %11$s',
        shadow, attname, CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, shadow_sequence,
        seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END, seqrelid::regclass)
    FROM sequences WHERE attrelid = t.oid AND is_identity

    UNION ALL
    SELECT 12, 0, 'shape', tgname::text, NULL,
           overlay(definition PLACING shadow FROM strpos(definition, format(' ON %s ', live)) + length(' ON ') FOR length(live))
    FROM pg_trigger g, pg_get_triggerdef(g.oid) AS definition
    WHERE tgrelid = t.oid AND tgname = ANY (fired_triggers) AND tgparentid = 0 AND tgenabled IN ('O', 'A')

    UNION ALL
    SELECT 13, 0, 'late', stxname::text, NULL, format(
        'CREATE STATISTICS %s%s%s; ALTER STATISTICS %1$s SET STATISTICS %4$s; GRANT ALL ON SCHEMA %5$I TO %6$s; ALTER STATISTICS %1$s OWNER TO %6$s',
        format('%I.%I', shadow_schema, stxname),
        left(substr(pg_get_statisticsobjdef(s.oid), length(format('CREATE STATISTICS %s.%I', stxnamespace::regnamespace, stxname)) + 1), -length(live)),
        shadow, coalesce(stxstattarget, -1), shadow_schema, stxowner::regrole)
    FROM pg_statistic_ext s WHERE stxrelid = t.oid
) AS part (step, place, kind, name, signature, sql)
ORDER BY step, depth DESC, relname, place, name
