package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// edit is a create, update or delete in progress.
type edit struct {
	*Admin
	object     *Object
	action     Action
	validation string
	checked    bool              // whether it changes anything that validation looks at
	values     map[string]string // by flag, parsed
	columns    schema.Row        // what to store
	id         int64
}

func (e *edit) set(column, value string) { e.columns[column] = &value }

// editor asks Kafka nothing under --validation-type SKIP.
func (e *edit) editor() pipeline.Editor {
	editor := pipeline.Editor{Schema: e.Schema, Warn: e.Warn}
	if e.validation != skip {
		editor.Connect = e.Kafka.Connect
	}
	return editor
}

func (e *edit) run(ctx context.Context) error {
	if e.object.table == schema.Settings {
		return e.runOnScheduler(ctx)
	}
	if e.object.prepare != nil && e.action != Delete {
		if err := e.object.prepare(ctx, e); err != nil {
			return err
		}
	}
	return e.transact(ctx, func(tx pgx.Tx) (err error) {
		if e.action != Create {
			if e.id, err = e.find(ctx, tx); err != nil {
				return err
			}
		}
		if e.action == Delete {
			return e.object.table.Delete(ctx, tx, e.id)
		}
		return e.write(ctx, tx)
	})
}

// find returns the id of the row that an update or a delete names.
func (e *edit) find(ctx context.Context, tx pgx.Tx) (int64, error) {
	name := e.object.Fields[slices.IndexFunc(e.object.Fields, func(f Field) bool { return f.needed&Delete != 0 })]
	return e.object.table.LookupIn(ctx, tx, e.values[name.Flag], e.values[name.within], name.within)
}

func (e *edit) write(ctx context.Context, tx pgx.Tx) (err error) {
	for _, f := range e.object.Fields {
		if name, given := e.values[f.Flag]; given && f.refers != "" {
			id, err := f.refers.LookupIn(ctx, tx, name, e.values[f.within], f.within)
			if err != nil {
				return err
			}
			e.columns.SetID(f.column, id)
		}
	}
	if e.object.check != nil {
		if err := e.object.check(ctx, tx, e); err != nil {
			return err
		}
	}
	if e.action == Create {
		e.id, err = e.object.table.Insert(ctx, tx, e.columns)
	} else {
		err = e.object.table.Update(ctx, tx, e.id, e.columns)
	}
	if err != nil || e.object.finish == nil {
		return err
	}
	return e.object.finish(ctx, tx, e)
}

// explain words an error from the schema's rules in terms of objects and flags.
func (e *edit) explain(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if _, invalid := errors.AsType[validationError](err); !ok || invalid {
		return err
	}
	table := e.object.table
	for _, f := range e.object.Fields {
		if _, given := e.values[f.Flag]; given && table.Violates(err, f.column) {
			return output.Usagef("--%s must be %s", f.Flag, f.allowed)
		}
	}
	switch code := refusal.Code; {
	case code == pgerrcode.UniqueViolation && refusal.TableName == string(table) && refusal.ConstraintName != string(table)+"_pkey":
		return fmt.Errorf("%s %s already exists; choose another name, or change that one with --update", e.object.Tool, e.name())
	case code == pgerrcode.ForeignKeyViolation && e.action == Delete:
		return fmt.Errorf("%s; delete or change those first", refusal.Message)
	case code == pgerrcode.InsufficientPrivilege && table == schema.Settings:
		return err // being an operator would not help
	}
	return schema.Explain(err)
}

// name returns what the object is called once the edit is done.
func (e *edit) name() string {
	var parts []string
	for _, f := range e.object.Fields {
		if !f.key {
			continue
		}
		if value, renamed := e.values["new-"+f.Flag]; renamed {
			parts = append(parts, value)
		} else if value := e.values[f.Flag]; value != "" {
			parts = append(parts, value)
		}
	}
	if e.object.table == schema.Sources {
		return strings.Join(parts, " in cluster ")
	}
	return strings.Join(parts, ".")
}
