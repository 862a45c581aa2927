package verify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// table is the target and its rejects, as far as their rows can be traced to messages.
type table struct {
	microbatch *schema.Microbatch
	// untraceable says why no row can be.
	untraceable error
	counter     *loader.Counter
	// The columns that place a row, as SQL. topic may be empty.
	topic, partition, offset string
	// filtered is true with --where or --dedupe-by, and dedupes with the latter; diverts if a trigger or rule could keep rows out.
	filtered, dedupes, diverts bool
	// unplaced counts the rows that have no position, and charged those of them that history has accounted for.
	unplaced, charged int64
	origins           map[int32][]origin

	// rows and rejects give an offset for each. They are nil if they cannot be read.
	rows, rejects *cursor[int64]
}

// origin is a topic that a microbatch has loaded into the table.
type origin struct {
	Microbatch  int64
	Name, Topic string
	Partition   int32
}

// relation is a table as the catalog has it.
type relation struct {
	Ordinary, Readable, Secured, Diverts bool
	Columns                              []sink.Column
}

// Bits 1, 2 and 4 of tgtype are FOR EACH ROW, BEFORE and INSERT.
const selectRelation = `
SELECT relkind IN ('r', 'p'), has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid),
       relhasrules OR EXISTS (SELECT FROM pg_trigger WHERE tgtype & 7 = 7 AND tgenabled <> 'D'
                              AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))),
       (SELECT json_agg(json_build_object('Name', attname, 'Generated', attgenerated <> '', 'AlwaysIdentity', attidentity = 'a') ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = ($1::text, $2::text)`

// lookUp returns a table, or the reason why not all of its rows can be seen.
func lookUp(ctx context.Context, tx pgx.Tx, name loadspec.Table) (r relation, untraceable, err error) {
	rows, _ := tx.Query(ctx, selectRelation, name.Schema, name.Name)
	switch r, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[relation]); {
	case errors.Is(err, pgx.ErrNoRows):
		return r, fmt.Errorf("table %s does not exist", name), nil
	case err != nil:
	case !r.Ordinary:
		untraceable = fmt.Errorf("%s is not an ordinary table", name)
	case !r.Readable:
		untraceable = fmt.Errorf("this role may not SELECT from %s", name)
	case r.Secured:
		untraceable = fmt.Errorf("row-level security may hide rows of %s; run this as the table's owner, or a role with BYPASSRLS", name)
	}
	return r, untraceable, err
}

// History outlives a microbatch, and ranges outlive history.
const selectOrigins = `
SELECT microbatch_id, microbatch, source_name, source_partition FROM stream_microbatch_history
WHERE (target_schema, target_table) = ($1, $2) AND stint IS NOT NULL
UNION
SELECT m.id, m.microbatch, source_name, source_partition FROM stream_stints s
JOIN stream_microbatches m ON m.id = s.microbatch JOIN stream_targets t ON t.id = m.target
WHERE (target_schema, target_table) = ($1, $2)
ORDER BY 2, 3`

func describeTable(ctx context.Context, tx pgx.Tx, m *schema.Microbatch, options loader.Options) (*table, error) {
	name := m.Stored.Table
	if name == pipeline.MirrorTarget {
		return &table{microbatch: m, untraceable: errors.New("a mirror matches rows by key, and does not just append")}, nil
	}
	r, untraceable, err := lookUp(ctx, tx, name)
	t := &table{microbatch: m, untraceable: untraceable, diverts: r.Diverts, origins: map[int32][]origin{}}
	if err != nil || untraceable != nil {
		return t, err
	}
	if t.untraceable = t.bind(r.Columns, options); t.untraceable != nil {
		return t, nil //nolint:nilerr // the counts can still be checked
	}
	rows, _ := tx.Query(ctx, selectOrigins, name.Schema, name.Name)
	origins, err := pgx.CollectRows(rows, pgx.RowToStructByPos[origin])
	if err != nil {
		return nil, err
	}
	for _, f := range origins {
		t.origins[f.Partition] = append(t.origins[f.Partition], f)
	}
	placed := t.partition + ", " + t.offset
	if t.topic != "" {
		placed += ", " + t.topic
	}
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE num_nulls(%s) > 0", pg.Name(name.Schema, name.Name), placed)).Scan(&t.unplaced)
	return t, err
}

