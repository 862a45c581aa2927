package admin

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// listing is the query behind --read. Vertica's keys come first, in Vertica's order.
type listing struct {
	columns, from, order string
}

// A filter turns a flag's text into a condition. Values are quoted literals,
// not parameters, so that --dump prints the very query that --read runs.
type filter func(text string) (condition string, err error)

// likeAny matches any of a list of patterns, or a name that holds a comma itself.
func likeAny(column, operator string) filter {
	return func(text string) (string, error) {
		conditions := []string{like(column, operator, text)}
		if patterns := items(text); len(patterns) > 1 {
			for _, pattern := range patterns {
				conditions = append(conditions, like(column, operator, pattern))
			}
		}
		return "(" + strings.Join(conditions, " OR ") + ")", nil
	}
}

func like(column, operator, pattern string) string {
	if name, err := sqlName(pattern); err == nil && strings.HasPrefix(pattern, `"`) {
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

func compared(column, operator string, each form) filter {
	return func(text string) (string, error) {
		value, err := each(text)
		return column + " " + operator + " " + pg.Literal(value), err
	}
}

func among(column string, each form) filter {
	return func(text string) (string, error) {
		list, err := listOf(each)(text)
		return column + " = ANY (" + pg.Literal("{"+list+"}") + ")", err
	}
}

var configTable = regexp.MustCompile(`\bstream_\w+`)

// selection returns an object's filtered query, without its order.
func (a *Admin) selection(o *Object, values map[string]string) (string, error) {
	from := configTable.ReplaceAllStringFunc(o.listing.from, func(table string) string { return pg.Name(string(a.Schema), table) })
	query, joint := "SELECT "+o.listing.columns+"\nFROM "+from, "\nWHERE "
	for _, f := range o.Fields {
		if text, given := values[f.Flag]; given && f.filter != nil {
			condition, err := f.filter(text)
			if err != nil {
				return "", Usagef("--%s: %w", f.Flag, err)
			}
			query, joint = query+joint+condition, "\n  AND "
		}
	}
	return query, nil
}

func (a *Admin) read(ctx context.Context, o *Object, values map[string]string, dump bool) error {
	query, err := a.selection(o, values)
	if err != nil {
		return err
	}
	if text, given := values["last"]; given {
		if query, err = newest(query, text, values); err != nil {
			return err
		}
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
	out := bufio.NewWriter(to)
	for rows.Next() {
		members := make([]string, len(rows.RawValues()))
		for i, value := range rows.RawValues() {
			column := rows.FieldDescriptions()[i]
			if value != nil && slices.Contains(mayHoldSecrets, column.Name) {
				value = []byte(sqlscan.WithoutSecrets(string(value)))
			}
			members[i] = jsonString(column.Name) + ":" + jsonValue(column.DataTypeOID, value)
		}
		if _, err := fmt.Fprintf(out, "{%s}\n", strings.Join(members, ", ")); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return out.Flush()
}

func jsonValue(oid uint32, text []byte) string {
	switch {
	case text == nil:
		return "null"
	case oid == pgtype.BoolOID:
		return fmt.Sprint(string(text) == "t")
	case oid == pgtype.Int4OID || oid == pgtype.Int8OID:
		return string(text)
	}
	return jsonString(string(text))
}

func jsonString(text string) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be encoded
	return strings.TrimSuffix(out.String(), "\n")
}
