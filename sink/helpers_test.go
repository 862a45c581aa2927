package sink_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// load writes into the tables t and rejects.
type load struct {
	t       *testing.T
	conn    *pgx.Conn
	layout  *sink.Layout
	rejects *sink.Rejects
}

func newLoad(t *testing.T, db *sandboxtest.Database, columns ...string) *load {
	t.Helper()
	var items []loadspec.Column
	for _, name := range columns {
		items = append(items, loadspec.Column{Name: name})
	}
	return newLoadBy(t, db.Conn, sink.Method{}, items)
}

func newLoadBy(t *testing.T, conn *pgx.Conn, method sink.Method, items []loadspec.Column) *load {
	t.Helper()
	l, ctx := &load{t: t, conn: conn}, t.Context()
	err := pg.Transact(ctx, conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		table, err := sink.Describe(ctx, tx, loadspec.Table{Name: "t"})
		if err != nil {
			return err
		}
		if l.layout, err = sink.NewLayout(ctx, tx, table, items, record.Rules{}, method); err != nil {
			return err
		}
		l.rejects, err = sink.OpenRejects(ctx, tx, loadspec.Table{Name: "rejects"}, "")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// write commits one batch. The fields of a row are separated by |, and an empty one is NULL. -K deletes the key K.
func (l *load) write(rows ...string) error {
	ctx, chunk := l.t.Context(), l.layout.NewChunk()
	for i, row := range rows {
		var values []record.Value
		for field := range strings.SplitSeq(row, "|") {
			value := record.Value{Kind: record.Text, Bytes: []byte(field)}
			if field == "" {
				value.Kind = record.Null
			}
			values = append(values, value)
		}
		origin := sink.Origin{Run: &record.Run{Topic: "topic"}, Message: &record.Message{Offset: int64(i)}, Ordinal: 1, Raw: []byte(row)}
		if key, deletes := strings.CutPrefix(row, "-"); deletes {
			origin.Op, values = record.Delete, []record.Value{{Kind: record.Text, Bytes: []byte(key)}, {}, {}}
		}
		l.layout.Append(chunk, &origin, values)
	}
	return pg.Transact(ctx, l.conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		return l.layout.Writing(ctx, tx, sink.WriterOptions{}, func(w *sink.Writer) error {
			if _, err := w.Write(ctx, chunk, 0, len(rows)); err != nil {
				return err
			}
			for _, row := range chunk.Rows {
				if row.Rejected() {
					return w.Keep(ctx, l.rejects, chunk.Rows, 1)
				}
			}
			return nil
		})
	})
}

func (l *load) mustWrite(rows ...string) {
	l.t.Helper()
	if err := l.write(rows...); err != nil {
		l.t.Fatal(err)
	}
}

func beforeInsert(body string) string {
	return "; CREATE FUNCTION on_insert() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN " + body + `; END $$;
		CREATE TRIGGER on_insert BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION on_insert()`
}
