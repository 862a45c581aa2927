package admin

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Microbatch is a pipeline: sources, through a load spec, into a target.
func Microbatch() *Object {
	return &Object{
		Tool:   "microbatch",
		table:  "stream_microbatches",
		Fields: microbatchFields(),
		listing: listing{
			columns: `m.microbatch, m.target_columns, m.rejection_schema, m.rejection_table, m.enabled, m.consumer_group_id,
       ` + loadSpecColumns + `,
       t.target_schema, t.target_table, ` + sourceColumns + `, s.topic_pattern,
       m.max_parallelism, m.batch_duration, m.batch_records, m.prefetch_bytes, m.cron, m.start_from, m.end_timestamp,
       m.on_data_loss, m.on_reject_flood, m.write_mode, m.key_columns, m.version_column, m.tombstones, m.where_clause, m.transform,
       (SELECT string_agg(a.microbatch, ',' ORDER BY a.microbatch) FROM stream_microbatch_order o
        JOIN stream_microbatches a ON a.id = o.after WHERE o.microbatch = m.id) AS after,
       m.evolve, m.evolve_max_columns`,
			from: `stream_microbatches m
JOIN stream_load_specs l ON l.id = m.load_spec
JOIN stream_targets t ON t.id = m.target
LEFT JOIN stream_microbatch_source_map map ON map.microbatch = m.id
LEFT JOIN stream_sources s ON s.id = map.source
LEFT JOIN stream_clusters c ON c.id = s.cluster`,
			order: "m.microbatch, s.source",
		},
		find: func(ctx context.Context, tx pgx.Tx, e *edit) (int64, error) {
			return findMicrobatch(ctx, tx, e.values["microbatch"])
		},
		link:   linkMicrobatch,
		finish: finishMicrobatch,
	}
}

