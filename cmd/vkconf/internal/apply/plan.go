package apply

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// change is a step of the plan.
type change struct {
	// Action is create, update or delete.
	Action      string      `json:"action"`
	Kind        string      `json:"kind"`
	Name        string      `json:"name,omitempty"`
	RenamedFrom string      `json:"renamed_from,omitempty"`
	Keys        []keyChange `json:"keys,omitempty"`
	Notes       []string    `json:"notes,omitempty"`

	title string
}

// keyChange holds no secret. Nil is the default.
type keyChange struct {
	Key  string  `json:"key"`
	From *string `json:"from"`
	To   *string `json:"to"`

	implied bool
}

// compare finds what changes in each object of the file, and which stored ones go.
func (r *run) compare() {
	for _, o := range r.file.all() {
		o.changes = r.changedKeys(o)
		if o.implied && o.stored != nil && o.isChanged() {
			if other := slices.IndexFunc(o.stored.users, r.staysOutside); other >= 0 {
				r.file.about(o, "", "it would change %s, which %s uses too; put both in the file", o, o.stored.users[other])
			}
		}
	}
	for _, old := range r.stored.all() {
		switch {
		case old.wanted != nil || old.kind == schedulers:
		case old.implied && len(old.users) == 0: // left by a mirror, and no part of any file
		case r.Prune, old.implied && !slices.ContainsFunc(old.users, r.staysOutside):
			r.removed = append(r.removed, old)
		case !old.implied:
			r.outside = append(r.outside, old)
		}
	}
}

// staysOutside is true of a stored microbatch that is not in the file, and is not deleted.
func (r *run) staysOutside(old *object) bool { return old.wanted == nil && !r.Prune }

func (r *run) changedKeys(o *object) (changes []keyChange) {
	var before []entry
	if o.stored != nil {
		before = r.stored.entries(o.stored)
	}
	shown := func(e entry) *string { return new(strings.Join(e.shown, ", ")) }
	for _, e := range r.file.entries(o) {
		i := slices.IndexFunc(before, func(old entry) bool { return old.key == e.key })
		if i < 0 {
			changes = append(changes, keyChange{Key: e.key, To: shown(e), implied: e.implied})
			continue
		}
		if before[i].identity != e.identity {
			changes = append(changes, keyChange{Key: e.key, From: shown(before[i]), To: shown(e), implied: e.implied && before[i].implied})
		}
		before = slices.Delete(before, i, i+1)
	}
	for _, old := range before {
		changes = append(changes, keyChange{Key: old.key, From: shown(old)})
	}
	return changes
}

func (o *object) isChanged() bool {
	return o.stored == nil || o.name != o.stored.name || len(o.changes) > 0
}

func (o *object) changesKey(keys ...string) bool {
	return slices.ContainsFunc(o.changes, func(c keyChange) bool { return slices.Contains(keys, c.Key) })
}

func (o *object) note(format string, args ...any) {
	o.notes = append(o.notes, fmt.Sprintf(format, args...))
}

// plan lists the changes as the file has them, so with each pipeline's own load spec as part of it.
func (r *run) plan() (plan []change) {
	if r.createsSchema {
		plan = append(plan, change{Action: "create", Kind: "schema", Name: string(r.env.Schema), title: "schema " + string(r.env.Schema)})
	}
	for _, o := range r.file.all() {
		keys, changed := o.changes, o.isChanged()
		if o.implied && (o.kind != sources || o.stored == nil) {
			continue
		} else if o.loadSpec != nil && o.loadSpec.implied {
			place := slices.IndexFunc(keys, func(c keyChange) bool { return c.Key == "load_spec" }) + 1
			keys, changed = slices.Insert(slices.Clone(keys), place, o.loadSpec.changes...), changed || o.loadSpec.isChanged()
		}
		step := change{Action: "update", Kind: o.noun(), Name: o.name, Notes: o.notes, title: o.String()}
		step.Keys = slices.DeleteFunc(slices.Clone(keys), func(c keyChange) bool { return c.implied })
		if o.stored == nil {
			step.Action = "create"
		} else if o.stored.name != o.name {
			step.RenamedFrom = o.stored.name
		}
		if changed || len(o.notes) > 0 {
			plan = append(plan, step)
		}
	}
	for _, old := range slices.Backward(r.removed) {
		if !old.implied {
			plan = append(plan, change{Action: "delete", Kind: old.noun(), Name: old.name, Notes: old.notes, title: old.String()})
		}
	}
	return plan
}

func printPlan(out io.Writer, plan []change, asJSON bool) error {
	if asJSON {
		return output.JSONLines(out, plan...)
	}
	var text strings.Builder
	for _, step := range plan {
		fmt.Fprintln(&text, step.Action, output.Escape(step.title))
		if step.RenamedFrom != "" {
			fmt.Fprintf(&text, "  renamed from %s\n", output.Escape(step.RenamedFrom))
		}
		for _, key := range step.Keys {
			fmt.Fprintf(&text, "  %s: %s\n", key.Key, key.describe(step.Action))
		}
		for _, note := range step.Notes {
			fmt.Fprintf(&text, "  # %s\n", output.Escape(note))
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (c keyChange) describe(action string) string {
	show := func(value *string) string {
		if value == nil {
			return "(default)"
		}
		return cmp.Or(output.Escape(*value), "''")
	}
	switch {
	case action == "create":
		return show(c.To)
	case show(c.From) == show(c.To):
		return show(c.To) + " (with another secret)"
	default:
		return show(c.From) + " -> " + show(c.To)
	}
}
