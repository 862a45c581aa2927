-- Rows with equal digests cancel out, one for one. Those that are left are paired by their identity.
CREATE TEMPORARY TABLE {{.Into}} AS
WITH candidates AS ({{.Stored}}
    UNION ALL {{.Expected}}),
counted AS (
    SELECT *, row_number() OVER (PARTITION BY digest, stored ORDER BY topic, part, at, place) AS copy,
           count(*) FILTER (WHERE stored) OVER same AS stored_copies, count(*) FILTER (WHERE NOT stored) OVER same AS expected_copies
    FROM candidates WINDOW same AS (PARTITION BY digest)),
-- If a message has lost or gained rows, it is not known which of its rows a changed one was. A negative nth pairs with none.
unmatched AS (
    SELECT *, row_number() OVER (PARTITION BY {{.Identity}}, stored ORDER BY expected_copies > 0, place)
              {{if .Positioned}}* CASE WHEN NOT stored AND count(*) FILTER (WHERE NOT stored) OVER message NOT IN (1, count(*) FILTER (WHERE stored) OVER message)
                                       THEN -1 ELSE 1 END{{end}} AS nth
    FROM counted WHERE copy > least(stored_copies, expected_copies) WINDOW message AS (PARTITION BY {{.Identity}})),
pairs AS (
    SELECT {{range .Key}}{{.}}, {{end}}
           CASE WHEN count(*) = 2 THEN 'changed' WHEN NOT bool_or(stored) THEN 'missing' WHEN max(expected_copies) > 0 THEN 'doubled' ELSE 'extra' END AS problem,
           max(topic) AS topic, max(part) AS part, max(at) AS at, max(produced_at) AS produced_at,
           bool_or(ignored) AS ignored, max(defaulted) AS defaulted, max(relation) AS relation,
           max(place) FILTER (WHERE stored) AS stored_place, max(place) FILTER (WHERE NOT stored) AS expected_place,
           max(digest) FILTER (WHERE stored) AS stored_digest, max(digest) FILTER (WHERE NOT stored) AS expected_digest,
           max(digests) FILTER (WHERE stored) AS stored_digests, max(digests) FILTER (WHERE NOT stored) AS expected_digests,
           (array_agg(version) FILTER (WHERE stored))[1] > (array_agg(version) FILTER (WHERE NOT stored))[1] AS newer
    FROM unmatched GROUP BY {{.Identity}}, nth),
described AS (
    SELECT pairs.*, columns, defaulted_columns, {{.Deleted}} AS deleted
    FROM pairs, LATERAL (
        SELECT array_agg(name) FILTER (WHERE NOT by_default) AS columns, array_agg(name) FILTER (WHERE by_default) AS defaulted_columns
        FROM unnest({{.Names}}, stored_digests, expected_digests, defaulted) AS c (name, is_now, should_be, by_default)
        WHERE problem = 'changed' AND is_now <> should_be) AS differing)
SELECT *, {{.Explanation}} AS explanation FROM described
