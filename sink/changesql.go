package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/sink/column"
)

// In the statements of a keyed write, the table is stored, and the changes are vkconf_change.

// changeStage stages some of the changes' columns, each as v<index>, and their marks.
type changeStage struct {
	*stage
	w     *Writer
	taken []int
	// marked are the marks that each column has in any row.
	marked, marks []byte
}

// newStage has the caller add a field for each extra column after each row.
func (s *changeSet) newStage(purpose string, taken []int, extra ...stageColumn) *changeStage {
	columns := []stageColumn{{"vkconf_marks", byteaType}}
	for _, i := range taken {
		columns = append(columns, stageColumn{fmt.Sprint("v", i), s.columns[i].column.typ})
	}
	return &changeStage{s.w.newStage(purpose, append(columns, extra...)...), s.w, taken, make([]byte, len(s.columns)), make([]byte, len(s.columns))}
}

func (s *changeSet) allColumns() []int {
	all := make([]int, len(s.columns))
	for i := range all {
		all[i] = i
	}
	return all
}

func (s *changeStage) add(number int, fields []field) {
	var marks []byte
	for _, i := range s.taken {
		if s.marks[i] = byte(fields[i].mark); s.marks[i] != 0 {
			s.marked[i], marks = s.marked[i]|s.marks[i], s.marks
		}
	}
	s.addRow(number)
	s.addValue(marks)
	for _, i := range s.taken {
		s.addValue(fields[i].value)
	}
}

func (s *changeStage) send(ctx context.Context) (relation, error) {
	staged, err := s.w.send(ctx, s.stage)
	if s.rows == 0 { // so that a rehearsal reads no part of the table
		staged.sql = "(SELECT * FROM " + staged.sql + " AS staged WHERE false)"
	}
	staged.sql += " AS vkconf_change"
	return staged, err
}

// hasMark is true of a change whose column has a mark.
func hasMark(column int, m mark) string {
	return fmt.Sprintf("get_byte(vkconf_change.vkconf_marks, %d) & %d <> 0", column, m)
}

// valueOr is a change's value for a column, or else other where that has a mark.
func (s *changeStage) valueOr(column int, m mark, other string) string {
	value := fmt.Sprint("vkconf_change.v", column)
	if mark(s.marked[column])&m == 0 {
		return value
	}
	return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", hasMark(column, m), other, value)
}

func (s *changeSet) value(column int) string { return fmt.Sprint("vkconf_change.v", column) }

func (s *changeSet) storedValue(column int) string {
	return "stored." + pg.Name(s.columns[column].column.Name)
}

func (s *changeSet) target() string { return s.w.storedRows() }

func (w *Writer) storedRows() string {
	if w.only {
		return "ONLY " + w.table.sqlName() + " AS stored"
	}
	return w.table.sqlName() + " AS stored"
}

// matches is true of a change and the stored row with its key.
func (s *changeSet) matches() string {
	return s.compareKeys(s.storedValue, s.value)
}

// compareKeys uses the operators of the key's index, which need not be in the search path.
func (s *changeSet) compareKeys(left, right func(column int) string) string {
	conditions := make([]string, len(s.key))
	for place, i := range s.key {
		conditions[place] = equality(left(i), s.keyIndex.equalsOf(s.columns[i].column), right(i), s.nullKeys[place])
	}
	return strings.Join(conditions, " AND ")
}

// joinOn is matches for a statement over some staged changes. It adds the range
// of their keys to the parameters, by which the server can leave out partitions.
func (s *changeSet) joinOn(staged *relation) string {
	condition := s.matches()
	if !s.w.table.hasChildren || len(s.changes) == 0 {
		return condition
	}
	fields := s.newFields()
	for place, i := range s.key {
		typ := s.columns[i].column.typ
		if s.nullKeys[place] || typ.Modifier >= 0 || !slices.Contains(signedTypes, typ.OID) {
			continue
		}
		var low, high []byte
		for n := range s.changes {
			value := decodeFields(fields[:i+1], s.changes[n].fields)[i].value
			if n == 0 || column.Signed(value) < column.Signed(low) {
				low = value
			}
			if n == 0 || column.Signed(value) > column.Signed(high) {
				high = value
			}
		}
		staged.params = append(staged.params, low, high)
		condition += fmt.Sprintf(" AND %s BETWEEN $%d::%s AND $%d::%[3]s", s.storedValue(i), len(staged.params)-1, typ.bare, len(staged.params))
	}
	return condition
}

// runJoin runs a statement that joins changes to the table by its key.
func (s *changeSet) runJoin(ctx context.Context, sql string, staged relation, each func(values [][]byte)) error {
	return s.w.byIndex(ctx, len(s.changes), !s.keyIndex.Collates, func() error {
		return s.w.afterTrial(ctx, func() error {
			_, err := s.w.run(ctx, sql, staged, each)
			return err
		})
	})
}

// signedTypes have a big-endian integer as their binary form.
var signedTypes = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID}

// isOlder is true of a change whose version is lower than the stored row's. Among equals the later one wins.
func (s *changeSet) isOlder() string {
	if !s.comparesVersions() {
		return "false"
	}
	conditions := []string{s.value(s.version) + " < " + s.storedValue(s.version)}
	for _, i := range s.versionScope() {
		conditions = append(conditions, s.value(i)+" = "+s.storedValue(i))
	}
	return "(" + strings.Join(conditions, " AND ") + ") IS TRUE"
}

func (s *changeSet) comparesVersions() bool { return s.version >= 0 && !s.w.ignoresVersion }

// versionScope are the columns that must be equal for versions to compare.
func (s *changeSet) versionScope() (scope []int) {
	for _, name := range s.w.versionScope {
		scope = append(scope, s.indexOf(name))
	}
	return scope
}

// isAssigned reports whether an update sets a column that a change fills.
func (l *Layout) isAssigned(c *Column) bool {
	return !c.Generated && !c.AlwaysIdentity && !slices.Contains(l.method.Key, c.Name)
}

// assignments is empty if an update has nothing to set.
func (s *changeSet) assignments(stage *changeStage) (assignments []string) {
	for i, c := range s.columns {
		if s.w.isAssigned(c.column) {
			assignments = append(assignments, pg.Name(c.column.Name)+" = "+stage.valueOr(i, keepsStored, s.storedValue(i)))
		}
	}
	return assignments
}

// insertion returns the start of an INSERT, and the values for it.
func (s *changeSet) insertion(stage *changeStage) (insert string, values []string) {
	var columns []string
	for i, c := range s.columns {
		value := s.value(i)
		if c.column.defaultSQL != "" {
			value = stage.valueOr(i, takesDefault, c.column.defaultValue())
		}
		columns, values = append(columns, pg.Name(c.column.Name)), append(values, value)
	}
	return s.w.insertInto(columns), values
}
