package sink

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

func (l *Layout) holds() bool {
	return l.method.Deletions != nil && l.method.Deletions.Hold
}

// ReleaseHeld carries out the held deletions with these ids. One that the server
// refuses stays held, with the reason, and is counted. No batch may run meanwhile.
func (w *Writer) ReleaseHeld(ctx context.Context, ids []int64) (refused int, err error) {
	defer func() { err = w.redact(ctx, err) }()
	if err := w.guard(ctx); err != nil {
		return 0, err
	}
	if err := w.checkHeld(ctx); err != nil {
		return 0, err
	}
	d := w.method.Deletions
	list := "ARRAY" + strings.ReplaceAll(fmt.Sprint(ids), " ", ",") + "::bigint[]"
	due := fmt.Sprintf("held AND %s AND id = ANY (%s)", d.own(), list)
	if err := w.exec(ctx, "UPDATE "+d.table()+" SET last_error = NULL WHERE last_error IS NOT NULL AND "+due); err != nil {
		return 0, err
	}
	keys, matches := w.heldKeys(list, due)
	release := func() error {
		statement := fmt.Sprintf("WITH vkconf_case AS MATERIALIZED (%s) DELETE FROM %s AS stored USING vkconf_case WHERE %s", keys, w.table.sqlName(), matches)
		if w.hypertable.isCompressed() {
			statement = "DO " + pg.Literal(fmt.Sprintf("DECLARE vkconf_case record; BEGIN FOR vkconf_case IN %s LOOP DELETE FROM %s AS stored WHERE %s; END LOOP; END",
				keys, w.table.sqlName(), matches))
		}
		if err := w.exec(ctx, statement); err != nil {
			return err
		}
		return w.exec(ctx, "UPDATE "+d.table()+" SET held = false WHERE last_error IS NULL AND "+due)
	}
	if err := w.atomically(ctx, release); rowError(err) == nil {
		return 0, err
	}

	refusals, err := w.probe(ctx, relation{sql: keys}, fmt.Sprintf("DELETE FROM %s AS stored WHERE %s", w.table.sqlName(), matches))
	if err != nil {
		return 0, err
	}
	batch := new(pgx.Batch)
	for i, refusal := range refusals {
		reason := refusalOf(refusal).Reason
		if d.Redact {
			reason = refusalOf(refusal).Redacted()
		}
		batch.Queue("UPDATE "+d.table()+" SET last_error = $2, deleted_at = now() WHERE held AND "+d.own()+" AND id = $1", ids[i], reason)
	}
	if err := w.tx.SendBatch(ctx, batch).Close(); err != nil {
		return 0, err
	}
	return len(refusals), w.atomically(ctx, release)
}

// heldKeys returns a query for the keys of the due deletions, and the condition that one of them, as vkconf_case, is a stored row's.
func (w *Writer) heldKeys(ids, due string) (query, matches string) {
	var definitions, conditions []string
	index := w.traits.indexOn(w.method.Key)
	for _, name := range w.method.Key {
		c := w.columnsByName[name]
		definitions = append(definitions, pg.Name(name)+" "+c.typ.Name)
		conditions = append(conditions, equality("stored."+pg.Name(name), index.equalsOf(c), "vkconf_case."+pg.Name(name), index.NullsCount && !w.traits.of(c).NotNull))
	}
	return fmt.Sprintf(`SELECT ARRAY[due.place::integer - 1] AS vkconf_rows, held_key.*
		FROM (SELECT key, place FROM unnest(%s) WITH ORDINALITY AS listed (id, place) JOIN %s USING (id) WHERE last_error IS NULL AND %s) AS due,
		     jsonb_to_record(due.key) AS held_key (%s)`, ids, w.method.Deletions.table(), due, commaList(definitions)), strings.Join(conditions, " AND ")
}

// checkHeld fails if deletions are held under another key than today's.
func (w *Writer) checkHeld(ctx context.Context) (err error) {
	foreign := !w.method.Keyed
	if d := w.method.Deletions; !foreign {
		err = w.tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+d.table()+" WHERE held AND "+d.own()+
			" AND NOT (key ?& $1::text[] AND key - $1::text[] = '{}'))", w.method.Key).Scan(&foreign)
	}
	if foreign {
		return errors.New("it holds deletions under a key that it no longer has; undo that change until they are carried out, or remove them from stream_deletions")
	}
	if err != nil {
		return err
	}
	return w.readTraits(ctx)
}
