package admin

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// listing is the query behind --read. Vertica's keys come first, in Vertica's order.
type listing struct {
	columns, from, order string
}

const afterColumn = `(SELECT string_agg(a.microbatch, ',' ORDER BY a.microbatch) FROM stream_microbatch_order o
        JOIN stream_microbatches a ON a.id = o.after WHERE o.microbatch = m.id) AS after`

// withOptions adds to a listing's columns those options of some tables that it lacks.
func withOptions(columns string, tables ...schema.Table) string {
	listed := strings.Fields(strings.ReplaceAll(columns, ",", " "))
	for _, o := range pipeline.Options() {
		column := "m." + o.Column
		if o.InLoadSpec {
			column = "l." + o.Column
		}
		switch {
		case !slices.Contains(tables, o.Table()) || slices.Contains(listed, column):
		case o.Flag == "after":
			columns += ",\n       " + afterColumn
		case o.Column != "":
			columns += ", " + column
		}
	}
	return columns
}

// A filter turns a flag's text into a condition. Values are quoted literals,
// not parameters, so that --dump prints exactly the query that --read runs.
type filter func(text string) (condition string, err error)

// likeAny matches any of a list of patterns, or a name that holds a comma itself.
func likeAny(column, operator string) filter {
	return func(text string) (string, error) {
		conditions := []string{like(column, operator, text)}
		if patterns := flagvalue.Split(text); len(patterns) > 1 {
			for _, pattern := range patterns {
				conditions = append(conditions, like(column, operator, pattern))
			}
		}
		return "(" + strings.Join(conditions, " OR ") + ")", nil
	}
}

func like(column, operator, pattern string) string {
	if name, err := loadspec.ParseName(pattern); err == nil && strings.HasPrefix(pattern, `"`) {
		return column + " = " + pg.Literal(name)
	}
	return column + " " + operator + " " + pg.Literal(pattern)
}

func anyCase(column string) filter { return likeAny(column, "ILIKE") }

// likeText is for SQL text, in which commas and backslashes stand for themselves.
func likeText(column string) filter {
	return func(text string) (string, error) {
		return fmt.Sprintf("coalesce(%s, '') LIKE %s ESCAPE ''", column, pg.Literal(text)), nil
	}
}

func compared(column, operator string, each flagvalue.Parser) filter {
	return func(text string) (string, error) {
		value, err := each(text)
		return column + " " + operator + " " + pg.Literal(value), err
	}
}

func among(column string, each flagvalue.Parser) filter {
	return func(text string) (string, error) {
		list, err := flagvalue.ListOf(each)(text)
		return column + " = ANY (" + pg.Literal("{"+list+"}") + ")", err
	}
}

var configTable = regexp.MustCompile(`\bstream_\w+`)

// selection returns an object's filtered query, without its order.
func (a *Admin) selection(o *Object, values map[string]string) (string, error) {
	qualify := func(table string) string { return pg.Name(string(a.Schema), table) }
	query, joint := configTable.ReplaceAllStringFunc("SELECT "+o.listing.columns+"\nFROM "+o.listing.from, qualify), "\nWHERE "
	for _, f := range o.Fields {
		if text, given := values[f.Flag]; given && f.filter != nil {
			condition, err := f.filter(text)
			if err != nil {
				return "", output.Usagef("--%s: %w", f.Flag, err)
			}
			query, joint = query+joint+condition, "\n  AND "
		}
	}
	return query, nil
}

func (a *Admin) read(ctx context.Context, o *Object, values map[string]string, dump bool) error {
	selection := a.selection
	if _, given := values["last"]; given {
		selection = a.newest
	}
	query, err := selection(o, values)
	if err != nil {
		return err
	}
	query += "\nORDER BY " + o.listing.order
	if dump {
		_, err := fmt.Fprintln(a.Out, query+";")
		return err
	}
	return a.transact(ctx, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, query, pgx.QueryExecModeExec)
		defer rows.Close()
		return printRows(a.Out, rows)
	})
}

var mayHoldSecrets = []string{"parser", "parser_parameters", "uds_kv_parameters"}

// printRows writes a JSON object on a line for each row, in Vertica's layout.
func printRows(to io.Writer, rows pgx.Rows) error {
	var columns []output.Column
	for _, field := range rows.FieldDescriptions() {
		columns = append(columns, output.Column{Name: field.Name, TypeOID: field.DataTypeOID})
	}
	out := bufio.NewWriter(to)
	printer := output.Style{Format: output.JSON, SpacedJSON: true}.NewPrinter(out, columns)
	for rows.Next() {
		values := slices.Clone(rows.RawValues())
		for i, value := range values {
			if value != nil && slices.Contains(mayHoldSecrets, columns[i].Name) {
				values[i] = []byte(sqlscan.WithoutSecrets(string(value)))
			}
		}
		printer.Row(values)
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return out.Flush()
}
