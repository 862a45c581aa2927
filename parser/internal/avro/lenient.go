package avro

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	hamba "github.com/hamba/avro/v2"
)

// longestSchema bounds the work that a container's own schema can ask for.
const longestSchema = 4 << 20

// parse reads a writer's schema. Registries hold many that the library would
// refuse for what does not change the data: a default of the wrong type, or a
// hyphen in a name. So those parts are dropped or disguised first.
func parse(text string, cache *hamba.SchemaCache) (hamba.Schema, error) {
	if len(text) > longestSchema {
		return nil, fmt.Errorf("it is over the limit of %d MiB", longestSchema>>20)
	}
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	relaxed, err := json.Marshal(relax(tree))
	if err != nil {
		return nil, err
	}
	schema, err := hamba.ParseBytesWithCache(relaxed, "", cache)
	if err != nil {
		return nil, fmt.Errorf("%.300q", strings.TrimPrefix(err.Error(), "avro: ")) // it quotes the schema raw
	}
	return schema, nil
}

// relax takes a type or a field, or a list of them.
func relax(tree any) any {
	switch t := tree.(type) {
	case string:
		return legalFullName(t)
	case []any:
		for i := range t {
			t[i] = relax(t[i])
		}
	case map[string]any:
		for key, value := range t {
			switch key {
			case "default", "aliases", "order", "doc":
				delete(t, key)
			case "type", "items", "values", "name", "namespace":
				t[key] = relax(value)
			case "fields", "symbols":
				relaxMembers(value)
			}
		}
	}
	return tree
}

// relaxMembers takes fields or symbols, in whose names a dot is no separator.
func relaxMembers(list any) {
	members, _ := list.([]any)
	for i, member := range members {
		switch m := member.(type) {
		case string:
			members[i] = legalName(m)
		case map[string]any:
			if name, ok := m["name"].(string); ok {
				relax(m)
				m["name"] = legalName(name)
			}
		}
	}
}

const disguise = "hex__"

var legal = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)?$`)

func legalName(name string) string {
	if legal.MatchString(name) && !strings.HasPrefix(name, disguise) {
		return name
	}
	return disguise + hex.EncodeToString([]byte(name))
}

func legalFullName(name string) string {
	parts := strings.Split(name, ".")
	for i := range parts {
		parts[i] = legalName(parts[i])
	}
	return strings.Join(parts, ".")
}

func originalName(name string) []byte {
	if digits, disguised := strings.CutPrefix(name, disguise); disguised {
		if original, err := hex.DecodeString(digits); err == nil {
			return original
		}
	}
	return []byte(name)
}
