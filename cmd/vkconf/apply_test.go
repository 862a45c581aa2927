package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/apply"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestConfigPage(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	follow(t, "../../docs/config.md", db)
	db.Expect("SELECT write_mode, batch_duration FROM stream_config.stream_microbatches", "upsert|00:00:05")
}

// described is as much of JSON Schema as says which keys and types a file may have.
type described struct {
	Type, Enum, Required []string
	Properties           map[string]*described
	AdditionalProperties json.RawMessage
}

func (d *described) check(t *testing.T, path string, node *yaml.Node) {
	t.Helper()
	types := map[string]string{"!!map": "object", "!!seq": "array", "!!str": "string", "!!int": "integer", "!!bool": "boolean"}
	if !slices.Contains(d.Type, types[node.Tag]) || d.Enum != nil && !slices.Contains(d.Enum, node.Value) {
		t.Errorf("%s is %s %s, and the schema wants %v %v", path, node.Tag, node.Value, d.Type, d.Enum)
	}
	if node.Kind != yaml.MappingNode {
		return
	}
	missing := slices.Clone(d.Required)
	for pair := range slices.Chunk(node.Content, 2) {
		missing = slices.DeleteFunc(missing, func(key string) bool { return key == pair[0].Value })
		if inner := d.of(pair[0].Value); inner == nil {
			t.Errorf("the schema has no %s.%s", path, pair[0].Value)
		} else {
			inner.check(t, path+"."+pair[0].Value, pair[1])
		}
	}
	if len(missing) > 0 {
		t.Errorf("%s lacks %v", path, missing)
	}
}

func (d *described) of(key string) (inner *described) {
	if inner = d.Properties[key]; inner == nil && json.Unmarshal(d.AdditionalProperties, &inner) != nil {
		return nil
	}
	return inner
}

func TestJSONSchema(t *testing.T) {
	var text bytes.Buffer
	var root described
	if err := apply.PrintJSONSchema(&text, fileFormat()); err != nil || json.Unmarshal(text.Bytes(), &root) != nil {
		t.Fatalf("%v\n%s", err, &text)
	}
	for _, o := range pipeline.Options() {
		inPipelines, inMirrors := root.of("pipelines").of("p").of(o.Key()) != nil, root.of("mirrors").of("m").of(o.Key()) != nil
		if o.Column != "" && (inPipelines != (o.For != pipeline.ForMirrors) || inMirrors != (o.For != pipeline.ForTables)) {
			t.Errorf("%s is in pipelines: %t, and in mirrors: %t", o.Key(), inPipelines, inMirrors)
		}
	}
	if modes := root.of("pipelines").of("p").of("write_mode").Enum; !slices.Contains(modes, "upsert") {
		t.Errorf("write_mode has the values %v", modes)
	}

	examples := map[string]string{"../../docs/config.md": "(?s)```yaml\n(.*?)```", "testdata/dump.txtar": "(?s)-- dump.yaml --\n(.*?)\n-- "}
	for _, path := range slices.Sorted(maps.Keys(examples)) {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		example := regexp.MustCompile(examples[path]).FindSubmatch(page)[1]
		var document yaml.Node
		if _, err := apply.Read(path, bytes.NewReader(example), fileFormat()); err != nil || yaml.Unmarshal(example, &document) != nil {
			t.Fatal(err)
		}
		root.check(t, path, document.Content[0])
	}
}

func TestFilesThatAreRefusedUnread(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name < 'z'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 8) + "]\n"
	}
	for text, want := range map[string]string{
		"pipelines: {}\n---\npipelines: {}":  "f:2: a second document",
		"pipelines:\n  a: {\n":               "f: line 2",
		"pipelines: &a {<<: *a}":             "nested too deeply",
		bomb:                                 "too large",
		"- a":                                "f:1: the file must be a mapping",
		"pipelines:\n  a:\n    where: !done": "f:3: where has a YAML tag",
		"load_specs:\n  a:\n    parser: {name: x}":       "f:3: parser takes one value",
		"pipelines:\n  a: {topic: [], table: t}":         "f:2: pipeline a needs parser",
		"mirrors:\n  a: {parser: x, topic: t}":           `f:2: mirror a: unknown key "topic"`,
		"pipelines:\n  a:\n    table: a b\n    topic: t": "f:3: table: syntax error",
	} {
		if _, err := apply.Read("f", strings.NewReader(text), fileFormat()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, and not %q", text, err, want)
		}
	}
}
