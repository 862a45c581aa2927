package admin

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// The values of --validation-type.
const (
	refuse = "ERROR"
	warn   = "WARN"
	skip   = "SKIP"
)

type validationError struct{ error }

func (v validationError) Error() string {
	return v.error.Error() + "\nNothing was changed. To save it anyway, add --validation-type WARN."
}

func (v validationError) Unwrap() error { return v.error }

// validate runs a check as --validation-type says.
func (e *edit) validate(ctx context.Context, check func() error) error {
	if e.validation == skip || !e.checked {
		return nil
	}
	switch err := check(); {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case e.validation == warn:
		e.Warn(err.Error())
		return nil
	default:
		return validationError{err}
	}
}

// validateUsers compiles each microbatch that depends on the edited row. It is
// the last step of an edit, since it gives up the schema's search path.
func validateUsers(ctx context.Context, tx pgx.Tx, e *edit) error {
	if e.validation == skip || !e.checked {
		return nil
	}
	rows, _ := tx.Query(ctx, "SELECT id FROM _users_of($1, $2)", e.object.table, e.id)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return err
	}
	users := make([]*schema.Microbatch, len(ids))
	for i, id := range ids {
		if users[i], err = schema.ReadMicrobatch(ctx, tx, id); err != nil {
			return err
		}
	}
	// A batch finds the functions and types of its column list by the session's own path.
	if _, err := tx.Exec(ctx, "SET LOCAL search_path TO DEFAULT"); err != nil {
		return err
	}
	for _, m := range users {
		err := e.validate(ctx, func() error {
			if err := e.compile(ctx, tx, m); err != nil {
				return fmt.Errorf("microbatch %s: %w", m.Name, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compile also creates the rejects table. It works under a savepoint, so that
// the edit can outlive a failure.
func (e *edit) compile(ctx context.Context, tx pgx.Tx, m *schema.Microbatch) error {
	p, err := pipeline.Parse(m)
	if err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		if err := e.Schema.MakeRejectsTable(ctx, tx, m); err != nil {
			return err
		}
		foreign, err := e.Schema.ForeignSQL(ctx, tx, m)
		if err != nil {
			return err
		}
		if len(foreign) > 0 {
			e.Warn(fmt.Sprintf("microbatch %s was not checked against its table, since that would run SQL of %s with your rights; "+
				"vkconf doctor shows that SQL, and can check it", m.Name, foreign.Authors()))
			return nil
		}
		return p.Rehearse(ctx, tx)
	})
}
