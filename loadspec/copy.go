package loadspec

import (
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// ParseCopy reads one COPY ... SOURCE statement, with or without its semicolon.
// An error in it is a [*SyntaxError].
func ParseCopy(statement string) (*Spec, error) {
	b := newBuilder()
	err := parse("", statement, func(c *cursor) {
		c.expect("copy")
		b.spec.Table = c.table(&b.spec)
		if c.token.Is("(") {
			c.enclosedList(c.columnReader(&b.spec.Columns, false))
		}
		for !c.done() && !c.token.Is(";") {
			if !b.statementClause(c) && !b.filters(c) && !b.option(c) {
				c.expected("SOURCE, FILTER, PARSER or a COPY option, such as DELIMITER or REJECTED DATA AS TABLE")
			}
		}
		if b.spec.Source.Name == "" {
			c.expected("SOURCE KafkaSource(...)")
		}
		c.accept(";")
	})
	if err != nil {
		return nil, err
	}
	return b.finish(), nil
}

// builder gathers a Spec from clauses that come in any order.
type builder struct {
	spec Spec
	// options become the parser's parameters once the parser is known.
	options []Param
	given   settings
}

func newBuilder() *builder { return &builder{given: settings{}} }

func (b *builder) finish() *Spec {
	if b.spec.Parser.Name == "" {
		b.spec.Parser.Name = "DELIMITED"
	}
	b.spec.Parser.Params = append(b.spec.Parser.Params, b.options...)
	return &b.spec
}

// settings are the options met so far, with their values.
type settings map[string]string

// set reports whether an option is new. It may be repeated, but not changed.
func (s settings) set(c *cursor, offset int, name, value string) bool {
	old, repeated := s[name]
	if repeated && old != value {
		c.failAt(offset, strings.ToUpper(strings.ReplaceAll(name, "_", " "))+" is given twice; keep one")
	}
	s[name] = value
	return !repeated
}

// once refuses a second clause of a name.
func (s settings) once(c *cursor, offset int, name string) {
	s.set(c, offset, name, "")
	s[name] = "given"
}

// statementClause reads a clause that no part of a stored microbatch may hold.
func (b *builder) statementClause(c *cursor) bool {
	start := c.token.Start
	switch {
	case c.accept("with"):
	case c.accept("source"):
		b.given.once(c, start, "source")
		b.spec.Source = c.call("a source")
	case c.token.Is("from"):
		c.fail("a load from Kafka has no FROM; write SOURCE KafkaSource(...)")
	case c.accept("parser"), c.token.Is("delimited"), c.token.Is("parquet"):
		b.nameParser(c, start, c.call("a parser"))
	case c.accept("column"):
		b.given.once(c, start, "column_option")
		c.expect("option")
		c.enclosedList(c.columnReader(&b.spec.ColumnOptions, true))
	case c.accept("rejected"):
		b.given.once(c, start, "rejected_data")
		c.expect("data")
		if c.token.Kind == sqlscan.String {
			c.failAt(start, "rejects go to a table, not a file; write REJECTED DATA AS TABLE name")
		}
		c.expect("as", "table")
		b.spec.Rejects = c.table(&b.spec)
	case c.token.Is("exceptions"):
		c.fail("reasons are kept with the rejects, not in a file; write REJECTED DATA AS TABLE name")
	case c.token.Is("no") && c.peek().Is("commit"):
		c.expect("no", "commit")
		b.spec.NoCommit = true
	case c.accept("skip"):
		if c.accept("bytes") {
			b.addOption(c, start, Param{Name: "skip_bytes", Value: strconv.FormatInt(c.count(), 10)})
			break
		}
		b.given.once(c, start, "skip")
		b.spec.Skip = c.count()
	default:
		return false
	}
	return true
}

func (b *builder) nameParser(c *cursor, offset int, parser Call) {
	if b.given.set(c, offset, "parser", strings.ToLower(parser.Name)) {
		b.spec.Parser.Name = parser.Name
	}
	b.spec.Parser.Params = append(b.spec.Parser.Params, parser.Params...)
}

// clauseWords are the keywords that a mistake could put before a parenthesis,
// where they would pass for a filter.
var clauseWords = append([]string{"source", "filter", "parser", "delimited", "parquet", "fixedwidth", "colsizes"}, columnOptionWords...)

func (c *cursor) atCall() bool {
	return c.token.Kind == sqlscan.Word && !slices.Contains(clauseWords, c.token.Value) && c.peek().Is("(")
}

func (b *builder) filters(c *cursor) bool {
	found := c.accept("filter")
	if found {
		b.filterChain(c)
	}
	return found
}

func (b *builder) filterChain(c *cursor) {
	for more := true; more; more = c.accept(",") || c.atCall() {
		c.accept("filter")
		b.spec.Filters = append(b.spec.Filters, c.call("a filter"))
	}
}

// option reads an option that a stored microbatch may have too.
func (b *builder) option(c *cursor) bool {
	start := c.token.Start
	switch {
	case c.accept("direct"), c.accept("trickle"), c.accept("auto"): // storage hints, without effect
	case c.accept("abort"):
		c.expect("on", "error")
		b.spec.AbortOnError = true
	case c.accept("rejectmax"):
		b.spec.RejectMax = c.count()
		b.given.set(c, start, "rejectmax", strconv.FormatInt(b.spec.RejectMax, 10))
	case c.accept("stream"):
		c.expect("name")
		b.spec.StreamName = c.quoted()
		b.given.set(c, start, "stream_name", b.spec.StreamName)
	case c.accept("fixedwidth"), c.token.Is("colsizes"):
		b.nameParser(c, start, Call{Name: "FIXEDWIDTH"})
		if c.accept("colsizes") {
			var sizes []string
			c.enclosedList(func() { sizes = append(sizes, strconv.FormatInt(c.count(), 10)) })
			b.addOption(c, start, Param{Name: "colsizes", Value: strings.Join(sizes, ",")})
		}
	default:
		param, found := c.parserOption()
		if found {
			b.addOption(c, start, param)
		}
		return found
	}
	return true
}

func (b *builder) addOption(c *cursor, offset int, param Param) {
	if b.given.set(c, offset, param.Name, param.Value) {
		b.options = append(b.options, param)
	}
}

func (c *cursor) parserOption() (_ Param, found bool) {
	switch {
	case c.accept("enforcelength"):
		return Param{Name: "enforce_length", Value: "true"}, true
	case c.accept("trailing"):
		c.expect("nullcols")
		return Param{Name: "trailing_nullcols", Value: "true"}, true
	case c.accept("record"):
		c.expect("terminator")
	case c.accept("record_terminator"):
	default:
		return c.fieldOption()
	}
	c.accept("as")
	return Param{Name: "record_terminator", Value: c.quoted()}, true
}
