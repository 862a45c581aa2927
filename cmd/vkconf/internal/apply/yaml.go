package apply

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vkconf/vkconf/internal/params"
)

// mistake is an error at a line of a file.
type mistake struct {
	path, text string
	line       int
}

func (m mistake) Error() string { return fmt.Sprintf("%s:%d: %s", m.path, m.line, m.text) }

// mistakes collects those of a file, so that one run reports them all.
type mistakes struct {
	path  string
	found []mistake
}

func (m *mistakes) at(line int, format string, args ...any) {
	m.found = append(m.found, mistake{m.path, fmt.Sprintf(format, args...), line})
}

// about reports a mistake at one of an object's keys, or else at its name.
func (m *mistakes) about(o *object, key, format string, args ...any) {
	m.at(o.lineOf(key), "%s: %s", o.owner(), fmt.Sprintf(format, args...))
}

func (o *object) lineOf(key string) int { return cmp.Or(o.lines[key], o.line) }

// owner is the object whose entry in the file has this one's keys.
func (o *object) owner() *object {
	if o.implied && len(o.users) > 0 {
		return o.users[0]
	}
	return o
}

func (m *mistakes) err() error {
	const most = 20
	slices.SortStableFunc(m.found, func(a, b mistake) int { return a.line - b.line })
	var list []error
	for i, found := range slices.Compact(slices.Clone(m.found)) {
		if i == most {
			list = append(list, errors.New("and more"))
			break
		}
		list = append(list, found)
	}
	return errors.Join(list...)
}

// The limits of a file.
const (
	maxBytes = 16 << 20
	maxNodes = 2_000_000 // with aliases written out
	maxDepth = 50
)

// decode returns a file's one document, with aliases replaced by what they stand for.
func decode(path string, in io.Reader) (*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxBytes>>20)
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err = decoder.Decode(&document); err == nil {
		err = decoder.Decode(&second)
	}
	budget := maxNodes
	switch {
	case err == nil:
		return nil, mistake{path, "a second document begins here; put all in one", second.Line}
	case !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
		return nil, fmt.Errorf("%s is empty", path)
	case !replaceAliases(&document, 0, &budget):
		return nil, fmt.Errorf("%s is nested too deeply, or its aliases make it too large", path)
	}
	return document.Content[0], nil
}

func replaceAliases(node *yaml.Node, depth int, budget *int) bool {
	for i, child := range node.Content {
		node.Content[i] = cmp.Or(child.Alias, child)
		if *budget--; *budget < 0 || depth > maxDepth || !replaceAliases(node.Content[i], depth+1, budget) {
			return false
		}
	}
	return true
}

// field is a key with its value.
type field struct {
	key   string
	line  int
	value *yaml.Node
}

// fields returns the keys of a mapping, followed by those that it takes from others with <<.
func (m *mistakes) fields(f field) (own []field) {
	if f.value.Kind != yaml.MappingNode {
		if f.value.Tag != "!!null" {
			m.at(f.line, "%s must be a mapping of keys to values", f.key)
		}
		return nil
	}
	var merged []field
	seen := map[string]int{}
	for pair := range slices.Chunk(f.value.Content, 2) {
		next := field{pair[0].Value, pair[0].Line, pair[1]}
		switch {
		case pair[0].Tag == "!!merge":
			for _, other := range items(next.value) {
				merged = append(merged, m.fields(field{next.key, next.line, other})...)
			}
		case next.key == "":
			m.at(next.line, "a key must be a name")
		case seen[next.key] > 0:
			m.at(next.line, "%s is given twice; it is on line %d too", next.key, seen[next.key])
		default:
			own, seen[next.key] = append(own, next), next.line
		}
	}
	for _, next := range merged {
		if seen[next.key] == 0 {
			own, seen[next.key] = append(own, next), next.line
		}
	}
	return own
}

// keys is [mistakes.fields] for a mapping that may have only certain keys.
func (m *mistakes) keys(f field, known []string) map[string]field {
	given := map[string]field{}
	for _, next := range m.fields(f) {
		switch {
		case slices.Contains(known, next.key):
			given[next.key] = next
		case next.key == "offset" || next.key == "partition":
			m.at(next.line, "a file holds no offsets; give a new pipeline a start, and move one with vkconf microbatch --update --offset")
		default:
			m.at(next.line, "%s: %v", f.key, params.Unknown("key", next.key, known))
		}
	}
	return given
}

func items(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

// text returns a value as it is written, whatever type YAML would give it. It is "" for a key that is not given.
func (m *mistakes) text(f field) string {
	switch {
	case f.value == nil:
		return ""
	case f.value.Kind != yaml.ScalarNode:
		m.at(f.line, "%s takes one value; put text that begins with [ or { in quotes", f.key)
	case f.value.Tag == "!!null":
		m.at(f.line, "%s has no value; give one, or remove the line", f.key)
	case f.value.Style&yaml.TaggedStyle != 0 && f.value.Tag != "!!str":
		m.at(f.line, "%s has a YAML tag; put text that begins with ! in quotes", f.key)
	case strings.ContainsRune(f.value.Value, 0):
		m.at(f.line, "%s has a NUL character, which PostgreSQL cannot store", f.key)
	}
	return f.value.Value
}

// list returns the values of a key that takes one or several.
func (m *mistakes) list(f field) (texts []string) {
	if f.value != nil {
		for _, item := range items(f.value) {
			texts = append(texts, m.text(field{f.key, item.Line, item}))
		}
	}
	return texts
}
