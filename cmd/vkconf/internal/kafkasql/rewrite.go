package kafkasql

import (
	"cmp"
	"errors"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// rewrite is a statement on its way to plain SQL. It keeps the edits, so that
// the server's errors can point into the original text.
type rewrite struct {
	sqlscan.Statement
	tokens     []sqlscan.Token
	parameters *parameters
	// describing is true if only the statement's columns are wanted, and no work may be done.
	describing bool

	edits []edit
	// tag is set if the engine has run the whole statement.
	tag string
	// failure is returned once the statement's rows have been sent.
	failure error
}

func newRewrite(statement sqlscan.Statement, bound *parameters) *rewrite {
	return &rewrite{Statement: statement, tokens: sqlscan.All(statement.Text), parameters: cmp.Or(bound, &parameters{})}
}

type edit struct {
	start, end int
	sql        string
}

// token returns a token by number. Those out of range are the end.
func (r *rewrite) token(i int) sqlscan.Token {
	if i < 0 || i >= len(r.tokens) {
		i = len(r.tokens) - 1
	}
	return r.tokens[i]
}

// skip returns the number of the token after words, or i if they are not there.
func (r *rewrite) skip(i int, words ...string) int {
	for n, word := range words {
		if !r.token(i + n).Is(word) {
			return i
		}
	}
	return i + len(words)
}

// skipName is skip for a name, with its schema if any.
func (r *rewrite) skipName(i int) int {
	for next := i; r.token(next).Kind == sqlscan.Word || r.token(next).Kind == sqlscan.Name; next += 2 {
		if !r.token(next + 1).Is(".") {
			return next + 1
		}
	}
	return i
}

// skipParentheses is skip for parentheses and all that they hold.
func (r *rewrite) skipParentheses(i int) int {
	for next, depth := i, 0; next < len(r.tokens); next++ {
		if r.tokens[next].Is("(") {
			depth++
		} else if r.tokens[next].Is(")") {
			depth--
		}
		if depth <= 0 {
			if next == i {
				break
			}
			return next + 1
		}
	}
	return i
}

// replace puts sql for the tokens in [from, to). Edits must come in order.
func (r *rewrite) replace(from, to int, sql string) {
	start := r.token(from).Start
	r.edits = append(r.edits, edit{start, max(start, r.token(to-1).End), " " + sql + " "})
}

func (r *rewrite) errorAt(i int, problem string) error {
	return r.ErrorAt(r.token(i).Start, errors.New(problem))
}

func (r *rewrite) sql() string {
	var sql strings.Builder
	copied := 0
	for _, e := range r.edits {
		sql.WriteString(r.Text[copied:e.start])
		sql.WriteString(e.sql)
		copied = e.end
	}
	return sql.String() + r.Text[copied:]
}

// locate makes a server's error point into the original text, if it has a position.
func (r *rewrite) locate(err error) error {
	pgErr, ok := errors.AsType[serverError](err)
	if !ok || pgErr.Position <= 0 {
		return err
	}
	sql := r.sql()
	offset, characters := len(sql), int32(0)
	for i := range sql {
		if characters++; characters == pgErr.Position {
			offset = i
			break
		}
	}
	return r.errorInEdited(offset, err)
}

// errorInEdited points into the original text, given an offset in the edited one.
func (r *rewrite) errorInEdited(offset int, err error) error {
	for _, e := range r.edits {
		if offset < e.start+len(e.sql) {
			return r.ErrorAt(min(offset, e.start), err)
		}
		offset += e.end - e.start - len(e.sql)
	}
	return r.ErrorAt(offset, err)
}
