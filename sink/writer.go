package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
)

const (
	// A backend caches 64 subtransaction ids. Past that, every other session's
	// visibility checks slow down until the transaction ends.
	mostKeptSavepoints = 50
	// mostAttempts keeps a long search among refused rows from holding its locks throughout.
	mostAttempts = 2000
	// mostSingly bounds the versions that a hot key piles up, which each change of it must walk.
	mostSingly   = 2000
	singlyAtOnce = 500
)

// Writer writes chunks within one transaction.
type Writer struct {
	*Layout
	// Diverted counts the rows that the server took but did not count, because
	// a trigger or a rule dealt with them.
	Diverted int64
	// Passed counts the sound rows that the condition or a stored row kept out.
	Passed int64

	tx                     pgx.Tx
	options                WriterOptions
	session                *session
	usedStage              bool
	violations             map[violation][]string // the columns of each
	kept, attempts, singly int
	soundWhenEmpty         bool
	constraints            []constraint // nil until a screening needs them
	traits                 *traits      // nil until a merge needs them
	rows                   []int
	scratch                []byte
}

// WriterOptions are a writer's terms with its caller.
type WriterOptions struct {
	// AllowUnlogged lets the writer's statements write unlogged tables.
	AllowUnlogged bool
	// ShowValues lets an error quote a row.
	ShowValues bool
	// LocalSettings is given by a caller that shares its connections among loads. It
	// names every setting that the caller changes with SET LOCAL.
	LocalSettings []string
}

// Writing gives work a writer in tx, and leaves the session as it found it. It
// fails with [ErrShapeChanged] if the layout is stale. After an error, tx must be rolled back.
func (l *Layout) Writing(ctx context.Context, tx pgx.Tx, options WriterOptions, work func(*Writer) error) (err error) {
	w := &Writer{Layout: l, tx: tx, options: options, violations: map[violation][]string{}}
	if w.session, err = l.openSession(ctx, tx.Conn(), options.LocalSettings); err != nil {
		return err
	}
	defer func() {
		if err == nil || tx.Conn().PgConn().TxStatus() == 'T' {
			err = cmp.Or(err, w.session.close(ctx))
		}
	}()
	if err := l.table.hold(ctx, tx); err != nil {
		return err
	}
	if err := w.checkChildren(ctx); err != nil {
		return err
	}
	// Left deferred, one row would fail the commit, and not say which it is.
	if _, err := tx.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE"); err != nil {
		return err
	}
	if err := work(w); err != nil {
		return err
	}
	// A transform uses no defaults, and may alter the table itself.
	if w.usedStage && l.method.Transform == "" {
		if err := l.table.checkNames(ctx, tx); err != nil {
			return err
		}
	}
	return w.checkWritten(ctx)
}

// Keep stores the rejected ones among rows, as [Rejects.Keep] does, under the writer's care of the session.
func (w *Writer) Keep(ctx context.Context, rejects *Rejects, rows []Row, first int64) error {
	style := w.tx.Conn().PgConn().ParameterStatus("DateStyle")
	isISO := strings.HasPrefix(style, "ISO")
	if !isISO {
		if _, err := w.tx.Exec(ctx, "SET LOCAL datestyle = ISO"); err != nil { // the only one that pgx can read
			return err
		}
	}
	if err := rejects.Keep(ctx, w.tx, rows, first); err != nil {
		return w.redact(ctx, err)
	}
	if !isISO {
		return w.session.reset(ctx, settings{"datestyle": style}.sql(true))
	}
	return w.session.reset(ctx)
}

// Spent reports whether the transaction had better commit than go on.
func (w *Writer) Spent() bool {
	return w.kept >= mostKeptSavepoints || w.attempts >= mostAttempts || w.singly >= mostSingly
}

// Write settles the chunk's rows in [from, to): each loadable one is loaded or
// given a Refusal. Once the writer is spent it stops at the next message's
// start, so it returns how far it came. After an error, neither the transaction
// nor the chunk may be used again.
func (w *Writer) Write(ctx context.Context, c *Chunk, from, to int) (int, error) {
	reached, err := w.write(ctx, c, from, to)
	if err == nil {
		err = w.checkRefusals(ctx, c, from, reached)
	}
	if err == nil {
		return reached, nil
	}
	err = w.redact(ctx, err)
	if pg.Code(err) != "" && len(w.rows) > 0 {
		row := &c.Rows[w.rows[0]]
		return 0, fmt.Errorf("table %s: %w; in the rows from %s|%d, offset %d", w.table.name, err, row.Run.Topic, row.Run.Partition, row.Message.Offset)
	}
	return 0, fmt.Errorf("table %s: %w", w.table.name, err)
}

