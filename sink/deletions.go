package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/sink/column"
)

// everyKey stands in the deletions table for the keys that a truncate removed.
const everyKey = "'null'::jsonb"

func (l *Layout) holds() bool {
	return l.method.Deletions != nil && l.method.Deletions.Hold
}

func (d *Deletions) table() string {
	return d.Table + " AS deletion"
}

func (d *Deletions) own() string {
	return fmt.Sprint("deletion.microbatch = ", d.Microbatch)
}

// jsonKey is a relation's key as the deletions table holds it.
func (l *Layout) jsonKey(relation string) string {
	var members []string
	for _, name := range l.method.Key {
		value := relation + "." + pg.Name(name)
		if l.keyJSON != nil {
			value = l.keyJSON.name + "(" + value + ")"
		}
		members = append(members, pg.Literal(name), value)
	}
	return "jsonb_build_object(" + commaList(members) + ")"
}

// newKeyJSON returns a to_jsonb that spells times by the load's rules, so that
// every session gives a key the same JSON.
func (l *Layout) newKeyJSON() *function {
	if l.method.Deletions == nil || !slices.ContainsFunc(l.table.Columns, func(c Column) bool {
		return slices.Contains(l.method.Key, c.Name) && printsBySettings(c.typ.Type)
	}) {
		return nil
	}
	definition := fmt.Sprintf(`(anyelement) RETURNS jsonb LANGUAGE sql STABLE
		SET timezone = %s SET datestyle = ISO SET intervalstyle = postgres AS 'SELECT pg_catalog.to_jsonb($1)'`, pg.Literal(l.rules.Zone.String()))
	return &function{temporaryName("json", definition), definition}
}

func printsBySettings(t *column.Type) bool {
	return t.OID == pgtype.TimestamptzOID || t.OID == pgtype.IntervalOID || t.Element != nil || t.Bound != nil || t.Fields != nil
}

// revived is true of a change whose stored row has been deleted, and is being held.
func (l *Layout) revived() string {
	if !l.holds() {
		return "false"
	}
	d := l.method.Deletions
	return fmt.Sprintf("(SELECT held FROM %s WHERE %s AND deletion.key = %s) IS TRUE", d.table(), d.own(), l.storedKey())
}

// storedKey is a change's key as the table spells it, or NULL if it has no such
// row. Keys that are equal there, as in citext, need not be so in JSON.
func (l *Layout) storedKey() string {
	return fmt.Sprintf("(SELECT %s FROM %s AS stored WHERE %s)", l.jsonKey("stored"), l.table.sqlName(), l.matches())
}

// superseded is true of a replayed change that a deletion may have come after.
// Offsets of different partitions say nothing about that.
func (l *Layout) superseded() string {
	d := l.method.Deletions
	if !l.method.Replay || d == nil {
		return "false"
	}
	return fmt.Sprintf(`%s OR EXISTS (SELECT FROM %s WHERE %s AND deletion.key IN (%s, %s)
		AND NOT ((deletion.source_name, deletion.source_partition) = (vkconf_topic, vkconf_partition) AND deletion.source_offset < vkconf_offset))`,
		isTruncate, d.table(), d.own(), l.jsonKey("change"), everyKey)
}

// noteDeletions returns the statement that remembers the keys deleted.
func (l *Layout) noteDeletions(outdated string, truncates bool) string {
	d := l.method.Deletions
	source := func(key, held, from, condition string) string {
		return fmt.Sprintf("SELECT %d, %s, vkconf_topic, vkconf_partition, vkconf_offset, %s FROM vkconf_change AS change%s WHERE %s",
			d.Microbatch, key, held, from, condition)
	}
	key, held := l.jsonKey("change"), "false"
	if d.Hold {
		key, held = fmt.Sprintf("coalesce(%s, %s)", l.storedKey(), key), l.storedKey()+" IS NOT NULL"
	}
	sources := []string{source(key, held, "", isDeletion+" AND NOT "+outdated)}
	if truncates {
		sources = append(sources, source(everyKey, "false", "", isTruncate))
	}
	if truncates && d.Hold {
		sources = append(sources, source(l.jsonKey("stored"), "true", ", "+l.table.sqlName()+" AS stored", isTruncate))
	}
	return fmt.Sprintf(`INSERT INTO %s (microbatch, key, source_name, source_partition, source_offset, held) %s
		ON CONFLICT (microbatch, key) DO UPDATE SET (id, source_name, source_partition, source_offset, held, deleted_at, last_error) =
			(excluded.id, excluded.source_name, excluded.source_partition, excluded.source_offset, excluded.held, excluded.deleted_at, NULL)`,
		d.table(), strings.Join(sources, " UNION ALL "))
}

// unhold returns the statement that cancels the held deletion of a key that has come back.
func (l *Layout) unhold() string {
	d := l.method.Deletions
	return fmt.Sprintf("UPDATE %s SET held = false, last_error = NULL FROM vkconf_change AS change WHERE %s AND vkconf_revived AND %s AND deletion.key = %s",
		d.table(), isUpsert, d.own(), l.storedKey())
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
	list := "ARRAY" + strings.ReplaceAll(fmt.Sprint(ids), " ", ",") + "::bigint[]"
	release := func() error {
		_, err := w.execOne(ctx, w.release("deletion.id = ANY ("+list+") AND last_error IS NULL"))
		return err
	}
	d := w.method.Deletions
	if _, err := w.tx.Exec(ctx, "UPDATE "+d.table()+" SET last_error = NULL WHERE last_error IS NOT NULL AND "+d.own()+" AND id = ANY ($1)", ids); err != nil {
		return 0, err
	}
	if err := w.atomically(ctx, release); rowError(err) == nil {
		return 0, err
	}

	if err := w.empty(ctx, findings); err != nil {
		return 0, err
	}
	refusals, err := w.probe(ctx, "SELECT ARRAY[place::integer - 1] AS numbers, id FROM unnest("+list+") WITH ORDINALITY AS listed (id, place)",
		w.release("deletion.id = vkconf_case.id"))
	if err != nil {
		return 0, err
	}
	batch := new(pgx.Batch)
	for i, refusal := range refusals {
		batch.Queue("UPDATE "+d.table()+" SET last_error = $2, deleted_at = now() WHERE held AND "+d.own()+" AND id = $1", ids[i], refusalOf(refusal).Reason)
	}
	if err := w.tx.SendBatch(ctx, batch).Close(); err != nil {
		return 0, err
	}
	return len(refusals), w.atomically(ctx, release)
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
	return err
}

func (l *Layout) release(condition string) string {
	var definitions []string
	for _, v := range l.namedValues() {
		if slices.Contains(l.method.Key, v.name) {
			definitions = append(definitions, pg.Name(v.name)+" "+v.typ.Name)
		}
	}
	d := l.method.Deletions
	return fmt.Sprintf(`WITH vkconf_released AS (UPDATE %s SET held = false, last_error = NULL WHERE held AND %s AND %s RETURNING key AS vkconf_key)
		DELETE FROM %s AS stored USING vkconf_released, jsonb_to_record(vkconf_key) AS change (%s) WHERE %s`,
		d.table(), d.own(), condition, l.table.sqlName(), commaList(definitions), l.matches())
}
