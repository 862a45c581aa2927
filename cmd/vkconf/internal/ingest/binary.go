package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/infer"
)

const wholeParser = "KafkaParser"

// runOrLoadWhole works out how to read the sample as records. It loads each
// message whole instead if they are binary, or if the table takes nothing but bytes.
func (g *guess) runOrLoadWhole(ctx context.Context, state tableState) error {
	whole := *g
	whole.sample, whole.parserGiven, whole.given.Parser = slices.Clone(g.sample), true, wholeParser
	err := g.run(ctx)
	// A registry that refuses the login is no reason to load its messages undecoded.
	commonest, _ := g.contents()
	if g.parserGiven || commonest.BySchemaID && g.hasRegistry() || fault.Of(err) == fault.Transient || ctx.Err() != nil {
		return err
	}
	byteas, takesOnlyBytes := state.byteaColumns()
	if len(g.spec.Columns) > 0 {
		takesOnlyBytes = false
	}
	// By now g's sample is unpacked, and an archive of binary data is loaded as it came.
	binary, trial := g.isBinary(), *g // whose notes are dropped
	isRecords := err == nil && !g.format.Positional() && trial.checkFit(loadspec.Table{}) == nil
	if isRecords || !binary && !takesOnlyBytes || loader.Check(whole.wholeSpec()) != nil {
		return err
	}
	if state.exists && len(g.spec.Columns) == 0 {
		if len(byteas) != 1 {
			return fmt.Errorf("its messages are binary, and its table has %d bytea columns; to load each message whole, name one with --target-columns. %s", len(byteas), bareAdvice)
		}
		whole.listColumns(byteas[0])
	}
	*g = whole
	g.spec = g.wholeSpec()
	if err = g.run(ctx); err != nil && !errors.Is(err, errEmpty) {
		return err
	}
	for _, f := range g.fields {
		f.sqlType = sqltype.Bytea
	}
	g.noteWhole(binary)
	return err
}

const bareAdvice = "If they are Avro or Protobuf with no schema id, give --parser KafkaAvroParser or KafkaProtobufParser, with external_schema in --parser-parameters"

func (g *guess) noteWhole(binary bool) {
	switch {
	case !binary:
		g.note("The table takes only bytes, so each message is loaded whole. For another format, give --parser at the first run.")
	case fileType(g.sample[0].value) != "":
		g.note("The messages are files, such as %s, so each is loaded whole into a bytea column.", fileType(g.sample[0].value))
	default:
		g.note("The messages are binary in no known format, so each is loaded whole into a bytea column. %s, at the first run.", bareAdvice)
	}
}

// wholeSpec parses what is given again. Only the parser's name and a list of columns have changed, so it cannot fail.
func (g *guess) wholeSpec() *loadspec.Spec {
	spec, _ := g.given.Spec()
	spec.Write = g.spec.Write
	return spec
}

// listColumns chooses the column that takes the message, if the table has others that are not filled from it.
func (g *guess) listColumns(bytea string) {
	listed := slices.DeleteFunc(slices.Clone(g.columns), func(name string) bool {
		return name != bytea && (loader.FilledType(name) == "" || name == rawColumn)
	})
	if len(listed) < len(g.columns) {
		for i, name := range listed {
			listed[i] = pg.Name(name)
		}
		g.given.Columns = strings.Join(listed, ", ")
	}
}

// byteaColumns returns those that could take a message, and reports whether there is one, and no other that wants a value.
func (s tableState) byteaColumns() (byteas []string, only bool) {
	var others bool
	for _, name := range s.columns {
		switch {
		case s.types[name] == pgtype.ByteaOID && loader.FilledType(name) == "":
			byteas = append(byteas, name)
		case name == rawColumn, loader.FilledType(name) == "" && !slices.Contains(s.defaulted, name):
			others = true
		}
	}
	if len(byteas) == 0 && slices.Contains(s.columns, "kafka_value") {
		return []string{"kafka_value"}, false
	}
	return byteas, len(byteas) == 1 && !others
}

// isBinary reports whether the sample is mostly binary data in no known format, some of which may look like anything.
func (g *guess) isBinary() bool {
	starts := map[string]int{}
	for _, m := range g.sample {
		starts[guidPrefix(m.value)]++
	}
	counts := map[parser.Content]int{}
	var notText int
	for _, m := range g.sample {
		content := contentOf(m)
		if bytes.HasPrefix(m.value, []byte("%PDF-")) || content.BySchemaID && !g.hasRegistry() && lacksSchemaID(m, starts) {
			content = binaryData
		}
		if counts[content]++; content.Parser == "" && content != bracketedText {
			notText++
		}
	}
	for content, n := range counts {
		if content != binaryData && few(len(g.sample)-n, len(g.sample)) {
			return false
		}
	}
	return counts[binaryData] > 0 && 2*notText >= len(g.sample)
}

func (g *guess) hasRegistry() bool { return g.registryURL != "" || g.has(registryParameter) }

func guidPrefix(value []byte) string { return string(value[:min(len(value), 17)]) }

// lacksSchemaID reports whether what looks like a schema id is none. Registries count
// from 1 and not into the tens of millions, and a GUID would start other messages too.
func lacksSchemaID(m message, starts map[string]int) bool {
	switch v := m.value; {
	case parser.HasSchemaID(nil, m.metadata): // in a header
		return false
	case v[0] == 0:
		return v[1] != 0 || bytes.Count(v[:5], []byte{0}) == 5 || fileType(v) != ""
	default:
		return len(starts) > 2 && starts[guidPrefix(v)] == 1
	}
}

// fileType returns the media type of an image, an archive or the like, or "".
func fileType(value []byte) string {
	if found := http.DetectContentType(value); found != "application/octet-stream" && !strings.HasPrefix(found, "text/") {
		return found
	}
	return ""
}

// wholeType is the type of a column that takes each message whole.
func (g *guess) wholeType() sqltype.Type {
	if slices.ContainsFunc(g.sample, func(m message) bool { return !infer.IsText(m.value) }) {
		return sqltype.Bytea
	}
	return sqltype.Text
}
