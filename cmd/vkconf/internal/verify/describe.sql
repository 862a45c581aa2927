-- The keys are the fields of relation. Bits 1, 2, 4, 8 and 16 of tgtype are FOR EACH ROW, BEFORE, INSERT, DELETE and UPDATE.
SELECT json_build_object(
    'OID', c.oid::bigint, 'Ordinary', relkind IN ('r', 'p'),
    'Readable', has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'), 'RowSecurity', row_security_active(c.oid),
    'HasChildren', relkind = 'r' AND EXISTS (
        SELECT FROM pg_inherits JOIN pg_class child ON child.oid = inhrelid WHERE inhparent = c.oid AND child.relname NOT LIKE '\_hyper\_%'),
    'PartitionKey', (SELECT attname FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0]) WHERE partrelid = c.oid),
    'HasRules', relhasrules,
    'HasTriggers', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (family) AND tgenabled = 'O' AND tgname <> 'ts_insert_blocker'),
    'BeforeTriggers', (
        SELECT json_agg(DISTINCT jsonb_build_object('Name', tgname, 'OnInsert', tgtype & 4 = 4, 'OnReplica', tgenabled <> 'O'))
        FROM pg_trigger WHERE tgrelid = ANY (family) AND tgtype & 3 = 3 AND tgenabled <> 'D' AND tgname <> 'ts_insert_blocker'),
    'CascadesIn', (SELECT min(conname::text) FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY (family)
                   AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))),
    'CascadesOut', (SELECT min(conname::text) FROM pg_constraint WHERE contype = 'f' AND confrelid = ANY (family) AND confdeltype NOT IN ('a', 'r')),
    'Columns', (
        SELECT json_agg(json_build_object(
            'Name', attname, 'Type', format_type(atttypid, atttypmod), 'Generated', attgenerated <> '', 'AlwaysIdentity', attidentity = 'a',
            'HasBinary', t.oid < 16384 AND typsend <> 0 AND typname <> '_aclitem',
            'Default', CASE WHEN attidentity <> '' THEN format('nextval(%L)', (
                                SELECT objid::regclass FROM pg_depend
                                WHERE (classid, refobjid, refobjsubid, deptype) = ('pg_class'::regclass, attrelid, attnum, 'i')))
                            WHEN attgenerated = '' THEN pg_get_expr(coalesce(adbin, typdefaultbin), attrelid) END) ORDER BY attnum)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    'Checks', (
        SELECT json_agg(json_build_object('SQL', pg_get_expr(conbin, conrelid), 'Columns', ARRAY(
            SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (conkey) ORDER BY attnum)) ORDER BY oid)
        FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND convalidated),
    'UniqueKeys', (
        SELECT json_agg(json_build_object('Primary', indisprimary, 'SQL', substring(pg_get_indexdef(indexrelid) FROM ' USING btree (\(.*)$'), 'Columns', ARRAY(
            SELECT attname FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS listed (number, place)
            JOIN pg_attribute ON (attrelid, attnum) = (indrelid, number) ORDER BY place)) ORDER BY indexrelid)
        FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid AND indexprs IS NULL AND indpred IS NULL))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
     LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))) AS tree (family)
WHERE (nspname, relname) = ($1::text, $2::text)
