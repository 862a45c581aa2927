package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
)

// Replay has a stream apply what the mirror has applied already to scratch tables, and store nothing else.
// Its ranges end at the mirror's offsets. One serves a series of streams, each of which goes on from the last.
type Replay struct {
	// Tables are by the source's name. The events of any other are passed over.
	Tables map[string]*Scratch
	// Unordered applies each table's events without regard to their transactions, some of which Kafka no longer has whole.
	Unordered bool

	state schema.Mirror
}

// Scratch is an empty table with the columns that a table of the copy has today.
type Scratch struct {
	Table   loadspec.Table
	Columns []string
	// Altered is set if the source's columns have changed in a way that a person may have followed by hand.
	Altered bool
}

func (r *Replay) remember(s *Stream) {
	r.state = schema.Mirror{MirrorState: s.state}
	for _, t := range s.targets {
		r.state.Tables = append(r.state.Tables, t.MirrorTable)
	}
}

// isBeyond is true of a lane whose head the mirror that is being replayed has not come to.
func (s *sequencer) isBeyond(l *lane) bool {
	return s.Replay != nil && !l.isCopy && s.position(l) >= l.end
}

// follow stands in for [target.alterations]. The table has all of its later columns from the start,
// so it only gains those that have since been dropped or renamed, and has new ones filled.
func (s *Scratch) follow(ctx context.Context, tx pgx.Tx, before []schema.MirrorField, fields []field) (changes []change, _ error) {
	rows, _ := tx.Query(ctx, selectColumns, sqlName(s.Table))
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	run := func(format string, args ...any) {
		changes = append(changes, change{sql: fmt.Sprintf(format, append([]any{sqlName(s.Table)}, args...)...)})
	}
	renamed := slices.DeleteFunc(slices.Clone(before), func(old schema.MirrorField) bool {
		return slices.ContainsFunc(fields, func(f field) bool { return f.Name == old.Name }) ||
			slices.ContainsFunc(s.Columns, func(name string) bool { return strings.EqualFold(name, old.Name) })
	})
	last := -1
	for _, f := range fields {
		stored := (&alteration{target: new(target), columns: columns}).find(f.Name)
		if stored == nil {
			stored = &column{Name: f.Name, Type: f.Type}
			run("ALTER TABLE %s ADD %s %s", pg.Name(f.Name), f.Type)
		}
		switch place := slices.IndexFunc(before, func(old schema.MirrorField) bool { return old.Name == f.Name }); {
		case len(before) == 0 || stored.Generated:
		case place >= 0:
			s.Altered, last = s.Altered || before[place].Type != f.Type || place < last, place
		case len(renamed) > 0:
			run("UPDATE %s SET %s = %s::text::%s", pg.Name(stored.Name), pg.Name(renamed[0].Name), stored.Type)
			s.Altered, renamed = true, renamed[1:]
		case f.fallback.Kind == record.Absent || f.fallback.Kind == record.Null:
			s.Altered = s.Altered || f.Required
		case isComputed(&f):
			s.Altered = true
		default:
			run("UPDATE %s SET %s = %s", pg.Name(stored.Name), literal(&f))
		}
	}
	return changes, err
}
