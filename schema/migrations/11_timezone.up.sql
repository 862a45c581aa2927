-- A spec with no timezone now rejects a time that needs one, unless the database
-- is in UTC. The stored specs have read such times as UTC, and go on doing so.
DO $$
DECLARE
    hashes_before jsonb = (SELECT jsonb_object_agg(id, (_spec_hashes(id)).parsing) FROM stream_microbatches);
BEGIN
    UPDATE stream_load_specs
    SET parser_parameters = concat_ws(', ', 'timezone=''UTC''', CASE WHEN parser_parameters ~ '\S' THEN parser_parameters END)
    WHERE concat(parser, ' ', parser_parameters) !~* '\mtimezone\s*=';
    -- They parse as they did, so verify must not take this for an edit.
    UPDATE stream_stints SET parsing = (_spec_hashes(microbatch)).parsing WHERE parsing = (hashes_before ->> microbatch::text)::bigint;
END $$;
