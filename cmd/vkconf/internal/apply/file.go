package apply

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
)

// File is the config that someone wants.
type File struct {
	*config
	mistakes
}

// The keys that are not options.
var (
	sections     = []string{"scheduler", "clusters", "load_specs", "targets", "pipelines", "mirrors", "exports"}
	clusterKeys  = []string{"renamed_from", "sources"}
	mirrorKeys   = []string{"renamed_from", "cluster", "load_spec"}
	pipelineKeys = slices.Concat(mirrorKeys, sourceKeys, []string{"table", "after"})
	exportKeys   = []string{"renamed_from", "cluster", "table"}
)

// Read reads a file as far as that needs no database. Its options keep the text that they have there.
func Read(path string, in io.Reader, format Format) (*File, error) {
	root, err := decode(path, in)
	if err != nil {
		return nil, err
	}
	f := &File{config: newConfig(format), mistakes: mistakes{path: path}}
	top := f.keys(field{"the file", root.Line, root}, sections)
	each := func(section field, read func(field)) {
		if section.value != nil {
			for _, entry := range f.fields(section) {
				read(entry)
			}
		}
	}
	if settings, given := top["scheduler"]; given {
		f.read(&object{kind: schedulers}, settings, nil)
	}
	each(top["clusters"], func(entry field) {
		cluster := &object{kind: clusters, name: strings.ToLower(entry.key)}
		keys := f.read(cluster, entry, clusterKeys)
		f.require(cluster, "hosts")
		each(keys["sources"], func(entry field) { f.read(&object{kind: sources, name: entry.key, cluster: cluster}, entry, nil) })
	})
	each(top["load_specs"], func(entry field) {
		spec := &object{kind: loadSpecs, name: entry.key}
		f.read(spec, entry, []string{"renamed_from"})
		f.require(spec, "parser")
	})
	for _, name := range f.list(top["targets"]) {
		f.add(&object{kind: targets, name: name, table: f.table(top["targets"], name), line: top["targets"].line})
	}
	each(top["pipelines"], f.readPipeline)
	each(top["mirrors"], f.readMirror)
	each(top["exports"], func(entry field) {
		export := &object{kind: exports, name: entry.key}
		keys := f.read(export, entry, exportKeys)
		if f.require(export, "cluster", "table") {
			export.cluster, export.table = f.lookUp(clusters, keys["cluster"]), f.table(keys["table"], f.text(keys["table"]))
		}
	})
	return f, f.err()
}

// read adds an object with its options, and returns all its keys.
func (f *File) read(o *object, entry field, otherKeys []string) map[string]field {
	options, known := f.format[o.kind], slices.Clone(otherKeys)
	if o.kind == microbatches {
		options = slices.Concat(f.format[loadSpecs], options)
	}
	for _, option := range options {
		known = append(known, option.Key())
	}
	if other := f.find(o.kind, o.cluster, o.name); other != nil {
		f.at(entry.line, "%s is on line %d too, since letter case does not count", o, other.line)
	}
	entry.key = o.String()
	keys := f.keys(entry, known)
	f.add(o)
	o.line, o.lines, o.renamedFrom = entry.line, map[string]int{}, f.text(keys["renamed_from"])
	for key, given := range keys {
		o.lines[key] = given.line
	}
	for _, option := range options {
		if given, has := keys[option.Key()]; has && option.List {
			o.values[option.Flag] = strings.Join(f.list(given), ",")
		} else if has {
			o.values[option.Flag] = f.text(given)
		}
	}
	return keys
}

func (f *File) require(o *object, keys ...string) (complete bool) {
	missing := slices.DeleteFunc(keys, func(key string) bool { return o.lines[key] > 0 })
	if len(missing) > 0 {
		f.at(o.line, "%s needs %s", o.owner(), strings.Join(missing, " and "))
	}
	return len(missing) == 0
}

func (f *File) table(key field, name string) loadspec.Table {
	table, err := loadspec.ParseTable(name)
	if err != nil {
		f.at(key.line, "%s: %v", key.key, err)
	}
	return table
}

