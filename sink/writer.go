package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
)

const (
	// A backend caches 64 subtransaction ids. Past that, every other session's
	// visibility checks slow down until the transaction ends.
	maxKeptSavepoints = 50
	// maxAttempts keeps a long search among refused rows from holding its locks throughout.
	maxAttempts = 2000
	// maxVersions bounds the versions that a hot key piles up, which each change of it must walk.
	maxVersions = 2000
)

// Writer writes chunks within one transaction.
type Writer struct {
	*Layout
	// Diverted counts the rows that the server took but did not count, because
	// a trigger or a rule dealt with them.
	Diverted int64
	// Skipped counts the valid rows that the condition or a stored row kept out.
	Skipped int64
	// NewPartitions names those that it has created.
	NewPartitions []string

	tx                       pgx.Tx
	options                  WriterOptions
	session                  *session // nil until guard runs
	usedStage                bool
	violations               map[violation][]string // the columns of each
	kept, attempts, versions int
	worksWhenEmpty           bool
	traits                   *traits // nil until they are needed
	filled                   []temporary
	rows                     []int
	scratch                  []byte
	// repeats are the rows of each id that has several.
	repeats [][]idRow

	// only and checks are for a [Replica].
	only   bool
	checks Checks
}

// WriterOptions configure a [Writer].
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
	defer func() {
		if w.session != nil && (err == nil || tx.Conn().PgConn().TxStatus() == 'T') {
			err = cmp.Or(err, w.session.close(ctx))
		}
	}()
	if err := w.begin(ctx); err != nil {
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

// begin locks the table. It puts the guards off if the table is plain.
func (w *Writer) begin(ctx context.Context) error {
	if w.mayCopyDirect() {
		if plain, err := w.table.lockIfPlain(ctx, w.tx); plain || err != nil {
			return err
		}
	}
	return w.guard(ctx)
}

// guard must run, outside any savepoint, before any statement other than a COPY straight into a plain table.
func (w *Writer) guard(ctx context.Context) (err error) {
	if w.session != nil {
		return nil
	}
	if w.session, err = w.openSession(ctx, w.tx.Conn(), w.options.LocalSettings); err != nil {
		return err
	}
	if err := w.lockTable(ctx); err != nil {
		return err
	}
	// Left deferred, one row would fail the commit, and not say which it is.
	_, err = w.tx.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
	return err
}

func (w *Writer) lockTable(ctx context.Context) error {
	if err := w.table.lockAndCheck(ctx, w.tx); err != nil {
		return err
	}
	if w.partitioned != nil {
		if err := w.partitioned.checkNoDefault(ctx, w.tx); err != nil {
			return err
		}
	}
	return w.checkChildren(ctx)
}

// Keep stores the rejected ones among rows, and undoes what the rejects table's triggers do to the session.
func (w *Writer) Keep(ctx context.Context, rejects *Rejects, rows []Row, first int64) error {
	if err := w.guard(ctx); err != nil {
		return err
	}
	style := w.tx.Conn().PgConn().ParameterStatus("DateStyle")
	isISO := strings.HasPrefix(style, "ISO")
	if !isISO {
		if _, err := w.tx.Exec(ctx, "SET LOCAL datestyle = ISO"); err != nil { // the only one that pgx can read
			return err
		}
	}
	if err := rejects.keep(ctx, w.tx, rows, first); err != nil {
		return w.redact(ctx, err)
	}
	if !isISO {
		return w.session.reset(ctx, settings{"datestyle": style}.sql(true))
	}
	return w.session.reset(ctx)
}

// ShouldCommit reports whether more work in this transaction would slow the server down.
func (w *Writer) ShouldCommit() bool {
	return w.kept >= maxKeptSavepoints || w.attempts >= maxAttempts || w.versions >= maxVersions || len(w.NewPartitions) > 0
}

// Write loads, or gives a Refusal to, each loadable row of the chunk in [from, to).
// Once the writer should commit it stops at the start of the next message, so it
// returns how far it came. After an error, neither the transaction
// nor the chunk may be used again.
func (w *Writer) Write(ctx context.Context, c *Chunk, from, to int) (int, error) {
	write := w.write
	if w.method.Dedupe != nil {
		write = w.writeDistinct
	}
	reached, err := write(ctx, c, from, to)
	if err == nil {
		err = w.checkRefusals(ctx, c, from, reached)
	}
	if err == nil {
		w.noteRefusals(c, from, reached)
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
		end := w.nextRange(c, from, to)
		w.rows = c.loadable(w.rows[:0], from, end)
		refusal, err := w.attempt(ctx, c, w.rows)
		if w.lacksPartition(c, w.rows, refusal) {
			refusal, err = w.addPartitions(ctx, c, &to)
		}
		switch last := len(w.rows) - 1; {
		case errors.Is(err, errRangeTooLong), errors.Is(err, errPartitioned):
			if c.search.screening {
				c.search.screenedEnd = from
			}
			continue
		case errors.Is(err, errWrongGuess):
			c.split(from, end, -1)
			continue
		case err != nil:
			return 0, err
		case refusal == nil:
			c.search.succeeded(end)
			from = end
		case from >= c.search.screenedEnd:
			w.screenFirst = true
			continue
		case last == 0 || last == 1 && w.rows[0] == w.rows[1]-1 && c.EndsMidRecord(w.rows[1]):
			if w.isConfigError(ctx, &c.Rows[w.rows[last]], refusal) {
				return 0, refusal
			}
			c.Rows[w.rows[last]].Refusal = refusalOf(refusal)
			c.search.found(w.rows[last])
			from = end
		default:
			c.split(from, end, w.hintedRow(c, refusal))
			continue
		}
		if w.ShouldCommit() {
			to = min(to, c.MessageStart(from))
		}
	}
	return from, nil
}

// split has a range that failed tried again in parts.
func (c *Chunk) split(from, end, hint int) {
	if c.MessageStart(from+1) >= end {
		c.search.splitEnd = max(c.search.splitEnd, end)
	}
	c.search.failed(end, hint)
}

// nextRange returns the end of the rows to try next. A message's rows are tried together
// first, since a deferred constraint may hold only of them all.
func (w *Writer) nextRange(c *Chunk, from, to int) int {
	s := &c.search
	end := s.next(from, to)
	if s.screening = w.screenFirst && from >= s.screenedEnd; s.screening {
		end = to
	}
	end = min(end, from+w.maxRows)
	switch {
	case from < s.splitEnd && c.EndsMidRecord(end):
		end = min(end+1, s.splitEnd)
	case from < s.splitEnd:
		end = min(end, s.splitEnd)
	default:
		end = min(c.messageBoundary(from, end), to)
	}
	if s.screening {
		s.screenedEnd = end
	}
	return end
}

// attempt gives all of the rows an outcome or none, except those whose values a
// screening rejects. It returns a refusal if some row caused the failure.
func (w *Writer) attempt(ctx context.Context, c *Chunk, rows []int) (*pgconn.PgError, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	if c.search.screening || w.directColumns(c) == nil {
		if err := w.guard(ctx); err != nil {
			return nil, err
		}
	}
	w.attempts++
	err := w.load(ctx, c, rows)
	if c.search.screening {
		w.screenFirst = err != nil || len(c.nulled) > 0 || slices.ContainsFunc(rows, func(row int) bool { return c.Rows[row].Rejected() })
	}
	refusal := rowError(err)
	if refusal == nil {
		return nil, err
	}
	// SQLSTATE cannot tell a bad row from a configuration error, but only the latter also fails with no rows.
	if !w.worksWhenEmpty {
		if err := w.checkEmpty(ctx, c); err != nil {
			return nil, err
		}
		w.worksWhenEmpty = true
	}
	return refusal, nil
}

func (w *Writer) load(ctx context.Context, c *Chunk, rows []int) error {
	if err := w.emptyFilled(ctx); err != nil {
		return err
	}
	if c.search.screening {
		if err := w.screenValues(ctx, c, rows); err != nil {
			return err
		}
		if rows = c.loadable(nil, rows[0], rows[len(rows)-1]+1); len(rows) == 0 {
			return nil
		}
	}
	var result outcome
	var err error
	if len(w.repeats) > 0 {
		result, err = w.writeFirsts(ctx, c, rows)
	} else {
		err = w.atomically(ctx, func() (err error) {
			result, err = w.writeRows(ctx, c, rows)
			return err
		})
	}
	if err == nil {
		w.settle(c, &result)
	}
	return err
}

// Check runs the layout's statements with no rows, and undoes whatever they did.
func (w *Writer) Check(ctx context.Context) error {
	if err := w.guard(ctx); err != nil {
		return err
	}
	c := w.NewChunk()
	c.assumeDeletes = w.method.Deletes
	if err := w.checkEmpty(ctx, c); err != nil {
		return fmt.Errorf("table %s: %w", w.table.name, err)
	}
	c.Recycle()
	return nil
}

func (w *Writer) checkEmpty(ctx context.Context, c *Chunk) error {
	err := w.withRollback(ctx, func() error {
		if err := w.strategyFor(c).rehearse(ctx, w, c); err != nil {
			return err
		}
		return w.checkWritten(ctx) // the savepoint takes its locks with it
	})
	if err != nil {
		return withoutRows{err}
	}
	return nil
}
