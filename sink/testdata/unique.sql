SELECT vkconf_row, stored."s", stored."id" FROM (SELECT vkconf_row, vkconf_marks, v0 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0) AS arrays) AS vkconf_change JOIN "public"."t" AS stored ON stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;

WITH candidate AS NOT MATERIALIZED (SELECT * FROM (SELECT vkconf_row, vkconf_key, vkconf_new, v0 AS "s", v1 AS "id" FROM (SELECT vkconf_row, vkconf_key, vkconf_new, vkconf_marks, v0, v1 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::integer[]) AS vkconf_key, unnest($3::boolean[]) AS vkconf_new, unnest($4::bytea[]) AS vkconf_marks, unnest($5::text[]) AS v0, unnest($6::integer[]) AS v1) AS arrays) AS images) AS given)
SELECT vkconf_row FROM candidate WHERE false
UNION SELECT vkconf_row FROM (SELECT vkconf_row, (s) COLLATE "default" AS vkconf_0, "id" FROM candidate WHERE vkconf_new AND (true)) AS candidate
JOIN (SELECT (s) COLLATE "default" AS vkconf_0, "id" FROM "public"."t" WHERE true) AS stored ON stored.vkconf_0 OPERATOR(pg_catalog.=) candidate.vkconf_0 AND (stored."id" OPERATOR(pg_catalog.=) candidate."id") IS NOT TRUE
UNION SELECT vkconf_row FROM (SELECT vkconf_row, min(vkconf_key) OVER alike <> max(vkconf_key) OVER alike AS shared
FROM candidate WHERE (true) AND num_nulls((s) COLLATE "default") = 0 WINDOW alike AS (PARTITION BY (s) COLLATE "default")) AS compared WHERE shared;

UPDATE "public"."t" AS stored SET "s" = vkconf_change.v1, "n" = vkconf_change.v2 FROM (SELECT vkconf_row, vkconf_marks, v0, v1, v2 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0, unnest($4::text[]) AS v1, unnest($5::integer[]) AS v2) AS arrays) AS vkconf_change WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0 RETURNING vkconf_row;

