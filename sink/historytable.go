package sink

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// A history table has each version of each row of a keyed target, with the source's time range in which it held.
const (
	historySuffix = "_history"
	validColumn   = "valid_at"
)

// SetTime says when the source committed the rows that were added since the last call, in microseconds since 1970.
func (c *Chunk) SetTime(micros int64) {
	for len(c.times) < len(c.Rows) {
		c.times = append(c.times, micros)
	}
}

// timeOf is 0 in a load that keeps no history.
func (c *Chunk) timeOf(row int) int64 {
	if row < len(c.times) {
		return c.times[row]
	}
	return 0
}

// HistoryOf names a table's history table.
func HistoryOf(t loadspec.Table) loadspec.Table {
	return loadspec.Table{Schema: t.Schema, Name: t.Name + historySuffix}
}

// RenameInHistory returns a statement that renames a column of a table's history, if that has it and lacks the new name.
func RenameInHistory(t loadspec.Table, from, to string) string {
	return "DO " + pg.Literal(fmt.Sprintf("BEGIN ALTER TABLE IF EXISTS %s RENAME %s TO %s; EXCEPTION WHEN undefined_column OR duplicate_column THEN NULL; END",
		pg.Name(t.Schema, HistoryOf(t).Name), pg.Name(from), pg.Name(to)))
}

func timeLiteral(micros int64) string {
	return pg.Literal(time.UnixMicro(micros).UTC().Format(time.RFC3339Nano)) + "::timestamptz"
}

func (l *Layout) historyTable() string {
	return pg.Name(l.table.schema, l.table.name.Name+historySuffix)
}

func (l *Layout) loadedColumns() (names []string) {
	for _, c := range l.stored(&Chunk{forms: make([]fieldForms, len(l.slots))}) {
		names = append(names, c.column.Name)
	}
	return names
}

// selectHistoryColumns gives the loaded columns, each with its type in the target and in the history table.
const selectHistoryColumns = `
SELECT own.attname, format_type(own.atttypid, own.atttypmod)
       || CASE WHEN own.attcollation IN (0, 100) THEN '' ELSE ' COLLATE ' || own.attcollation::regcollation::text END,
       kept.attname IS NOT NULL, (own.atttypid, own.atttypmod) = (kept.atttypid, kept.atttypmod) IS TRUE
FROM pg_catalog.pg_attribute own
LEFT JOIN pg_catalog.pg_attribute kept ON kept.attrelid = to_regclass($2) AND kept.attname = own.attname
WHERE own.attrelid = $1::oid AND own.attname = ANY ($3::text[]) ORDER BY own.attnum`

const selectHistoryState = `
SELECT to_regclass($1) IS NOT NULL,
       EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE (attrelid, attname, atttypid) = (to_regclass($1), $2, 'tstzrange'::regtype))`

type historyColumn struct {
	Name, Type       string
	Exists, SameType bool
}

// prepareHistory creates the history table, or gives it the target's present columns.
func (l *Layout) prepareHistory(ctx context.Context, tx pgx.Tx) error {
	table := l.historyTable()
	if len(l.table.name.Name+historySuffix) > maxNameBytes || l.columnsByName[validColumn] != nil {
		return fmt.Errorf("table %s cannot have a history, since its name has over %d bytes or it has a column %s", l.table.name, maxNameBytes-len(historySuffix), validColumn)
	}
	var exists, isHistory bool
	if err := tx.QueryRow(ctx, selectHistoryState, table, validColumn).Scan(&exists, &isHistory); err != nil {
		return err
	}
	if exists && !isHistory {
		return fmt.Errorf("table %s is needed for the history of %s, and has no column %s of type tstzrange; rename it", table, l.table.name, validColumn)
	}
	rows, _ := tx.Query(ctx, selectHistoryColumns, l.table.oid, table, l.loadedColumns())
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[historyColumn])
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(columns, func(c historyColumn) bool { return !c.Exists && slices.Contains(l.method.Key, c.Name) }); exists && i >= 0 {
		return fmt.Errorf("history table %s lacks the key's column %s; rename or add it there", table, columns[i].Name)
	}
	statements := l.alterHistory(columns)
	if !exists {
		statements = l.createHistory(columns)
	}
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return fmt.Errorf("history table %s: %w", table, err)
		}
	}
	return nil
}

func (l *Layout) createHistory(columns []historyColumn) []string {
	var definitions, names, key []string
	for _, c := range columns {
		definitions, names = append(definitions, pg.Name(c.Name)+" "+c.Type), append(names, pg.Name(c.Name))
	}
	for _, name := range l.method.Key {
		key = append(key, pg.Name(name))
	}
	table, since := l.historyTable(), "now()"
	if l.method.HistorySince != 0 {
		since = timeLiteral(l.method.HistorySince)
	}
	return []string{
		fmt.Sprintf("CREATE TABLE %s (%s, %s tstzrange NOT NULL)", table, commaList(definitions), validColumn),
		fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL", table),
		fmt.Sprintf("INSERT INTO %s SELECT %s, tstzrange(%s, NULL) FROM %s", table, commaList(names), since, l.table.sqlName()),
		fmt.Sprintf("CREATE INDEX ON %s (%s, upper(%s))", table, commaList(key), validColumn),
	}
}

