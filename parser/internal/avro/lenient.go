package avro

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"github.com/vkconf/vkconf/parser/record"
)

// longestSchema bounds the work that a container's own schema can ask for.
const longestSchema = 4 << 20

// parse reads a writer's schema, after its references.
func parse(schema *record.Schema) (hamba.Schema, error) {
	// The library's shared cache would let one version of a name replace another.
	p := lenient{cache: &hamba.SchemaCache{}, defined: map[string]bool{}}
	for _, reference := range schema.References {
		if _, err := p.parse(reference.Text); err != nil {
			return nil, fmt.Errorf("in its reference %q: %w", reference.Name, err)
		}
	}
	return p.parse(schema.Text)
}

// lenient reads the many schemas in registries that the library would refuse for what does not change the
// data: a default of the wrong type, a hyphen in a name, or no namespace. Those parts are dropped or disguised first.
type lenient struct {
	cache   *hamba.SchemaCache
	defined map[string]bool // full names, disguised
}

func (p lenient) parse(text string) (hamba.Schema, error) {
	if len(text) > longestSchema {
		return nil, fmt.Errorf("it is over the limit of %d MiB", longestSchema>>20)
	}
	var tree any
	exact := json.NewDecoder(strings.NewReader(text))
	exact.UseNumber() // for a long's default
	if err := cmp.Or(json.Unmarshal([]byte(text), new(json.RawMessage)), exact.Decode(&tree)); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	relaxed, err := json.Marshal(p.relax(tree, ""))
	if err != nil {
		return nil, err
	}
	schema, err := hamba.ParseBytesWithCache(relaxed, "", p.cache)
	if err != nil {
		reason := strings.NewReplacer("avro: ", "", noNamespace+".", "").Replace(err.Error())
		return nil, fmt.Errorf("%.300q", reason) // it quotes the schema raw
	}
	return schema, nil
}

var typeWords = strings.Fields("null boolean int long float double bytes string record error enum fixed array map")

// relax takes a type within a namespace, and gives every named type in it its full name.
func (p lenient) relax(tree any, namespace string) any {
	switch t := tree.(type) {
	case string:
		if slices.Contains(typeWords, t) {
			return t
		}
		// As in Java, a name that its namespace lacks may be of a type that has none.
		if name := legalFullName(t, namespace); p.defined[name] || !p.defined[legalFullName(t, "")] {
			return name
		}
		return legalFullName(t, "")
	case []any:
		for i := range t {
			t[i] = p.relax(t[i], namespace)
		}
	case map[string]any:
		if name, named := t["name"].(string); named && (t["type"] == "record" || t["type"] == "error" || t["type"] == "enum" || t["type"] == "fixed") {
			if own, given := t["namespace"].(string); given {
				namespace = own
			}
			if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
				namespace = name[:dot]
			}
			name = legalFullName(name, namespace)
			t["name"], p.defined[name] = name, true
		}
		for _, key := range []string{"namespace", "default", "aliases", "doc"} {
			delete(t, key)
		}
		for _, key := range []string{"type", "items", "values"} {
			if inner, has := t[key]; has {
				t[key] = p.relax(inner, namespace)
			}
		}
		p.relaxMembers(t["fields"], namespace)
		p.relaxMembers(t["symbols"], namespace)
	}
	return tree
}

// relaxMembers takes fields or symbols, in whose names a dot is no separator.
func (p lenient) relaxMembers(list any, namespace string) {
	members, _ := list.([]any)
	for i, member := range members {
		switch m := member.(type) {
		case string:
			members[i] = legalName(m)
		case map[string]any:
			if name, ok := m["name"].(string); ok {
				m["name"] = legalName(name)
			}
			if inner, has := m["type"]; has {
				m["type"] = p.relax(inner, namespace)
			}
			m[aliasesProperty], m[defaultProperty] = m["aliases"], defaultOf(m)
			for _, key := range []string{"default", "aliases", "order", "doc"} {
				delete(m, key)
			}
		}
	}
}

// A field's aliases and default go under other names, so that the library does not check them.
const (
	aliasesProperty = "vkconf.aliases"
	defaultProperty = "vkconf.default"
)

// defaultOf returns a field's default as JSON, or else the one that Kafka Connect has put in its type.
func defaultOf(field map[string]any) string {
	value := field["default"]
	branches, _ := field["type"].([]any)
	for _, branch := range append(slices.Clip(branches), field["type"]) {
		if t, ok := branch.(map[string]any); ok && value == nil {
			value = t["connect.default"]
		}
	}
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func aliasesOf(f *hamba.Field) (aliases [][]byte) {
	listed, _ := f.Prop(aliasesProperty).([]any)
	for _, alias := range listed {
		if name, ok := alias.(string); ok {
			aliases = append(aliases, []byte(name))
		}
	}
	return aliases
}

// noNamespace is the empty namespace, disguised.
const noNamespace = disguise

const disguise = "hex__"

var legal = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)?$`)

func legalName(name string) string {
	if legal.MatchString(name) && !strings.HasPrefix(name, disguise) {
		return name
	}
	return disguise + hex.EncodeToString([]byte(name))
}

func legalFullName(name, namespace string) string {
	if !strings.Contains(name, ".") {
		name = namespace + "." + name
	}
	parts := strings.Split(name, ".")
	for i := range parts {
		parts[i] = legalName(parts[i])
	}
	parts[0] = cmp.Or(parts[0], noNamespace)
	return strings.Join(parts, ".")
}

func originalFullName(name string) []byte {
	var parts [][]byte
	for part := range strings.SplitSeq(strings.TrimPrefix(name, noNamespace+"."), ".") {
		parts = append(parts, originalName(part))
	}
	return bytes.Join(parts, []byte("."))
}

func originalName(name string) []byte {
	if digits, disguised := strings.CutPrefix(name, disguise); disguised {
		if original, err := hex.DecodeString(digits); err == nil {
			return original
		}
	}
	return []byte(name)
}
