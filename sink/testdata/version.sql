SELECT vkconf_row, stored."n" FROM (SELECT vkconf_row, vkconf_marks, v0 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0) AS arrays) AS vkconf_change JOIN "public"."t" AS stored ON stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;

SELECT vkconf_row, dense_rank() OVER (ORDER BY vkconf_change.v2)::integer FROM (SELECT vkconf_row, vkconf_marks, v2 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v2) AS arrays) AS vkconf_change;

UPDATE "public"."t" AS stored SET "s" = vkconf_change.v1, "n" = vkconf_change.v2 FROM (SELECT vkconf_row, vkconf_marks, v0, v1, v2 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0, unnest($4::text[]) AS v1, unnest($5::integer[]) AS v2) AS arrays) AS vkconf_change WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0 AND NOT (vkconf_change.v2 < stored."n") IS TRUE RETURNING vkconf_row;

