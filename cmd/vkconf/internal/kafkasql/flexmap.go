package kafkasql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// mapFunction is one of Vertica's map functions. Those are made in the database, so that any client can call them.
type mapFunction struct {
	name string
	// parameters follow the map, and arguments passes them on.
	parameters, arguments string
	returns, query        string
}

const keyParameters, keyArguments = ", key text, case_sensitive boolean DEFAULT false", ", key, case_sensitive"

// mapFunctions each come after those that they call, as @.name.
var mapFunctions = []mapFunction{
	{"maplookup", keyParameters, keyArguments, "text", "SELECT " + lookUp("map", "maplookup.key", "case_sensitive") + " #>> '{}'"},
	{"mapcontainskey", keyParameters, keyArguments, "boolean", "SELECT " + lookUp("map", "mapcontainskey.key", "case_sensitive") + " IS NOT NULL"},
	{"maptostring", ", canonical_json boolean DEFAULT true", ", canonical_json", "text", "SELECT jsonb_pretty(map)"},
	{"mapitems", "", "", `TABLE (keys text, "values" text)`, `
		WITH RECURSIVE item (name, value) AS (
			SELECT * FROM (` + membersOf("map") + `) AS top
			UNION ALL
			SELECT name || '.' || e.key, e.value FROM item, jsonb_each(CASE jsonb_typeof(item.value) WHEN 'object' THEN item.value END) AS e)
		SELECT name, value #>> '{}' FROM item WHERE jsonb_typeof(value) <> 'object' ORDER BY name COLLATE "C"`},
	{"mapkeys", "", "", "SETOF text", "SELECT keys FROM @.mapitems(map)"},
	{"mapvalues", "", "", "SETOF text", `SELECT "values" FROM @.mapitems(map)`},
	{"mapsize", "", "", "bigint", "SELECT count(*) FROM @.mapitems(map)"},
	{"mapcontainsvalue", ", value text", ", value", "boolean", `SELECT EXISTS (SELECT FROM @.mapitems(map) WHERE "values" = value)`},
}

// lookUp is an expression for a key's JSON value. A nested key's name is its path, joined by
// any one character but a letter or a digit, since the map does not know its load's key_separator.
func lookUp(object, key, caseSensitive string) string {
	return fmt.Sprintf(`coalesce(%[1]s -> %[2]s, (
		WITH RECURSIVE step (found, rest, exact, depth) AS (
			SELECT %[1]s, %[2]s, true, 0
			UNION ALL
			SELECT e.value, CASE WHEN length(s.rest) > length(e.key) THEN substr(s.rest, length(e.key) + 2) END, s.exact AND starts_with(s.rest, e.key), s.depth + 1
			FROM step AS s, LATERAL (%[4]s) AS e
			WHERE starts_with(lower(s.rest), lower(e.key)) AND substr(s.rest, length(e.key) + 1, 1) !~ '[[:alnum:]]')
		SELECT found FROM step WHERE rest IS NULL AND (exact OR NOT %[3]s) ORDER BY exact DESC, depth LIMIT 1))`, object, key, caseSensitive, membersOf("s.found"))
}

// definition also has a form that takes text, which is what a nested maplookup gives.
// The planner takes a recursive query for so costly that it would spend longer compiling it than running it.
func (f mapFunction) definition(schema string) string {
	create := func(mapType, query string) string {
		return fmt.Sprintf("CREATE FUNCTION %s.%s(map %s%s) RETURNS %s LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE SET jit = off BEGIN ATOMIC %s; END;",
			schema, f.name, mapType, f.parameters, f.returns, strings.ReplaceAll(query, "@.", schema+"."))
	}
	return create("jsonb", f.query) + create("text", "SELECT * FROM @."+f.name+"(map::jsonb"+f.arguments+")")
}

