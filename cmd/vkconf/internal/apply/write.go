package apply

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// write carries out the plan, in a transaction that [schema.Schema.Transact] began.
func (r *run) write(ctx context.Context, tx pgx.Tx) error {
	err := schema.DeferAppendChecks(ctx, tx, func() error {
		if err := r.unlink(ctx, tx); err != nil {
			return err
		}
		if err := r.remove(ctx, tx, exports, microbatches); err != nil {
			return err
		}
		for _, o := range r.file.all() {
			if err := r.store(ctx, tx, o); err != nil {
				return r.blame(o, err)
			}
		}
		return r.guardOffsets(ctx, tx)
	})
	if err != nil {
		return err
	}
	for _, m := range r.file.objects[microbatches] {
		if err := r.finish(ctx, tx, m); err != nil {
			return r.blame(m, err)
		}
	}
	return r.remove(ctx, tx, loadSpecs, targets, sources, clusters)
}

// unlink undoes the links that go, before any is made that could conflict with them.
func (r *run) unlink(ctx context.Context, tx pgx.Tx) error {
	for _, old := range r.stored.objects[microbatches] {
		m := old.wanted
		if len(old.after) > 0 && (m == nil && r.Prune || m != nil && m.changesKey("after")) {
			if err := schema.SetAfter(ctx, tx, old.name, nil); err != nil {
				return err
			}
		}
		for _, source := range old.sources {
			if m != nil && !slices.Contains(m.sources, source.wanted) {
				if err := schema.RemoveSource(ctx, tx, old.id, source.id); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *run) remove(ctx context.Context, tx pgx.Tx, of ...*kind) error {
	for _, old := range slices.Backward(r.removed) {
		if slices.Contains(of, old.kind) {
			if err := old.kind.table.Delete(ctx, tx, old.id); err != nil {
				return schema.Explain(err)
			}
		}
	}
	return nil
}

// store writes only the columns that change, so that it neither restarts a pipeline for nothing nor undoes another's edit.
func (r *run) store(ctx context.Context, tx pgx.Tx, o *object) (err error) {
	if o.stored == nil {
		o.id, err = o.kind.table.Insert(ctx, tx, r.row(o))
	} else {
		err = o.kind.table.Update(ctx, tx, o.id, r.row(o))
	}
	for _, source := range o.sources {
		if err == nil && (o.stored == nil || !slices.Contains(o.stored.sources, source.stored)) {
			err = schema.AddSource(ctx, tx, o.id, source.id)
		}
	}
	return err
}

func (r *run) row(o *object) schema.Row {
	row := schema.Row{}
	if o.kind.nameColumn != "" && (o.stored == nil || o.stored.name != o.name) {
		row[o.kind.nameColumn] = &o.name
	}
	for _, option := range r.file.format[o.kind] {
		if value, given := o.values[option.Flag]; given && (o.stored == nil || o.changesKey(option.Key())) {
			row[option.Column] = &value
		} else if o.changesKey(option.Key()) {
			row[option.Column] = nil
		}
	}
	switch {
	case o.kind == targets && o.stored == nil:
		row["target_schema"], row["target_table"] = &o.table.Schema, &o.table.Name
	case o.kind == exports && o.changesKey("table"):
		row["table_schema"], row["table_name"] = &o.table.Schema, &o.table.Name
	case o.kind == microbatches && o.changesKey("table"):
		row.SetID("target", o.target.id)
	}
	if o.kind == sources && o.stored == nil || o.kind == exports && o.changesKey("cluster") {
		row.SetID("cluster", o.cluster.id)
	}
	if o.changesKey("load_spec") {
		row.SetID("load_spec", o.loadSpec.id)
	}
	return row
}

// finish does what a microbatch needs beyond its rows, once all of them are there.
func (r *run) finish(ctx context.Context, tx pgx.Tx, m *object) error {
	changed := pipeline.Values{}
	for _, option := range r.file.format[microbatches] {
		if value, given := m.values[option.Flag]; given && m.changesKey(option.Key()) && (option.Flag != "start" || !r.hasStarted(m.id)) {
			changed[option.Flag] = value
		}
	}
	if m.changesKey("after") {
		if err := schema.SetAfter(ctx, tx, m.name, names(m.after)); err != nil {
			return err
		}
	}
	if len(changed) > 0 && len(m.sources) > 0 {
		if err := r.editor.Apply(ctx, tx, m.id, &pipeline.Definition{Name: m.name, Options: changed}); err != nil {
			return err
		}
	}
	linked := append([]*object{m.loadSpec}, m.sources...)
	if m.cluster != nil {
		linked = append(linked, m.cluster)
	}
	if slices.ContainsFunc(m.changes, func(c keyChange) bool { return c.Key != "enabled" }) ||
		slices.ContainsFunc(linked, func(o *object) bool { return len(o.changes) > 0 }) {
		return schema.CheckAppends(ctx, tx, m.id)
	}
	return nil
}

// blame turns the failure to store an object into a mistake at its line.
func (r *run) blame(o *object, err error) error {
	for _, option := range r.file.format[o.kind] {
		if option.Allowed != "" && o.kind.table.Violates(err, option.Column) {
			r.file.about(o, option.Key(), "%s must be %s", option.Key(), option.Allowed)
			return r.file.err()
		}
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == pgerrcode.UniqueViolation && o.kind == exports {
		r.file.about(o, "table", "another export drains table %s, and a row can go to only one", o.table)
	} else {
		r.file.about(o, "", "%s", strings.TrimPrefix(schema.Explain(err).Error(), "ERROR: "))
	}
	return r.file.err()
}
