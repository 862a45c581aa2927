package kafkasql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// In Vertica, any key of a flex table is a column, in any letter case. Only the server knows
// which names in a statement are columns, so it is asked to parse the statement, and each
// name that it cannot find is replaced. A statement that it accepts is never changed.

// flexRelation is a flex table or view that a statement names.
type flexRelation struct {
	Name    string
	IsTable bool
	Columns []string
	// Keys is its keys table, or empty.
	Keys string
}

// tableQuery returns the token at which the statement's query begins, or -1 if it has none that reads a table.
func (r *rewrite) tableQuery() int {
	switch first := r.token(0); {
	case !first.Is("update") && !slices.ContainsFunc(r.tokens, func(t sqlscan.Token) bool { return t.Is("from") }):
	case slices.ContainsFunc([]string{"select", "with", "insert", "update", "delete", "explain", "declare", "("}, first.Is):
		return 0
	case first.Is("create"): // the server does not look into a view's query until it runs
		for i := 0; i < len(r.tokens); i = max(i+1, r.skipParentheses(i)) {
			if r.token(i).Is("as") && slices.ContainsFunc([]string{"select", "with", "("}, r.token(i+1).Is) {
				return i + 1
			}
		}
	}
	return -1
}

// expandKeys replaces the names that are keys of a flex table, and not its columns.
func (s *Session) expandKeys(ctx context.Context, r *rewrite) error {
	start := r.tableQuery()
	if start < 0 {
		return nil
	}
	schemas, names := r.names()
	rows, _ := s.conn.Query(ctx, `
		SELECT c.oid::regclass::text, c.relkind <> 'v', ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
			coalesce((SELECT k.oid::regclass::text FROM pg_class k WHERE k.relkind = 'r' AND k.relnamespace = c.relnamespace AND k.relname = (c.relname || '_keys')::name
				AND obj_description(k.oid, 'pg_class') = $3 AND has_table_privilege(k.oid, 'SELECT')), '')
		`+namedRelations+`
		WHERE c.relkind IN ('r', 'p') AND `+hasRaw+` OR c.relkind = 'v' AND obj_description(c.oid, 'pg_class') = $3`, schemas, names, flexMark)
	relations, err := pgx.CollectRows(rows, pgx.RowToStructByPos[flexRelation])
	if err != nil || len(relations) == 0 {
		return err
	}
	return s.atomically(ctx, func(tx pgx.Tx) error {
		for before := r.edits; ; {
			code, i, err := r.parse(ctx, tx, start)
			// The last replacement was wrong if no flex table is in scope there, or no expression may stand there.
			if code == pgerrcode.SyntaxError || code == pgerrcode.UndefinedColumn && r.isReplaced(i) {
				r.edits = before
				return nil
			}
			if code != pgerrcode.UndefinedColumn {
				return err // running it will tell of any other mistake
			}
			before = slices.Clone(r.edits)
			if replaced, err := r.replaceKey(ctx, tx, i, relations); err != nil || !replaced {
				return err
			}
		}
	})
}

// parse returns the SQLSTATE with which the server refuses the query, if it does, and the token at fault.
func (r *rewrite) parse(ctx context.Context, tx pgx.Tx, start int) (code string, token int, _ error) {
	probe := *r
	if start > 0 {
		probe.edits = slices.Clone(r.edits)
		probe.replace(0, start, "")
	}
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		_, err := tx.Conn().PgConn().Prepare(ctx, "", probe.sql(), nil)
		return err
	})
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || pgerrcode.IsOperatorIntervention(refusal.Code) || refusal.Code == pgerrcode.LockNotAvailable {
		return "", 0, err
	}
	offset := probe.originalOffset(probe.offsetOf(refusal.Position))
	return refusal.Code, slices.IndexFunc(r.tokens, func(t sqlscan.Token) bool { return t.Start == offset }), nil
}

// replaceKey replaces the column reference that begins at a token. It leaves a
// key that no row has, so that a misspelt name is an error and not a NULL.
func (r *rewrite) replaceKey(ctx context.Context, tx pgx.Tx, from int, relations []flexRelation) (replaced bool, _ error) {
	to := r.skipName(from)
	if to == from {
		return false, nil
	}
	name := r.token(to - 1)
	qualifier := r.Text[r.token(from).Start:name.Start]
	for _, relation := range relations {
		if i := slices.IndexFunc(relation.Columns, func(c string) bool { return strings.EqualFold(c, name.Value) }); i >= 0 && relation.Columns[i] != name.Value {
			r.replace(from, to, qualifier+pg.Name(relation.Columns[i]))
			return true, nil
		}
	}
	key := pg.Literal(name.Value) + "::text"
	has, value, err := keyExpressions(ctx, tx, qualifier, key)
	if err != nil {
		return false, err
	}
	for _, relation := range relations {
		if !relation.IsTable {
			continue
		}
		typeOf := "NULL::text"
		if relation.Keys != "" {
			typeOf = "(SELECT min(data_type_guess) FROM " + relation.Keys + " WHERE lower(key_name) = lower(" + key + ") HAVING count(DISTINCT data_type_guess) = 1)"
		}
		var known bool
		var guess string
		err := tx.QueryRow(ctx, "SELECT NOT EXISTS (SELECT FROM "+relation.Name+") OR EXISTS (SELECT FROM "+relation.Name+" WHERE "+has+"), coalesce("+typeOf+", '')").Scan(&known, &guess)
		if err != nil {
			return false, err
		}
		if known {
			if (guess == "numeric" || guess == "boolean") && !r.token(to).Is(":") {
				value += "::" + guess
			}
			r.replace(from, to, "(SELECT "+value+" AS "+pg.Name(name.Value)+")") // a subquery keeps the column's name
			return true, nil
		}
	}
	return false, nil
}

// keyExpressions tests for a key, and reads it. They call the map functions, which are quicker
// to plan, only if those belong to a role that has all of the caller's rights anyway.
func keyExpressions(ctx context.Context, tx pgx.Tx, qualifier, key string) (has, value string, _ error) {
	var trusted bool
	err := tx.QueryRow(ctx, `
		SELECT count(*) = 2 FROM pg_proc WHERE pg_has_role(proowner, current_user, 'MEMBER')
			AND oid IN (to_regprocedure('mapcontainskey(jsonb, text, boolean)'), to_regprocedure('maplookup(jsonb, text, boolean)'))`).Scan(&trusted)
	if trusted {
		return "mapcontainskey(__raw__, " + key + ", false)", "maplookup(" + qualifier + "__raw__, " + key + ", false)", err
	}
	return lookUp("__raw__", key, "false") + " IS NOT NULL", "(" + lookUp(qualifier+"__raw__", key, "false") + " #>> '{}')", err
}
