package apply

import (
	"context"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/pipeline"
)

// Dump prints a config schema as a file.
func Dump(ctx context.Context, env *setup.Env, format Format) error {
	var s *stored
	err := env.Schema.Transact(ctx, env.DB, func(tx pgx.Tx) (err error) {
		s, err = readStored(ctx, tx, format)
		return err
	})
	if err != nil {
		return err
	}
	s.fold(autoSync(s.objects[schedulers][0]))
	if variables := slices.Sorted(maps.Keys(s.secrets())); len(variables) > 0 {
		env.Note(fmt.Sprintf("The secrets are left out. To apply this to another database, set %s.", strings.Join(variables, ", ")))
	}
	return s.print(env.Out)
}

// Print prints a file that has these pipelines, and their cluster.
func Print(out io.Writer, definitions []pipeline.Definition) error {
	c := newConfig(NewFormat(nil, nil, nil))
	for _, d := range definitions {
		values, err := d.Options.Parse()
		if err != nil {
			return err
		}
		cluster := c.find(clusters, nil, d.Cluster)
		if cluster == nil {
			cluster = c.add(&object{kind: clusters, name: d.Cluster, values: map[string]string{"hosts": d.Brokers}})
		}
		source := &object{kind: sources, name: d.Source}
		if d.IsPattern {
			source.values = map[string]string{"topic-pattern": d.Source}
		}
		spec := &object{kind: loadSpecs, name: d.Name, values: values, implied: true}
		c.add(&object{kind: microbatches, name: d.Name, values: values, cluster: cluster, sources: []*object{source}, table: d.Table, loadSpec: spec})
	}
	return c.print(out)
}

func (c *config) print(out io.Writer) error {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, o := range c.objects[schedulers] {
		put(root, "scheduler", c.node(o))
	}
	c.putSection(root, "clusters", clusters, nil)
	c.putSection(root, "load_specs", loadSpecs, nil)
	if unused := names(slices.DeleteFunc(slices.Clone(c.objects[targets]), func(o *object) bool { return o.implied })); len(unused) > 0 {
		put(root, "targets", sequence(unused))
	}
	c.putSection(root, "pipelines", microbatches, func(o *object) bool { return !o.isMirror() })
	c.putSection(root, "mirrors", microbatches, (*object).isMirror)
	c.putSection(root, "exports", exports, nil)

	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return err
	}
	return encoder.Close()
}

// putSection adds the objects of a kind by name. A nil belongs takes them all.
func (c *config) putSection(parent *yaml.Node, key string, k *kind, belongs func(*object) bool) {
	section := &yaml.Node{Kind: yaml.MappingNode}
	for _, o := range byName(c.objects[k]) {
		if !o.implied && (belongs == nil || belongs(o)) {
			put(section, o.name, c.node(o))
		}
	}
	if len(section.Content) > 0 {
		put(parent, key, section)
	}
}

func (c *config) node(o *object) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range c.entries(o) {
		switch {
		case e.implied && e.key == "load_spec":
			node.Content = append(node.Content, c.node(o.loadSpec).Content...)
		case e.implied:
		case len(e.shown) != 1:
			put(node, e.key, sequence(e.shown))
		case e.jsonType == "boolean" || e.jsonType == "integer":
			put(node, e.key, &yaml.Node{Kind: yaml.ScalarNode, Value: e.shown[0]})
		default:
			put(node, e.key, scalar(e.shown[0]))
		}
	}
	if o.kind == clusters {
		c.putSection(node, "sources", sources, func(source *object) bool { return source.cluster == o })
	}
	return node
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, scalar(key), value)
}

// unsafeBare matches the text that the library would write in a form that reads back differently.
var unsafeBare = regexp.MustCompile(`^\s|^<<$|[\t\r\x{85}\x{2028}\x{2029}]|\n\n$`)

func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if unsafeBare.MatchString(text) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func sequence(items []string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		node.Content = append(node.Content, scalar(item))
	}
	return node
}
