-- Takes over a Vertica scheduler: its config, its history, and its place in each partition.
--
--  1. In Vertica, run vkconfig shutdown. Then export the eight tables named below, each to
--     TABLE.csv: standard CSV with a header line, in which NULL is an empty field.
--  2. Create the target tables here, and copy their rows over.
--  3. vkconf scheduler --create
--  4. In the folder of the files: psql -f cutover.sql, with -v schema=NAME for another config schema.
--  5. Look over the offsets that it prints, then: vkconf launch
--
-- It does all or nothing. Columns are matched by name, so their order and Vertica's version do
-- not matter. Times are read in the session's zone, which PGTZ sets.

\set ON_ERROR_STOP on
\set QUIET on
\if :{?schema}
\else
    \set schema stream_config
\endif

BEGIN;
SET LOCAL search_path = :schema, pg_temp;

DO $$ BEGIN
    IF EXISTS (SELECT FROM stream_clusters UNION ALL SELECT FROM stream_targets UNION ALL SELECT FROM stream_load_specs) THEN
        RAISE 'schema % is configured already; ids are kept, so the cut-over needs a new scheduler', current_schema;
    END IF;
END $$;

-- Each file goes into a temporary table of text, with the columns of its header.
CREATE PROCEDURE pg_temp.stage(name text, header text) LANGUAGE plpgsql AS $$
BEGIN
    IF header = '' THEN
        RAISE 'stream_%.csv is missing or empty; run this in the folder of the exported files', name;
    END IF;
    EXECUTE format('CREATE TEMP TABLE %I (%s) ON COMMIT DROP', name,
        (SELECT string_agg(format('%I text', word[1]), ', ') FROM regexp_matches(lower(header), '[a-z0-9_]+', 'g') AS word));
END $$;

\set header `head -n 1 stream_scheduler.csv`
CALL pg_temp.stage('scheduler', :'header');
\copy scheduler FROM stream_scheduler.csv CSV HEADER
\set header `head -n 1 stream_clusters.csv`
CALL pg_temp.stage('clusters', :'header');
\copy clusters FROM stream_clusters.csv CSV HEADER
\set header `head -n 1 stream_sources.csv`
CALL pg_temp.stage('sources', :'header');
\copy sources FROM stream_sources.csv CSV HEADER
\set header `head -n 1 stream_targets.csv`
CALL pg_temp.stage('targets', :'header');
\copy targets FROM stream_targets.csv CSV HEADER
\set header `head -n 1 stream_load_specs.csv`
CALL pg_temp.stage('load_specs', :'header');
\copy load_specs FROM stream_load_specs.csv CSV HEADER
\set header `head -n 1 stream_microbatches.csv`
CALL pg_temp.stage('microbatches', :'header');
\copy microbatches FROM stream_microbatches.csv CSV HEADER
\set header `head -n 1 stream_microbatch_source_map.csv`
CALL pg_temp.stage('microbatch_source_map', :'header');
\copy microbatch_source_map FROM stream_microbatch_source_map.csv CSV HEADER
\set header `head -n 1 stream_microbatch_history.csv`
CALL pg_temp.stage('microbatch_history', :'header');
\copy microbatch_history FROM stream_microbatch_history.csv CSV HEADER

-- Vertica's names ignore letter case, so they become what unquoted names are here.
UPDATE targets SET target_schema = lower(target_schema), target_table = lower(target_table)
WHERE to_regclass(format('%I.%I', target_schema, target_table)) IS NULL;
UPDATE microbatches SET rejection_schema = lower(rejection_schema), rejection_table = lower(rejection_table);

ALTER TABLE microbatch_history ADD IF NOT EXISTS microbatch text, ADD IF NOT EXISTS frame_end text;
UPDATE microbatch_history SET
    source_cluster = lower(source_cluster), frame_end = coalesce(frame_end, batch_end),
    microbatch = coalesce(microbatch, (SELECT m.microbatch FROM microbatches m WHERE m.id = microbatch_id), microbatch_id);

-- Copies the columns that both tables have. A NULL that ours forbids becomes its default.
CREATE PROCEDURE pg_temp.take(name text) LANGUAGE plpgsql AS $$
DECLARE
    columns text;
    casts text;
BEGIN
    SELECT string_agg(quote_ident(attname), ', '),
           string_agg(format('coalesce(%I::%s, %s)', attname, ours.atttypid::regtype,
                             coalesce(CASE WHEN ours.attnotnull THEN pg_get_expr(adbin, adrelid) END, 'NULL')), ', ')
    INTO columns, casts
    FROM pg_attribute ours JOIN pg_attribute theirs USING (attname)
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (ours.attrelid, ours.attnum)
    WHERE (ours.attrelid, theirs.attrelid) = (('stream_' || name)::regclass, name::regclass) AND ours.attnum > 0;
    EXECUTE format('INSERT INTO %I (%s) SELECT %s FROM %I', 'stream_' || name, columns, casts, name);
    IF 'id' = ANY (string_to_array(columns, ', ')) THEN
        EXECUTE format('SELECT setval(pg_get_serial_sequence(%1$L, ''id''), max(id)) FROM %1$I', 'stream_' || name);
    END IF;
END $$;

CALL pg_temp.take('scheduler');
CALL pg_temp.take('clusters');
CALL pg_temp.take('sources');
CALL pg_temp.take('targets');
CALL pg_temp.take('load_specs');
CALL pg_temp.take('microbatches');
CALL pg_temp.take('microbatch_source_map');
CALL pg_temp.take('microbatch_history');

-- The newest row, not the highest offset: a reset may have gone back. A batch that failed
-- before it had looked up its start holds no position.
CREATE TEMP TABLE newest ON COMMIT DROP AS
SELECT DISTINCT ON (h.microbatch_id, h.source_name, h.source_partition) h.*
FROM stream_microbatch_history h
JOIN stream_microbatch_source_map map ON map.microbatch = h.microbatch_id
JOIN stream_sources s ON (s.id, s.source) = (map.source, h.source_name)
WHERE h.end_offset >= -1 OR h.end_reason = 'RESET_OFFSET'
ORDER BY h.microbatch_id, h.source_name, h.source_partition, h.batch_end DESC, h.frame_start DESC, h.end_offset DESC;

DO $$
DECLARE
    doubtful text = (SELECT string_agg(format('%s (%s|%s)', microbatch, source_name, source_partition), ', ')
                     FROM newest WHERE end_reason = 'RESET_OFFSET' AND end_offset + 1 <> start_offset);
BEGIN
    IF doubtful IS NOT NULL THEN
        RAISE 'the history ends with a reset of %, so the next offset is in doubt; let Vertica run one more frame, and export again', doubtful;
    END IF;
END $$;

-- Vertica's end_offset is the last offset that it read.
INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset, newest_history)
SELECT microbatch_id, source_name, source_partition, end_offset + 1, id FROM newest;

SELECT m.microbatch, s.source, number AS partition, coalesce(o.next_offset::text, 'the oldest: it has no history') AS resumes_at
FROM stream_microbatches m
JOIN stream_microbatch_source_map map ON map.microbatch = m.id
JOIN stream_sources s ON s.id = map.source
CROSS JOIN LATERAL (SELECT generate_series(0, s.partitions - 1)
                    UNION SELECT source_partition FROM newest WHERE (microbatch_id, source_name) = (m.id, s.source)) AS known (number)
LEFT JOIN stream_offsets o ON (o.microbatch, o.source_name, o.source_partition) = (m.id, s.source, number)
ORDER BY 1, 2, 3;

COMMIT;