// alterHistory fills a new column of the current versions from the target.
func (l *Layout) alterHistory(columns []historyColumn) (statements []string) {
	var matches []string
	for _, name := range l.method.Key {
		matches = append(matches, fmt.Sprintf("kept.%[1]s = stored.%[1]s", pg.Name(name)))
	}
	table := l.historyTable()
	for _, c := range columns {
		switch name := pg.Name(c.Name); {
		case !c.Exists:
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD %s %s", table, name, c.Type),
				fmt.Sprintf("UPDATE %s AS kept SET %s = stored.%[2]s FROM %s AS stored WHERE %s AND upper(%s) IS NULL AND num_nonnulls(stored.%[2]s) = 1",
					table, name, l.table.sqlName(), strings.Join(matches, " AND "), validColumn))
		case !c.SameType:
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ALTER %s TYPE %s", table, name, c.Type))
		}
	}
	return statements
}

// closeHistory ends the current version of every row.
func (w *Writer) closeHistory(ctx context.Context, micros int64) error {
	if !w.method.History {
		return nil
	}
	at := timeLiteral(micros)
	return w.exec(ctx, fmt.Sprintf(`WITH never_held AS (DELETE FROM %[1]s WHERE upper(%[2]s) IS NULL AND lower(%[2]s) >= %[3]s)
UPDATE %[1]s SET %[2]s = tstzrange(lower(%[2]s), %[3]s) WHERE upper(%[2]s) IS NULL AND lower(%[2]s) < %[3]s`, w.historyTable(), validColumn, at))
}

// writeApplied is writeHistory for the changes that were neither refused nor skipped.
func (s *changeSet) writeApplied(ctx context.Context) error {
	if !s.w.method.History {
		return nil
	}
	left := map[int32]bool{}
	for _, row := range slices.Concat(s.result.skipped, s.result.outdated) {
		left[int32(row)] = true
	}
	for row := range s.result.refused {
		if left[int32(row)] = true; s.chunk.EndsMidRecord(row) {
			left[int32(row-1)] = true
		}
	}
	s.grouped, s.changes = nil, slices.DeleteFunc(s.changes, func(ch change) bool { return left[ch.row] })
	return s.writeHistory(ctx, s.histories())
}

// writeHistory ends the current version of each key, and adds those that its changes make. A value that a
// change lacks comes from the version before. No version begins before the last, and none is kept that held for no time.
func (s *changeSet) writeHistory(ctx context.Context, histories []history) error {
	if !s.w.method.History || len(histories) == 0 {
		return nil
	}
	stage := s.stageVersions(histories)
	staged, err := stage.send(ctx)
	if err != nil {
		return err
	}
	var names, values []string
	for i, c := range s.columns {
		name := pg.Name(c.column.Name)
		names, values = append(names, name), append(values, stage.valueOr(i, keepsStored, "ended."+name))
	}
	// A column that no change has keeps its value.
	for _, column := range s.w.loadedColumns() {
		if name := pg.Name(column); !slices.Contains(names, name) {
			names, values = append(names, name), append(values, "ended."+name)
		}
	}
	sql := fmt.Sprintf(`WITH ended AS (
    DELETE FROM %[1]s AS stored USING %[2]s WHERE vkconf_first AND %[3]s AND upper(stored.%[4]s) IS NULL
    RETURNING vkconf_row AS vkconf_key, greatest(lower(stored.%[4]s), vkconf_from) AS vkconf_end, stored.*)
INSERT INTO %[1]s (%[5]s, %[4]s)
SELECT %[5]s, tstzrange(lower(%[4]s), vkconf_end) FROM ended WHERE lower(%[4]s) < vkconf_end
UNION ALL
SELECT %[6]s, tstzrange(greatest(vkconf_from, vkconf_end), vkconf_until)
FROM %[2]s LEFT JOIN ended ON vkconf_key = vkconf_row
WHERE NOT vkconf_deletes AND (vkconf_until > greatest(vkconf_from, vkconf_end)) IS NOT FALSE`,
		s.w.historyTable(), staged.sql, s.matches(), validColumn, commaList(names), commaList(values))
	_, err = s.w.run(ctx, sql, staged, nil)
	return err
}

// stageVersions numbers each row by the key whose current version it follows.
func (s *changeSet) stageVersions(histories []history) *changeStage {
	stage := s.newStage("versions", s.allColumns(), stageColumn{"vkconf_first", boolType}, stageColumn{"vkconf_deletes", boolType},
		stageColumn{"vkconf_from", timestampType}, stageColumn{"vkconf_until", timestampType})
	version, changed := s.newFields(), s.newFields()
	for n, h := range histories {
		if h.followsLast {
			n--
		}
		var from int64
		for i, ch := range h.changes {
			for column, f := range decodeFields(changed, ch.fields) {
				if i > 0 && h.changes[i-1].deletes {
					f.mark = 0
				}
				if i == 0 || f.mark&keepsStored == 0 {
					version[column] = f
				}
			}
			from = max(from, s.chunk.timeOf(int(ch.row)))
			stage.add(n, version)
			stage.addBool(i == 0)
			stage.addBool(ch.deletes)
			stage.addValue(timestampOf(from))
			if i+1 == len(h.changes) {
				stage.addValue(nil)
			} else {
				stage.addValue(timestampOf(max(from, s.chunk.timeOf(int(h.changes[i+1].row)))))
			}
		}
	}
	return stage
}

func timestampOf(micros int64) []byte {
	const epoch = 946684800_000000 // 2000-01-01
	return binary.BigEndian.AppendUint64(nil, uint64(micros-epoch))
}
