package ingest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink"
)

// rawColumn takes the whole record.
const rawColumn = "__raw__"

// design is a table to be created.
type design struct {
	columns []newColumn
	key     []string
	// partitionKey is empty unless the table is partitioned.
	partitionKey string
}

type newColumn struct {
	name, sqlType, comment string
}

func (d *design) find(name string) int {
	if i := slices.IndexFunc(d.columns, func(c newColumn) bool { return c.name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(d.columns, func(c newColumn) bool { return strings.EqualFold(c.name, name) })
}

// design gives each field a column, and the table a key if the load needs one.
func (g *guess) design(ctx context.Context) (d *design, err error) {
	d = &design{}
	if len(g.spec.Columns) == 0 {
		if d.addAll(g); g.manyTypes {
			d.addFilled(schemaColumn)
		}
		if g.format.Exploded() != "" && d.find(positionColumn.name) < 0 {
			d.columns = append(d.columns, positionColumn)
		}
	} else if err := d.addListed(g); err != nil {
		return nil, err
	}
	if err := g.checkEncoded(d); err != nil {
		return nil, err
	}
	if _, given := g.param("epoch_unit"); given {
		g.note("epoch_unit does not say which numbers are times, so they all stay numbers. Give those columns the type timestamptz in the output of --dry-run.")
	}
	write := g.spec.Write
	if write.Mode == loadspec.Append || write.Mode == "" && !g.format.Changes() {
		return d, nil
	}
	return d, d.addKey(ctx, g)
}

// checkEncoded refuses to choose a type for a field whose change events do not say what it holds.
func (g *guess) checkEncoded(d *design) error {
	if !slices.ContainsFunc(g.fields, func(f *field) bool { return len(f.values) > 0 && f.values[0].Untyped }) {
		return nil
	}
	var doubts []string
	for _, f := range g.fields {
		doubt := f.inferred(g.inference).Doubt()
		if len(f.values) == 0 && len(f.declared) == 0 {
			doubt = "is always null so far"
		}
		if doubt != "" && (len(g.spec.Columns) == 0 || d.find(f.name) >= 0) {
			doubts = append(doubts, fmt.Sprintf("%.64q %s", f.name, doubt))
		}
	}
	if len(doubts) == 0 {
		return nil
	}
	return fmt.Errorf("its change events have no schema, so the columns' types cannot be worked out: %s. "+
		"Create the table with the source's types and name it with --table, or set schemas.enable=true in the connector's converter",
		strings.Join(doubts[:min(len(doubts), maxListed)], "; "))
}

// fitsColumn reports whether a column of this name would be filled from the field of this name.
func fitsColumn(name string) bool {
	return new(sink.Table).CanAdd(name) && loader.FilledType(name) == "" && !strings.ContainsFunc(name, unicode.IsControl)
}

// addAll names the columns in lower case where it can, so that SQL needs no quotes for them.
func (d *design) addAll(g *guess) {
	spellings := map[string]int{}
	for _, f := range g.fields {
		spellings[strings.ToLower(f.name)]++
	}
	var unnameable []*field
	for _, f := range g.fields {
		lower, upper := strings.ToLower(f.name), strings.ToUpper(f.name)
		names := []string{lower, f.name, upper} // "XMIN" is no system column, and takes the key xmin
		if spellings[lower] > 1 {
			names = []string{f.name}
		}
		switch i := slices.IndexFunc(names, fitsColumn); {
		case g.traits().Verbatim:
			d.columns = append(d.columns, newColumn{"message", f.sqlType.String(), ""})
		case i >= 0 && strings.ToLower(names[i]) == lower:
			d.columns = append(d.columns, newColumn{names[i], f.sqlType.String(), f.why})
		default:
			unnameable = append(unnameable, f)
		}
	}
	if g.tooManyKeys {
		d.columns = append(d.columns, newColumn{rawColumn, "jsonb", "the whole record, since it has too many keys for a column each"})
	} else if len(unnameable) > 0 {
		d.columns = append(d.columns, newColumn{rawColumn, "jsonb", "the whole record, since some of its names cannot be column names"})
	}
	for _, f := range unnameable {
		if !strings.ContainsFunc(f.name, unicode.IsControl) {
			name := freeName(plainName("field_"+f.name), func(name string) bool { return d.find(name) >= 0 })
			d.columns = append(d.columns, newColumn{name, fmt.Sprintf("text GENERATED ALWAYS AS (%s ->> %s) STORED", rawColumn, pg.Literal(f.name)), ""})
		}
	}
}

// addListed makes the columns that --target-columns names.
func (d *design) addListed(g *guess) error {
	position := 0
	for _, c := range g.spec.Columns {
		if c.Expression != "" || c.FillerType != "" || c.Format != "" || len(c.Params) > 0 || len(c.From) > 0 {
			return errors.New("no types can be worked out for a --target-columns list of more than names; create the table first")
		}
		if filled := loader.FilledType(c.Name); filled != "" {
			d.columns = append(d.columns, newColumn{name: c.Name, sqlType: filled})
			continue
		}
		if g.format.Exploded() != "" && c.Name == positionColumn.name {
			d.columns = append(d.columns, positionColumn)
			continue
		}
		i := position
		if position++; !g.format.Positional() {
			i = slices.IndexFunc(g.fields, func(f *field) bool { return f.name == c.Name })
			if i < 0 {
				i = slices.IndexFunc(g.fields, func(f *field) bool { return strings.EqualFold(f.name, c.Name) })
			}
		}
		f := &field{sqlType: sqltype.Text, why: "no sampled record has it"}
		if i >= 0 && i < len(g.fields) {
			f = g.fields[i]
		}
		if g.format.Positional() && f.sqlType == sqltype.Bigint { // its name may show it to be a code
			f.name = c.Name
			f.sqlType = f.inferred(g.inference).Type()
		}
		d.columns = append(d.columns, newColumn{c.Name, f.sqlType.String(), f.why})
	}
	if g.format.Positional() && position != len(g.fields) {
		return fmt.Errorf("its records have %d fields, and --target-columns names %d", len(g.fields), position)
	}
	return nil
}

var timeOIDs = map[string]uint32{"date": pgtype.DateOID, "time": pgtype.TimeOID, "timestamp": pgtype.TimestampOID, "timestamptz": pgtype.TimestamptzOID}

// types returns the columns that fields fill, and the types of those that hold times.
func (d *design) types() (names []string, types map[string]uint32) {
	types = map[string]uint32{}
	for _, c := range d.columns {
		if c.inferred() {
			names, types[c.name] = append(names, c.name), timeOIDs[c.sqlType]
		}
	}
	return names, types
}

func (c newColumn) inferred() bool {
	return loader.FilledType(c.name) == "" && !strings.Contains(c.sqlType, " GENERATED ")
}

// madeFor finds the topic in the comment of a table that ingest made.
var madeFor = regexp.MustCompile(regexp.QuoteMeta(sink.TableMark) + ` Topic: (\S+)`)

// marks writes the comments by which a load knows that vkconf, and not the user, chose the columns and their types.
func (d *design) marks(table string, quoted map[string]string, topic string) string {
	comment := sink.TableMark + " Topic: " + topic
	literal := quote(comment)
	if strings.Contains(comment, `\`) {
		literal = pg.Literal(comment)
	}
	statements := []string{fmt.Sprintf("COMMENT ON TABLE %s IS %s", table, literal)}
	for _, c := range d.columns {
		if c.inferred() {
			statements = append(statements, sink.MarkColumn(table, quoted[c.name], c.sqlType))
		}
	}
	return strings.Join(statements, ";\n")
}

// sql writes CREATE TABLE. Quoted gives each name as SQL needs it.
func (d *design) sql(table string, quoted map[string]string) string {
	var lines, comments, key []string
	for _, c := range d.columns {
		lines, comments = append(lines, quoted[c.name]+" "+c.sqlType), append(comments, c.comment)
	}
	for _, name := range d.key {
		key = append(key, quoted[name])
	}
	if key != nil {
		lines, comments = append(lines, "PRIMARY KEY ("+strings.Join(key, ", ")+")"), append(comments, "")
	}
	for i := range lines {
		if i < len(lines)-1 {
			lines[i] += ","
		}
		if comments[i] != "" {
			lines[i] += " -- " + comments[i]
		}
	}
	sql := "CREATE TABLE " + table + " (\n    " + strings.Join(lines, "\n    ") + "\n)"
	if d.partitionKey != "" {
		sql += " PARTITION BY RANGE (" + quoted[d.partitionKey] + ")"
	}
	return sql
}
