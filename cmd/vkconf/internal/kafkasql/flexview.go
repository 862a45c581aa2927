package kafkasql

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
)

// flexFunction works on a flex table, which its first argument names.
type flexFunction struct {
	// optional names the arguments that may follow the table.
	optional []string
	// run gets "" for each of those that is left out, and returns the function's result.
	run func(s *Session, ctx context.Context, tx pgx.Tx, flex flexTable, arguments []string) (string, error)
}

var (
	computeKeys = flexFunction{run: func(_ *Session, ctx context.Context, tx pgx.Tx, flex flexTable, _ []string) (string, error) {
		return flex.fillKeys(ctx, tx)
	}}
	computeKeysAndView = flexFunction{run: func(_ *Session, ctx context.Context, tx pgx.Tx, flex flexTable, _ []string) (string, error) {
		keys, err := flex.fillKeys(ctx, tx)
		if err != nil {
			return "", err
		}
		view, err := flex.buildView(ctx, tx, "", "")
		return keys + "\n" + view, err
	}}
	buildView = flexFunction{optional: []string{"'view'", "'keys table'"}, run: func(_ *Session, ctx context.Context, tx pgx.Tx, flex flexTable, arguments []string) (string, error) {
		return flex.buildView(ctx, tx, arguments[0], arguments[1])
	}}
	materializeColumns = flexFunction{optional: []string{"count", "'keys table'"}, run: (*Session).materialize}
)

func (f flexFunction) expand(s *Session, ctx context.Context, r *rewrite, c *call) error { //nolint:revive // an expander takes its session first, as a method does
	more := len(c.arguments) - 1
	if c.from != 1 || !r.token(0).Is("select") || r.token(c.to).Kind != sqlscan.End || more < 0 || more > len(f.optional) || len(c.Params) > 0 {
		form := strings.Join(append([]string{"'table'"}, f.optional...), " [, ") + strings.Repeat("]", len(f.optional))
		return r.errorAt(c.from, "this function is a statement by itself: SELECT "+c.Name+"("+form+")")
	}
	if r.describing {
		r.replace(c.from, c.to, neverRuns+" AS "+c.Name)
		return nil
	}
	err := s.atomically(ctx, func(tx pgx.Tx) error {
		flex, err := findFlexTable(ctx, tx, c.arguments[0])
		if err != nil {
			return err
		}
		answer, err := f.run(s, ctx, tx, flex, append(c.arguments[1:], "", ""))
		r.replace(c.from, c.to, pg.Literal(answer)+" AS "+c.Name)
		return err
	})
	if err != nil {
		return err
	}
	return s.createMapFunctions(ctx)
}

// flexColumn is a row of a keys table, as a column.
type flexColumn struct {
	// Name is in lower case, so that a query needs no quotes, unless two keys would then share it.
	Key, Name, Path, Type string
	// Taken is true if the flex table has a column of that name.
	Taken bool
}

// readColumns lists the most frequent keys first. Users may have edited the keys table, or made their own.
func (flex flexTable) readColumns(ctx context.Context, tx pgx.Tx, keysTable string) ([]flexColumn, error) {
	keys, err := sqlName(keysTable, flex.keys)
	if err != nil {
		return nil, err
	}
	var exists bool
	if err := tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", keys).Scan(&exists); err != nil {
		return nil, err
	} else if !exists {
		return nil, fmt.Errorf("there is no table %s; first run SELECT compute_flextable_keys(%s)", keys, pg.Literal(flex.table))
	}
	rows, _ := tx.Query(ctx, `
		SELECT key_name, CASE WHEN row_number() OVER same_name > 1 THEN left(name, 50) || '_' || row_number() OVER (ORDER BY path) ELSE name::name::text END,
			path::text, coalesce(data_type_guess, 'text')::regtype::text,
			EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname IN (name::name, key_name::name))
		FROM (
			SELECT key_name, frequency, data_type_guess, coalesce(key_path, string_to_array(key_name, '.')) AS path,
				coalesce(nullif(CASE WHEN count(*) OVER (PARTITION BY lower(key_name)) = 1 THEN lower(key_name) ELSE key_name END, ''), '_') AS name
			FROM `+keys+`) AS named
		WINDOW same_name AS (PARTITION BY name::name ORDER BY frequency DESC, path)
		ORDER BY frequency DESC, key_name COLLATE "C", path`, flex.table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[flexColumn])
}

func sqlName(given, otherwise string) (string, error) {
	if given == "" {
		return otherwise, nil
	}
	table, err := loadspec.ParseTable(given)
	return pg.Name(table.Schema, table.Name), err
}

