package avro

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// alternatives returns a union's branches, or else the type itself.
func (n *node) alternatives() []*node {
	if n.layout == asUnion {
		return n.branches
	}
	return []*node{n}
}

// typesOf returns a type and all those within it, each once.
func typesOf(root *node) (all []*node) {
	seen := map[*node]bool{nil: true}
	for waiting := []*node{root}; len(waiting) > 0; {
		n := waiting[0]
		if waiting = waiting[1:]; seen[n] {
			continue
		}
		seen[n], all = true, append(all, n)
		waiting = append(append(waiting, n.items), n.branches...)
		for _, f := range n.fields {
			waiting = append(waiting, f.node)
		}
	}
	return all
}

func recordsOf(root *node) []*node {
	return slices.DeleteFunc(typesOf(root), func(n *node) bool { return n.layout != asRecord })
}

// compile returns a schema's nodes as the parameters would have them.
func (o *options) compile(schema *record.Schema) (*node, error) {
	root, err := compile(schema)
	if err != nil || o.unionKey == "" {
		return root, err
	}
	tagged := map[*node]*node{}
	for _, union := range typesOf(root)[1:] { // the outermost record's name is kafka_schema
		isRecord := func(n *node) bool { return n.layout == asRecord }
		if first := slices.IndexFunc(union.branches, isRecord); first < 0 || !slices.ContainsFunc(union.branches[first+1:], isRecord) {
			continue
		}
		for i, branch := range union.branches {
			if !isRecord(branch) {
				continue
			}
			if tagged[branch] == nil {
				if tagged[branch], err = withName(branch, []byte(o.unionKey)); err != nil {
					return nil, err
				}
			}
			union.branches[i] = tagged[branch]
		}
	}
	return root, nil
}

// withName returns a record whose first field, which takes no bytes, holds the record's name.
func withName(n *node, key []byte) (*node, error) {
	if slices.ContainsFunc(n.fields, func(f field) bool { return bytes.Equal(f.name, key) }) {
		return nil, fmt.Errorf("its record %q has a field %q; give union_type_key another name", n.name, key)
	}
	name := field{name: key, quoted: format.AppendKey(nil, key), node: &node{layout: asName, means: record.Value{Kind: record.String}, name: n.name}}
	return &node{
		layout: asRecord, name: n.name, fields: append([]field{name}, n.fields...),
		members: names.Members{Names: append([][]byte{key}, n.members.Names...), Aliases: append([][][]byte{nil}, n.members.Aliases...)},
	}, nil
}
