package apply

import (
	"context"
	"maps"
	"slices"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
)

// placeTables finds the schema of each table that names none, as SQL would, and gives each microbatch its target.
func (r *run) placeTables(ctx context.Context) error {
	declared := r.file.objects[targets]
	r.file.objects[targets] = nil
	maps.DeleteFunc(r.file.byName, func(a address, _ *object) bool { return a.kind == targets })
	for _, o := range slices.Concat(declared, r.file.objects[microbatches], r.file.objects[exports]) {
		if o.table.Schema == "" {
			err := r.tx.QueryRow(ctx, `
				SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
				                 WHERE c.oid = to_regclass(quote_ident($1))), current_schema, 'public')`, o.table.Name).Scan(&o.table.Schema)
			if err != nil {
				return err
			}
		}
		if o.kind != exports {
			o.target = r.file.targetFor(o.table, o)
		}
	}
	return nil
}

func (f *File) targetFor(table loadspec.Table, o *object) *object {
	target := f.find(targets, nil, table.Quoted())
	if target == nil {
		target = f.add(&object{kind: targets, name: table.Quoted(), table: table, implied: o.kind != targets, line: o.lineOf("table")})
	}
	if o.kind == microbatches {
		target.users = append(target.users, o)
	}
	return target
}

func pair(wanted, stored *object) {
	wanted.stored, wanted.id, stored.wanted = stored, stored.id, wanted
}

// match pairs the file's objects with the stored ones, and turns the text of their options into values.
func (r *run) match() {
	secrets := r.stored.secrets()
	for _, o := range r.file.all() {
		r.matchByName(o)
		r.parseOptions(o, secrets)
	}
	scheduler := append(slices.Clone(r.file.objects[schedulers]), r.stored.objects[schedulers]...)[0]
	r.autoSync = autoSync(scheduler)
	r.stored.fold(r.autoSync)
	for _, o := range r.file.objects[sources] {
		r.matchPartitions(o)
	}
	for _, o := range slices.Concat(r.file.objects[microbatches], r.file.objects[exports]) {
		if o.stored == nil && o.renamedFrom == "" {
			r.matchByContents(o)
		}
		// A pipeline's own load spec is renamed with it.
		if old := o.stored; old != nil && o.loadSpec != nil && o.loadSpec.implied && o.loadSpec.stored == nil && old.loadSpec.implied && old.loadSpec.wanted == nil {
			pair(o.loadSpec, old.loadSpec)
		}
	}
	for _, o := range r.file.objects[microbatches] {
		r.linkAfter(o)
	}
}

func (r *run) matchByName(o *object) {
	var cluster *object
	if o.kind == sources {
		if cluster = o.cluster.stored; cluster == nil {
			return
		}
	}
	same, old := r.stored.find(o.kind, cluster, o.name), (*object)(nil)
	if o.renamedFrom != "" {
		old = r.stored.find(o.kind, cluster, o.renamedFrom)
	}
	switch other := r.file.find(o.kind, nil, o.renamedFrom); {
	case o.renamedFrom != "" && other != nil && other != o:
		r.file.about(o, "renamed_from", "line %d uses the name %s again; apply the rename first, and then remove renamed_from", other.line, other.name)
	case old != nil && same != nil && old != same:
		r.file.about(o, "renamed_from", "both it and %s exist; remove renamed_from, or delete one of them", old)
	case old != nil && old.wanted != nil:
		r.file.about(o, "renamed_from", "%s is renamed to %s already", old, old.wanted.name)
	case old != nil:
		pair(o, old)
	case same != nil:
		pair(o, same)
	}
}

func (r *run) parseOptions(o *object, secrets map[string]string) {
	values := map[string]string{}
	for _, option := range r.file.format[o.kind] {
		text, given := o.values[option.Flag]
		if !given {
			continue
		}
		text, err := expand(option, text, secrets)
		if err == nil {
			err = parseInto(values, option, text)
		}
		switch {
		case err == nil:
		case o.stored != nil && text != "" && text == o.stored.values[option.Flag]: // plain SQL has stored it
			values[option.Flag] = text
		default:
			r.file.about(o, option.Key(), "%s: %v", option.Key(), err)
		}
	}
	o.values = values
	r.stored.dropDefaults(o)
}

// matchPartitions leaves a source's count alone where it is not the file's to set.
func (r *run) matchPartitions(o *object) {
	_, given := o.values["partitions"]
	switch {
	case given && o.pattern() != "":
		r.file.about(o, "partitions", "partitions does not go with a topic pattern, whose topics each have their own count")
	case o.stored == nil:
	case r.autoSync:
		delete(o.values, "partitions")
	case !given && o.pattern() == "" && o.stored.values["partitions"] != "":
		o.values["partitions"] = o.stored.values["partitions"]
	}
}

// matchByContents takes an object for a renamed one, if the only one with the same settings has left the file.
func (r *run) matchByContents(o *object) {
	settings := func(c *config, o *object) map[string]string {
		list, found := c.entries(o), map[string]string{}
		if o.loadSpec != nil {
			list = append(list, c.entries(o.loadSpec)...)
		}
		for _, e := range list {
			if e.key != "load_spec" && e.key != "after" {
				found[e.key] = e.identity
			}
		}
		return found
	}
	same := slices.DeleteFunc(slices.Clone(r.stored.objects[o.kind]), func(old *object) bool {
		return old.wanted != nil || old.table != o.table || !maps.Equal(settings(r.stored.config, old), settings(r.file.config, o))
	})
	if len(same) == 1 && o.cluster != nil {
		pair(o, same[0])
	}
}

func (r *run) linkAfter(o *object) {
	for _, name := range o.afterNames {
		earlier := r.file.find(microbatches, nil, name)
		if old := r.stored.find(microbatches, nil, name); earlier == nil && old != nil && old.wanted == nil && !r.Prune {
			earlier = old
		}
		if earlier == nil {
			r.file.about(o, "after", "after: %v", params.Unknown("pipeline", name, names(r.file.objects[microbatches])))
		} else if !slices.Contains(o.after, earlier) {
			o.after = append(o.after, earlier)
		}
	}
}
