DELETE FROM "public"."t" AS stored USING (SELECT vkconf_row, vkconf_marks, v0 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0) AS arrays) AS vkconf_change WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0;

UPDATE "public"."t" AS stored SET "s" = vkconf_change.v1, "n" = vkconf_change.v2 FROM (SELECT vkconf_row, vkconf_marks, v0, v1, v2 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0, unnest($4::text[]) AS v1, unnest($5::integer[]) AS v2) AS arrays) AS vkconf_change WHERE stored."id" OPERATOR(pg_catalog.=) vkconf_change.v0 RETURNING vkconf_row;

INSERT INTO "public"."t" ("id", "s", "n") OVERRIDING SYSTEM VALUE SELECT vkconf_change.v0, vkconf_change.v1, vkconf_change.v2 FROM (SELECT vkconf_row, vkconf_marks, v0, v1, v2 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::bytea[]) AS vkconf_marks, unnest($3::integer[]) AS v0, unnest($4::text[]) AS v1, unnest($5::integer[]) AS v2) AS arrays) AS vkconf_change;

