-- An upsert now deletes on a tombstone unless it says otherwise. The stored ones
-- go on skipping, except for change events, whose tombstones have always deleted.

-- The last alternatives pass over quoted text and comments, in which an envelope means nothing.
UPDATE stream_microbatches m SET tombstones = 'skip'
WHERE write_mode = 'upsert' AND tombstones IS NULL AND NOT EXISTS (
    SELECT FROM stream_load_specs l, regexp_matches(
        concat_ws(E'\n', parser, parser_parameters),
        $pattern$\m(envelope)\s*=\s*(?:e?'|"|\$\w*\$)?debezium\M['"]?|'[^']*'|"(?:[^"\\]|\\.)*"|(?<!\w)--[^\n]*|/\*(?:[^*]|\*(?!/))*\*/$pattern$,
        'gi') AS found
    WHERE l.id = m.load_spec AND found[1] IS NOT NULL);

COMMENT ON COLUMN stream_microbatches.tombstones IS 'What a null message does: skip or delete. NULL is delete for upserts and change events, and skip otherwise.';

SELECT _grant_new('{}');