// lookUp finds the object that a key names. It must be in the file, so that the file works on any database.
func (f *File) lookUp(k *kind, key field) *object {
	name := f.text(key)
	o := f.find(k, nil, name)
	if o == nil || o.implied {
		declared := slices.DeleteFunc(slices.Clone(f.objects[k]), func(o *object) bool { return o.implied })
		f.at(key.line, "%v (the file must have it under %ss)", params.Unknown(k.noun, name, names(declared)), key.key)
	}
	return o
}

func (f *File) readPipeline(entry field) {
	m := &object{kind: microbatches, name: entry.key}
	keys := f.read(m, entry, pipelineKeys)
	if f.require(m, "table") {
		m.table = f.table(keys["table"], f.text(keys["table"]))
	}
	f.readLoadSpec(m, keys)
	m.afterNames = f.list(keys["after"])

	var listed int
	for _, key := range sourceKeys {
		listed += len(f.list(keys[key]))
	}
	if listed == 0 && m.lines["topic"] == 0 {
		f.require(m, "topic")
	}
	if listed == 0 || !f.require(m, "cluster") {
		return
	}
	m.cluster = f.lookUp(clusters, keys["cluster"])
	for _, key := range sourceKeys {
		for _, name := range f.list(keys[key]) {
			f.addSource(m, key, name)
		}
	}
}

func (f *File) readMirror(entry field) {
	m := &object{kind: microbatches, name: entry.key, table: pipeline.MirrorTarget}
	keys := f.read(m, entry, mirrorKeys)
	m.values["write-mode"] = cmp.Or(m.values["write-mode"], "upsert")
	if f.readLoadSpec(m, keys); f.require(m, "cluster", "topic_prefix") {
		m.cluster = f.lookUp(clusters, keys["cluster"])
		f.addSource(m, "topic_pattern", pipeline.MirrorPattern(m.values["topic-prefix"]))
	}
}

// readLoadSpec gives a microbatch the load spec that it names, or else one of its own name with its keys.
func (f *File) readLoadSpec(m *object, keys map[string]field) {
	own := &object{kind: loadSpecs, name: m.name, implied: true, users: []*object{m}, values: map[string]string{}, line: m.line, lines: m.lines}
	shared, isShared := keys["load_spec"]
	for _, option := range f.format[loadSpecs] {
		if value, given := m.values[option.Flag]; given && isShared {
			f.about(m, option.Key(), "%s is part of a load spec, so it cannot stand beside load_spec", option.Key())
		} else if given {
			own.values[option.Flag] = value
		}
		delete(m.values, option.Flag)
	}
	switch {
	case isShared:
		if m.loadSpec = f.lookUp(loadSpecs, shared); m.loadSpec != nil {
			m.loadSpec.users = append(m.loadSpec.users, m)
		}
	case f.find(loadSpecs, nil, m.name) != nil:
		f.about(m, "", "load_specs has one of the same name; use it with load_spec: %s, or rename it", m.name)
	default:
		m.loadSpec = f.add(own)
		f.require(own, "parser")
	}
}

func (f *File) addSource(m *object, key, name string) {
	if m.cluster == nil {
		return
	}
	source := f.find(sources, m.cluster, name)
	if source == nil && key != "sources" {
		line := m.lineOf(key)
		source = f.add(&object{kind: sources, name: name, cluster: m.cluster, implied: true, line: line})
		if key == "topic_pattern" {
			source.values["topic-pattern"] = name
		}
	}
	switch {
	case name == "":
		f.about(m, key, "%s is empty", key)
	case source == nil:
		f.about(m, key, "cluster %s lists no source %s; a topic goes under the key topic", m.cluster.name, name)
	case key != "sources" && key != source.sourceKey():
		f.about(m, key, "line %d makes %s another kind of source, which goes under the key %s", source.line, name, source.sourceKey())
	case !slices.Contains(m.sources, source):
		m.sources, source.users = append(m.sources, source), append(source.users, m)
	}
}
