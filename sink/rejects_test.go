package sink_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestARejectKeepsItsKeyIfJSONBTakesIt(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	l, ctx := newLoad(t, db, "id"), t.Context()
	var rows []sink.Row
	for i, key := range []string{`{"id": "é"}`, "", `{"id": "\u0000"}`, "{\"id\": \"\xff\"}"} {
		origin := sink.Origin{Run: &record.Run{Topic: "topic"}, Message: &record.Message{Offset: int64(i)}, Ordinal: 1}
		rows = append(rows, sink.Row{Origin: origin, Refusal: &sink.Refusal{Reason: "no", Key: key}})
	}
	err := pg.Transact(ctx, db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		return l.layout.Writing(ctx, tx, sink.WriterOptions{}, func(w *sink.Writer) error { return w.Keep(ctx, l.rejects, rows, 1) })
	})
	if err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT row_key::text FROM rejects ORDER BY kafka_offset", `{"id": "é"}`, "NULL", "NULL", "NULL")
}
