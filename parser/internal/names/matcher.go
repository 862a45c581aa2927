// Package names matches a record's keys to the fields of a load, for every
// format whose values have names.
//
// A key fills the field of exactly its name, or else the only one whose name
// differs just in letter case, or else the only [Similar] one. A nested key is named by its path, as in a.b.
//
// A format asks [Matcher.Child] what each key means, once for a schema or a
// header if it has one. For each record it then calls [Matcher.Start],
// [Matcher.Set] for each key, and [Matcher.Finish].
package names

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// The bounds on remembered keys, for records that use data as keys.
const (
	maxKeys    = 1 << 13
	longestKey = 256
)

// Options say how a key's name is made.
type Options struct {
	// Separator joins the keys of a path. With none, keys do not nest.
	Separator string
	// Alphanumeric turns each character of a key but letters and digits into _.
	Alphanumeric bool
	// Control is a key that the format reads itself, so it is never Unreported.
	Control string
	// LastKeyWins gives a repeated key its last value. Otherwise two values reject the record.
	LastKeyWins bool
}

// ReadSeparator reads the parameter key_separator.
func ReadSeparator(p *params.Reader) string {
	separator := p.String("key_separator", ".")
	if separator == "" {
		p.Refuse("key_separator", "must not be empty")
	}
	return separator
}

// ReadDuplicates reads the parameter reject_on_duplicate. Where it is not given,
// both results are false: only a field's key with two values rejects a record.
func ReadDuplicates(p *params.Reader) (rejectAll, lastKeyWins bool) {
	const name = "reject_on_duplicate"
	return p.Bool(name, false), !p.Bool(name, true)
}

// Key is what one key means at one place in a record.
type Key struct {
	// Name is the key as the record has it, without its path.
	Name string
	// Wanted is true if a field takes the key's value.
	Wanted bool
	// Flattened is true if fields take values from within the key's value.
	Flattened bool
	// Exploded is true if its field is [record.Field.Exploded].
	Exploded bool
	// Unreported is true if the key's next value is wanted for [Matcher.Sample].
	Unreported bool
	// Cached is true if Child will return this same Key again.
	Cached bool
	// First and Next are for a format with no schema to note which cached key
	// came first within this one, and which came after it, the last time.
	First, Next *Key

	slot      int // the one field that it fills, or -1
	exact     bool
	similar   bool // it differs from its field by more than letter case
	path      string
	ambiguous []int // the fields that match it equally well, if there are several
	within    []int // the fields that are flattened from it
	parent    *Key
	children  map[string]*Key
	covered   bool // a field takes an outer key's value, and so this one's too
	// These say which of the two notices the key has had.
	reportedUnmatched, reportedLeftOut bool
	// visit numbers the key's latest value, and seenIn its parent's at that time.
	visit, seenIn uint64
}

// Matcher fills rows by name. It serves one goroutine.
type Matcher struct {
	options Options
	fields  []record.Field
	whole   []int
	// unsetIsNull is true if the fields ask for it, which all or none do.
	unsetIsNull bool

	exact    map[string]int
	folded   map[string][]int
	prefixes map[string][]int // by each folded path that field names go on from
	// These are the same for the fields that take similar keys, by their words.
	similar, similarPrefixes map[string][]int

	root, ignored Key
	remembered    int
	path, fold    []byte

	filling
	reporting
}

// New returns a Matcher for the fields.
func New(fields []record.Field, options Options) *Matcher {
	m := &Matcher{
		options: options, fields: fields, whole: format.WholeSlots(fields),
		exact: map[string]int{}, folded: map[string][]int{}, prefixes: map[string][]int{},
		similar: map[string][]int{}, similarPrefixes: map[string][]int{},
		root: Key{slot: -1, Flattened: true, Cached: true}, ignored: Key{slot: -1},
		filling: filling{loose: make([]*Key, len(fields)), conflicting: make([]*Key, len(fields)), repeats: make([]repeat, len(fields))},
	}
	separator := string(AppendFolded(nil, []byte(options.Separator)))
	for slot, field := range fields {
		if field.Whole {
			continue
		}
		m.unsetIsNull = field.UnsetIsNull
		folded := string(AppendFolded(nil, []byte(field.Name)))
		m.exact[field.Name] = slot
		m.folded[folded] = append(m.folded[folded], slot)
		if field.TakesSimilar {
			m.addSimilar(slot)
		}
		for i := range folded {
			if separator != "" && strings.HasPrefix(folded[i:], separator) {
				m.prefixes[folded[:i]] = append(m.prefixes[folded[:i]], slot)
			}
		}
	}
	return m
}

