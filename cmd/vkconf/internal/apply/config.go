package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
)

// object is a row of a config table, as it is stored or as a file wants it.
type object struct {
	kind *kind
	// id is 0 until it is stored.
	id   int64
	name string
	// values has the options that are not at their defaults, by flag.
	values map[string]string
	// implied is true of a source, target or load spec that a file has only as part of a pipeline.
	implied bool

	cluster          *object // of a source, a microbatch or an export
	table            loadspec.Table
	target, loadSpec *object
	sources, after   []*object
	// users are the microbatches of a source, a target or a load spec.
	users []*object

	// stored and wanted link an object of the file and the row that it stands for.
	stored, wanted *object

	// The rest is only for an object of a file.
	line        int
	lines       map[string]int // by key
	renamedFrom string
	afterNames  []string
	changes     []keyChange
	notes       []string
}

// config is all that a file or a config schema holds.
type config struct {
	format  Format
	objects map[*kind][]*object
	byName  map[address]*object
}

type address struct {
	kind    *kind
	cluster *object // of a source
	name    string
}

func newConfig(format Format) *config {
	return &config{format: format, objects: map[*kind][]*object{}, byName: map[address]*object{}}
}

func addressOf(k *kind, cluster *object, name string) address {
	if k.anyCase {
		name = strings.ToLower(name)
	}
	if k != sources {
		cluster = nil
	}
	return address{k, cluster, name}
}

func (c *config) find(k *kind, cluster *object, name string) *object {
	return c.byName[addressOf(k, cluster, name)]
}

func (c *config) add(o *object) *object {
	if o.values == nil {
		o.values = map[string]string{}
	}
	c.objects[o.kind], c.byName[addressOf(o.kind, o.cluster, o.name)] = append(c.objects[o.kind], o), o
	return o
}

// all returns the objects in the order in which they can be created.
func (c *config) all() (objects []*object) {
	for _, k := range kinds {
		objects = append(objects, c.objects[k]...)
	}
	return objects
}

func byName(objects []*object) []*object {
	return slices.SortedFunc(slices.Values(objects), func(a, b *object) int { return cmp.Compare(a.name, b.name) })
}

func names(objects []*object) (list []string) {
	for _, o := range byName(objects) {
		list = append(list, o.name)
	}
	return list
}

func (o *object) noun() string {
	if o.kind == microbatches && o.table == pipeline.MirrorTarget {
		return "mirror"
	}
	return o.kind.noun
}

func (o *object) String() string {
	if o.kind == sources {
		return fmt.Sprintf("source %s of cluster %s", o.name, o.cluster.name)
	}
	return strings.TrimSpace(o.noun() + " " + o.name)
}

func (o *object) pattern() string { return o.values["topic-pattern"] }

// sourceKey is the key under which a pipeline lists a source.
func (o *object) sourceKey() string {
	switch o.pattern() {
	case "":
		return "topic"
	case o.name:
		return "topic_pattern"
	default:
		return "sources"
	}
}

var sourceKeys = []string{"topic", "topic_pattern", "sources"}

// isMirror is true of a microbatch that is made as vkconf mirror makes one.
func (o *object) isMirror() bool {
	prefix := o.values["topic-prefix"]
	return prefix != "" && o.table == pipeline.MirrorTarget && o.values["write-mode"] == "upsert" && len(o.after) == 0 &&
		len(o.sources) == 1 && o.sources[0].name == pipeline.MirrorPattern(prefix) && o.sources[0].sourceKey() == "topic_pattern"
}

// reads reports whether a topic is among a microbatch's sources, enabled or not.
func (o *object) reads(topic string) bool {
	return slices.ContainsFunc(o.sources, func(s *object) bool {
		if s.pattern() == "" {
			return s.name == topic
		}
		pattern, err := pipeline.CompilePattern(s.pattern())
		return err == nil && pattern.MatchString(topic)
	})
}

func (o *object) hosts() string {
	if o.cluster == nil {
		return ""
	}
	return o.cluster.values["hosts"]
}

// entry is one key of an object.
type entry struct {
	key string
	// shown is its value, or its several values, with references for secrets.
	shown    []string
	jsonType string
	// identity is equal for two entries that mean the same.
	identity string
	// implied is true if a file leaves it out.
	implied bool
}

// entries returns an object's own keys, in the order of a dump.
func (c *config) entries(o *object) (list []entry) {
	link := func(key string, implied bool, linked ...*object) {
		var ids []int64
		for _, other := range linked {
			ids = append(ids, other.id)
		}
		if slices.Sort(ids); len(ids) > 0 {
			list = append(list, entry{key: key, shown: names(linked), identity: fmt.Sprint(ids), implied: implied})
		}
	}
	if o.cluster != nil && o.kind != sources {
		link("cluster", false, o.cluster)
	}
	for _, key := range sourceKeys {
		listed := names(slices.DeleteFunc(slices.Clone(o.sources), func(s *object) bool { return s.sourceKey() != key }))
		if len(listed) > 0 || o.kind == microbatches && len(o.sources) == 0 && key == "topic" {
			list = append(list, entry{key: key, shown: listed, identity: fmt.Sprintf("%q", listed), implied: o.isMirror()})
		}
	}
	if o.kind == microbatches || o.kind == exports {
		list = append(list, entry{key: "table", shown: []string{o.table.Quoted()}, identity: o.table.Quoted(), implied: o.isMirror()})
	}
	if o.loadSpec != nil {
		link("load_spec", o.loadSpec.implied, o.loadSpec)
	}
	for _, option := range c.format[o.kind] {
		if value, given := o.values[option.Flag]; given {
			plain, secrets := hide(option, spell(option, value), "")
			shown := plain
			if len(secrets) > 0 {
				shown, _ = hide(option, value, c.variablePrefix(o))
			}
			list = append(list, entry{
				key: option.Key(), shown: []string{shown}, jsonType: jsonType(option), identity: fmt.Sprintf("%q %q", plain, secrets),
				implied: option.Flag == "write-mode" && o.isMirror(),
			})
		}
	}
	link("after", false, o.after...)
	return list
}
