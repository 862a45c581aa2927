package ingest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vkconf/vkconf/filter"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
)

// look is what a message seems to be.
type look string

const (
	asJSON      look = "JSON"
	asContainer look = "Avro container files"
	asPrefixed  look = "binary behind a schema id"
	asText      look = "text"
	asBracketed look = "text in brackets"
	asLegacy    look = "text that is not UTF-8"
	asUTF16     look = "UTF-16"
	asGzip      look = "gzip"
	asBinary    look = "binary"
)

const prefixSize = 5 // a zero byte and a schema id

var (
	opensJSON = regexp.MustCompile(`^\x{feff}?(?:[\[\s]*\{\s*["}]|\s*\[\s*\]\s*$)`)
	// bracketed matches XML, Python's dicts, arrays of scalars and JSON in a string, whose commas part no fields.
	bracketed = regexp.MustCompile(`(?s)^\x{feff}?\s*"?(?:\{.*\}|\[.*\]|<.*>)"?\s*$`)
	// control leaves out white space, NUL, which some exports pad with, and the byte 1, which Hive delimits with.
	control = regexp.MustCompile(`[\x02-\x08\x0e-\x1a]`)
)

func lookOf(value []byte) look {
	begins := func(with string) bool { return bytes.HasPrefix(value, []byte(with)) }
	switch prefixed := len(value) >= prefixSize && value[0] == 0; {
	case opensJSON.Match(value), prefixed && opensJSON.Match(value[prefixSize:]) && !control.Match(value[prefixSize:]):
		return asJSON
	case prefixed:
		return asPrefixed
	case begins("Obj\x01"):
		return asContainer
	case begins("\x1f\x8b"):
		return asGzip
	case begins("\xff\xfe"), begins("\xfe\xff"):
		return asUTF16
	case control.Match(value), 10*bytes.Count(value, []byte{0}) > len(value):
		return asBinary
	case !utf8.Valid(value):
		return asLegacy
	case bracketed.Match(value):
		return asBracketed
	default:
		return asText
	}
}

// looks counts the sample's messages by their looks, and names the commonest.
func (g *guess) looks() (commonest look, counts map[look]int) {
	counts = map[look]int{}
	for _, m := range g.sample {
		seen := lookOf(m.value)
		if counts[seen]++; counts[seen] > counts[commonest] {
			commonest = seen
		}
	}
	return commonest, counts
}

// filter puts the sample through the user's filters, or else through one that it plainly needs.
func (g *guess) filter() error {
	g.sample = slices.DeleteFunc(g.sample, func(m message) bool { return len(m.value) == 0 })
	if len(g.sample) == 0 {
		return errEmpty
	}
	if g.filters = g.given.Filters; g.filters == "" && !g.fixed && g.format() != "kafkaparser" {
		commonest, _ := g.looks()
		g.filters = map[look]string{asGzip: "FILTER GZip()", asUTF16: "FILTER Iconverter(from_encoding='UTF-16')"}[commonest]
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
		} else if passed, size = append(passed, m), size+len(m.value); size > mostFiltered {
			break
		}
	}
	if len(passed) == 0 || g.given.Filters == "" && !few(failed, failed+len(passed)) {
		return fmt.Errorf("%d of %d sampled messages do not pass %s: %w; say what they need with --filters", failed, failed+len(passed), g.filters, reason)
	}
	g.sample = passed
	return nil
}

// mostFiltered bounds what a sample unpacks to.
const mostFiltered = 8 * sampleBytes

func (g *guess) chooseParser(ctx context.Context) (err error) {
	commonest, counts := g.looks()
	if commonest == asLegacy || commonest == asText && counts[asLegacy] > 1 {
		return errors.New(`its text is not UTF-8; name the encoding, as in --filters "FILTER Iconverter(from_encoding='windows-1252')", ` +
			"or if it is not text, the format with --parser")
	}
	if !few(len(g.sample)-counts[commonest], len(g.sample)) {
		var parts []string
		for _, seen := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprintf("%d %s", counts[seen], seen))
		}
		return fmt.Errorf("its sampled messages are of mixed formats (%s); choose with --parser, and the others will be kept as rejects", strings.Join(parts, ", "))
	}
	switch commonest {
	case asJSON:
		g.parser = "KafkaJSONParser"
	case asText:
		g.parser = "FCSVPARSER"
	case asBracketed:
		err = fmt.Errorf("its messages, such as %.60q, are in brackets, but are no JSON objects; "+
			"load each whole with --parser KafkaParser, or if they are delimited text, give --parser FCSVPARSER", g.firstThatLooks(asBracketed))
	case asContainer:
		g.parser = "KafkaAvroParser"
	case asPrefixed:
		g.parser, err = g.askRegistry(ctx)
	default:
		err = errors.New("its messages are binary, and do not say in what format; give --parser KafkaAvroParser or KafkaProtobufParser " +
			"with external_schema in --parser-parameters, or --parser KafkaParser to load each whole")
	}
	return err
}

func (g *guess) firstThatLooks(like look) []byte {
	m, _ := first(g.sample, func(m message) bool { return lookOf(m.value) == like })
	return m.value
}

// askRegistry chooses the parser by the type of the first schema that the registry knows.
func (g *guess) askRegistry(ctx context.Context) (name string, err error) {
	settings := map[string]string{"schema_registry_url": g.registryURL}
	for _, p := range g.spec.Parser.Params {
		settings[p.Name] = p.Value
	}
	if settings["schema_registry_url"] == "" {
		return "", errors.New("its messages begin with a schema id, as Avro and Protobuf do; name the registry with --schema-registry-url")
	}
	registry, err := g.open(settings)
	if err != nil {
		return "", err
	}
	for _, m := range g.sample {
		if lookOf(m.value) != asPrefixed {
			continue
		}
		var schema *record.Schema
		if schema, err = registry.ByID(ctx, int32(binary.BigEndian.Uint32(m.value[1:]))); err == nil {
			return map[string]string{"AVRO": "KafkaAvroParser", "PROTOBUF": "KafkaProtobufParser", "JSON": "KafkaJSONParser"}[schema.Type], nil
		} else if fault.Of(err) != fault.Record {
			break
		}
	}
	return "", err
}

func (g *guess) useRegistry() {
	if commonest, _ := g.looks(); g.registryURL != "" && commonest != asContainer && !g.has("external_schema") && !g.has("descriptor_set") {
		g.params = append(g.params, "schema_registry_url="+quote(g.registryURL))
	}
}
