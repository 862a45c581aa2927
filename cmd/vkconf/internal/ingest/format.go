package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/filter"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
)

// The kinds of message that no format recognises as its own.
var (
	plainText     = parser.Content{Name: "text", Parser: csvParser}
	bracketedText = parser.Content{Name: "text in brackets"}
	legacyText    = parser.Content{Name: "text that is not UTF-8"}
	binaryData    = parser.Content{Name: "binary"}
)

var (
	// bracketed matches XML, Python's dicts, arrays of scalars and JSON in a string, whose commas separate no fields.
	bracketed = regexp.MustCompile(`(?s)^\x{feff}?\s*"?(?:\{.*\}|\[.*\]|<.*>)"?\s*$`)
	// control leaves out white space, NUL, which some exports pad with, and the byte 1, which Hive delimits with.
	control = regexp.MustCompile(`[\x02-\x08\x0e-\x1a]`)
)

func contentOf(m message) parser.Content {
	value := m.value
	switch known := parser.DetectValue(value, m.metadata.Headers); {
	case known.Name != "":
		return known
	case control.Match(value), 10*bytes.Count(value, []byte{0}) > len(value):
		return binaryData
	case !utf8.Valid(value):
		return legacyText
	case bracketed.Match(value):
		return bracketedText
	default:
		return plainText
	}
}

// contents counts the sample's messages by their content, and names the commonest.
func (g *guess) contents() (commonest parser.Content, counts map[parser.Content]int) {
	counts = map[parser.Content]int{}
	for _, m := range g.sample {
		seen := contentOf(m)
		if counts[seen]++; counts[seen] > counts[commonest] {
			commonest = seen
		}
	}
	return commonest, counts
}

// filter puts the sample through the user's filters, or else through one that it clearly needs.
func (g *guess) filter() error {
	g.sample = slices.DeleteFunc(g.sample, func(m message) bool { return len(m.value) == 0 })
	if len(g.sample) == 0 {
		return errEmpty
	}
	if g.filters = g.given.Filters; g.filters == "" && !g.fixed && !g.traits().Verbatim {
		commonest, _ := g.contents()
		g.filters = commonest.Filter
	}
	spec, err := loadspec.Stored{Filters: g.filters}.Spec()
	if err != nil {
		return err
	}
	chain, err := filter.New(spec.Filters, "\n", loader.DefaultMessageMaxBytes)
	if err != nil {
		return err
	}
	var passed []message
	var failed, size int
	var reason error
	for _, m := range g.sample {
		if m.value, err = chain.Apply(m.value); err != nil {
			failed, reason = failed+1, cmp.Or(reason, err)
		} else if passed, size = append(passed, m), size+len(m.value); size > maxFiltered {
			break
		}
	}
	if len(passed) == 0 || g.given.Filters == "" && !few(failed, failed+len(passed)) {
		return fmt.Errorf("%d of %d sampled messages do not pass %s: %w; say what they need with --filters", failed, failed+len(passed), g.filters, reason)
	}
	g.sample = passed
	return nil
}

// maxFiltered bounds what a sample unpacks to.
const maxFiltered = 8 * sampleBytes

func (g *guess) chooseParser(ctx context.Context) (err error) {
	if err := g.checkLookalikes(); err != nil {
		return err
	}
	commonest, counts := g.contents()
	if commonest == legacyText || commonest == plainText && counts[legacyText] > 1 {
		return errors.New(`its text is not UTF-8; name the encoding, as in --filters "FILTER Iconverter(from_encoding='windows-1252')", ` +
			"or if it is not text, the format with --parser")
	}
	if !few(len(g.sample)-counts[commonest], len(g.sample)) {
		var parts []string
		for _, seen := range slices.SortedFunc(maps.Keys(counts), func(a, b parser.Content) int { return cmp.Compare(a.Name, b.Name) }) {
			parts = append(parts, fmt.Sprintf("%d %s", counts[seen], seen.Name))
		}
		return fmt.Errorf("its sampled messages are of mixed formats (%s); choose with --parser, and the others will be kept as rejects", strings.Join(parts, ", "))
	}
	switch {
	case commonest.Parser != "":
		g.parser = commonest.Parser
	case commonest.BySchemaID:
		g.parser, err = g.askRegistry(ctx)
	case commonest.Glue:
		err = errors.New("its messages have the header of AWS Glue Schema Registry, which vkconf cannot ask; if they are Avro, " +
			"give --parser KafkaAvroParser with external_schema in --parser-parameters")
	case commonest == bracketedText:
		example, _ := first(g.sample, func(m message) bool { return contentOf(m) == bracketedText })
		err = fmt.Errorf("its messages, such as %.60q, are in brackets, but are not JSON objects; "+
			"load each whole with --parser KafkaParser, or if they are delimited text, give --parser FCSVPARSER", example.value)
	default:
		err = errors.New("its messages are binary, and do not say in what format; give --parser KafkaAvroParser or KafkaProtobufParser " +
			"with external_schema in --parser-parameters, or --parser KafkaParser to load each whole")
	}
	return err
}
