package kafkasql

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
)

// call is a call of one of Vertica's functions, whose arguments are all literals.
type call struct {
	loadspec.Call
	arguments []string
	// The call is the tokens in [from, to).
	from, to int
}

// expandCalls puts each function's result, as plain SQL, in the place of its call.
func (s *Session) expandCalls(ctx context.Context, r *rewrite) error {
	for i := 0; i < len(r.tokens); i++ {
		at := r.skip(i, "public", ".")
		expand := s.expander(r.token(at).Value)
		if expand == nil || r.token(at).Kind != sqlscan.Word || !r.token(at+1).Is("(") || r.token(i-1).Is(".") {
			continue
		}
		if r.keepsQuery() {
			return r.errorAt(at, "this function runs in vkconf sql, not in the server, so a view, routine or prepared statement cannot call it")
		}
		c, err := r.readCall(i, at)
		if err == nil {
			err = expand(ctx, r, &c)
		}
		if err != nil {
			return err
		}
		i = c.to - 1
	}
	return nil
}

// expander edits a statement for one call. It may take in tokens after the call.
type expander func(context.Context, *rewrite, *call) error

func (s *Session) expander(name string) expander {
	switch name {
	case "get_num_accepted_rows":
		return expandCount(name, s.lastCopy.Loaded)
	case "get_num_rejected_rows":
		return expandCount(name, s.lastCopy.Rejected)
	case "compute_flextable_keys":
		return s.expandFlexKeys(name, false)
	case "compute_flextable_keys_and_build_view":
		return s.expandFlexKeys(name, true)
	case "kafkaexport":
		return s.expandExport
	case "kafkaoffsets":
		return expandRows(0, s.kafkaOffsets)
	case "kafkalisttopics":
		return expandRows(0, s.kafkaListTopics)
	case "kafkalistmanytopics":
		return expandRows(1, s.kafkaListManyTopics)
	case "kafkacheckbrokers":
		return expandRows(0, s.kafkaCheckBrokers)
	case "kafkatopicdetails":
		return expandRows(0, s.kafkaTopicDetails)
	}
	return nil
}

// keepsQuery reports whether the statement stores its query to run later.
func (r *rewrite) keepsQuery() bool {
	i := r.skip(1, "or", "replace")
	for _, word := range []string{"global", "local", "temp", "temporary", "recursive", "materialized"} {
		i = r.skip(i, word)
	}
	return r.token(0).Is("prepare") ||
		r.token(0).Is("create") && slices.Contains([]string{"view", "function", "procedure", "rule"}, r.token(i).Value)
}

// readCall reads name('argument' USING PARAMETERS k='v', ...).
func (r *rewrite) readCall(from, name int) (call, error) {
	c := call{from: from}
	c.Name = r.Text[r.token(name).Start:r.token(name).End]
	i := name + 2
	if r.token(name).Is("kafkaexport") {
		i = r.find(i, "using") // its arguments are expressions
	} else if r.token(i).Kind == sqlscan.String {
		c.arguments = append(c.arguments, r.token(i).Value)
		i++
	}
	for next := r.skip(i, "using", "parameters"); next > i; next = r.skip(i, ",") {
		key, value := r.token(next), r.token(next+2)
		isLiteral := value.Kind == sqlscan.String || value.Kind == sqlscan.Number || value.Is("true") || value.Is("false")
		if key.Kind != sqlscan.Word || !r.token(next+1).Is("=") || !isLiteral {
			return c, r.errorAt(next, "syntax error: expected name='value'")
		}
		c.Params = append(c.Params, loadspec.Param{Name: key.Value, Value: value.Value})
		i = next + 3
	}
	if !r.token(i).Is(")") {
		return c, r.errorAt(i, "syntax error: expected ); "+c.Name+" takes only literals, and named ones follow USING PARAMETERS")
	}
	c.to = i + 1
	return c, nil
}

func expandCount(name string, count int64) expander {
	return func(_ context.Context, r *rewrite, c *call) error {
		if len(c.arguments)+len(c.Params) > 0 {
			return r.errorAt(c.from, c.Name+" takes no argument")
		}
		r.replace(c.from, c.to, fmt.Sprintf("(SELECT %d::bigint AS %s)", count, name))
		return nil
	}
}

func (s *Session) expandFlexKeys(name string, buildView bool) expander {
	return func(ctx context.Context, r *rewrite, c *call) error {
		if c.from != 1 || !r.token(0).Is("select") || r.token(c.to).Kind != sqlscan.End || len(c.arguments) != 1 || len(c.Params) > 0 {
			return r.errorAt(c.from, "this function is a statement by itself: SELECT "+c.Name+"('table')")
		}
		answer, err := s.computeFlexKeys(ctx, c.arguments[0], buildView)
		r.replace(c.from, c.to, pg.Literal(answer)+" AS "+name)
		return err
	}
}

// expandRows is for a function that gives rows: SELECT f() OVER () FROM t
// becomes SELECT * FROM its rows, so that WHERE and ORDER BY may follow.
func expandRows(arguments int, function func(context.Context, *call) (*rowSet, error)) expander {
	return func(ctx context.Context, r *rewrite, c *call) error {
		if r.token(c.to).Is("over") {
			c.to = r.skipParentheses(c.to + 1)
		}
		if r.token(c.to).Is("from") { // older scripts name a table, which Vertica ignores
			c.to = r.skipName(c.to + 1)
		}
		if next := r.token(c.to); !r.token(c.from-1).Is("select") || next.Is(",") || next.Is("(") || next.Is("as") {
			return r.errorAt(c.from, "this function must be a whole select list: SELECT "+c.Name+"(...) OVER (); use that as a subquery for more")
		}
		if len(c.arguments) != arguments {
			return r.errorAt(c.from, c.Name+[]string{" takes no argument before USING PARAMETERS", " needs its brokers as a string"}[arguments])
		}
		rows, err := function(ctx, c)
		if err == nil {
			r.replace(c.from, c.to, "* FROM "+rows.sql()+" AS "+c.Name)
		}
		return err
	}
}
