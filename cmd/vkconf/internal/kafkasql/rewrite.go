package kafkasql

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// rewrite is a statement on its way to plain SQL. It keeps the edits, so that
// the server's errors can point into the original text.
type rewrite struct {
	sqlscan.Statement
	tokens     []sqlscan.Token
	parameters *parameters
	// closers pairs the parentheses, once that is needed, so that deep nesting takes no more than linear time.
	closers map[int]int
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
	if r.closers == nil {
		r.closers = map[int]int{}
		var open []int
		for at, token := range r.tokens {
			if token.Is("(") {
				open = append(open, at)
			} else if last := len(open) - 1; token.Is(")") && last >= 0 {
				r.closers[open[last]], open = at, open[:last]
			}
		}
	}
	if closer, found := r.closers[i]; found {
		return closer + 1
	}
	return i
}

// replace puts sql for the tokens in [from, to). Edits must not overlap.
func (r *rewrite) replace(from, to int, sql string) {
	start := r.token(from).Start
	r.edits = slices.Insert(r.edits, r.editsUpTo(start), edit{start, max(start, r.token(to-1).End), " " + sql + " "})
}

// editsUpTo counts the edits that start at an offset or before it.
func (r *rewrite) editsUpTo(offset int) int {
	return sort.Search(len(r.edits), func(i int) bool { return r.edits[i].start > offset })
}

func (r *rewrite) isReplaced(i int) bool {
	start := r.token(i).Start
	for n := r.editsUpTo(start); n > 0; n-- {
		if e := r.edits[n-1]; e.end > e.start { // the others only insert
			return start < e.end
		}
	}
	return false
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
	return r.errorInEdited(r.offsetOf(pgErr.Position), err)
}

// offsetOf returns the offset in the edited text of a character, which the server counts from 1.
func (r *rewrite) offsetOf(position int32) int {
	sql := r.sql()
	for i := range sql {
		if position--; position == 0 {
			return i
		}
	}
	return len(sql)
}

// errorInEdited points into the original text, given an offset in the edited one.
func (r *rewrite) errorInEdited(offset int, err error) error {
	return r.ErrorAt(r.originalOffset(offset), err)
}

func (r *rewrite) originalOffset(offset int) int {
	for _, e := range r.edits {
		if offset < e.start+len(e.sql) {
			return min(offset, e.start)
		}
		offset += e.end - e.start - len(e.sql)
	}
	return offset
}
