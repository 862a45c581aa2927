package admin

import (
	"context"

	"github.com/jackc/pgx/v5"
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

// validateUsers checks each microbatch that depends on the edited row. It is
// the last step of an edit, since it resets the schema's search path.
func validateUsers(ctx context.Context, tx pgx.Tx, e *edit) error {
	if e.validation == skip || !e.checked {
		return nil
	}
	users, err := e.object.table.Users(ctx, tx, e.id)
	if err != nil {
		return err
	}
	// A batch finds the functions and types of its column list by the session's own path.
	if _, err := tx.Exec(ctx, "SET LOCAL search_path TO DEFAULT"); err != nil {
		return err
	}
	for _, m := range users {
		if err := e.validate(ctx, func() error { return e.editor().Check(ctx, tx, m) }); err != nil {
			return err
		}
	}
	return nil
}
