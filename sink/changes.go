package sink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// Conditions on a row of the named table.
var (
	isUpsert   = fmt.Sprintf("vkconf_op = %d", record.Insert)
	isDeletion = fmt.Sprintf("vkconf_op IN (%d, %d)", record.Delete, record.Supersede)
	isTruncate = fmt.Sprintf("vkconf_op = %d", record.Truncate)
)

// applyChanges returns one statement that applies the named rows that meet a
// condition, no key twice, and notes in the findings those that it did not apply.
//
// It updates and then inserts, because ON CONFLICT would refuse a partial update
// for the NOT NULL columns that it lacks. All parts share a snapshot, so a row
// that another session inserts meanwhile is an error and not a lost update.
func (l *Layout) applyChanges(c *Chunk, rows []int, condition string) string {
	table, matches := l.table.sqlName()+" AS stored", l.matches()
	// outdated is true of a change that the stored row wins over.
	outdated := fmt.Sprintf("EXISTS (SELECT FROM %s WHERE %s AND NOT (%s))", table, matches, l.applies())

	parts := []string{
		fmt.Sprintf("vkconf_chosen AS MATERIALIZED (SELECT *, %s AS vkconf_revived, %s AS vkconf_superseded FROM %s AS change WHERE %s)",
			l.revived(), l.superseded(), l.named.name, condition),
		"vkconf_change AS NOT MATERIALIZED (SELECT * FROM vkconf_chosen WHERE NOT vkconf_superseded)",
	}
	add := func(format string, args ...any) {
		parts = append(parts, fmt.Sprintf("vkconf_part%d AS (%s)", len(parts), fmt.Sprintf(format, args...)))
	}
	// Row-level security skips a row silently, so the parts that change one say which they reached.
	var missed []string
	change := func(op, statement string) {
		add("%s vkconf_change AS change WHERE %s AND %s AND (%s) RETURNING vkconf_row", statement, op, matches, l.applies())
		missed = append(missed, fmt.Sprintf("%s AND vkconf_row NOT IN (TABLE vkconf_part%d)", op, len(parts)-1))
	}
	if assignments := l.assignments(c); assignments != "" && (!l.method.KeepStored || l.holds()) {
		change(isUpsert, fmt.Sprintf("UPDATE %s SET %s FROM", table, assignments))
	}
	add("%s FROM vkconf_change AS change WHERE %s AND NOT EXISTS (SELECT FROM %s WHERE %s) ORDER BY vkconf_row",
		l.insertChanges(c), isUpsert, table, matches)

	deletes := c.assumeDeletes || slices.ContainsFunc(rows, func(row int) bool { return c.Rows[row].Op != record.Insert })
	truncates := len(c.withOp(rows, record.Truncate)) > 0
	if deletes && !l.holds() {
		change(isDeletion, "DELETE FROM "+table+" USING")
	}
	if truncates && !l.holds() {
		add("DELETE FROM %s WHERE EXISTS (SELECT FROM vkconf_change WHERE %s)", table, isTruncate)
	}
	if deletes && l.method.Deletions != nil {
		add("%s", l.noteDeletions(outdated, truncates))
	}
	if l.holds() {
		add("%s", l.unhold())
	}

	reported := "vkconf_superseded"
	if l.method.Version != "" || l.method.KeepStored {
		reported += " OR " + outdated
	}
	report := "SELECT ARRAY[vkconf_row], NULL FROM vkconf_chosen AS change WHERE " + reported
	if l.table.rowSecurity && len(missed) > 0 {
		report += fmt.Sprintf(" UNION ALL SELECT ARRAY[vkconf_row], 'denied' FROM vkconf_change AS change WHERE (%s) AND EXISTS (SELECT FROM %s WHERE %s AND (%s))",
			strings.Join(missed, " OR "), table, matches, l.applies())
	}
	return fmt.Sprintf("WITH %s\nINSERT INTO %s (numbers, code) %s", strings.Join(parts, ",\n"), findings.name, report)
}

// applies is true if a change wins over the stored row of its key.
func (l *Layout) applies() string {
	wins := "true"
	if version := pg.Name(l.method.Version); l.method.Version != "" && l.method.Replay {
		conditions := []string{fmt.Sprintf("coalesce(change.%[1]s > stored.%[1]s, %t)", version, l.method.Force)}
		for _, v := range l.namedValues() {
			if slices.Contains(l.method.VersionScope, v.name) && !l.method.Force {
				conditions = append(conditions, fmt.Sprintf("(change.%[1]s = stored.%[1]s) IS TRUE", pg.Name(v.name)))
			}
		}
		wins = strings.Join(conditions, " AND ")
	} else if l.method.Version != "" {
		// Among equals the later offset wins, and a deletion may have no version.
		wins = fmt.Sprintf("(change.%[1]s >= stored.%[1]s) IS NOT FALSE", version)
	}
	if l.method.KeepStored {
		wins = isDeletion + " AND " + wins
	}
	return "vkconf_revived OR " + wins
}

// isAbsent is true of a named row whose record had no key for a column.
func (l *Layout) isAbsent(column string) string {
	if slot := slices.IndexFunc(l.slots, func(s slot) bool { return s.column != nil && s.name == column }); slot >= 0 {
		return fmt.Sprintf("get_bit(vkconf_absent, %d) = 1", slot)
	}
	return "false"
}

// mayLack reports whether some of a chunk's rows have no key for a column.
func (l *Layout) mayLack(c *Chunk, column *Column) bool {
	slot := slices.IndexFunc(l.slots, func(s slot) bool { return s.column == column })
	return slot >= 0 && c.forms[slot]&someDefault != 0
}

func (l *Layout) insertChanges(c *Chunk) string {
	var columns, values []string
	for _, s := range l.stored(c) {
		value := "change." + pg.Name(s.column.Name)
		if l.mayLack(c, s.column) && s.column.defaultSQL != "" {
			value = fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", l.isAbsent(s.column.Name), s.column.defaultValue(), value)
		}
		columns, values = append(columns, pg.Name(s.column.Name)), append(values, value)
	}
	return l.insertInto(columns, values)
}

// assignments keep the stored value where a key is absent, unless the stored
// row has been deleted and is only being held.
func (l *Layout) assignments(c *Chunk) string {
	stored := l.stored(c)
	var assignments []string
	for i := range l.table.Columns {
		column := &l.table.Columns[i]
		name := pg.Name(column.Name)
		isFilled := slices.ContainsFunc(stored, func(s computed) bool { return s.column == column })
		if column.Generated || column.AlwaysIdentity || slices.Contains(l.method.Key, column.Name) || !isFilled && !l.holds() {
			continue
		}
		kept := "stored." + name
		if l.holds() {
			kept = fmt.Sprintf("CASE WHEN vkconf_revived THEN %s ELSE %s END", column.defaultValue(), kept)
		}
		value := "change." + name
		if !isFilled {
			value = kept
		} else if l.mayLack(c, column) {
			value = fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", l.isAbsent(column.Name), kept, value)
		}
		assignments = append(assignments, name+" = "+value)
	}
	return commaList(assignments)
}