// Root stands for the record itself: its children are the outermost keys.
func (m *Matcher) Root() *Key { return &m.root }

// Child returns the key of that name within parent, which must be Flattened.
func (m *Matcher) Child(parent *Key, name []byte) *Key {
	if key := parent.children[string(name)]; key != nil {
		return key
	}
	m.path = m.path[:0]
	if parent != &m.root {
		m.path = append(append(m.path, parent.path...), m.options.Separator...)
	}
	m.path = m.appendName(m.path, name)
	m.fold = AppendFolded(m.fold[:0], m.path)
	slots, within := m.folded[string(m.fold)], m.prefixes[string(m.fold)]
	outermost, similar := parent == &m.root, false
	if slots == nil && within == nil && len(m.similar) > 0 && (!outermost || string(name) != m.options.Control) {
		slots, within = m.findSimilar()
		similar = true
	}
	room := m.remembered < maxKeys || outermost && len(parent.children) < maxKeys
	cached := parent.Cached && room && len(name) <= longestKey
	if !cached && slots == nil && within == nil && !m.rejects {
		return &m.ignored
	}

	key := &Key{
		Name: string(name), Wanted: slots != nil, Flattened: within != nil, Cached: cached,
		slot: -1, similar: similar, path: string(m.path), within: within, parent: parent, covered: parent.covered || parent.Wanted,
	}
	key.Unreported = m.wouldReport(key)
	switch slot, exact := m.exact[key.path]; {
	case exact:
		key.slot, key.exact = slot, true
	case len(slots) == 1:
		key.slot = slots[0]
	default:
		key.ambiguous = slots
	}
	key.Exploded = key.slot >= 0 && m.fields[key.slot].Exploded
	if cached {
		if parent.children == nil {
			parent.children = map[string]*Key{}
		}
		parent.children[key.Name] = key
		m.remembered++
	}
	return key
}

// Members are the fields of a type in a schema, with what they mean at each place where the type was met.
type Members struct {
	Names [][]byte
	// Aliases, unless nil, has each one's other names, which count if its own fills no field.
	Aliases  [][][]byte
	bindings []binding
}

type binding struct {
	parent *Key
	keys   []*Key
}

// maxBindings bounds the places at which one type is remembered.
const maxBindings = 64

// Children returns the key of each of a type's fields within parent.
func (m *Matcher) Children(parent *Key, of *Members) []*Key {
	for i := range of.bindings {
		if of.bindings[i].parent == parent {
			return of.bindings[i].keys
		}
	}
	keys := make([]*Key, len(of.Names))
	for i, name := range of.Names {
		keys[i] = m.Child(parent, name)
	}
	m.useAliases(parent, of, keys)
	if len(of.bindings) < maxBindings {
		of.bindings = append(of.bindings, binding{parent, keys})
	}
	return keys
}

// List returns as many of the names as [Matcher.NoMatch] needs.
func (of *Members) List() (keys []string) {
	for _, name := range of.Names[:min(len(of.Names), Shown+1)] {
		keys = append(keys, string(name))
	}
	return keys
}

// Element returns the key of an array's element. They count from 0.
func (m *Matcher) Element(array *Key, index int) *Key {
	var digits [20]byte
	return m.Child(array, strconv.AppendInt(digits[:0], int64(index), 10))
}

func (m *Matcher) appendName(path, name []byte) []byte {
	if !m.options.Alphanumeric {
		return append(path, name...)
	}
	for _, r := range string(name) {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			r = '_'
		}
		path = utf8.AppendRune(path, r)
	}
	return path
}

// AppendFolded appends name in the form in which letter case makes no difference.
func AppendFolded(buf, name []byte) []byte {
	for len(name) > 0 {
		r, size := utf8.DecodeRune(name)
		if r == utf8.RuneError {
			buf = append(buf, name[:size]...)
		} else {
			buf = utf8.AppendRune(buf, unicode.ToLower(r))
		}
		name = name[size:]
	}
	return buf
}