func microbatchFields() []Field {
	haltOrContinue := oneOf("halt", "continue")
	return []Field{
		{Flag: "microbatch", Help: "the microbatch's `NAME`, in any letter case",
			On: anyAction, needed: write | Delete, key: true, column: "microbatch", filter: anyCase("m.microbatch")},
		{Flag: "load-spec", Help: "its load spec's `NAME`", On: write, needed: Create, checked: true, filter: anyCase("l.load_spec")},
		{Flag: "target-schema", Help: "its target's `SCHEMA`, if the table's name is not enough",
			On: write, with: "target-table", form: sqlName, filter: anyCase("t.target_schema")},
		{Flag: "target-table", Help: "its target's `TABLE`", On: write, needed: Create, checked: true, filter: anyCase("t.target_table")},
		{Flag: "target-columns", Help: "COPY's list of `COLUMNS`, with FILLER and AS (default: all)",
			On: write, column: "target_columns", optional: true, checked: true, filter: likeText("m.target_columns")},
		{Flag: "add-source", Help: "read these `SOURCES` too, listed with , or ;", On: write, List: true},
		{Flag: "add-source-cluster", Help: "their cluster's `NAME`, if theirs are not enough", On: write, with: "add-source"},
		{Flag: "remove-source", Help: "read these `SOURCES` no more; their offsets are kept", On: Update, List: true},
		{Flag: "remove-source-cluster", Help: "their cluster's `NAME`", On: Update, with: "remove-source"},
		{Flag: "rejection-schema", Help: "the rejects table's `SCHEMA` (default: the target's)",
			On: write, column: "rejection_schema", form: sqlName, optional: true, checked: true, filter: anyCase("m.rejection_schema")},
		{Flag: "rejection-table", Help: "the `TABLE` for rejected records, created if missing (default: stream_rejects)",
			On: write, column: "rejection_table", optional: true, checked: true, filter: anyCase("m.rejection_table")},
		{Flag: "enabled", Help: "`TRUE|FALSE`: whether it runs (default TRUE)",
			On: write, column: "enabled", form: boolean, filter: compared("m.enabled", "=", boolean)},
		{Flag: "consumer-group-id", Help: "the Kafka `GROUP` that its offsets are copied to; '' is none (default: the scheduler's)",
			On: write, column: "consumer_group_id", filter: likeAny("m.consumer_group_id", "LIKE")},
		{Flag: "max-parallelism", Help: "spread its partitions over at most `N` connections (default: the scheduler chooses)",
			On: write, column: "max_parallelism", form: integer(32), optional: true, allowed: "1 or more"},
		{Flag: "batch-duration", Help: "once caught up, gather messages for this `TIME` before each commit (default 100ms)",
			On: write, column: "batch_duration", form: interval},
		{Flag: "batch-records", Help: "end a batch at `N` records (default 0: no limit)",
			On: write, column: "batch_records", form: integer(64), allowed: "0 or more"},
		{Flag: "prefetch-bytes", Help: "fetch at most `N` bytes ahead for each connection (default: the scheduler chooses)",
			On: write, column: "prefetch_bytes", form: integer(64), optional: true, allowed: "1 or more"},
		{Flag: "cron", Help: "run to the end of the stream only at these `TIMES`, as in 'CRON_TZ=Europe/Paris 0 2 * * *'",
			On: write, column: "cron", optional: true, checked: true},
		{Flag: "start", Help: "the `PLACE` where its first start begins: earliest (the default), latest, group:NAME or a timestamp",
			On: write, column: "start_from", form: startingPoint, optional: true},
		{Flag: "end-timestamp", Help: "end each partition before its first message of this `TIME` or later (UTC unless it has an offset)",
			On: write, column: "end_timestamp", form: timestamp, optional: true},
		{Flag: "on-data-loss", Help: "`halt|continue` when Kafka no longer has the next offset, or the target is unlogged (default halt)",
			On: write, column: "on_data_loss", form: haltOrContinue},
		{Flag: "on-reject-flood", Help: "`halt|continue` when a batch of 1,000 or more records is all rejected (default halt)",
			On: write, column: "on_reject_flood", form: haltOrContinue},
		{Flag: "write-mode", Help: "`append|upsert|ignore`: what a row does to a stored one with its key (default: upsert for change events, else append)",
			On: write, column: "write_mode", form: oneOf("append", "upsert", "ignore"), optional: true, checked: true},
		{Flag: "key-columns", Help: "the `COLUMNS` of a unique index, by which upsert and ignore match rows (default: the primary key)",
			On: write, column: "key_columns", optional: true, checked: true},
		{Flag: "version-column", Help: "a `COLUMN` by which an older row never replaces a newer one",
			On: write, column: "version_column", optional: true, checked: true},
		{Flag: "tombstones", Help: "`skip|delete`: what a null message does (default: delete for change events, else skip)",
			On: write, column: "tombstones", form: oneOf("skip", "delete"), optional: true, checked: true},
		{Flag: "where", Help: "skip the rows that fail this SQL `CONDITION`", On: write, column: "where_clause", optional: true, checked: true},
		{Flag: "transform", Help: "run this `SQL` in place of the insert; it reads the rows from the relation batch",
			On: write, column: "transform", optional: true, checked: true},
		{Flag: "after", Help: "load a message only after all that was produced before it for these `MICROBATCHES`; '' is none", On: write, List: true},
		{Flag: "evolve", Help: "`add-columns`: add a nullable column for each new field",
			On: write, column: "evolve", form: oneOf("add-columns"), optional: true, checked: true},
		{Flag: "evolve-max-columns", Help: "add no column to a table that has `N` (default 200)",
			On: write, column: "evolve_max_columns", form: integer(32), allowed: "1 to 1500"},
		{Flag: "offset", Help: "the next `OFFSETS` to load, one for each partition; or -2 the oldest, -1 the end, -3 the group's",
			On: write, List: true, form: listOf(offset)},
		{Flag: "partition", Help: "the partition `NUMBERS` that --offset is for (default: all)", On: write, List: true, with: "offset", form: listOf(partition)},
		{Flag: "source", Help: "the `TOPIC` that --offset is for, if it reads several", On: write, with: "offset", filter: likeAny("s.source", "LIKE")},
		{Flag: "cluster", Help: "that topic's cluster `NAME`", On: write, with: "offset", filter: anyCase("c.cluster")},
		{Flag: "new-microbatch", Help: "its new `NAME`", On: Update, column: "microbatch", allowed: "a name"},
	}
}

func startingPoint(text string) (string, error) {
	if word, err := oneOf("earliest", "latest")(text); err == nil {
		return word, nil
	}
	if kind, group, _ := strings.Cut(text, ":"); strings.EqualFold(kind, "group") && group != "" {
		return "group:" + group, nil
	}
	moment, err := timestamp(text)
	if err != nil {
		return "", fmt.Errorf("%w, nor earliest, latest or group:NAME", err)
	}
	return moment, nil
}