func (w *Writer) write(ctx context.Context, c *Chunk, from, to int) (int, error) {
	for from < to {
		end, screen := w.stretch(c, from, to)
		w.rows = c.loadable(w.rows[:0], from, end)
		refusal, err := w.attempt(ctx, c, w.rows, screen)
		switch {
		case errors.Is(err, errTooManySingly):
			continue
		case err != nil:
			return 0, err
		case refusal == nil:
			c.search.passed(end)
			from = end
		case from >= c.search.screenedEnd:
			w.wary = true
			continue
		case len(w.rows) == 1 || len(w.rows) == 2 && w.rows[0] == w.rows[1]-1 && c.EndsMidRecord(w.rows[1]):
			culprit := w.rows[len(w.rows)-1]
			// Another session may have inserted the key since the attempt looked for it.
			if w.method.Keyed && refusal.Code == pgerrcode.UniqueViolation && c.search.retry(culprit) {
				continue
			}
			if w.isSetupError(ctx, &c.Rows[culprit], refusal) {
				return 0, refusal
			}
			c.Rows[culprit].Refusal = refusalOf(refusal)
			c.search.found(culprit)
			from = end
		default:
			c.search.failed(end, w.hintedRow(c, refusal))
			continue
		}
		if w.Spent() {
			to = min(to, c.MessageStart(from))
		}
	}
	return from, nil
}

// stretch returns the end of the rows to try next, and whether to screen them first.
func (w *Writer) stretch(c *Chunk, from, to int) (end int, screen bool) {
	end, screen = c.search.next(from, to), w.wary && from >= c.search.screenedEnd
	if screen {
		end = to
	}
	if w.plodding {
		end = min(end, from+singlyAtOnce)
	}
	if end < to && c.EndsMidRecord(end) {
		end++
	}
	if screen {
		c.search.screenedEnd = end
	}
	return end, screen
}

// attempt loads all of the rows or none, but for those that a screening
// rejects. It returns a refusal if some row is to blame for the failure.
func (w *Writer) attempt(ctx context.Context, c *Chunk, rows []int, screen bool) (*pgconn.PgError, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	w.attempts++
	var err error
	if screen {
		err = w.screenAndLoad(ctx, c, rows)
	} else {
		err = w.load(ctx, c, rows)
	}
	refusal := rowsFault(err)
	if refusal == nil {
		return nil, err
	}
	// SQLSTATE cannot tell a bad row from a bad set-up, but only the latter fails with no rows too.
	if !w.soundWhenEmpty {
		if err := w.checkEmpty(ctx, c); err != nil {
			return nil, err
		}
		w.soundWhenEmpty = true
	}
	return refusal, nil
}

func (w *Writer) load(ctx context.Context, c *Chunk, rows []int) error {
	if done, err := w.upsertAtOnce(ctx, c, rows); done || err != nil {
		return err
	}
	if err := w.emptyScratch(ctx, c); err != nil {
		return err
	}
	var result sent
	err := w.atomically(ctx, func() (err error) {
		result, err = w.send(ctx, c, rows)
		return err
	})
	if err == nil {
		w.settle(c, result)
	}
	return err
}

// Check fails if the layout's statements do so with no rows at all.
func (w *Writer) Check(ctx context.Context) error {
	c := w.NewChunk()
	if err := w.checkEmpty(ctx, c); err != nil {
		return fmt.Errorf("table %s: %w", w.table.name, err)
	}
	c.Recycle()
	return nil
}

func (w *Writer) checkEmpty(ctx context.Context, c *Chunk) error {
	if err := w.emptyScratch(ctx, c); err != nil {
		return err
	}
	err := w.tentatively(ctx, func() error {
		if _, err := w.send(ctx, c, nil); err != nil {
			return err
		}
		return w.checkWritten(ctx) // the savepoint takes its locks with it
	})
	if err != nil {
		return rowless{err}
	}
	return nil
}

// atomically runs work under a savepoint, and undoes it if it fails.
func (w *Writer) atomically(ctx context.Context, work func() error) error {
	err := w.underSavepoint(ctx, work, true)
	if err == nil {
		w.kept++
	}
	return err
}

// tentatively runs work under a savepoint, and undoes it in any case.
func (w *Writer) tentatively(ctx context.Context, work func() error) error {
	return w.underSavepoint(ctx, work, false)
}

const undo = "ROLLBACK TO vkconf; RELEASE vkconf"

func (w *Writer) underSavepoint(ctx context.Context, work func() error, keep bool) error {
	if _, err := w.tx.Exec(ctx, "SAVEPOINT vkconf"); err != nil {
		return unblamable{err}
	}
	var err error
	failure := work()
	switch {
	case failure != nil && w.tx.Conn().IsClosed():
		return unblamable{failure}
	case failure == nil && keep:
		err = w.session.reset(ctx, "RELEASE vkconf")
	default:
		err = w.session.resetUndone(ctx, undo)
	}
	if err != nil {
		return unblamable{err}
	}
	return failure
}

// unblamable is an error after which the transaction cannot go on, whatever its code.
type unblamable struct{ error }

func (u unblamable) Unwrap() error { return u.error }
