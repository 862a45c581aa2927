package connect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// This file has the transforms of single fields. Each wraps the function that finds a field's
// origin, so that a column can be traced back from the table to the message.

// origin is where a column's value comes from. The zero origin is nowhere.
type origin struct {
	// field is read with the format, if any, as the column's type or else as readAs.
	field, format, readAs string
	// sql computes the value from the field, if there is one. It is empty if the field is the value.
	sql string
}

func (o origin) isPlain() bool { return o == origin{field: o.field} && o.field != "" }

func (o origin) expression() string { return cmp.Or(o.sql, pg.Name(o.field)) }

func (f *flow) lookUp() func(string, column) origin {
	if f.value == nil {
		return func(name string, _ column) origin { return origin{field: name} }
	}
	return f.value
}

// same compares the names of fields and columns as the sink does.
func (s *sink) same(a, b string) bool { return s.name(a) == s.name(b) }

func (s *sink) among(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return s.same(other, name) })
}

// edit changes the origin of one field.
func (f *flow) edit(field string, change func(origin, column) origin) {
	before := f.lookUp()
	f.named = append(f.named, field)
	f.value = func(name string, c column) origin {
		if !f.same(name, field) {
			return before(name, c)
		}
		return change(before(field, c), c)
	}
}

// hide notes the message's field behind one that no longer reaches the sink under its name.
func (f *flow) hide(name string) {
	if field := f.lookUp()(name, column{}).field; field != "" {
		f.hidden = append(f.hidden, field)
	}
}

func (f *flow) filter(include, exclude []string) {
	if len(include)+len(exclude) == 0 {
		return
	}
	for _, name := range exclude {
		f.hide(name)
	}
	before := f.lookUp()
	f.closed, f.named = f.closed || len(include) > 0, append(f.named, include...)
	f.value = func(name string, c column) origin {
		if f.among(exclude, name) || len(include) > 0 && !f.among(include, name) {
			return origin{}
		}
		return before(name, c)
	}
}

func (f *flow) replaceField(r reader) {
	f.filter(r.list(r.either("include", "whitelist")), r.list(r.either("exclude", "blacklist")))
	var from, to []string
	for _, rename := range r.list("renames") {
		old, renamed, _ := strings.Cut(rename, ":")
		from, to = append(from, old), append(to, renamed)
		f.hide(old)
	}
	f.named = append(f.named, to...)
	before := f.lookUp()
	f.value = func(name string, c column) origin {
		if i := slices.IndexFunc(to, func(renamed string) bool { return f.same(renamed, name) }); i >= 0 {
			return before(from[i], c)
		} else if f.among(from, name) {
			return origin{}
		}
		return before(name, c)
	}
}

func (f *flow) hoistValue(r reader) {
	name := r.text("field", "")
	if f.value != nil || f.converter("value.converter").parser != wholeMessage {
		r.refuse("", "it can be translated only as the first transform of a string or of bytes")
	}
	f.hoist(name)
}

func (f *flow) hoist(name string) { f.filter([]string{name}, nil) }

// topicSQL is the topic's name as the next transform, or the sink, sees it.
func (f *flow) topicSQL() string {
	if f.topic != f.original {
		return loadspec.QuoteString(f.topic)
	}
	return "kafka_topic"
}

func (f *flow) insertField(r reader) {
	for _, inserted := range [][2]string{
		{"topic.field", f.topicSQL()}, {"partition.field", "kafka_partition"}, {"offset.field", "kafka_offset"},
		{"timestamp.field", "kafka_timestamp"}, {"static.field", loadspec.QuoteString(r.text("static.value", ""))},
	} {
		if name := strings.TrimRight(r.text(inserted[0], ""), "?!"); name != "" {
			f.edit(name, func(_ origin, c column) origin {
				if inserted[0] == "timestamp.field" && c.BaseType != "timestamptz" {
					return origin{sql: "kafka_timestamp AT TIME ZONE " + loadspec.QuoteString(f.zone)}
				}
				return origin{sql: inserted[1]}
			})
		}
	}
}

// blanks are what MaskField puts in a column of each type.
var blanks = map[string]string{
	"text": "", "varchar": "", "bpchar": "", "bool": "false", "int2": "0", "int4": "0", "int8": "0", "float4": "0", "float8": "0", "numeric": "0",
	"date": "1970-01-01", "time": "00:00", "timestamp": "1970-01-01", "timestamptz": "1970-01-01 00:00+00",
}

