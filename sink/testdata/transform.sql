WITH batch AS MATERIALIZED (SELECT "id" AS "id", "s" AS "s", "n" AS "n" FROM (SELECT vkconf_row, vkconf_op, v0 AS "id", v1 AS "s", v2 AS "n" FROM (SELECT vkconf_row, vkconf_op, vkconf_absent, v0, v1, v2 FROM (SELECT unnest($1::integer[]) AS vkconf_row, unnest($2::integer[]) AS vkconf_op, unnest($3::bytea[]) AS vkconf_absent, unnest($4::integer[]) AS v0, unnest($5::text[]) AS v1, unnest($6::integer[]) AS v2) AS arrays) AS staged) AS parsed)
INSERT INTO public.t SELECT id, upper(s), n FROM batch;

