package sink

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/sink/column"
)

// Deletions is where a microbatch remembers the keys that it deleted, so that neither a
// replay nor an older version brings them back: its rows in a table that the caller names.
type Deletions struct {
	// Table is the table's name, as SQL.
	Table      string
	Microbatch int64
	// Hold leaves a deleted row in the table until [Writer.ReleaseHeld].
	Hold bool
	// All has each deleted key remembered, and not only those that something could bring back.
	All bool
	// Redact keeps values out of the reason for which a held deletion is refused.
	Redact bool
}

// everyKey stands in the deletions table for the keys that a truncate removed.
const everyKey = "'null'::jsonb"

func (d *Deletions) table() string {
	return d.Table + " AS deletion"
}

func (d *Deletions) own() string {
	return fmt.Sprint("deletion.microbatch = ", d.Microbatch)
}

// note returns the statement that remembers the rows of a query: a key, its origin, whether it is held, and its version.
func (d *Deletions) note(values, from string) string {
	return fmt.Sprintf(`INSERT INTO %s (microbatch, key, source_name, source_partition, source_offset, held, version) SELECT %d, %s%s
		ON CONFLICT (microbatch, key) DO UPDATE SET (id, source_name, source_partition, source_offset, held, version, deleted_at, last_error) =
		(excluded.id, excluded.source_name, excluded.source_partition, excluded.source_offset, excluded.held, coalesce(excluded.version, deletion.version), excluded.deleted_at, NULL)`,
		d.table(), d.Microbatch, values, from)
}

var originColumns = []stageColumn{{"vkconf_topic", textType}, {"vkconf_partition", integerType}, {"vkconf_offset", bigintType}}

const originValues = "vkconf_change.vkconf_topic, vkconf_change.vkconf_partition, vkconf_change.vkconf_offset"

func (s *stage) addOrigin(origin *Origin) {
	s.data = append(appendLength(s.data, len(origin.Run.Topic)), origin.Run.Topic...)
	s.addInteger(int(origin.Run.Partition))
	s.data = binary.BigEndian.AppendUint64(appendLength(s.data, 8), uint64(origin.Message.Offset))
}

// jsonKey is a key as the deletions table holds it, given SQL for each of its columns by its place.
func (l *Layout) jsonKey(valueAt func(place int) string) string {
	var members []string
	for place, name := range l.method.Key {
		value := valueAt(place)
		if l.keyJSON != nil {
			value = l.keyJSON.name + "(" + value + ")"
		}
		members = append(members, pg.Literal(name), value)
	}
	return "jsonb_build_object(" + commaList(members) + ")"
}

// jsonKeyOf is jsonKey for a relation with the changes' columns.
func (s *changeSet) jsonKeyOf(relation string) string {
	return s.w.jsonKey(func(place int) string { return fmt.Sprintf("%s.v%d", relation, s.key[place]) })
}

// newKeyJSON returns a to_jsonb that spells times by the load's rules, so that
// every session gives a key the same JSON.
func (l *Layout) newKeyJSON() *function {
	if l.method.Deletions == nil || !slices.ContainsFunc(l.table.Columns, func(c Column) bool {
		return slices.Contains(l.method.Key, c.Name) && printsBySettings(c.typ.Type)
	}) {
		return nil
	}
	definition := fmt.Sprintf(`(anyelement) RETURNS jsonb LANGUAGE sql STABLE
		SET timezone = %s SET datestyle = ISO SET intervalstyle = postgres AS 'SELECT pg_catalog.to_jsonb($1)'`, pg.Literal(l.rules.Zone.String()))
	return newFunction("json", definition)
}

func printsBySettings(t *column.Type) bool {
	return t.OID == pgtype.TimestamptzOID || t.OID == pgtype.IntervalOID || t.Element != nil || t.Bound != nil || t.Fields != nil
}

// asStored reads some columns of a deletion's JSON as the relation stored, so that they compare as the table's do.
func (s *changeSet) asStored(json string, columns []int) string {
	var definitions []string
	for _, i := range columns {
		c := s.columns[i].column
		definitions = append(definitions, pg.Name(c.Name)+" "+c.typ.bare+s.w.traits.of(c).Collation)
	}
	return fmt.Sprintf("jsonb_to_record(%s) AS stored (%s)", json, commaList(definitions))
}

// LookForRejects has deletions remembered from the start if the load has rejects already, or cannot tell.
func (l *Layout) LookForRejects(ctx context.Context, tx pgx.Tx, r *Rejects) error {
	if l.hasRejects || l.method.Deletions == nil || !l.method.Deletes {
		return nil
	}
	name := pg.Name(r.name.Schema, r.name.Name)
	err := tx.QueryRow(ctx, "SELECT NOT has_table_privilege($1::text, 'SELECT') OR row_security_active($1::text)", name).Scan(&l.hasRejects)
	if err != nil || l.hasRejects {
		return err
	}
	return tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+name+" WHERE statement_id = $1)", r.ID).Scan(&l.hasRejects)
}

// noteDeletions remembers the deletions that were applied, if there is a reject that could undo them.
func (s *changeSet) noteDeletions(ctx context.Context) error {
	w := s.w
	if w.method.Deletions == nil || s.notesEachDeletion() || !slices.ContainsFunc(s.changes, func(ch change) bool { return ch.deletes }) {
		return nil
	}
	if !w.hasRejects && !w.method.Deletions.All && len(s.result.refused) == 0 && !slices.ContainsFunc(s.chunk.Rows, func(r Row) bool { return r.Rejected() }) {
		return nil
	}
	notApplied := map[int]bool{}
	for _, row := range slices.Concat(s.result.skipped, s.result.outdated) {
		notApplied[row] = true
	}
	var last []change
	for _, h := range s.histories() {
		for _, ch := range slices.Backward(h.changes) {
			if ch.deletes && !notApplied[int(ch.row)] && s.result.refused[int(ch.row)] == nil {
				last = append(last, ch)
				break
			}
		}
	}
	return s.noteKeys(ctx, last)
}

func (s *changeSet) stageOrigins(changes []change) *changeStage {
	stage, fields := s.newStage("origins", s.key, originColumns...), s.newFields()
	for n, ch := range changes {
		stage.add(n, decodeFields(fields, ch.fields))
		stage.addOrigin(&s.chunk.Rows[ch.row].Origin)
	}
	return stage
}

func (s *changeSet) noteKeys(ctx context.Context, deletions []change) error {
	staged, err := s.stageOrigins(deletions).send(ctx)
	if err == nil {
		_, err = s.w.run(ctx, s.w.method.Deletions.note(s.jsonKeyOf("vkconf_change")+", "+originValues+", false, NULL", " FROM "+staged.sql), staged, nil)
	}
	return err
}
