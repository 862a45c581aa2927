package kafkasql

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// keyNaming is how a load's parser names nested keys. __raw__ has each record
// as it came, so this takes effect when the keys are computed.
type keyNaming struct {
	Separator    string `json:"key_separator"`
	Maps         bool   `json:"flatten_maps"`
	Arrays       bool   `json:"flatten_arrays"`
	Alphanumeric bool   `json:"suppress_nonalphanumeric_key_chars"`
}

var defaultNaming = keyNaming{Separator: ".", Maps: true}

// namingMark begins the comment on __raw__ in which a COPY leaves its naming.
const namingMark = "compute_flextable_keys names the keys by "

// readNaming reports whether the parser has any parameter for naming keys.
func readNaming(parser loadspec.Call) (n keyNaming, given bool) {
	p, objects := params.Read(parser), "flatten_maps"
	if strings.Contains(strings.ToLower(parser.Name), "avro") {
		objects = "flatten_records" // in JSON, its maps look the same
	}
	for _, name := range []string{"key_separator", objects, "flatten_arrays", "suppress_nonalphanumeric_key_chars"} {
		_, has := p.Lookup(name)
		given = given || has
	}
	return keyNaming{p.String("key_separator", "."), p.Bool(objects, true), p.Bool("flatten_arrays", false), p.Bool("suppress_nonalphanumeric_key_chars", false)}, given
}

// selectRawComment gives no row for a table $1 that has no __raw__.
const selectRawComment = `
	SELECT coalesce(col_description(c.oid, attnum), '') AS comment, pg_has_role(relowner, 'USAGE') AS owned
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = '__raw__' WHERE c.oid = $1::text::regclass`

func namingIn(comment string) (n keyNaming, found bool) {
	text, marked := strings.CutPrefix(comment, namingMark)
	if !marked || json.Unmarshal([]byte(text), &n) != nil {
		return defaultNaming, false
	}
	return n, true
}

// keepNaming notes a COPY's naming on its table, if that is a flex table.
func (s *Session) keepNaming(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec) error {
	naming, given := readNaming(spec.Parser)
	if !given {
		return nil
	}
	table := pg.Name(spec.Table.Schema, spec.Table.Name)
	var comment string
	var owned bool
	rows, _ := tx.Query(ctx, selectRawComment, table)
	tag, err := pgx.ForEachRow(rows, []any{&comment, &owned}, func() error { return nil })
	kept, ours := namingIn(comment)
	if err != nil || tag.RowsAffected() == 0 || kept == naming {
		return err
	}
	if !owned || comment != "" && !ours {
		s.notify("WARNING", "compute_flextable_keys will not name keys as this COPY does, which needs the table's owner, and no other comment on __raw__")
		return nil
	}
	text, err := json.Marshal(naming)
	if err == nil {
		_, err = tx.Exec(ctx, "COMMENT ON COLUMN "+table+".__raw__ IS "+pg.Literal(namingMark+string(text)))
	}
	return err
}

// naming is that of a microbatch that loads the table, or else of the last COPY that gave one.
func (flex flexTable) naming(ctx context.Context, tx pgx.Tx) (keyNaming, error) {
	parsers, err := schema.ParsersOf(ctx, tx, flex.Table)
	if err != nil {
		return defaultNaming, err
	}
	for _, parser := range parsers {
		if naming, given := readNaming(parser); given {
			return naming, nil
		}
	}
	var comment string
	err = tx.QueryRow(ctx, selectRawComment, flex.table).Scan(&comment, nil)
	naming, _ := namingIn(comment)
	return naming, err
}

// insertKeys fills the keys table %s from the flex table %s. A type comes only from the kinds of
// the JSON values: that today's strings all look like numbers or dates says nothing of tomorrow's.
const insertKeys = `
	INSERT INTO %s (key_name, frequency, data_type_guess, key_path)
	WITH RECURSIVE member (name, path, value, flattened) AS (
		SELECT '', '{}'::text[], __raw__, true FROM %s
		UNION ALL
		SELECT CASE WHEN path <> '{}' THEN name || $1 WHEN jsonb_typeof(member.value) = 'array' THEN 'ucol' ELSE '' END
				|| CASE WHEN $4 THEN regexp_replace(e.key, '[^[:alnum:]]', '_', 'g') ELSE e.key END,
			path || e.key, e.value, CASE jsonb_typeof(e.value) WHEN 'object' THEN $2 WHEN 'array' THEN $3 ELSE false END
		FROM member, LATERAL (%s) AS e WHERE flattened),
	key AS (
		SELECT name, path, count(*) FILTER (WHERE NOT flattened) AS frequency, array_remove(array_agg(DISTINCT jsonb_typeof(value)), 'null') AS kinds
		FROM member WHERE path <> '{}' GROUP BY name, path)
	SELECT name, frequency, CASE
		WHEN kinds && '{object,array}' THEN 'jsonb' WHEN kinds = '{number}' THEN 'numeric' WHEN kinds = '{boolean}' THEN 'boolean' ELSE 'text' END, path
	FROM key WHERE frequency > 0 ORDER BY frequency DESC, name COLLATE "C"`

// membersOf is a query for the keys and values of a JSON object, or the indexes and elements of an array.
func membersOf(value string) string {
	return strings.ReplaceAll(`
		SELECT * FROM jsonb_each(CASE jsonb_typeof(@) WHEN 'object' THEN @ END)
		UNION ALL
		SELECT (a.n - 1)::text, a.element FROM jsonb_array_elements(CASE jsonb_typeof(@) WHEN 'array' THEN @ END) WITH ORDINALITY AS a (element, n)`, "@", value)
}

// fillKeys makes or refills the keys table.
func (flex flexTable) fillKeys(ctx context.Context, tx pgx.Tx) (answer string, _ error) {
	n, err := flex.naming(ctx, tx)
	if err != nil {
		return "", err
	}
	err = replaceGenerated(ctx, tx, flex.keys, "TABLE", fmt.Sprintf(
		"CREATE TABLE IF NOT EXISTS %s (key_name text, frequency bigint, data_type_guess text, key_path text[]); DELETE FROM %[1]s", flex.keys))
	if err != nil {
		return "", err
	}
	var jit string // compiling a recursive query takes longer than it saves
	if err := tx.QueryRow(ctx, "SELECT current_setting('jit'), set_config('jit', 'off', true)").Scan(&jit, nil); err != nil {
		return "", err
	}
	_, err = tx.Exec(ctx, fmt.Sprintf(insertKeys, flex.keys, flex.table, membersOf("member.value")), n.Separator, n.Maps, n.Arrays, n.Alphanumeric)
	if err == nil {
		_, err = tx.Exec(ctx, "SET LOCAL jit = "+pg.Literal(jit))
	}
	return "Please see " + flex.keys + " for updated keys", err
}
