package kafkasql

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
)

// call is a call of one of Vertica's functions, whose arguments are all literals or parameters.
type call struct {
	loadspec.Call
	arguments []string
	// The call is the tokens in [from, to).
	from, to int
}

// expandCalls puts each function's result, as plain SQL, in the place of its call.
func (s *Session) expandCalls(ctx context.Context, r *rewrite) error {
	for i := 0; i < len(r.tokens); i++ {
		at, expand := r.callAt(i)
		if expand == nil {
			continue
		}
		if r.keepsQuery() {
			return r.errorAt(at, "this function runs in vkconf, not in the server, so a view, a routine or PREPARE cannot call it")
		}
		c, err := r.readCall(i, at)
		if err == nil {
			err = expand(s, ctx, r, &c)
		}
		if err != nil {
			return err
		}
		i = c.to - 1
	}
	return nil
}

// expander edits a statement for one call. It may take in tokens after the call.
type expander func(*Session, context.Context, *rewrite, *call) error

// keepsQuery reports whether the statement stores its query to run later.
func (r *rewrite) keepsQuery() bool {
	i := r.skip(1, "or", "replace")
	for _, word := range []string{"global", "local", "temp", "temporary", "recursive", "materialized"} {
		i = r.skip(i, word)
	}
	return r.token(0).Is("prepare") ||
		r.token(0).Is("create") && slices.Contains([]string{"view", "function", "procedure", "rule"}, r.token(i).Value)
}

// readCall reads name('argument', ... USING PARAMETERS k='v', ...).
func (r *rewrite) readCall(from, name int) (call, error) {
	c := call{from: from}
	c.Name = r.Text[r.token(name).Start:r.token(name).End]
	i := name + 2
	if r.token(name).Is("kafkaexport") {
		i = r.find(i, "using") // its arguments are expressions
	} else if err := r.readArguments(&c, &i); err != nil {
		return c, err
	}
	for next := r.skip(i, "using", "parameters"); next > i; next = r.skip(i, ",") {
		key := r.token(next)
		value, end, err := r.literalAt(next + 2)
		if err != nil {
			return c, err
		} else if key.Kind != sqlscan.Word || !r.token(next+1).Is("=") || end == next+2 {
			return c, r.errorAt(next, "syntax error: expected name='value'")
		}
		c.Params, i = append(c.Params, loadspec.Param{Name: key.Value, Value: value}), end
	}
	if !r.token(i).Is(")") {
		return c, r.errorAt(i, "syntax error: expected ); "+c.Name+" takes only literals, and named ones follow USING PARAMETERS")
	}
	c.to = i + 1
	return c, nil
}

// readArguments reads literals with commas between them, and moves i past them.
func (r *rewrite) readArguments(c *call, i *int) error {
	for at := *i; ; at = *i + 1 {
		value, next, err := r.literalAt(at)
		if err != nil || next == at {
			return err
		}
		if c.arguments, *i = append(c.arguments, value), next; !r.token(next).Is(",") {
			return nil
		}
	}
}

// literalAt returns the value of a literal or a parameter, and the number of the token after it, or i if there is neither.
func (r *rewrite) literalAt(i int) (value string, next int, _ error) {
	switch token := r.token(i); {
	case r.parameterAt(i) > 0:
		text, err := r.parameterValue(i)
		if text != nil {
			value = *text
		}
		return value, i + 2, err
	case token.Kind == sqlscan.String || token.Kind == sqlscan.Number || token.Is("true") || token.Is("false"):
		return token.Value, i + 1, nil
	}
	return "", i, nil
}

func expandCount(count func(*Session) int64) expander {
	return func(s *Session, _ context.Context, r *rewrite, c *call) error {
		if len(c.arguments)+len(c.Params) > 0 {
			return r.errorAt(c.from, c.Name+" takes no argument")
		}
		value := fmt.Sprint(count(s))
		if r.describing {
			value = neverRuns
		}
		r.replace(c.from, c.to, fmt.Sprintf("(SELECT %s::bigint AS %s)", value, c.Name))
		return nil
	}
}

// rowFunction is a function that gives rows.
type rowFunction struct {
	arguments int
	// columns are as in [rowSet].
	columns []string
	fill    func(*Session, context.Context, *call, *rowSet) error
}

// expand turns SELECT f() OVER () FROM t into SELECT * FROM its rows, so that WHERE and ORDER BY may follow.
func (f rowFunction) expand(s *Session, ctx context.Context, r *rewrite, c *call) error { //nolint:revive // an expander takes its session first, as a method does
	if r.token(c.to).Is("over") {
		c.to = r.skipParentheses(c.to + 1)
	}
	if r.token(c.to).Is("from") { // older scripts name a table, which Vertica ignores
		c.to = r.skipName(c.to + 1)
	}
	if next := r.token(c.to); !r.token(c.from-1).Is("select") || next.Is(",") || next.Is("(") || next.Is("as") {
		return r.errorAt(c.from, "this function must be a whole select list: SELECT "+c.Name+"(...) OVER (); use that as a subquery for more")
	}
	if len(c.arguments) != f.arguments {
		return r.errorAt(c.from, c.Name+[]string{" takes no argument before USING PARAMETERS", " needs its brokers as a string"}[f.arguments])
	}
	rows, filter := newRowSet(f.columns...), ""
	if r.describing {
		filter = " WHERE " + neverRuns + " IS NULL"
	} else if err := f.fill(s, ctx, c, rows); err != nil {
		return err
	}
	r.replace(c.from, c.to, "* FROM ("+rows.sql()+filter+") AS "+c.Name)
	return nil
}
