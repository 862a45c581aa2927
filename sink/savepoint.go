package sink

import "context"

// atomically runs work under a savepoint, and undoes it if it fails.
func (w *Writer) atomically(ctx context.Context, work func() error) error {
	err := w.underSavepoint(ctx, work, true)
	if err == nil {
		w.kept++
	}
	return err
}

// withRollback runs work under a savepoint, and undoes it in any case.
func (w *Writer) withRollback(ctx context.Context, work func() error) error {
	return w.underSavepoint(ctx, work, false)
}

// afterTrial runs statements that may follow an undone trial. Once a statement has been cancelled on a worker,
// Citus can only roll back to the newest savepoint, so there they get one of their own.
func (w *Writer) afterTrial(ctx context.Context, work func() error) error {
	if w.hasCitus {
		return w.atomically(ctx, work)
	}
	return work()
}

const undo = "ROLLBACK TO vkconf; RELEASE vkconf"

func (w *Writer) underSavepoint(ctx context.Context, work func() error, keep bool) error {
	if _, err := w.tx.Exec(ctx, "SAVEPOINT vkconf"); err != nil {
		return fatalError{err}
	}
	var err error
	failure := work()
	switch {
	case failure != nil && w.tx.Conn().IsClosed():
		return fatalError{failure}
	case w.session == nil && failure == nil && keep:
		_, err = w.tx.Exec(ctx, "RELEASE vkconf")
	case w.session == nil:
		_, err = w.tx.Exec(ctx, undo)
	case failure == nil && keep:
		err = w.session.reset(ctx, "RELEASE vkconf")
	default:
		err = w.session.resetUndone(ctx, undo)
	}
	if err != nil {
		return fatalError{err}
	}
	return failure
}

// fatalError is an error after which the transaction cannot go on, whatever its code.
type fatalError struct{ error }

func (f fatalError) Unwrap() error { return f.error }