func (t *table) bind(columns []sink.Column, options loader.Options) error {
	p, err := pipeline.Parse(t.microbatch)
	if err != nil {
		return err
	}
	switch write, _, err := p.Write(); {
	case err != nil:
		return err
	case write.Mode != loadspec.Append:
		return errors.New("the microbatch matches rows by key, and does not just append")
	case write.Transform != "":
		return errors.New("a transform writes them")
	}
	if t.counter, err = p.NewCounter(columns, options); err != nil {
		return err
	}
	column := func(part string) string { return pg.Name(t.counter.ColumnOf(part)) }
	t.topic, t.partition, t.offset = column("kafka_topic"), column("kafka_partition"), column("kafka_offset")
	t.dedupes = len(p.Spec.Write.DedupeBy) > 0
	t.filtered = t.dedupes || p.Spec.Write.Where != ""
	if t.partition == "" || t.offset == "" {
		return fmt.Errorf("%s needs the columns kafka_partition and kafka_offset, filled from the message", p.Spec.Table)
	}
	return nil
}

// chooseRows chooses the rows to read for each range of a partition.
func (t *table) chooseRows(p *partition) {
	untraceable := t.untraceable
	for _, f := range t.origins[p.key.Number] {
		switch {
		case f.Topic == p.Topic && f.Microbatch != t.microbatch.ID:
			untraceable = fmt.Errorf("another microbatch, %s, has loaded the same topic into the table", f.Name)
		case f.Topic != p.Topic && t.topic == "":
			untraceable = fmt.Errorf("topic %s feeds the table too, and no column kafka_topic tells the rows apart", f.Topic)
		}
	}
	if untraceable != nil {
		p.find(rowsUntraceable, Offsets{}, 0, untraceable)
		return
	}
	p.traceable = true
	for _, s := range p.ranges {
		switch {
		case !s.sameWriting:
			p.findIn(otherWriting, s.from, s.to)
		case s.endedBy == "" && s.to == s.end:
			s.rowsTo = math.MaxInt64
		default:
			s.rowsTo = s.to
		}
	}
}

// The table is scanned once, however many partitions there are.
const selectOffsets = `
SELECT wanted.stint, (t.%[3]s)::bigint FROM %[1]s AS t
JOIN unnest($1::bigint[], $2::text[], $3::integer[], $4::bigint[], $5::bigint[], $6::timestamptz[])
     WITH ORDINALITY AS wanted (stint, topic, part, first, beyond, began, place)
  ON (t.%[2]s)::bigint = wanted.part AND (t.%[3]s)::bigint >= wanted.first AND (t.%[3]s)::bigint < wanted.beyond AND %[4]s
ORDER BY wanted.place, 2`

func (t *table) open(ctx context.Context, tx pgx.Tx, ranges []*loadedRange) (err error) {
	if t.untraceable != nil {
		return nil //nolint:nilerr // the counts can still be checked
	}
	var ids, starts, froms, tos []int64
	var topics []string
	var partitions []int32
	var began []time.Time
	for _, s := range ranges {
		ids, topics, partitions, began = append(ids, s.id), append(topics, s.Topic), append(partitions, s.key.Number), append(began, s.began)
		starts, froms, tos = append(starts, s.start), append(froms, s.from), append(tos, s.rowsTo)
	}
	offset := func(offset *int64) []any { return []any{offset} }
	stored, condition := t.microbatch.Stored, "true"
	if t.topic != "" {
		condition = "(t." + t.topic + ")::text = wanted.topic"
	}
	query := fmt.Sprintf(selectOffsets, pg.Name(stored.Table.Schema, stored.Table.Name), t.partition, t.offset, condition)
	if t.rows, err = declare(ctx, tx, "loaded", offset, query, ids, topics, partitions, froms, tos, began); err != nil {
		return err
	}

	if _, untraceable, err := lookUp(ctx, tx, stored.Rejects); untraceable != nil || err != nil {
		return err // the rejects then count as gone
	}
	rejects, err := schema.FindRejectsTable(ctx, tx, t.microbatch.ID)
	if rejects == nil {
		return err
	}
	query = fmt.Sprintf(selectOffsets, rejects.Name, "kafka_partition", "kafka_offset",
		"t.kafka_topic = wanted.topic AND t.rejected_at >= wanted.began AND "+rejects.Own)
	t.rejects, err = declare(ctx, tx, "rejected", offset, query, ids, topics, partitions, starts, tos, began)
	return err
}
