package connect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// flow is what a connector's transforms do to one topic's messages.
type flow struct {
	*sink
	// original is the topic's name in Kafka, and topic the one that the sink sees.
	original, topic string
	// dropped is true if no message reaches the sink.
	dropped bool
	// unwrapped is true after ExtractNewRecordState.
	unwrapped                          bool
	dropsTombstones, dropsDeleteEvents bool
	separator                          string

	// value finds the origin of a field of the value. It is nil while every field is its own.
	value func(name string, c column) origin
	// hidden are the message's fields that do not reach the sink, and closed is true if no unnamed field does.
	hidden []string
	closed bool
	// named are the fields that a setting selects, makes or changes. Each needs a column, to get into the column list.
	named []string

	// keyFromValue is nil unless ValueToKey has made the key, from these fields as they were then.
	keyFromValue []string
	keyValue     func(name string, c column) origin
	// keyField is the one field that the key has been reduced to, or wrapped in.
	keyField  string
	keyIsBare bool
}

var transformPackages = []string{"org.apache.kafka.connect.transforms", "io.debezium.transforms", "io.confluent.connect.transforms"}

// transforms is the only list of those that can be translated.
var transforms = map[string]func(*flow, reader){
	"ExtractNewRecordState":    (*flow).unwrap,
	"RegexRouter":              (*flow).route,
	"ReplaceField$Value":       (*flow).replaceField,
	"InsertField$Value":        (*flow).insertField,
	"MaskField$Value":          (*flow).maskField,
	"Cast$Value":               (*flow).cast,
	"TimestampConverter$Value": (*flow).convertTimestamp,
	"Flatten$Value":            (*flow).flatten,
	"HoistField$Value":         (*flow).hoistValue,
	"ValueToKey":               (*flow).valueToKey,
	"ExtractField$Key":         (*flow).extractKey,
	"HoistField$Key":           (*flow).hoistKey,
	"Filter":                   func(f *flow, _ reader) { f.dropped = true },
	"TombstoneHandler":         func(f *flow, r reader) { f.dropsTombstones = r.choice("behavior", "warn", "ignore", "fail") != "" },
	"InsertHeader":             func(_ *flow, r reader) { r.ignore(everything) },
	"DropHeaders":              func(_ *flow, r reader) { r.ignore(everything) },
}

// transformKey matches the settings of transforms and predicates. Connect ignores those that are not in use.
var transformKey = regexp.MustCompile(`^(transforms|predicates)(\.|$)`)

func (s *sink) flowOf(topic string) *flow {
	f := &flow{sink: s, original: topic, topic: topic}
	for _, name := range s.list("transforms") {
		r := s.under("transforms." + name)
		class := r.class("type", transformPackages...)
		apply, known := transforms[class]
		switch {
		case f.dropped:
		case !known:
			r.refuse("type", "%s cannot be translated", cmp.Or(class, "a transform with no type"))
		case f.applies(r, class):
			apply(f, r)
			r.text("plugin.version", "")
			if r.has("replace.null.with.default") {
				s.noteDefaults(r)
			}
			r.refuseOthers()
		}
	}
	s.ignore(transformKey)
	return f
}

// applies decides a transform's predicate, if that is the same for all rows of the topic.
func (f *flow) applies(r reader, class string) bool {
	name, negated := r.text("predicate", ""), r.isOn("negate")
	if name == "" {
		return true
	}
	predicate := f.under("predicates." + name)
	switch kind := predicate.class("type", "org.apache.kafka.connect.transforms.predicates"); {
	case kind == "TopicNameMatches":
		whole, _ := compile(predicate, "pattern")
		return whole != nil && whole.MatchString(f.topic) != negated
	case kind == "RecordIsTombstone" && class == "Filter" && !negated:
		f.dropsTombstones = true
	case kind == "RecordIsTombstone" && strings.HasSuffix(class, "$Value") && negated:
		return true
	default:
		r.refuse("predicate", "%s cannot be translated for %s", cmp.Or(kind, name), class)
	}
	return false
}

// compile returns an expression for a whole text, and one for its first match.
func compile(r reader, key string) (whole, first *regexp.Regexp) {
	text := r.text(key, "")
	first, err := regexp.Compile(text)
	if err == nil {
		whole, err = regexp.Compile("^(?:" + text + ")$")
	}
	if err != nil {
		r.refuse(key, "it is not in RE2's syntax: %v", err)
	}
	return whole, first
}

var replacementPart = regexp.MustCompile(`\\.|\$\d|\$\{\w+\}`)

func (f *flow) route(r reader) {
	whole, first := compile(r, "regex")
	replacement := replacementPart.ReplaceAllStringFunc(r.text("replacement", ""), func(part string) string {
		switch {
		case part[0] == '\\':
			return strings.ReplaceAll(part[1:], "$", "$$")
		case part[1] != '{': // Go would take the letters after $1 for part of a name
			return "${" + part[1:] + "}"
		default:
			return part
		}
	})
	if whole == nil {
		return
	} else if first.NumSubexp() > 9 {
		r.refuse("regex", "it has more than 9 groups")
	}
	if whole.MatchString(f.topic) { // Connect then replaces the first match, which need not be the whole
		match := first.FindStringSubmatchIndex(f.topic)
		f.topic = string(first.ExpandString([]byte(f.topic[:match[0]]), replacement, f.topic, match)) + f.topic[match[1]:]
	}
}

func (f *flow) unwrap(r reader) {
	if f.value != nil || f.separator != "" || f.keyFromValue != nil {
		r.refuse("", "it must come before the transforms that work on the value")
	}
	f.unwrapped = true
	r.ignore(regexp.MustCompile(`^add\.(headers|fields\.prefix)`))
	if !r.has("delete.tombstone.handling.mode") && (r.has("delete.handling.mode") || r.has("drop.tombstones")) {
		// These are the settings of Debezium 2.
		f.dropsDeleteEvents, f.dropsTombstones = r.choice("delete.handling.mode", "drop", "none") == "drop", !r.isOff("drop.tombstones")
		return
	}
	if f.deletes && !r.has("delete.tombstone.handling.mode") {
		f.warn("%sdelete.tombstone.handling.mode is taken to be tombstone, as in Debezium 3; if your version drops deletions, set it to drop", r.prefix)
	}
	r.ignore(regexp.MustCompile(`^(delete\.handling\.mode|drop\.tombstones)$`))
	f.dropsDeleteEvents = r.choice("delete.tombstone.handling.mode", "tombstone", "delete-to-tombstone", "drop") == "drop"
	f.dropsTombstones = true
}

func (f *flow) flatten(r reader) {
	if f.value != nil || f.separator != "" {
		r.refuse("", "it must come before the transforms that work on single fields")
	}
	f.separator = r.text("delimiter", ".")
}

func (f *flow) valueToKey(r reader) {
	f.keyFromValue, f.keyValue, f.keyField, f.keyIsBare = r.list("fields"), f.lookUp(), "", false
	if len(f.keyFromValue) == 0 {
		r.refuse("fields", "it is missing")
	}
}

func (f *flow) extractKey(r reader) {
	name := r.text("field", "")
	r.choice("field.syntax.version", "V1")
	if f.keyField != "" || f.keyFromValue != nil && !slices.Contains(f.keyFromValue, name) {
		r.refuse("field", "the key has no such field after the transforms before it")
	}
	f.keyField, f.keyIsBare = name, true
}

func (f *flow) hoistKey(r reader) {
	if f.keyField != "" || f.keyFromValue != nil {
		r.refuse("", "it cannot follow another transform of the key")
	}
	f.keyField = r.text("field", "")
}