func linkMicrobatch(ctx context.Context, tx pgx.Tx, e *edit) error {
	if name, given := e.values["load-spec"]; given {
		id, err := findLoadSpec(ctx, tx, name)
		if err != nil {
			return err
		}
		e.setID("load_spec", id)
	}
	if _, given := e.values["target-table"]; given {
		id, err := findTarget(ctx, tx, e)
		if err != nil {
			return err
		}
		e.setID("target", id)
	}
	return nil
}

func finishMicrobatch(ctx context.Context, tx pgx.Tx, e *edit) error {
	for _, step := range []func(context.Context, pgx.Tx, *edit) error{removeSources, addSources, setOrder, noticeIdleFlags, resetOffsets, placeLatest, validateUsers} {
		if err := step(ctx, tx, e); err != nil {
			return err
		}
	}
	return nil
}

// sourceNames splits a flag's list, unless it is all one name, as a pattern's may be.
func (e *edit) sourceNames(ctx context.Context, tx pgx.Tx, flag string) ([]string, error) {
	list, given := e.values[flag]
	if !given {
		return nil, nil
	}
	var whole bool
	err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM stream_sources WHERE source = $1)", list).Scan(&whole)
	if whole || len(items(list)) == 0 {
		return []string{list}, err
	}
	return items(list), err
}

func addSources(ctx context.Context, tx pgx.Tx, e *edit) error {
	names, err := e.sourceNames(ctx, tx, "add-source")
	if err != nil {
		return err
	}
	for _, name := range names {
		id, err := e.findSource(ctx, tx, name, "add-source-cluster")
		if err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, "INSERT INTO stream_microbatch_source_map VALUES ($1, $2) ON CONFLICT DO NOTHING", e.id, id); err != nil {
			return err
		}
	}
	return nil
}

func removeSources(ctx context.Context, tx pgx.Tx, e *edit) error {
	names, err := e.sourceNames(ctx, tx, "remove-source")
	if err != nil {
		return err
	}
	for _, name := range names {
		removed, err := tx.Exec(ctx, `
			DELETE FROM stream_microbatch_source_map map USING stream_sources s, stream_clusters c
			WHERE (map.microbatch, map.source, s.source, s.cluster) = ($1, s.id, $2, c.id) AND lower($3) IN ('', c.cluster)`,
			e.id, name, e.values["remove-source-cluster"])
		if err != nil {
			return err
		}
		if removed.RowsAffected() == 0 {
			return fmt.Errorf("--remove-source: microbatch %s reads no such source as %s; --read lists those that it does", e.name(), name)
		}
	}
	return nil
}

func setOrder(ctx context.Context, tx pgx.Tx, e *edit) error {
	list, given := e.values["after"]
	if !given {
		return nil
	}
	if _, err := tx.Exec(ctx, "DELETE FROM stream_microbatch_order WHERE microbatch = $1", e.id); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "INSERT INTO stream_microbatch_order SELECT DISTINCT $1::bigint, _microbatch_named(name) FROM unnest($2::text[]) AS name", e.id, items(list))
	return err
}

// noticeIdleFlags speaks up where a flag would not do what it seems to.
func noticeIdleFlags(ctx context.Context, tx pgx.Tx, e *edit) error {
	var hasSource, hasRejects, started bool
	err := tx.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM _sources_of(m.id)), m.rejection_table IS NOT NULL, state.first_started_at IS NOT NULL
		FROM stream_microbatches m JOIN stream_microbatch_state state ON state.microbatch = m.id WHERE m.id = $1`,
		e.id).Scan(&hasSource, &hasRejects, &started)
	if err != nil {
		return err
	}
	if e.values["rejection-schema"] != "" && !hasRejects {
		return Usagef("--rejection-schema needs --rejection-table")
	}
	if e.values["start"] != "" && started {
		e.Warn(fmt.Sprintf("microbatch %s has started already, so --start has no effect; move it with --offset", e.name()))
	}
	if !hasSource {
		e.Warn(fmt.Sprintf("microbatch %s has no source; give it one with --update --add-source", e.name()))
	}
	return nil
}
