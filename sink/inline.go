package sink

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// transformInline gives each statement the rows as a WITH query, which writes nothing to the catalog.
func (w *Writer) transformInline(ctx context.Context, batch relation) error {
	for _, s := range w.inlined {
		if _, err := w.run(ctx, fmt.Sprintf("%s batch AS MATERIALIZED (%s)%s", s.before, batch.sql, s.after), batch, nil); err != nil {
			return err
		}
	}
	return w.exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
}

// inlineStatement is a statement of a transform, cut where one more WITH query goes.
type inlineStatement struct{ before, after string }

// A function could read batch, and a rule may not be combined with WITH.
const selectNeedsTable = `
SELECT EXISTS (SELECT FROM pg_catalog.pg_proc p WHERE p.oid >= 16384 AND prosrc ~* '\mbatch\M' AND NOT EXISTS (
           SELECT FROM pg_catalog.pg_depend WHERE classid = 'pg_catalog.pg_proc'::regclass AND objid = p.oid AND deptype = 'e'))
    OR EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE oid >= 16384 AND ev_type <> '1')`

// inlineTransform returns nil unless the transform is only queries that read batch themselves.
func (l *Layout) inlineTransform(ctx context.Context, tx pgx.Tx) (statements []inlineStatement, err error) {
	sql, start := l.method.Transform, 0
	tokens := sqlscan.All(sql)
	for i, token := range tokens {
		if namesBatch.MatchString(token.Value) && !readsBatch(tokens[start:], i-start) || slices.Contains(systemColumns, token.Value) {
			return nil, nil
		}
		if !token.Is(";") && token.Kind != sqlscan.End {
			continue
		}
		switch first := tokens[start]; {
		case i == start:
		case first.Is("with") && tokens[start+1].Is("recursive"):
			statements = append(statements, inlineStatement{"WITH RECURSIVE", "," + sql[tokens[start+1].End:token.Start]})
		case first.Is("with"):
			statements = append(statements, inlineStatement{"WITH", "," + sql[first.End:token.Start]})
		case slices.ContainsFunc([]string{"insert", "update", "delete", "merge", "select"}, first.Is):
			statements = append(statements, inlineStatement{"WITH", "\n" + sql[first.Start:token.Start]})
		default:
			return nil, nil
		}
		start = i + 1
	}
	// Only storing an expression's result converts it as its column would.
	needsTable := len(statements) == 0 || len(l.computed) > 0
	if !needsTable {
		err = tx.QueryRow(ctx, selectNeedsTable).Scan(&needsTable)
	}
	if needsTable {
		return nil, err
	}
	return statements, err
}

// namesBatch also finds it in a string, which a function may run.
var namesBatch = regexp.MustCompile(`(?i)\bbatch\b`)

// readsBatch reports whether a token of a statement qualifies a column with batch, or names it as
// the source of a query that takes only its columns. A whole row would need the table's type.
func readsBatch(tokens []sqlscan.Token, i int) bool {
	if i == 0 || tokens[i].Value != "batch" || tokens[i].Kind == sqlscan.String || tokens[i-1].Is(".") {
		return false
	}
	before, alias := tokens[i-1], i+1
	isSource := before.Is("join") || before.Is("using") || before.Is("table") || before.Is("from") && (i < 2 || !tokens[i-2].Is("delete"))
	if !isSource {
		return qualifiesColumn(tokens, i)
	}
	if tokens[alias].Is("as") {
		alias++
	}
	if tokens[alias].Kind != sqlscan.Word && tokens[alias].Kind != sqlscan.Name || slices.ContainsFunc(afterSource, tokens[alias].Is) {
		return true
	}
	for n, token := range tokens {
		if token.Kind != sqlscan.String && token.Value == tokens[alias].Value && n != alias && !qualifiesColumn(tokens, n) && !isAlias(tokens, n) {
			return false
		}
	}
	return true
}

// afterSource are the words that may follow a table's name, and are not its alias.
var afterSource = strings.Fields("where on using join left right inner full cross natural group having window order limit union except intersect returning")

func qualifiesColumn(tokens []sqlscan.Token, i int) bool {
	return i > 0 && tokens[i+1].Is(".") && (!tokens[i+2].Is("*") || tokens[i-1].Is("select"))
}

func isAlias(tokens []sqlscan.Token, i int) bool {
	return i > 0 && tokens[i-1].Is("batch") || i > 1 && tokens[i-1].Is("as") && tokens[i-2].Is("batch")
}
