package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// edit is a create, update or delete under way.
type edit struct {
	*Admin
	object     *Object
	action     Action
	validation string
	checked    bool               // whether it changes anything that validation looks at
	values     map[string]string  // by flag, each in its form
	columns    map[string]*string // what to store; nil is the column's default
	id         int64
}

func (a *Admin) newEdit(o *Object, action Action) *edit {
	return &edit{Admin: a, object: o, action: action, values: map[string]string{}, columns: map[string]*string{}}
}

func (e *edit) set(column, value string) { e.columns[column] = &value }

func (e *edit) setID(column string, id int64) { e.set(column, strconv.FormatInt(id, 10)) }

func (e *edit) run(ctx context.Context) error {
	if e.object.table == schedulerTable {
		return e.runOnScheduler(ctx)
	}
	if e.object.prepare != nil && e.action != Delete {
		if err := e.object.prepare(ctx, e); err != nil {
			return err
		}
	}
	return e.transact(ctx, func(tx pgx.Tx) (err error) {
		if e.action != Create {
			if e.id, err = e.object.find(ctx, tx, e); err != nil {
				return err
			}
		}
		if e.action == Delete {
			_, err := tx.Exec(ctx, "DELETE FROM "+e.object.table+" WHERE id = $1", e.id)
			return err
		}
		return e.write(ctx, tx)
	})
}

func (e *edit) write(ctx context.Context, tx pgx.Tx) (err error) {
	if e.object.link != nil {
		if err := e.object.link(ctx, tx, e); err != nil {
			return err
		}
	}
	names, values, args := e.assignments()
	switch {
	case e.action == Create:
		err = tx.QueryRow(ctx, fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) RETURNING id", e.object.table, names, values), args...).Scan(&e.id)
	case len(e.columns) > 0:
		_, err = tx.Exec(ctx, fmt.Sprintf("UPDATE %s SET (%s) = ROW(%s) WHERE id = %d", e.object.table, names, values, e.id), args...)
	}
	if err != nil || e.object.finish == nil {
		return err
	}
	return e.object.finish(ctx, tx, e)
}

// assignments returns the columns and their placeholders as SQL lists.
func (e *edit) assignments() (names, values string, args []any) {
	columns := slices.Sorted(maps.Keys(e.columns))
	placeholders := make([]string, len(columns))
	for i, column := range columns {
		placeholders[i] = "DEFAULT"
		if value := e.columns[column]; value != nil {
			args = append(args, *value)
			placeholders[i] = "$" + strconv.Itoa(len(args))
		}
	}
	return strings.Join(columns, ", "), strings.Join(placeholders, ", "), args
}

// explain words a refusal by the schema's rules in terms of objects and flags.
func (e *edit) explain(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if _, invalid := errors.AsType[validationError](err); !ok || invalid {
		return err
	}
	own := refusal.TableName == e.object.table
	switch refusal.Code {
	case pgerrcode.UniqueViolation:
		if own && refusal.ConstraintName != e.object.table+"_pkey" {
			return fmt.Errorf("%s %s already exists; choose another name, or change that one with --update", e.object.Tool, e.name())
		}
	case pgerrcode.CheckViolation:
		for _, f := range e.object.Fields {
			if _, given := e.values[f.Flag]; given && refusal.ConstraintName == e.object.table+"_"+f.column+"_check" {
				return Usagef("--%s must be %s", f.Flag, f.allowed)
			}
		}
	case pgerrcode.ForeignKeyViolation:
		if e.action == Delete {
			return fmt.Errorf("%s; delete or change those first", refusal.Message)
		}
	case pgerrcode.InsufficientPrivilege:
		if e.object.table != schedulerTable {
			return fmt.Errorf("%s; the scheduler's owner can grant it with: vkconf scheduler --update --add-operator ROLE", refusal.Message)
		}
	}
	if strings.Contains(refusal.Where, "PL/pgSQL") && refusal.Routine == "exec_stmt_raise" {
		return errors.New(refusal.Message) // the schema's own words
	}
	return err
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
	if e.object.table == "stream_sources" {
		return strings.Join(parts, " in cluster ")
	}
	return strings.Join(parts, ".")
}
