package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// table is a target whose rows say where in the old cluster they came from.
type table struct {
	name loadspec.Table
	// offsets are the columns to shift, and topics those to rename.
	offsets, topics map[string]bool
	names           map[string]string
}

// checkStoredOffsets refuses a move after which the database would mistake the old cluster's offsets for the new one's.
func (s *survey) checkStoredOffsets(ctx context.Context, db schema.DB) error {
	// A table's rows are shifted all together, and so then are the rejects that are compared with them.
	for _, j := range s.jobs {
		j.sameOffsets = j.sameOffsets && (j.IsMirror() || !slices.ContainsFunc(s.jobs, func(other *job) bool { return other.Spec.Table == j.Spec.Table && !other.sameOffsets }))
	}
	tx, err := db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, tx)
	for _, j := range s.jobs {
		if j.sameOffsets {
			continue
		}
		if err := s.checkJob(ctx, tx, j); err != nil {
			return fmt.Errorf("microbatch %s: %w", j.Name, err)
		}
	}
	return nil
}

func (s *survey) checkJob(ctx context.Context, tx pgx.Tx, j *job) error {
	if s.checkRejects(j); j.IsMirror() {
		return nil // it goes by its source's positions
	}
	plan, err := j.Compile(ctx, tx, loader.Options{Registries: s.Registries})
	if err != nil {
		return err
	}
	offset, write, comparison := plan.ColumnHolding("kafka_offset"), j.Spec.Write, plan.OffsetComparison()
	if len(j.names) > 0 {
		j.topicColumn = plan.ColumnHolding("kafka_topic")
	}
	switch {
	case comparison != nil && comparison.Offset == "":
		s.refuse("the key or version of table %s is computed from kafka_offset, so new messages would be mistaken for old ones; give it another key or --version-column first", j.Spec.Table)
		return nil
	case mentions(j.Columns["dedupe_by"], "kafka_offset") || mentions(j.Columns["dedupe_by"], offset):
		s.refuse("the ids of microbatch %s are made of kafka_offset, so new messages would be skipped as repeats; give it another --dedupe-by first", j.Name)
	case write.Transform != "" || j.computesWith("kafka_offset", offset) || len(j.names) > 0 && j.computesWith("kafka_topic", j.topicColumn):
		s.refuseUnchecked("the SQL of microbatch " + j.Name)
	}

	// Without a version, the replay of an upsert tells by the offsets which is newer.
	compares := comparison != nil || plan.Keyed && write.Mode != loadspec.Ignore && (write.Version == "" || write.Version == offset)
	if err := s.checkTable(ctx, tx, j, j.Spec.Table, offset, compares); err != nil || !write.History {
		return err
	}
	return s.checkTable(ctx, tx, j, sink.HistoryOf(j.Spec.Table), offset, false)
}

func (s *survey) refuseUnchecked(subject string) {
	if !slices.Contains(s.Allow, UncheckedSQL) {
		s.refuse("%s may use kafka_offset or kafka_topic, and their values will change; "+
			"if it neither compares new values with stored ones nor makes keys of them, give --allow %s", subject, UncheckedSQL)
	}
}

func mentions(sql, name string) bool {
	return name != "" && regexp.MustCompile(`(?i)\b`+regexp.QuoteMeta(name)+`\b`).MatchString(sql)
}

// computesWith reports whether the load does more with a part of the message than store it in a column.
func (j *job) computesWith(part, column string) bool {
	texts := []string{j.Spec.Write.Where, j.Columns["dedupe_by"]}
	for _, c := range j.Spec.Columns {
		if !strings.EqualFold(c.Name, column) {
			texts = append(texts, c.Expression)
		}
	}
	return slices.ContainsFunc(texts, func(sql string) bool { return mentions(sql, part) || mentions(sql, column) })
}

// A unique index on an expression or a generated column is taken to depend on the columns. Bit 16 of tgtype is UPDATE.
const selectTable = `
WITH t AS (SELECT to_regclass($1)::oid AS oid), family AS (TABLE t UNION SELECT relid FROM t, pg_partition_tree(t.oid))
SELECT relkind IN ('r', 'p'),
       EXISTS (SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid
               WHERE indrelid IN (TABLE family) AND (indisunique OR indisexclusion)
                 AND (indexprs IS NOT NULL OR attnum = ANY (indkey) AND (attname = ANY ($2::text[]) OR attgenerated <> ''))),
       ARRAY(SELECT 'trigger ' || tgname FROM pg_trigger WHERE tgrelid IN (TABLE family) AND tgtype & 16 > 0 AND tgenabled IN ('O', 'A') AND NOT tgisinternal
             UNION SELECT 'rule ' || rulename FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '2' AND ev_enabled IN ('O', 'A')),
       ARRAY(SELECT %[1]s._other_writers($3, ARRAY(TABLE family)))
FROM t JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace WHERE %[1]s._may_have_rows(nspname, relname)`

// checkTable is given the column that holds the offset, or "", and whether the load itself compares it.
func (s *survey) checkTable(ctx context.Context, tx pgx.Tx, j *job, name loadspec.Table, offset string, compares bool) error {
	changing := slices.DeleteFunc([]string{offset, j.topicColumn}, func(column string) bool { return column == "" })
	if len(changing) == 0 {
		return nil
	}
	var ordinary, inKey bool
	var code, writers []string
	err := tx.QueryRow(ctx, fmt.Sprintf(selectTable, pg.Name(string(s.Schema))), pg.Name(name.Schema, name.Name), changing, j.ID).Scan(&ordinary, &inKey, &code, &writers)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	writers = slices.DeleteFunc(writers, func(writer string) bool {
		return slices.ContainsFunc(s.jobs, func(other *job) bool { return writer == "microbatch "+other.Name && other.Spec.Table == name })
	})
	switch columns := strings.Join(changing, " and "); {
	case !ordinary:
		s.refuseUnchecked(fmt.Sprintf("%s is not an ordinary table, and what lies behind it", name))
	case inKey && j.rereading:
		s.refuse("microbatch %s has been rewound, and after the move the key of table %s would not know the messages that it reads again; let it catch up first", j.Name, name)
	case !s.UpdateTables && !compares && !inKey:
		s.note("The rows of %s keep the old cluster's values in %s; --update-tables would change them.", name, columns)
	case !s.UpdateTables:
		s.refuse("table %s has the old cluster's values in %s, and its key, its version or a replay would compare new messages with them; "+
			"--update-tables changes them in every row, in the same transaction", name, columns)
	case len(code) > 0:
		s.refuse("updating the rows of %s would run %s; pause the microbatch, and disable that for the move", name, strings.Join(code, ", "))
	case len(writers) > 0:
		s.refuse("table %s is also used by %s, whose offsets would be changed too; move them together", name, strings.Join(writers, ", "))
	default:
		s.addTable(j, name, offset)
	}
	return nil
}

func (s *survey) addTable(j *job, name loadspec.Table, offset string) {
	i := slices.IndexFunc(s.tables, func(t *table) bool { return t.name == name })
	if i < 0 {
		i, s.tables = len(s.tables), append(s.tables, &table{name, map[string]bool{}, map[string]bool{}, map[string]string{}})
		s.note("The move updates every row of %s, and holds up the microbatches meanwhile.", name)
	}
	t := s.tables[i]
	t.offsets[offset], t.topics[j.topicColumn] = true, true
	delete(t.offsets, "")
	delete(t.topics, "")
	maps.Copy(t.names, j.names)
}
