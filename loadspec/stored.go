package loadspec

import "github.com/vkconf/vkconf/internal/sqlscan"

// Stored is a microbatch as the config tables hold it: parts of a COPY
// statement, any of which may be empty.
type Stored struct {
	Table Table
	// Columns is a column list, with or without its parentheses.
	Columns string
	// PositionColumns is as in [Spec].
	PositionColumns []string
	// Filters is the filter chain. COPY options may follow it.
	Filters string
	// Parser is the parser's name. Empty means DELIMITED.
	Parser string
	// ParserParameters holds name=value pairs, COPY options, or both.
	ParserParameters string
	// SourceParameters holds KafkaSource's name=value pairs, or a JSON object,
	// which becomes its kafka_conf.
	SourceParameters string
	Rejects          Table
}

// Spec parses each part alone, so none can add a clause that is not its own.
// An error is a [*SyntaxError] that names the part by its column.
func (s Stored) Spec() (*Spec, error) {
	b := newBuilder()
	b.spec = Spec{Table: s.Table, PositionColumns: s.PositionColumns, Rejects: s.Rejects, Source: Call{Name: "KafkaSource"}}
	for _, part := range []struct {
		name, text string
		grammar    func(*cursor)
	}{
		{"target_columns", s.Columns, b.storedColumns},
		{"parser", s.Parser, b.storedParser},
		{"filters", s.Filters, b.storedFilters},
		{"parser_parameters", s.ParserParameters, b.storedParserParameters},
		{"uds_kv_parameters", s.SourceParameters, b.storedSourceParameters},
	} {
		if err := parse(part.name, part.text, part.grammar); err != nil {
			return nil, err
		}
	}
	return b.finish(), nil
}

func (b *builder) storedColumns(c *cursor) {
	column := c.columnReader(&b.spec.Columns, false)
	if c.token.Is("(") {
		c.enclosedList(column)
	} else if !c.done() {
		c.list(column)
	}
}

func (b *builder) storedParser(c *cursor) {
	if !c.done() {
		b.nameParser(c, 0, c.call("a parser"))
	}
	if c.token.Is("colsizes") {
		b.option(c)
	}
}

func (b *builder) storedFilters(c *cursor) {
	if c.atCall() {
		b.filterChain(c)
	}
	for !c.done() {
		if !b.filters(c) {
			b.storedOption(c, "FILTER or a COPY option, such as DELIMITER")
		}
	}
}

func (b *builder) storedParserParameters(c *cursor) {
	for !c.done() {
		if next := c.peek(); c.token.Kind == sqlscan.Word && (next.Is("=") || next.Is("-")) {
			b.spec.Parser.Params = append(b.spec.Parser.Params, c.storedParam())
		} else {
			b.storedOption(c, "name=value or a COPY option; a value with spaces goes in single quotes")
		}
		c.accept(",")
	}
}

func (b *builder) storedOption(c *cursor, wanted string) {
	switch token := c.token; {
	case token.Is("no") && c.peek().Is("commit"):
		c.fail("the scheduler commits each batch with its offsets; remove NO COMMIT")
	case token.Is("skip"):
		c.fail("SKIP would drop records from every batch; remove it, and set the microbatch's --offset instead")
	case token.Is("rejected"), token.Is("exceptions"):
		c.fail("a microbatch names its rejects table with --rejection-schema and --rejection-table")
	case token.Is("parser"):
		c.fail("a load spec names its parser with --parser")
	case !b.option(c):
		c.expected(wanted)
	}
}

func (b *builder) storedSourceParameters(c *cursor) {
	source := &b.spec.Source
	if c.token.Is("{") {
		source.Params = []Param{{Name: "kafka_conf", Value: c.json(c.token.Start)}}
		return
	}
	for !c.done() {
		source.Params = append(source.Params, c.storedParam())
		c.accept(",")
	}
}
