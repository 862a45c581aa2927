package avro

import (
	"bytes"
	"context"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// learnRenames lets a schema's fields fill the columns of the names that they have in the
// subject's other versions. Only a later version can say that a field has been renamed.
func (d *decoder) learnRenames(ctx context.Context, root *node, topic string) error {
	records := recordsOf(root)
	if d.envelope.HasEvents() || !slices.ContainsFunc(root.alternatives(), func(n *node) bool { return d.matcher.MayBeRenamed(&n.members) }) {
		return nil
	}
	var all []*record.Schema
	for _, subject := range subjectsOf(root, topic, d.side.Subject(topic)) {
		var err error
		if all, err = d.registry.Versions(ctx, subject); err != nil {
			return err
		}
		if len(all) > 0 {
			break
		}
	}
	byName := map[string]*node{}
	for _, n := range records {
		byName[string(n.name)] = n
	}
	// Forwards and then backwards, to follow a field that was renamed more than once.
	var others []*node
	for _, schema := range all {
		if other, err := compile(schema); err == nil {
			others = append(others, slices.DeleteFunc(recordsOf(other), func(n *node) bool { return byName[string(n.name)] == nil || !n.hasAliases() })...)
		}
	}
	for _, other := range others {
		byName[string(other.name)].addAliases(other)
	}
	for _, other := range slices.Backward(others) {
		byName[string(other.name)].addAliases(other)
	}
	return nil
}

// subjectsOf returns the subjects that Confluent's three strategies give a schema, or "" for the pinned one.
func subjectsOf(root *node, topic, byTopic string) []string {
	if topic == "" || root.layout != asRecord {
		return []string{byTopic}
	}
	return []string{byTopic, topic + "-" + string(root.name), string(root.name)}
}

func (n *node) hasAliases() bool {
	return slices.ContainsFunc(n.fields, func(f field) bool { return f.aliases != nil })
}

// addAliases gives each field all the names of the field that it is in another version of its record.
func (n *node) addAliases(other *node) {
	fieldNamed := map[string]int{}
	for i, aliases := range n.members.Aliases {
		for _, alias := range aliases {
			fieldNamed[string(alias)] = i
		}
	}
	for i, f := range n.fields {
		fieldNamed[string(f.name)] = i
	}
	for _, f := range other.fields {
		known := append([][]byte{f.name}, f.aliases...)
		at := slices.IndexFunc(known, func(name []byte) bool { _, has := fieldNamed[string(name)]; return has })
		if at < 0 || at > 0 && slices.ContainsFunc(other.fields, func(g field) bool { return bytes.Equal(g.name, known[at]) }) {
			continue // or else the old name has gone to a new field
		}
		i := fieldNamed[string(known[at])]
		for _, name := range known {
			if _, has := fieldNamed[string(name)]; !has {
				fieldNamed[string(name)], n.members.Aliases[i] = i, append(n.members.Aliases[i], name)
			}
		}
	}
}
