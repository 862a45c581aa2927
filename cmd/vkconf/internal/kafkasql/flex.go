package kafkasql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
)

// expandFlexTable turns CREATE FLEX TABLE into a table with a __raw__ column.
func (r *rewrite) expandFlexTable() error {
	i := max(r.skip(0, "create", "flex"), r.skip(0, "create", "flexible"))
	if i == 0 {
		return nil
	}
	for _, word := range []string{"global", "local", "temp", "temporary", "unlogged"} {
		i = r.skip(i, word)
	}
	if !r.token(i).Is("table") {
		return r.errorAt(i, "expected TABLE")
	}
	open := r.skipName(r.skip(i+1, "if", "not", "exists"))
	end := r.skipParentheses(open)
	if end == open || len(r.edits) > 0 {
		return r.errorAt(open, "a flex table needs a list of columns, which may be empty: CREATE FLEX TABLE name ()")
	}
	r.replace(1, 2, "")
	const raw = "__raw__ jsonb NOT NULL"
	declared := r.tokens[open+1 : end-1]
	switch {
	case len(declared) == 0:
		r.replace(open+1, open+1, "__identity__ bigint GENERATED ALWAYS AS IDENTITY, "+raw)
	case !slices.ContainsFunc(declared, func(t sqlscan.Token) bool { return t.Kind != sqlscan.String && t.Value == "__raw__" }):
		r.replace(open+1, open+1, raw+",")
	}
	return nil
}

// flexMark is the comment on a keys table or view, without which it is not ours to replace.
const flexMark = "Made by compute_flextable_keys, which replaces it."

// flexTable is a table with a __raw__ column, with the SQL names of its keys table and view.
type flexTable struct {
	table, keys, view string
}

// computeFlexKeys fills a table's keys table, and perhaps rebuilds its view.
// It returns the function's result.
func (s *Session) computeFlexKeys(ctx context.Context, name string, buildView bool) (answer string, err error) {
	err = s.atomically(ctx, func(tx pgx.Tx) error {
		flex, err := findFlexTable(ctx, tx, name)
		if err != nil {
			return err
		}
		answer = "Please see " + flex.keys + " for updated keys"
		if err := flex.fillKeys(ctx, tx); err != nil || !buildView {
			return err
		}
		answer += "\nThe view " + flex.view + " is ready for querying"
		return flex.buildView(ctx, tx)
	})
	return answer, err
}

func findFlexTable(ctx context.Context, tx pgx.Tx, name string) (flex flexTable, err error) {
	table, err := loadspec.ParseTable(name)
	if err != nil {
		return flex, err
	}
	var isFlex, fits bool
	err = tx.QueryRow(ctx, `
		SELECT format('%s.%I', schema, relname), format('%s.%I', schema, relname || '_keys'), format('%s.%I', schema, relname || '_view'),
			EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '__raw__' AND atttypid = 'jsonb'::regtype),
			(relname || '_keys')::name::text = relname || '_keys'
		FROM pg_class c, CAST(relnamespace AS regnamespace) AS schema WHERE c.oid = $1::text::regclass`,
		pg.Name(table.Schema, table.Name)).Scan(&flex.table, &flex.keys, &flex.view, &isFlex, &fits)
	switch {
	case err != nil:
	case !isFlex:
		err = fmt.Errorf("%s is not a flex table: it has no column __raw__ of type jsonb", table)
	case !fits:
		err = fmt.Errorf("the name %s leaves no room for _keys and _view; shorten it", table)
	}
	return flex, err
}

func replaceGenerated(ctx context.Context, tx pgx.Tx, name, kind, sql string) error {
	var ours bool
	err := tx.QueryRow(ctx, `SELECT id IS NULL OR obj_description(id, 'pg_class') IS NOT DISTINCT FROM $2 FROM to_regclass($1) AS id`,
		name, flexMark).Scan(&ours)
	if err != nil {
		return err
	}
	if !ours {
		return fmt.Errorf("%s exists and was not made by compute_flextable_keys; rename or drop it", name)
	}
	_, err = tx.Exec(ctx, fmt.Sprintf("%s; COMMENT ON %s %s IS %s", sql, kind, name, pg.Literal(flexMark)))
	return err
}

// buildView makes a column of each key. Its name is in lower case, so that a
// query needs no quotes, unless two keys would then share it.
func (flex flexTable) buildView(ctx context.Context, tx pgx.Tx) error {
	rows, _ := tx.Query(ctx, `
		SELECT format('(__raw__ %s %L)::%s AS %I', CASE data_type_guess WHEN 'jsonb' THEN '#>' ELSE '#>>' END, key_path, data_type_guess,
			CASE WHEN row_number() OVER same_name > 1 THEN left(name, 50) || '_' || row_number() OVER (ORDER BY key_path) ELSE name END)
		FROM (
			SELECT *, coalesce(nullif(CASE WHEN count(*) OVER (PARTITION BY lower(key_name)) = 1 THEN lower(key_name) ELSE key_name END, ''), '_') AS name
			FROM `+flex.keys+`) AS named
		WINDOW same_name AS (PARTITION BY name::name ORDER BY frequency DESC, key_path)
		ORDER BY frequency DESC, key_name COLLATE "C", key_path`)
	columns, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	return replaceGenerated(ctx, tx, flex.view, "VIEW",
		fmt.Sprintf("DROP VIEW IF EXISTS %s; CREATE VIEW %[1]s AS SELECT %s FROM %s", flex.view, strings.Join(columns, ", "), flex.table))
}
