package kafkasql

import (
	"context"
	"errors"
	"slices"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// find returns the number of the first of words at the depth of token i, or else of the token that ends that depth.
func (r *rewrite) find(i int, words ...string) int {
	for token := r.token(i); token.Kind != sqlscan.End && !token.Is(")") && !slices.ContainsFunc(words, token.Is); token = r.token(i) {
		i = max(i+1, r.skipParentheses(i))
	}
	return i
}

// nextArgument is [rewrite.find] for the comma, USING or parenthesis after an argument, which may be an ARRAY[a, b].
func (r *rewrite) nextArgument(i int) int {
	for depth := 0; ; i++ {
		switch i = r.find(i, ",", "using", "[", "]"); {
		case r.token(i).Is("["):
			depth++
		case r.token(i).Is("]"):
			depth--
		case depth <= 0 || !r.token(i).Is(","):
			return i
		}
	}
}

// queryStart returns where the query of a SELECT begins: there, or at its WITH.
func (r *rewrite) queryStart(selectAt int) int {
	if !r.token(selectAt - 1).Is(")") {
		return selectAt
	}
	for i, depth := selectAt-1, 0; i >= 0 && depth >= 0; i-- {
		switch token := r.token(i); {
		case token.Is(")"):
			depth++
		case token.Is("("):
			depth--
		case depth == 0 && token.Is("insert"):
			return selectAt
		case depth == 0 && token.Is("with"):
			return i
		}
	}
	return selectAt
}

// expandExport runs the query that calls KafkaExport, and puts the messages that failed in its place.
func (s *Session) expandExport(ctx context.Context, r *rewrite, c *call) error {
	start, end := r.queryStart(c.from-1), r.find(c.to, "union", "intersect", "except")
	for i := range start {
		if r.token(i).Is("with") && !r.token(i+1).Is("(") { // which would be a table's options
			return r.errorAt(i, "KafkaExport's query runs by itself, so put this WITH right before its SELECT")
		}
	}
	switch {
	case !r.token(c.from - 1).Is("select"):
		return r.errorAt(c.from, notAWholeList)
	case r.token(0).Is("explain"):
		return r.errorAt(0, "KafkaExport cannot be explained; explain its query alone")
	case r.token(end).Kind == sqlscan.Word:
		return r.errorAt(end, "put this in a subquery: SELECT KafkaExport(...) OVER () FROM (...) AS s")
	case len(r.edits) > 0 && r.edits[len(r.edits)-1].end > r.token(start).Start:
		return r.errorAt(c.from, "KafkaExport's query cannot call another function of vkconf sql")
	}
	query, err := r.exportQuery(c, start, end)
	if err != nil {
		return err
	}
	// With nothing around it, no SQL can see the failures, and only the exit status can report them.
	bare := !slices.ContainsFunc(r.tokens[:start], func(t sqlscan.Token) bool { return !t.Is("(") })
	failures, err := s.kafkaExport(ctx, c, query, bare)
	if errors.Is(err, errRefused) {
		r.failure = err
	} else if err != nil {
		return err
	}
	r.replace(start, end, "SELECT * FROM "+failures.sql()+" AS "+c.Name)
	c.to = end
	return nil
}

const notAWholeList = "this function must be a whole select list: SELECT KafkaExport(partition, key, value USING PARAMETERS ...) OVER () FROM ..."

// exportQuery edits the tokens in [start, end) into a query that gives each message's partition, key and value.
func (r *rewrite) exportQuery(c *call, start, end int) (*rewrite, error) {
	query := &rewrite{Statement: r.Statement, tokens: r.tokens}
	if start > 0 {
		query.replace(0, start, "")
	}
	first := r.skip(c.from, "public", ".") + 2
	afterPartition := r.nextArgument(first)
	afterKey := r.nextArgument(afterPartition + 1)
	afterValue := r.nextArgument(afterKey + 1)
	if !r.token(afterPartition).Is(",") || !r.token(afterKey).Is(",") || r.token(afterValue).Is(",") {
		return nil, r.errorAt(c.from, c.Name+" takes three arguments: partition, key and value; the first two may be NULL")
	}

	rest, order := c.to, ""
	if r.token(rest).Is("over") && r.token(rest+1).Is("(") {
		if at := r.find(rest+2, "order"); r.token(at).Is("order") {
			order = r.Text[r.token(at).Start:r.token(r.find(at)).Start]
		}
		rest = r.skipParentheses(rest + 1)
	}
	if rest < end && !r.token(rest).Is("from") && !r.token(rest).Is("where") {
		return nil, r.errorAt(rest, notAWholeList)
	}
	if at := r.find(rest, "order", "limit", "offset", "fetch"); order != "" && at < end {
		return nil, r.errorAt(at, "with an ORDER BY in OVER (...), put this in a subquery")
	}

	// The names keep an ORDER BY from taking an argument for the column that it is made from.
	query.replace(c.from, first, "(")
	query.replace(afterPartition, afterPartition+1, ")::integer AS vkconf_partition, (")
	query.replace(afterKey, afterKey+1, ") AS vkconf_key, (")
	query.replace(afterValue, rest, ") AS vkconf_value")
	query.replace(end, len(r.tokens), "\n"+order)
	return query, nil
}
