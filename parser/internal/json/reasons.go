package json

import (
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// brokenRecord explains the rejection of the text from start to end.
func (d *decoder) brokenRecord(start, end int) error {
	text := d.message[start:end]
	var hint fault.Public
	if !isJSON(d.message[:min(len(d.message), 512)]) {
		hint = d.formats.Hint(d.message)
	}
	if hint == "" {
		hint = d.lookalikeHint()
	}
	if hint == "" && len(d.terminator) == 0 && d.startPoint == "" && bytes.Contains(text, []byte("\n{")) {
		hint = `; the lines after it are kept here too, and record_terminator=E'\n' would load them`
	}
	return fault.Errorf("%w%s", syntaxError(text), hint)
}

// lookalikeHint says what a message with broken syntax seems to be, or is "".
func (d *decoder) lookalikeHint() fault.Public {
	const longestLine = 4 << 10
	switch {
	case len(d.message) < longestLine && oneLine.Match(d.message):
		return "; the message looks like one line of a JSON file: send the file as one message, or one object in each, as jq -c '.[]' prints them"
	case lineProtocol.Match(d.message[:min(len(d.message), 512)]):
		return "; the message looks like InfluxDB's line protocol: have the producer send JSON, or use PARSER FREGEXPARSER()"
	default:
		return ""
	}
}

// brokenArray explains the rejection of an outer array from the element at start on.
func (d *decoder) brokenArray(start int) error {
	return fault.Errorf("%w; the array is not loaded from this element on%s",
		syntaxError(append([]byte("["), d.message[start:]...)), d.lookalikeHint())
}

// syntaxError has the library say what is wrong, which our scanner does not note.
func syntaxError(text []byte) error {
	tokens := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		_, err := tokens.ReadToken()
		end := int(tokens.InputOffset())
		switch syntax, known := errors.AsType[*jsontext.SyntacticError](err); {
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fault.InvalidJSON.Errorf("invalid JSON: it is cut off after %q", text[max(0, len(text)-excerpt):])
		case known:
			return fault.InvalidJSON.Errorf("invalid JSON: %w, near %q%s", syntax.Err, near(text, int(syntax.ByteOffset)), mistakeHint(text[min(int(syntax.ByteOffset), len(text)):]))
		case err != nil:
			return fault.InvalidJSON.Errorf("invalid JSON: %w", err)
		case tokens.StackDepth() > record.MaxDepth:
			return fault.TooLarge.Errorf("the record nests deeper than the limit of %d", record.MaxDepth)
		case tokens.StackDepth() > 0:
		case text[0] != '{' && skipSpace(text, end) == len(text):
			return notAnObject(text[:end])
		case text[0] != '{':
			return fault.InvalidJSON.Errorf("invalid JSON: a record must begin with {, not %q", near(text, 0))
		default:
			return fault.InvalidJSON.Errorf("invalid JSON: stray text follows the object, near %q", near(text, end))
		}
	}
}

// commonMistakes are what people and programs write for JSON, and JSON does not allow.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	hint    fault.Public
}{
	{regexp.MustCompile(`^,\s*[]}]`), "; JSON allows no comma before a closing bracket"},
	{regexp.MustCompile(`^(NaN|-?Infinity)`), "; NaN and Infinity must be in quotes"},
	{regexp.MustCompile(`^(/[/*]|#)`), "; JSON has no comments"},
	{regexp.MustCompile(`^'`), "; JSON's strings are in double quotes"},
}

func mistakeHint(fromError []byte) fault.Public {
	for _, h := range commonMistakes {
		if h.pattern.Match(fromError[:min(len(fromError), 256)]) {
			return h.hint
		}
	}
	return ""
}

const excerpt = 24

func near(text []byte, i int) []byte {
	return text[max(0, i-excerpt):min(len(text), i+excerpt)]
}

var (
	encodedTwice = regexp.MustCompile(`^"(?:\s|\\[nrt]|\[)*\{`)
	// oneLine matches a message that is only brackets, one member, or an element with its comma.
	oneLine = regexp.MustCompile(`^\s*(?:[][{}\s]+,?|"[^"\n]*"\s*:.*|\{.*\}\s*,)\s*$`)
	// lineProtocol matches InfluxDB's measurement, tags and first field.
	lineProtocol = regexp.MustCompile(`^[\w.-]+(?:,[^\s=]+=\S+)? [^\s=]+=\S`)
)

func notAnObject(value []byte) error {
	hint := ""
	if encodedTwice.Match(value) {
		hint = "; it seems that the producer encoded it as JSON twice"
	}
	return fault.InvalidJSON.Errorf("the record is %.40q, not a JSON object%s", value, fault.Public(hint))
}

// noMatch explains the rejection of a well-formed object that filled no field.
func (d *decoder) noMatch(body []byte) error {
	var keys []string
	holder := "" // a key that may hold the real records
	for i, more := enter(body, 0, '}'); more && len(keys) <= names.Shown; i, more = advance(body, i, '}') {
		quoted, escaped, value := scanKey(body, i)
		keys = append(keys, string(d.unquoteKey(quoted, escaped)))
		if holder == "" && (body[value] == '{' || body[value] == '[' && body[skipSpace(body, value+1)] == '{') {
			holder = keys[len(keys)-1]
		}
		i = skipValue(body, value, 0)
	}
	reason := d.matcher.NoMatch(keys)
	if hint := envelope.Hint(keys, &d.envelope, envelope.All); hint != "" {
		return fault.Errorf("%w%s", reason, hint)
	}
	if holder != "" && d.startPoint == "" && d.envelope.Name == "" {
		return fault.Errorf("%w; if the records lie under %.64q, give that as start_point", reason, holder)
	}
	return reason
}