// expression gives NULL for a value that is not of the guessed type, as in
// Vertica, so that one later record cannot break every query of the view.
func (c flexColumn) expression() string {
	text := "(__raw__ #>> " + pg.Literal(c.Path) + ")"
	switch c.Type {
	case "jsonb":
		return "(__raw__ #> " + pg.Literal(c.Path) + ")"
	case "numeric":
		return fmt.Sprintf("CASE WHEN %s ~ '^-?[0-9]+([.][0-9]+)?$' THEN %[1]s::numeric END", text)
	case "boolean":
		return fmt.Sprintf("CASE %s WHEN 'true' THEN true WHEN 'false' THEN false END", text)
	}
	return text + "::" + c.Type
}

var needsNoQuotes = regexp.MustCompile(`^[\pL_][\pL\d_$]*$`)

const longestName = 63

func (flex flexTable) buildView(ctx context.Context, tx pgx.Tx, viewName, keysTable string) (answer string, _ error) {
	view, err := sqlName(viewName, flex.view)
	if err != nil {
		return "", err
	}
	columns, err := flex.readColumns(ctx, tx, keysTable)
	if err != nil {
		return "", err
	}
	var items, respelt []string
	for _, c := range columns {
		items = append(items, c.expression()+" AS "+pg.Name(c.Name))
		// Vertica ignores case even in quotes, and a name that needs them is usually typed as the key is.
		if c.Key != c.Name && strings.EqualFold(c.Key, c.Name) && !needsNoQuotes.MatchString(c.Key) && len(c.Key) <= longestName {
			respelt = append(respelt, c.expression()+" AS "+pg.Name(c.Key))
		}
	}
	return "The view " + view + " is ready for querying", replaceGenerated(ctx, tx, view, "VIEW",
		fmt.Sprintf("DROP VIEW IF EXISTS %s; CREATE VIEW %[1]s AS SELECT %s FROM %s", view, strings.Join(append(items, respelt...), ", "), flex.table))
}

// materializeResults is the name under which Vertica lists what the latest materialize_flextable_columns did.
const materializeResults = "materialize_flextable_columns_results"

func newMaterializeResults() *rowSet {
	return newRowSet("table_id bigint", "table_schema text", "table_name text", "creation_time timestamptz", "key_name text", "status text", "message text")
}

// materialize adds generated columns, which have a value in the old rows and in those of any later load.
func (s *Session) materialize(ctx context.Context, tx pgx.Tx, flex flexTable, arguments []string) (answer string, err error) {
	count := 50
	if arguments[0] != "" {
		if count, err = strconv.Atoi(arguments[0]); err != nil {
			return "", fmt.Errorf("the number of columns must be a whole number, not %q", arguments[0])
		}
	}
	columns, err := flex.readColumns(ctx, tx, arguments[1])
	if err != nil {
		return "", err
	}
	var additions, names []string
	results, now := newMaterializeResults(), time.Now().Format(time.RFC3339Nano)
	for _, c := range columns {
		if len(additions) >= count {
			break
		}
		if c.Taken {
			results.add(flex.id, flex.Schema, flex.Name, now, c.Key, "EXISTS", "The table has a column of that name")
			continue
		}
		additions = append(additions, fmt.Sprintf("ADD COLUMN %s %s GENERATED ALWAYS AS (%s) STORED", pg.Name(c.Name), c.Type, c.expression()))
		names = append(names, "    "+c.Name)
		results.add(flex.id, flex.Schema, flex.Name, now, c.Key, "ADDED", "Added successfully")
	}
	answer = "No columns were added to the table " + flex.table
	if len(additions) > 0 {
		answer = "The following columns were added to the table " + flex.table + ":\n" + strings.Join(names, "\n")
		if _, err := tx.Exec(ctx, "ALTER TABLE "+flex.table+" "+strings.Join(additions, ", ")); err != nil {
			return "", fmt.Errorf("adding generated columns to %s: %w", flex.table, err)
		}
	}
	s.materialized = results
	return answer, nil
}

// resultsAt returns the end of a reference to [materializeResults] that begins at a token, or 0.
func (r *rewrite) resultsAt(i int) int {
	name := r.skip(i, "v_catalog", ".")
	if r.token(name).Is(materializeResults) && (r.token(i-1).Is("from") || r.token(i-1).Is("join")) {
		return name + 1
	}
	return 0
}

var afterTable = regexp.MustCompile(`^(where|group|order|limit|join|left|cross|on|using|union|except)$`)

func (s *Session) expandResults(r *rewrite) {
	for i := range r.tokens {
		end := r.resultsAt(i)
		if end == 0 {
			continue
		}
		rows, alias := s.materialized, " AS "+materializeResults
		if rows == nil {
			rows = newMaterializeResults()
		}
		if next := r.token(end); isName(next) && !afterTable.MatchString(next.Value) {
			alias = ""
		}
		r.replace(i, end, "("+rows.sql()+")"+alias)
	}
}
