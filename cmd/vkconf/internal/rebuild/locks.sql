-- The statements that take the swap's locks: on views before tables, as a query does. LOCK TABLE on a view
-- would lock all that it reads, so each is moved to the schema that it is in.
SELECT sql FROM (
    SELECT 1, 'LOCK TABLE ' || shadow FROM tables WHERE depth = 0
    UNION
    SELECT CASE relkind WHEN 'v' THEN 2 ELSE 3 END,
           format(CASE relkind WHEN 'v' THEN 'ALTER VIEW %s SET SCHEMA %s' ELSE 'LOCK TABLE ONLY %s' END, oid::regclass, relnamespace::regnamespace)
    FROM pg_class WHERE relkind IN ('r', 'p', 'v') AND relpersistence <> 't' AND oid = ANY (ARRAY(
        SELECT ev_class FROM rules UNION SELECT polrelid FROM policies UNION SELECT conrelid FROM foreign_keys EXCEPT SELECT oid FROM tables))
    UNION
    SELECT 4, 'LOCK TABLE ' || live FROM tables WHERE depth = 0
) AS locks (step, sql) ORDER BY step, sql