func (f *flow) maskField(r reader) {
	replacement := r.text("replacement", "")
	for _, name := range r.list("fields") {
		f.edit(name, func(o origin, c column) origin {
			blank, known := blanks[c.BaseType]
			if o == (origin{}) || c.Name == "" {
				return o
			} else if replacement == "" && (!known || c.BaseType == "timestamp" && !f.isUTC()) {
				r.refuse("fields", "column %s is of type %s, which has no mask", c.Name, c.Type)
			}
			o.sql = fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN %s::%s END", o.expression(), loadspec.QuoteString(cmp.Or(replacement, blank)), c.Type)
			return o
		})
	}
}

var castTypes = map[string][]string{
	"int8": {"int2", "int4", "int8"}, "int16": {"int2", "int4", "int8"}, "int32": {"int4", "int8"}, "int64": {"int8"},
	"float32": {"float4"}, "float64": {"float8"},
}

func (f *flow) cast(r reader) {
	for _, item := range r.list("spec") {
		name, to, _ := strings.Cut(item, ":")
		name, to = strings.TrimSpace(name), strings.ToLower(strings.TrimSpace(to))
		if castTypes[to] == nil {
			r.refuse("spec", "%s cannot be translated, only a field's cast to an integer or a float", item)
			continue
		}
		f.edit(name, func(o origin, c column) origin {
			switch {
			case o == (origin{}) || c.Name == "":
			case !o.isPlain() || !slices.Contains(castTypes[to], c.BaseType):
				r.refuse("spec", "%s can be translated only for a field as the message has it, and a column of that type", item)
			case strings.HasPrefix(to, "int"): // Java drops a fraction
				o.readAs, o.sql = "numeric", "trunc("+o.expression()+")"
			}
			return o
		})
	}
}

var epochs = map[string]string{"milliseconds": "epoch_ms", "seconds": "epoch_s", "microseconds": "epoch_us"}

func (f *flow) convertTimestamp(r reader) {
	target := r.choice("target.type", "Timestamp", "Date", "Time")
	format := epochs[r.choice("unix.precision", "milliseconds", "seconds", "microseconds")]
	if r.has("format") {
		format = f.timePattern(r)
	}
	if !r.has("field") {
		r.refuse("field", "it is missing")
	}
	f.edit(r.text("field", ""), func(o origin, c column) origin {
		switch {
		case o == (origin{}) || c.Name == "":
			return o
		case !o.isPlain() || strings.TrimSuffix(c.BaseType, "tz") != strings.ToLower(target):
			r.refuse("field", "it can be translated only for a field as the message has it, and a column of type %s", strings.ToLower(target))
		case format == "epoch_us" && target != "Date": // Connect keeps only milliseconds
			o.sql = fmt.Sprintf("%[1]s - extract(microseconds FROM %[1]s)::integer %% 1000 * interval '1 microsecond'", o.expression())
		}
		o.format = format
		return o
	})
}

var (
	patternPart = regexp.MustCompile(`'[^']+'|y+|M+|d+|H+|m+|s+|S+|X+|Z+|.`)
	// patternParts are those of Java's SimpleDateFormat that mean the same as one of a FORMAT.
	patternParts = map[string]string{
		"yyyy": "YYYY", "MM": "MM", "MMM": "MON", "dd": "DD", "HH": "HH24", "mm": "MI", "ss": "SS", "SSS": "MS", "XXX": "OF", "Z": "TZHTZM",
		"-": "-", "/": "/", ":": ":", ".": ".", ",": ",", " ": " ",
	}
)

func (f *flow) timePattern(r reader) string {
	if !f.isUTC() {
		r.refuse("format", "it reads times in UTC, and %s is another zone", f.zoneKey)
	}
	return patternPart.ReplaceAllStringFunc(r.text("format", ""), func(part string) string {
		if len(part) > 2 && part[0] == '\'' && !strings.Contains(part, `"`) {
			return `"` + part[1:len(part)-1] + `"`
		} else if patternParts[part] == "" {
			r.refuse("format", "its %s cannot be translated", part)
		}
		return patternParts[part]
	})
}
