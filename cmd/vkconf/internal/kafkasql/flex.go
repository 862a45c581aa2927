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

// flexWord returns where FLEX is in a CREATE FLEX TABLE, or 0.
func (r *rewrite) flexWord() int {
	i := r.skipPersistence(1)
	if r.token(0).Is("create") && (r.token(i).Is("flex") || r.token(i).Is("flexible")) {
		return i
	}
	return 0
}

func (r *rewrite) skipPersistence(i int) int {
	for _, word := range []string{"global", "local", "temp", "temporary", "unlogged"} {
		i = r.skip(i, word)
	}
	return i
}

// expandFlexTable turns CREATE FLEX TABLE into a table with a __raw__ column.
func (s *Session) expandFlexTable(ctx context.Context, r *rewrite) error {
	flex := r.flexWord()
	i := r.skipPersistence(flex + 1)
	if !r.token(i).Is("table") {
		return r.errorAt(i, "expected TABLE")
	}
	open := r.skipName(r.skip(i+1, "if", "not", "exists"))
	end := r.skipParentheses(open)
	if end == open {
		return r.errorAt(open, "a flex table needs a list of columns, which may be empty: CREATE FLEX TABLE name ()")
	}
	r.replace(flex, flex+1, "")
	const raw = "__raw__ jsonb NOT NULL"
	switch own := slices.IndexFunc(r.tokens, func(t sqlscan.Token) bool { return t.Kind != sqlscan.String && t.Value == "__raw__" }); {
	case end == open+2:
		r.replace(open+1, open+1, "__identity__ bigint GENERATED ALWAYS AS IDENTITY, "+raw)
	case own < 0 || r.token(own+1).Kind != sqlscan.Word: // it may stand in a generated column's expression
		r.replace(open+1, open+1, raw+",")
	case r.skip(own+1, "long", "varbinary") > own+1:
		r.replace(own+1, r.skipParentheses(own+3), "jsonb")
	}
	storage := r.storageClauses(end)
	if storage > 0 {
		r.replace(storage, len(r.tokens), "")
	}
	if r.describing {
		return nil
	}
	if storage > 0 {
		s.notify("NOTICE", "the clauses for sorting, segmenting and partitioning are Vertica's, and are left out")
	}
	return s.createMapFunctions(ctx)
}

// storageClauses returns where Vertica's clauses about projections begin, after a table's columns, or 0.
func (r *rewrite) storageClauses(i int) int {
	for ; i < len(r.tokens); i = max(i+1, r.skipParentheses(i)) {
		ownPartitions := slices.ContainsFunc([]string{"range", "list", "hash"}, r.token(i+2).Is)
		if slices.ContainsFunc([]string{"order", "segmented", "unsegmented", "ksafe"}, r.token(i).Is) || r.token(i).Is("partition") && !ownPartitions {
			return i
		}
	}
	return 0
}

// flexMark is the comment on a keys table or view, without which it is not ours to replace.
const flexMark = "Made by compute_flextable_keys, which replaces it."

// hasRaw is true of a row c of pg_class that is a flex table.
const hasRaw = `EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '__raw__' AND atttypid = 'jsonb'::regtype)`

// flexTable is a table with a __raw__ column, with the SQL names of itself, its keys table and its view.
type flexTable struct {
	loadspec.Table
	id                uint32
	table, keys, view string
}

func findFlexTable(ctx context.Context, tx pgx.Tx, name string) (flex flexTable, err error) {
	table, err := loadspec.ParseTable(name)
	if err != nil {
		return flex, err
	}
	var isFlex, fits bool
	err = tx.QueryRow(ctx, `
		SELECT c.oid, nspname, relname, format('%I.%I', nspname, relname), format('%I.%I', nspname, relname || '_keys'), format('%I.%I', nspname, relname || '_view'),
			`+hasRaw+`, (relname || '_keys')::name::text = relname || '_keys'
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::text::regclass`,
		pg.Name(table.Schema, table.Name)).Scan(&flex.id, &flex.Schema, &flex.Name, &flex.table, &flex.keys, &flex.view, &isFlex, &fits)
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

// namedRelations is a FROM clause for the relations that [rewrite.names] gives as $1 and $2. It refuses no name, as a cast to regclass would.
const namedRelations = `
	FROM unnest($1::text[], $2::text[]) AS named (schema, name)
	JOIN pg_class c ON c.relname = named.name::name JOIN pg_namespace n ON n.oid = c.relnamespace
		AND CASE named.schema WHEN '' THEN pg_table_is_visible(c.oid) ELSE n.nspname = named.schema::name END`

// names returns each name in the statement, with the one that qualifies it or "".
func (r *rewrite) names() (schemas, names []string) {
	seen := map[[2]string]bool{}
	for i, token := range r.tokens {
		name := [2]string{"", token.Value}
		if r.token(i - 1).Is(".") {
			name[0] = r.token(i - 2).Value
		}
		if isName(token) && !r.token(i+1).Is(".") && !seen[name] {
			schemas, names, seen[name] = append(schemas, name[0]), append(names, name[1]), true
		}
	}
	return schemas, names
}

func isName(token sqlscan.Token) bool {
	return token.Kind == sqlscan.Word || token.Kind == sqlscan.Name
}

// adaptToFlex is for a statement that looks like plain SQL, so that only the catalog tells whether it is about a flex table.
func (s *Session) adaptToFlex(ctx context.Context, r *rewrite) error {
	if conn := s.conn.PgConn(); r.tag != "" || conn.TxStatus() == 'E' || conn.ParameterStatus("client_encoding") != "UTF8" {
		return nil
	}
	if isDropTable(r.tokens) {
		return s.dropFlexTable(ctx, r)
	}
	for i := range r.tokens {
		if r.flexWord() == 0 && r.mapCallAt(i) > 0 {
			if err := s.createMapFunctions(ctx); err != nil {
				return err
			}
			break
		}
	}
	return s.expandKeys(ctx, r)
}

func isDropTable(tokens []sqlscan.Token) bool {
	return len(tokens) > 3 && tokens[0].Is("drop") && tokens[1].Is("table")
}

// dropFlexTable drops a flex table's view and keys table with it, as Vertica does. It leaves other tables to the server.
func (s *Session) dropFlexTable(ctx context.Context, r *rewrite) error {
	schemas, names := r.names()
	var drops []string
	// A keys table that the statement names itself must still be there for it.
	err := s.conn.QueryRow(ctx, `
		WITH dropped AS (SELECT c.oid, relname, relnamespace, `+hasRaw+` AS is_flex `+namedRelations+` OFFSET 0)
		SELECT ARRAY(
			SELECT format('DROP %s %s', CASE g.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, g.oid::regclass)
			FROM dropped JOIN pg_class g ON g.relnamespace = dropped.relnamespace AND g.relname IN ((dropped.relname || '_keys')::name, (dropped.relname || '_view')::name)
			WHERE is_flex AND obj_description(g.oid, 'pg_class') = $3 AND g.oid NOT IN (SELECT oid FROM dropped) AND pg_has_role(g.relowner, 'USAGE'))`,
		schemas[2:], names[2:], flexMark).Scan(&drops)
	if err != nil || len(drops) == 0 {
		return err
	}
	end := "; "
	if r.token(len(r.tokens) - 2).Is("cascade") {
		end = " CASCADE; "
	}
	r.tag = "DROP TABLE"
	return s.atomically(ctx, func(pgx.Tx) error {
		_, err := s.ask(ctx, strings.Join(drops, end)+end+r.Text)
		return err
	})
}
