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
		return r.errorAt(c.from, "KafkaExport's query cannot call another Kafka function")
	}
	parts, err := r.splitExport(c, end)
	if err != nil {
		return err
	}
	if r.describing { // the query stays, so that the server infers the types of its parameters
		parts.replace(r, "pg_catalog.num_nulls("+neverRuns+", (", ")::integer, (", ")::text, (",
			")::text) AS partition, NULL::text AS key, NULL::text AS message, NULL::text AS failure_reason")
		c.to = end
		return nil
	}
	// With nothing around it, no SQL can see the failures, and only the exit status can report them.
	bare := !slices.ContainsFunc(r.tokens[:start], func(t sqlscan.Token) bool { return !t.Is("(") })
	failures, err := s.kafkaExport(ctx, c, r.exportQuery(parts, start, end), bare)
	if errors.Is(err, errRefused) {
		r.failure = err
	} else if err != nil {
		return err
	}
	r.replace(start, end, "SELECT * FROM ("+failures.sql()+") AS "+c.Name)
	c.to = end
	return nil
}

const notAWholeList = "this function must be a whole select list: SELECT KafkaExport(partition, key, value USING PARAMETERS ...) OVER () FROM ..."

// exportParts are the numbers of the tokens around KafkaExport's arguments.
type exportParts struct {
	from, first, afterPartition, afterKey, afterValue int
	// rest follows the call and its OVER (...), of which order is the ORDER BY.
	rest  int
	order string
}

func (r *rewrite) splitExport(c *call, end int) (p exportParts, _ error) {
	p.from, p.first, p.rest = c.from, r.skip(c.from, "public", ".")+2, c.to
	p.afterPartition = r.nextArgument(p.first)
	p.afterKey = r.nextArgument(p.afterPartition + 1)
	p.afterValue = r.nextArgument(p.afterKey + 1)
	if !r.token(p.afterPartition).Is(",") || !r.token(p.afterKey).Is(",") || r.token(p.afterValue).Is(",") {
		return p, r.errorAt(c.from, c.Name+" takes three arguments: partition, key and value; the first two may be NULL")
	}
	if r.token(p.rest).Is("over") && r.token(p.rest+1).Is("(") {
		if at := r.find(p.rest+2, "order"); r.token(at).Is("order") {
			p.order = r.Text[r.token(at).Start:r.token(r.find(at)).Start]
		}
		p.rest = r.skipParentheses(p.rest + 1)
	}
	if p.rest < end && !r.token(p.rest).Is("from") && !r.token(p.rest).Is("where") {
		return p, r.errorAt(p.rest, notAWholeList)
	}
	if at := r.find(p.rest, "order", "limit", "offset", "fetch"); p.order != "" && at < end {
		return p, r.errorAt(at, "with an ORDER BY in OVER (...), put this in a subquery")
	}
	return p, nil
}

// replace keeps the call's three arguments, and puts SQL around them.
func (p exportParts) replace(r *rewrite, before, afterPartition, afterKey, afterValue string) {
	r.replace(p.from, p.first, before)
	r.replace(p.afterPartition, p.afterPartition+1, afterPartition)
	r.replace(p.afterKey, p.afterKey+1, afterKey)
	r.replace(p.afterValue, p.rest, afterValue)
}

// exportQuery edits the tokens in [start, end) into a query that gives each message's partition, key and value.
func (r *rewrite) exportQuery(p exportParts, start, end int) *rewrite {
	query := &rewrite{Statement: r.Statement, tokens: r.tokens, parameters: r.parameters}
	if start > 0 {
		query.replace(0, start, "")
	}
	// The names keep an ORDER BY from taking an argument for the column that it is made from.
	p.replace(query, "(", ")::integer AS vkconf_partition, (", ") AS vkconf_key, (", ") AS vkconf_value")
	query.replace(end, len(r.tokens), "\n"+p.order)
	return query
}