// createMapFunctions makes them in the current schema, unless a function of one of their names is on the search path.
func (s *Session) createMapFunctions(ctx context.Context) error {
	var names []string
	for _, f := range mapFunctions {
		names = append(names, f.name)
	}
	var schema string
	var exist, allowed bool
	err := s.conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_proc WHERE proname = ANY ($1::text[]::name[]) AND pg_function_is_visible(oid)), coalesce(current_schema, ''),
			(has_schema_privilege(current_schema, 'CREATE') AND NOT current_setting('transaction_read_only')::boolean) IS TRUE`, names).Scan(&exist, &schema, &allowed)
	if err != nil || exist {
		return err
	}
	if !allowed {
		s.notify("NOTICE", "maplookup and the other map functions were not created, which needs CREATE on the current schema")
		return nil
	}
	var definitions strings.Builder
	for _, f := range mapFunctions {
		definitions.WriteString(f.definition(pg.Name(schema)))
	}
	return s.atomically(ctx, func(tx pgx.Tx) error {
		err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, definitions.String())
			return err
		})
		switch pg.Code(err) {
		case pgerrcode.UniqueViolation, pgerrcode.DuplicateFunction: // another session was first
			return nil
		case "":
			s.notify("NOTICE", "created maplookup and the other map functions in schema %s", schema)
		}
		return err
	})
}

func isMapFunction(name string) bool {
	return slices.ContainsFunc(mapFunctions, func(f mapFunction) bool { return f.name == name })
}

// mapCallAt returns the end of a call of a map function whose name is at a token, or 0.
func (r *rewrite) mapCallAt(i int) int {
	name, before := r.token(i), r.token(i-1)
	if before.Is(".") && r.token(i-2).Is("public") {
		before = r.token(i - 3)
	}
	if name.Kind != sqlscan.Word || !isMapFunction(name.Value) || slices.ContainsFunc(beforeNames, before.Is) {
		return 0
	}
	if end := r.skipParentheses(i + 1); end > i+1 {
		return end
	}
	return 0
}

// hasVerticaSyntax reports whether a map function's call at a token is one that the server cannot read.
func (r *rewrite) hasVerticaSyntax(i int) bool {
	end := r.mapCallAt(i)
	return end > 0 && (r.token(end).Is("over") || r.findParameters(i+2, end-1) < end-1)
}

// findParameters returns where USING PARAMETERS is among the tokens in [from, to), or else to.
func (r *rewrite) findParameters(from, to int) int {
	for from < to && r.skip(from, "using", "parameters") == from {
		from = max(from+1, r.skipParentheses(from))
	}
	return min(from, to)
}

// expandMapCalls turns Vertica's USING PARAMETERS and OVER () into PostgreSQL's syntax.
func (r *rewrite) expandMapCalls() error {
	for i := range r.tokens {
		end := r.mapCallAt(i)
		if end == 0 || r.isReplaced(i) {
			continue
		}
		if err := r.expandMapParameters(i+2, end-1); err != nil {
			return err
		}
		if !r.token(end).Is("over") {
			continue
		}
		after := r.skipParentheses(end + 1)
		switch name := r.token(i).Value; {
		case name == "mapitems":
			from := i
			if r.token(i - 1).Is(".") {
				from -= 2
			}
			r.replace(from, from, "(")
			r.replace(end, after, ").*")
		case r.token(after).Is("as"):
			r.replace(end, after, "")
		default:
			r.replace(end, after, "AS "+pg.Name(strings.TrimPrefix(name, "map")))
		}
	}
	return nil
}

// expandMapParameters works on a call's arguments, which are the tokens in [from, to).
func (r *rewrite) expandMapParameters(from, to int) error {
	if from = r.findParameters(from, to); from == to {
		return nil
	}
	var named strings.Builder
	for i := from + 2; i < to; i += 4 {
		if !r.token(i+1).Is("=") || i+3 != to && !r.token(i+3).Is(",") {
			return r.errorAt(i, "syntax error: expected name='value'")
		}
		switch name, value := r.token(i).Value, r.token(i+2); name {
		case "case_sensitive", "canonical_json":
			named.WriteString(", " + name + " => " + pg.Literal(value.Value))
		case "buffer_size", "max_key_length", "max_value_length": // PostgreSQL needs no such limit
		default:
			return r.errorAt(i, params.Unknown("parameter", name, []string{"case_sensitive", "canonical_json", "buffer_size", "max_key_length", "max_value_length"}).Error())
		}
	}
	r.replace(from, to, named.String())
	return nil
}
