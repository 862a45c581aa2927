package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/sink/infer"
)

// column is one of a target's, as the catalog has it.
type column struct {
	Name, Type string
	// MustBeGiven is true if it is NOT NULL and has no default.
	NotNull, MustBeGiven, Generated bool
}

const selectColumns = `
SELECT attname::text, format_type(atttypid, atttypmod), attnotnull, attnotnull AND NOT atthasdef AND attidentity = '', attgenerated <> ''
FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

// alteration works out how a table follows its source from one schema to the next.
// Events show only the result of a change, so it stops where two changes would give the same.
type alteration struct {
	*target
	columns []column
	isEmpty bool
	changes []change
}

func (t *target) alterations(ctx context.Context, tx pgx.Tx, fields []field) (_ []change, err error) {
	if len(fields) == 0 {
		return nil, nil
	}
	a := &alteration{target: t}
	rows, _ := tx.Query(ctx, selectColumns, sqlName(t.Target))
	if a.columns, err = pgx.CollectRows(rows, pgx.RowToStructByPos[column]); err != nil {
		return nil, err
	}
	if a.isEmpty, err = isEmpty(ctx, tx, t.Target); err != nil {
		return nil, err
	}
	if err := a.checkOrder(fields); err != nil {
		return nil, err
	}

	gone := slices.DeleteFunc(slices.Clone(t.Fields), func(old schema.MirrorField) bool {
		return slices.ContainsFunc(fields, func(f field) bool { return f.Name == old.Name })
	})
	for i := range fields {
		f := &fields[i]
		old, known := a.fieldNamed(f.Name)
		if !known {
			if old, known, err = a.findRenamed(fields, i, &gone); err != nil {
				return nil, err
			}
		}
		if known && a.find(f.Name) != nil {
			err = a.retype(old, f)
		} else {
			err = a.add(f, known)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, old := range gone {
		a.keep(old.Name)
	}
	return a.changes, nil
}

func (a *alteration) fieldNamed(name string) (schema.MirrorField, bool) {
	if i := slices.IndexFunc(a.Fields, func(f schema.MirrorField) bool { return f.Name == name }); i >= 0 {
		return a.Fields[i], true
	}
	return schema.MirrorField{}, false
}

// find matches a name as a load does.
func (a *alteration) find(name string) *column {
	i := slices.IndexFunc(a.columns, func(c column) bool { return c.Name == name })
	if i < 0 {
		i = slices.IndexFunc(a.columns, func(c column) bool {
			_, isAnothers := a.fieldNamed(c.Name)
			return strings.EqualFold(c.Name, name) && !isAnothers
		})
	}
	if i < 0 {
		return nil
	}
	return &a.columns[i]
}

func (a *alteration) statement(format string, args ...any) string {
	return "ALTER TABLE " + sqlName(a.Target) + " " + fmt.Sprintf(format, args...)
}

func (a *alteration) alter(action, format string, args ...any) {
	a.changes = append(a.changes, change{sql: a.statement("%s", action), did: fmt.Sprintf(format, args...) + " of table " + a.Target.String()})
}

func cannotFollow(format string, args ...any) error {
	return fault.SchemaChanged.Wrap(fmt.Errorf(format, args...))
}

// checkOrder finds a column that has moved, which in PostgreSQL means that another has taken its name. It is content once the table's has moved too.
func (a *alteration) checkOrder(fields []field) error {
	var before *column
	last := -1
	for _, f := range fields {
		place, stored := slices.IndexFunc(a.Fields, func(old schema.MirrorField) bool { return old.Name == f.Name }), a.find(f.Name)
		if place < 0 || stored == nil || a.isEmpty || a.stream.state.NotTransactional == otherConnector {
			continue
		}
		if place < last && slices.Index(a.columns, *stored) < slices.Index(a.columns, *before) {
			return cannotFollow("the source has replaced column %s by another of that name; run %s, and then rename or add the column that the source did",
				f.Name, a.statement("DROP %s", pg.Name(stored.Name)))
		}
		before, last = stored, place
	}
	return nil
}

// findRenamed returns the field that a new one was called before, if any, and takes it from those that are gone.
// PostgreSQL adds a column at the end, so one that has an old column after it is itself old.
func (a *alteration) findRenamed(fields []field, i int, gone *[]schema.MirrorField) (old schema.MirrorField, found bool, _ error) {
	place := func(f field) int {
		return slices.IndexFunc(a.Fields, func(old schema.MirrorField) bool { return old.Name == f.Name })
	}
	// The gap is the fields between the nearest that have kept their names: from and to in the old schema, first and last in the new.
	from, to, first, last := 0, len(a.Fields), i, i
	for first > 0 && place(fields[first-1]) < 0 {
		first--
	}
	for last+1 < len(fields) && place(fields[last+1]) < 0 {
		last++
	}
	if first > 0 {
		from = place(fields[first-1]) + 1
	}
	if last+1 < len(fields) {
		to = max(from, place(fields[last+1]))
	}
	candidates := slices.DeleteFunc(slices.Clone(a.Fields[from:to]), func(old schema.MirrorField) bool { return !slices.Contains(*gone, old) })
	name, isLast := fields[i].Name, last+1 == len(fields)
	isSure := !isLast && len(candidates) == last-i+1 && a.stream.state.NotTransactional != otherConnector
	if len(candidates) == 0 {
		return old, false, nil
	}

	old = candidates[0]
	stored, renamed := a.find(old.Name), a.find(name)
	switch rename := fmt.Sprintf("RENAME %s TO %s", pg.Name(old.Name), pg.Name(name)); {
	case stored == nil: // a person has renamed or dropped it
		if renamed == nil {
			return old, false, nil
		}
	case renamed != nil && isSure && !a.isEmpty:
		return old, false, cannotFollow("the source has renamed column %s to %s, and the table has both; run: %s; %s",
			old.Name, name, a.statement("DROP %s", pg.Name(name)), a.statement("%s", rename))
	case renamed != nil, a.isEmpty && !isSure:
		return old, false, nil
	case !isSure:
		return old, false, cannotFollow("the source has lost column %s and gained %s; if that was a rename, run: %s; if not, run: %s",
			old.Name, name, a.statement("%s", rename), a.statement("ADD %s %s", pg.Name(name), fields[i].Type))
	default:
		a.alter(fmt.Sprintf("RENAME %s TO %s", pg.Name(stored.Name), pg.Name(name)), "renamed column %s to %s", stored.Name, name)
		stored.Name = name
	}
	a.changes = append(a.changes, change{sql: sink.RenameInHistory(a.Target, old.Name, name)})
	*gone = slices.DeleteFunc(*gone, func(f schema.MirrorField) bool { return f == old })
	return old, true, nil
}

// add gives the stored rows the value that the source gave its own, for which it sends no events.
func (a *alteration) add(f *field, wasLoaded bool) error {
	name := pg.Name(f.Name)
	wasDropped := slices.Contains(a.Dropped, f.Name)
	a.Dropped = slices.DeleteFunc(slices.Clone(a.Dropped), func(dropped string) bool { return dropped == f.Name })
	switch stored := a.find(f.Name); {
	case stored != nil && wasDropped && !a.isEmpty:
		return cannotFollow("the source has dropped column %s and added it again, so its stored values are stale; run: %s", f.Name, a.statement("DROP %s", name))
	case stored != nil:
		return nil
	case wasLoaded:
		return cannotFollow("its column %s is gone; add it with %s, and take a snapshot of the table to fill it", f.Name, a.statement("ADD %s %s", name, f.Type))
	}

	action := fmt.Sprintf("ADD %s %s", name, f.Type)
	switch hasDefault := f.fallback.Kind != record.Absent && f.fallback.Kind != record.Null; {
	case a.isEmpty || len(a.Fields) == 0: // a snapshot fills it
	case hasDefault && isComputed(f), !hasDefault && f.Required:
		return cannotFollow("the source has added column %s, and does not say which values it gave its rows; run %s, and take an incremental snapshot of the table",
			f.Name, a.statement("%s", action))
	case hasDefault:
		a.alter(action+" DEFAULT "+literal(f)+"; "+a.statement("ALTER %s DROP DEFAULT", name), "added column %s %s", f.Name, f.Type)
		if added := &a.changes[len(a.changes)-1]; slices.Contains([]string{"", "0", "false", "{}"}, string(f.fallback.AppendText(nil))) {
			added.level = slog.LevelWarn
			added.did += "; its stored rows got an empty default, which Debezium also gives for a function: if the source's is one, take an incremental snapshot"
		}
		return nil
	}
	a.alter(action, "added column %s %s", f.Name, f.Type)
	return nil
}

// isComputed is true of what Debezium gives as the default where the source's is a function, such as now().
func isComputed(f *field) bool {
	text := string(f.fallback.AppendText(nil))
	switch f.typ.Unsized() {
	case sqltype.Date, sqltype.Timestamp, sqltype.Timestamptz:
		return strings.HasPrefix(text, "1970-01-01")
	case sqltype.Time, sqltype.Timetz:
		return strings.HasPrefix(text, "00:00:00")
	case sqltype.UUID:
		return strings.Trim(text, "0-") == ""
	default:
		return false
	}
}

func literal(f *field) string {
	if f.fallback.Kind == record.Bytes {
		return pg.Literal(fmt.Sprintf(`\x%x`, f.fallback.Bytes))
	}
	return pg.Literal(string(f.fallback.AppendText(nil)))
}

// retype widens a column with its source. A column of another type than its source's is someone's choice, and only grows.
func (a *alteration) retype(old schema.MirrorField, f *field) error {
	stored := a.find(f.Name)
	name, current, before := pg.Name(stored.Name), sqltype.Parse(stored.Type), sqltype.Parse(old.Type)
	if old.Required && !f.Required && stored.NotNull && !slices.Contains(a.Key, f.Name) {
		a.alter("ALTER "+name+" DROP NOT NULL", "allowed NULL in column %s", stored.Name)
	}
	if old.Type == f.Type {
		return nil
	}
	_, beforeScale, _ := before.Size()
	_, scale, limited := f.typ.Size()
	wider, widens := infer.Widen(current, f.typ)
	switch keepsValues := wider.Known() && (scale >= beforeScale || !limited && f.typ.Unsized() == before.Unsized()); {
	case current == before && !keepsValues:
		return cannotFollow("the source has changed column %s from %s to %s, which may have changed its values; make the same change, as with: %s",
			f.Name, old.Type, f.Type, a.statement("ALTER %s TYPE %s USING %[1]s::%[2]s", name, f.Type))
	case widens:
		a.alter(fmt.Sprintf("ALTER %s TYPE %s", name, wider), "widened column %s to %s", stored.Name, wider)
	}
	return nil
}

// keep leaves a column that the source has dropped, since the connector may merely have been told to exclude it.
func (a *alteration) keep(name string) {
	stored := a.find(name)
	if stored == nil || stored.Generated {
		return
	}
	a.Dropped = append(slices.Clone(a.Dropped), name)
	kept := change{level: slog.LevelWarn, did: fmt.Sprintf("column %s of table %s is no longer in the events, as when it is dropped or generated; "+
		"it keeps its old values, so drop it when nothing reads it", stored.Name, a.Target)}
	if stored.MustBeGiven {
		kept.sql = a.statement("ALTER %s DROP NOT NULL", pg.Name(stored.Name))
	}
	a.changes = append(a.changes, kept)
}
