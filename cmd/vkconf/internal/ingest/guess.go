package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/infer"
)

// maxRecords bounds the records that are looked at, since a message may hold any number.
const maxRecords = 20_000

// message is one of a sample.
type message struct {
	key, value []byte
	metadata   record.Metadata
	// opens is true of the oldest message of a partition.
	opens bool
}

// guess works out how to read a sample, by trying the real parsers on it.
type guess struct {
	// given is what the user said, and always wins. spec is the same, parsed, with the way of writing.
	given       loadspec.Stored
	spec        *loadspec.Spec
	parserGiven bool
	// fixed is true if given is a stored load spec, to which nothing can be added.
	fixed       bool
	registryURL string
	open        parser.OpenRegistry
	// columns are the names of an existing table's columns, and identities those that take no position.
	columns, identities []string
	// defaulted are those of them that need no value.
	defaulted []string
	sample    []message
	// ignoreHeader makes a trial read a header as any other line.
	ignoreHeader bool

	filters, parser string
	params          []string // each a name=value
	// format is the parser, once all is chosen that decides how messages split into fields.
	format *parser.Parser
	// tooManyKeys is true if the records have more keys than can be given columns.
	tooManyKeys bool
	// manyTypes is true if the topic has, or is meant for, records of several types.
	manyTypes bool
	// keepsAll is true if the table is one that ingest makes or made, and so may drop no field.
	keepsAll bool
	// width is how many fields a record has, where fields are positional.
	width  int
	fields []*field
	// inference has the rules too, once the types are chosen.
	inference infer.Options
	notes     []string
}

func (g *guess) note(format string, args ...any) {
	g.notes = append(g.notes, fmt.Sprintf(format, args...))
}

// few reports whether so many among total are few enough to be treated as bad records.
func few(n, total int) bool {
	return n == 0 || 2*n < total && n <= max(2, total/10)
}

func (g *guess) run(ctx context.Context) error {
	if err := g.filter(); err != nil {
		return err
	}
	if g.parser = g.given.Parser; !g.parserGiven {
		if err := g.chooseParser(ctx); err != nil {
			return err
		}
	}
	g.useRegistry()
	if err := g.studySchemas(ctx); err != nil {
		return err
	}
	if err := g.chooseEnvelope(ctx); err != nil {
		return err
	}
	if err := g.tellTypesApart(ctx); err != nil {
		return err
	}
	if g.traits().CSV {
		if err := g.chooseDialect(ctx); err != nil {
			return err
		}
	}
	if err := g.readFields(ctx); err != nil {
		return err
	}
	g.chooseTypes()
	return nil
}

// evolves reports whether the table is to gain a column for each new field.
// A table for too many keys keeps them in __raw__, and a list of columns is the user's own choice of fields.
func (g *guess) evolves() bool {
	format, err := g.newParser()
	return err == nil && g.keepsAll && !format.Positional() && !g.tooManyKeys && len(g.spec.Columns) == 0
}

// callName is the parser's name, without any parameters that --parser came with.
func (g *guess) callName() string {
	if g.parserGiven {
		return g.spec.Parser.Name
	}
	return g.parser
}

func (g *guess) traits() parser.Traits { return parser.TraitsOf(g.callName()) }

// param returns a parser parameter that the user gave.
func (g *guess) param(name string) (value string, given bool) {
	p, given := first(g.spec.Parser.Params, func(p loadspec.Param) bool { return p.Name == name })
	return p.Value, given
}

// has reports whether a parameter is not ours to choose.
func (g *guess) has(name string) bool {
	_, given := g.param(name)
	return given || g.fixed
}

// parameters returns the whole list, with more on trial. The user's come last, as they were written.
func (g *guess) parameters(more ...string) string {
	list := slices.DeleteFunc(slices.Concat(g.params, more), func(param string) bool {
		name, _, _ := strings.Cut(param, "=")
		return g.has(name)
	})
	return strings.Join(slices.DeleteFunc(append(list, g.given.ParserParameters), func(s string) bool { return s == "" }), ",")
}

// chosen is what was given, with what has been worked out so far.
func (g *guess) chosen(more ...string) loadspec.Stored {
	stored := g.given
	stored.Filters, stored.Parser, stored.ParserParameters = g.filters, g.parser, g.parameters(more...)
	return stored
}

func (g *guess) newParser(more ...string) (*parser.Parser, error) {
	spec, err := g.chosen(more...).Spec()
	if err != nil {
		return nil, err
	}
	if g.ignoreHeader {
		spec.Parser.Params = slices.DeleteFunc(spec.Parser.Params, func(p loadspec.Param) bool { return strings.HasPrefix(p.Name, "header") })
	}
	return parser.New(spec.Parser, g.open)
}

// decoded is a record of the sample. It lasts only for a visit.
type decoded struct {
	record.Row
	message int
	decoder record.Decoder
}

var wholeRecord = []record.Field{{Whole: true}}

// each visits the sample's records, the rejected ones too, with more parameters on trial.
func (g *guess) each(ctx context.Context, fields []record.Field, visit func(*decoded), more ...string) error {
	format, err := g.newParser(more...)
	if err != nil {
		return err
	}
	d := &decoded{Row: record.Row{Values: make([]record.Value, len(fields))}}
	if d.decoder, err = format.Bind(fields); err != nil {
		return err
	}
	left := maxRecords
	for i, m := range g.sample {
		switch err := record.Begin(ctx, d.decoder, m.value, m.metadata); {
		case errors.Is(err, record.ErrNewHeader) && i > 0:
			return nil // the load will halt here, and say how to go on
		case errors.Is(err, record.ErrNewHeader):
			return fmt.Errorf("its message %.60q seems to have a header that differs from header_names; "+
				"give its names in --parser-parameters, or add header=false if it has only rows", m.value)
		case err != nil:
			return err
		}
		d.message = i
		for share := left / (len(g.sample) - i); share > 0 && d.decoder.Next(&d.Row); share-- {
			left--
			visit(d)
		}
	}
	return nil
}

// errEmpty means that the sample is empty.
var errEmpty = errors.New("it has no message to work out the columns from; produce one first, or create the table and name it with --table")

func quote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
