package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// change is an event of a source table. Its key and rows are JSON objects.
type change struct {
	// op is Debezium's: r for a row that the table starts with, and c, u or d.
	op       byte
	key, row string
	// partial is sent in place of row, unless it is empty.
	partial string
	// refused is true if the target must reject it.
	refused bool
}

// event is the change as Debezium's JSON, with no schema.
func (c change) event() []byte {
	image, row := "after", c.row
	if c.op == 'd' {
		image = "before"
	}
	if c.partial != "" {
		row = c.partial
	}
	return fmt.Appendf(nil, `{"op":"%c","%s":%s}`, c.op, image, row)
}

// workload is a table and its history.
type workload struct {
	name string
	// columns define the table, whose primary key is key. It has one more index, on index.
	columns, key, index string
	// history gives the first rows and then the changes, the same each time.
	history iter.Seq[change]
}

func (w workload) changes(yield func(change) bool) {
	for c := range w.history {
		if c.op != 'r' && !yield(c) {
			return
		}
	}
}

func (w workload) before() string { return w.name + "_before" }
func (w workload) after() string  { return w.name + "_after" }

// table is the workload's table, with more constraints if any are given.
func (w workload) table(constraints ...string) table {
	return table{
		columns: strings.Join(append([]string{w.columns, "PRIMARY KEY (" + w.key + ")"}, constraints...), ", "),
		indexes: []string{w.index}, before: "TABLE " + w.before(), after: "TABLE " + w.after(),
		define: func(ctx context.Context, b *bench) error { return b.storeStates(ctx, w) },
	}
}

func (w workload) count() (changes, refused int64) {
	for c := range w.changes {
		if changes++; c.refused {
			refused++
		}
	}
	return changes, refused
}

func (w workload) topic() topic {
	messages, _ := w.count()
	return topic{name: w.name, format: orders.Format{Parser: orders.JSON.Parser, ParserParameters: "envelope='debezium'"}, messages: messages, changes: w.changes}
}

// capturing is the way of vkconf for a workload.
func (b *bench) capturing(name string, w workload, constraints ...string) *way {
	_, refused := w.count()
	return b.byVkconf(name, w.topic(), w.table(constraints...), refused)
}

// storeStates makes the tables of a workload's first and last rows, unless they exist.
func (b *bench) storeStates(ctx context.Context, w workload) error {
	if b.stored[w.name] {
		return nil
	}
	b.stored[w.name] = true
	first, last := map[string]string{}, map[string]string{}
	for c := range w.history {
		switch {
		case c.refused:
		case c.op == 'r':
			first[c.key], last[c.key] = c.row, c.row
		case c.op == 'd':
			delete(last, c.key)
		default:
			last[c.key] = c.row
		}
	}
	return errors.Join(storeRows(ctx, b.conn, w, w.before(), maps.Values(first)), storeRows(ctx, b.conn, w, w.after(), maps.Values(last)))
}

// storeRows makes a table of JSON rows, in the order of their keys.
func storeRows(ctx context.Context, conn *pgx.Conn, w workload, name string, rows iter.Seq[string]) error {
	if err := stageJSON(ctx, conn, rows); err != nil {
		return err
	}
	return execOn(ctx, conn, fmt.Sprintf("CREATE TABLE %s (%s)", name, w.columns),
		fmt.Sprintf("INSERT INTO %s SELECT r.* FROM staged, json_populate_record(NULL::%[1]s, document) r ORDER BY %s", name, w.key), "DROP TABLE staged")
}

// stageJSON fills the temporary table staged. The documents have no tab or backslash, so they need no escaping.
func stageJSON(ctx context.Context, conn *pgx.Conn, documents iter.Seq[string]) error {
	if err := execOn(ctx, conn, "CREATE TEMPORARY TABLE staged (number serial, document json)"); err != nil {
		return err
	}
	var lines strings.Builder
	for document := range documents {
		lines.WriteString(document + "\n")
	}
	_, err := conn.PgConn().CopyFrom(ctx, strings.NewReader(lines.String()), "COPY staged (document) FROM STDIN")
	return err
}
