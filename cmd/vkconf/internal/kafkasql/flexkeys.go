package kafkasql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/infer"
)

// flexValues counts the distinct values under each path in the table %s.
// Arrays, objects and long strings come empty, since only their kind matters.
const flexValues = `
	WITH RECURSIVE member (path, value) AS (
		SELECT '{}'::text[], __raw__ FROM %s
		UNION ALL
		SELECT path || inner_key, inner_value
		FROM member, jsonb_each(CASE WHEN jsonb_typeof(value) = 'object' THEN value END) AS e (inner_key, inner_value))
	SELECT path, kind, CASE WHEN kind = 'number' OR kind = 'string' AND length(value #>> '{}') <= 100 THEN value #>> '{}' ELSE '' END, count(*)
	FROM member, jsonb_typeof(value) AS kind
	WHERE path <> '{}'
	GROUP BY 1, 2, 3`

var jsonKinds = map[string]record.Kind{
	"null": record.Null, "boolean": record.Bool, "number": record.Number, "string": record.String, "array": record.Nested, "object": record.Nested,
}

// flexKey is a key of a flex table. Its name is its path, joined by dots.
type flexKey struct {
	infer.Field
	path []string
	// frequency leaves out the objects, whose own keys are listed instead.
	frequency int64
}

// A view would read a time with no offset in each session's zone, so that stays text.
var flexOptions = infer.Options{Rules: record.Rules{Zone: time.UTC, Database: record.Database{Zone: "each session's"}}}

func (flex flexTable) readKeys(ctx context.Context, tx pgx.Tx) (keys []*flexKey, err error) {
	byPath := map[string]*flexKey{}
	var path []string
	var kind, text string
	var count int64
	rows, _ := tx.Query(ctx, fmt.Sprintf(flexValues, flex.table))
	_, err = pgx.ForEachRow(rows, []any{&path, &kind, &text, &count}, func() error {
		id := strings.Join(path, "\x00")
		if byPath[id] == nil {
			byPath[id] = &flexKey{Field: infer.Field{Name: strings.Join(path, "."), Options: flexOptions}, path: slices.Clone(path)}
			keys = append(keys, byPath[id])
		}
		if byPath[id].Add(&record.Value{Kind: jsonKinds[kind], Bytes: []byte(text)}); kind != "object" {
			byPath[id].frequency += count
		}
		return nil
	})
	keys = slices.DeleteFunc(keys, func(k *flexKey) bool { return k.frequency == 0 })
	slices.SortFunc(keys, func(a, b *flexKey) int {
		return cmp.Or(cmp.Compare(b.frequency, a.frequency), cmp.Compare(a.Name, b.Name))
	})
	return keys, err
}

// fillKeys makes or refills the keys table.
func (flex flexTable) fillKeys(ctx context.Context, tx pgx.Tx) error {
	err := replaceGenerated(ctx, tx, flex.keys, "TABLE", fmt.Sprintf(
		"CREATE TABLE IF NOT EXISTS %s (key_name text, frequency bigint, data_type_guess text, key_path text[]); DELETE FROM %[1]s", flex.keys))
	if err != nil {
		return err
	}
	keys, err := flex.readKeys(ctx, tx)
	if err != nil {
		return err
	}
	batch := new(pgx.Batch)
	for _, k := range keys {
		t, err := flex.castable(ctx, tx, k)
		if err != nil {
			return err
		}
		batch.Queue("INSERT INTO "+flex.keys+" VALUES ($1, $2, $3, $4)", k.Name, k.frequency, t.String(), k.path)
	}
	return tx.SendBatch(ctx, batch).Close()
}

// castable returns the key's type, or text if the view's cast would fail. A load knows more spellings of a time than the server.
func (flex flexTable) castable(ctx context.Context, tx pgx.Tx, k *flexKey) (sqltype.Type, error) {
	t := k.Type()
	if t != sqltype.Date && t != sqltype.Timestamptz {
		return t, nil
	}
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf("SELECT count((__raw__ #>> $1)::%s) FROM %s", t, flex.table), k.path)
		return err
	})
	if pgerrcode.IsDataException(pg.Code(err)) {
		return sqltype.Text, nil
	}
	return t, err
}
