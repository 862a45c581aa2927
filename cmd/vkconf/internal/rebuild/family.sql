-- What each query of the catalog begins with: the tables that are rebuilt, and what belongs to them.
-- The search path is pg_catalog alone, so that every other name is printed with its schema.
WITH RECURSIVE given (roots, shadow_schema, old_schema, fired_triggers) AS (
    SELECT $1::text[], $2::text, $3::text, $4::text[]),
family (oid, depth, in_target) AS (
    SELECT name::regclass::oid, 0, place = 1 FROM given, unnest(roots) WITH ORDINALITY AS root (name, place)
    UNION ALL
    SELECT inhrelid, depth + 1, in_target FROM family JOIN pg_inherits ON inhparent = family.oid JOIN pg_class c ON c.oid = inhrelid WHERE relispartition),
tables AS (
    SELECT c.*, depth, in_target, oid::regclass::text AS live, format('%I.%I', shadow_schema, relname) AS shadow
    FROM given, family JOIN pg_class c USING (oid)),
columns AS (
    SELECT a.* FROM tables t, LATERAL (SELECT * FROM pg_attribute WHERE attrelid = t.oid AND NOT attisdropped OFFSET 0) AS a),
indexes AS (
    SELECT i.*, c.relname AS index_name, c.relkind AS index_kind, c.reloptions AS index_options, c.reltablespace AS index_tablespace
    FROM tables t JOIN pg_index i ON indrelid = t.oid JOIN pg_class c ON c.oid = indexrelid),
sequences AS (
    SELECT s.*, attrelid, attname, attidentity, deptype = 'i' AS is_identity, c.relname AS sequence_name,
           format('%I.%I', shadow_schema, c.relname) AS shadow_sequence
    FROM given, tables t JOIN pg_depend ON (classid, refclassid, refobjid) = ('pg_class'::regclass, 'pg_class'::regclass, t.oid)
    JOIN pg_sequence s ON seqrelid = objid JOIN pg_class c ON c.oid = objid JOIN pg_attribute ON (attrelid, attnum) = (t.oid, refobjsubid)),
triggers AS (
    SELECT g.* FROM tables t JOIN pg_trigger g ON tgrelid = t.oid
    WHERE NOT tgisinternal OR tgparentid <> 0 AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = tgconstraint AND contype <> 't')),
statistics AS (
    SELECT s.* FROM tables t JOIN pg_statistic_ext s ON stxrelid = t.oid),
-- These get new OIDs, so whatever depends on one has to be made again.
replaced (classid, objid) AS (
    SELECT 'pg_class'::regclass, oid FROM tables
    UNION ALL SELECT 'pg_class'::regclass, indexrelid FROM indexes
    UNION ALL SELECT 'pg_class'::regclass, seqrelid FROM sequences WHERE is_identity
    UNION ALL SELECT 'pg_type'::regclass, unnest(ARRAY[y.oid, typarray]) FROM tables JOIN pg_type y ON y.oid = reltype
    UNION ALL SELECT 'pg_constraint'::regclass, k.oid FROM tables t JOIN pg_constraint k ON conrelid = t.oid),
dependents AS (
    SELECT d.* FROM replaced r, LATERAL (SELECT * FROM pg_depend WHERE (refclassid, refobjid) = (r.classid, r.objid) OFFSET 0) AS d),
-- These four are of any table or view.
rules AS (
    SELECT * FROM pg_rewrite WHERE oid = ANY (ARRAY(SELECT objid FROM dependents WHERE classid = 'pg_rewrite'::regclass))),
policies AS (
    SELECT * FROM pg_policy WHERE oid = ANY (ARRAY(SELECT objid FROM dependents WHERE classid = 'pg_policy'::regclass))),
functions AS (
    SELECT * FROM pg_proc WHERE oid = ANY (ARRAY(SELECT objid FROM dependents WHERE classid = 'pg_proc'::regclass))),
foreign_keys AS (
    SELECT *, conrelid IN (SELECT oid FROM tables) AS outgoing, confrelid IN (SELECT oid FROM tables) AS incoming
    FROM pg_constraint WHERE contype = 'f' AND oid = ANY (ARRAY(SELECT objid FROM dependents WHERE classid = 'pg_constraint'::regclass)))
