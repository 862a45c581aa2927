package apply

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/pipeline"
)

// jsonSchema is the part of JSON Schema that the file needs.
type jsonSchema struct {
	Dialect     string                 `json:"$schema,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Enum        []string               `json:"enum,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Required    []string               `json:"required,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
	// Others is false, or the schema of the keys that Properties lacks.
	Others json.RawMessage `json:"additionalProperties,omitempty"`
}

var keyHelp = map[string]string{
	"renamed_from":  "its former name, so that it keeps its offsets and its state",
	"cluster":       "the name of one of the clusters",
	"topic":         "the topic to read, or several",
	"topic_pattern": "read every topic whose whole name matches this expression (RE2), or one of several",
	"sources":       "read these of its cluster's sources",
	"table":         "a table, as schema.table",
	"load_spec":     "the name of one of the load_specs, in place of a parser and its settings",
	"after":         "load a message only once these pipelines have loaded all that was produced before it",
}

// PrintJSONSchema prints the schema of a file, for editors.
func PrintJSONSchema(out io.Writer, f Format) error {
	without := func(scope pipeline.Scope) []pipeline.Option {
		return slices.DeleteFunc(slices.Concat(f[loadSpecs], f[microbatches]), func(o pipeline.Option) bool { return o.For == scope })
	}
	cluster := objectSchema(f[clusters], clusterKeys, "hosts")
	cluster.Properties["sources"] = named("Topics that need settings, and those that no pipeline reads.", objectSchema(f[sources], nil))
	root := objectSchema(nil, nil)
	root.Dialect, root.Description = "http://json-schema.org/draft-07/schema#", "A file for vkconf apply."
	root.Properties = map[string]*jsonSchema{
		"scheduler":  objectSchema(f[schedulers], nil),
		"clusters":   named("Kafka clusters.", cluster),
		"load_specs": named("Parsers with their settings, for several pipelines to share.", objectSchema(f[loadSpecs], []string{"renamed_from"}, "parser")),
		"targets":    textSchema("Tables that no pipeline loads yet.", true),
		"pipelines":  named("Each loads topics into a table.", objectSchema(without(pipeline.ForMirrors), pipelineKeys, "table")),
		"mirrors":    named("Each copies all the tables of a Debezium connector.", objectSchema(without(pipeline.ForTables), mirrorKeys, "cluster", "topic_prefix")),
		"exports":    named("Each drains an outbox table into Kafka.", objectSchema(f[exports], exportKeys, "cluster", "table")),
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(root)
}

func objectSchema(options []pipeline.Option, otherKeys []string, required ...string) *jsonSchema {
	s := &jsonSchema{Type: []string{"object"}, Required: required, Properties: map[string]*jsonSchema{}, Others: []byte("false")}
	for _, key := range otherKeys {
		s.Properties[key] = textSchema(keyHelp[key], key == "after" || slices.Contains(sourceKeys, key))
	}
	for _, o := range options {
		help := strings.ReplaceAll(o.Help, "`", "")
		if o.Flag == "parser" { // which has no default in a file
			help, _, _ = strings.Cut(help, " (default")
		}
		property := textSchema(help, o.List)
		property.Type[0], property.Enum = jsonType(o), choices(o)
		s.Properties[o.Key()] = property
	}
	return s
}

func textSchema(help string, orList bool) *jsonSchema {
	s := &jsonSchema{Description: help, Type: []string{"string"}}
	if orList {
		s.Type, s.Items = append(s.Type, "array"), textSchema("", false)
	}
	return s
}

// named is the schema of a mapping from names to objects.
func named(help string, each *jsonSchema) *jsonSchema {
	others, _ := json.Marshal(each) // it holds only text
	return &jsonSchema{Description: help, Type: []string{"object", "null"}, Others: others}
}
