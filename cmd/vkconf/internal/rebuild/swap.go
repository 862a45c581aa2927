package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

const (
	// The microbatch is held up for this long while older transactions end. Each try doubles the wait.
	firstWait, longestWait = time.Second, 8 * time.Second
	// quickComparison is one that can be repeated while the microbatch is held up. A slower one is repeated after the swap.
	quickComparison = time.Second
)

var errReaders = errors.New("other transactions are in the way")

// swapper is what the tries at a swap have in common.
type swapper struct {
	*rebuild
	// compared is when the tables were last found alike, which took so long.
	compared time.Time
	took     time.Duration
	// older are the transactions that had begun once the shadow table had so many batches. They are nil until listed.
	older   []transaction
	batches int64
}

// swapWhenReady follows the microbatch until the tables can be swapped. Under NoSwap it only compares them.
func (r *rebuild) swapWhenReady(ctx context.Context) error {
	s := &swapper{rebuild: r}
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		if time.Since(s.compared) > max(time.Minute, 10*s.took) && (s.compared.IsZero() || s.took > quickComparison) {
			if err := s.compare(ctx); err != nil || r.NoSwap {
				return err
			}
			if err := r.catchUp(ctx); err != nil {
				return err
			}
		}
		err := s.trySwap(ctx, wait)
		if !errors.Is(err, errReaders) {
			return err
		}
		if err := s.awaitOlder(ctx, wait); err != nil {
			return err
		}
	}
}

// hold returns a transaction that keeps all writers from the target, once the shadow table has reached its offsets.
func (r *rebuild) hold(ctx context.Context) (pgx.Tx, error) {
	tx, _, err := r.begin(ctx, pgx.ReadCommitted)
	if err != nil {
		return nil, err
	}
	if err := r.holdIn(ctx, tx); err != nil {
		pg.Rollback(ctx, tx)
		return nil, err
	}
	return tx, nil
}

func (r *rebuild) holdIn(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, fmt.Sprintf("%s; SELECT %s(%d); %s; LOCK TABLE %s IN SHARE ROW EXCLUSIVE MODE",
		lockOutVacuum(r.listTables(r.stored.ShadowSchema)+", "+r.listTables("")), r.inConfig("_revise"), r.config.ID, waitBriefly, r.listTables("")))
	if err != nil {
		return err
	}
	if err := r.reread(ctx); err != nil {
		return err
	}
	if missing, surplus, _, err := r.compareParts(ctx, tx); err != nil || len(missing)+len(surplus) > 0 {
		return cmp.Or(err, schema.ErrStale)
	}
	return r.load(ctx)
}

// openComparison takes a snapshot while the microbatch is held up.
func (r *rebuild) openComparison(ctx context.Context) (*comparison, pgx.Tx, error) {
	c, err := r.planComparison(ctx)
	if err != nil {
		return nil, nil, err
	}
	snapshot, _, err := r.begin(ctx, pgx.RepeatableRead)
	return c, snapshot, err
}

func (s *swapper) compare(ctx context.Context) error {
	s.progress.say("Comparing the tables.")
	tx, err := s.hold(ctx)
	if err != nil {
		return err
	}
	c, snapshot, err := s.openComparison(ctx)
	if pg.Rollback(ctx, tx); err != nil {
		return err
	}
	defer pg.Rollback(ctx, snapshot)
	f, began := s.newRefusal(), time.Now()
	if err := s.checkMessages(ctx, f); err != nil {
		return err
	}
	err = c.run(ctx, snapshot, f, "", s.stored.ShadowSchema)
	s.compared, s.took = time.Now(), time.Since(began)
	return cmp.Or(err, f.err())
}

func (s *swapper) trySwap(ctx context.Context, wait time.Duration) error {
	tx, err := s.hold(ctx)
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, tx)
	if err := s.outlastOlder(ctx, tx, wait); err != nil {
		return err
	}
	c, snapshot, err := s.openComparison(ctx)
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, snapshot)
	f, quick := s.newRefusal(), s.took <= quickComparison
	if quick {
		err = c.run(ctx, snapshot, f, "", s.stored.ShadowSchema)
		pg.Rollback(ctx, snapshot) // it has locked the tables
	}
	if err = cmp.Or(err, s.checkWriters(ctx, tx, f)); err != nil || f.err() != nil {
		return cmp.Or(err, f.err())
	}
	if err := s.handOver(ctx, tx, c); err != nil {
		return err
	}
	if err := s.exchange(ctx, tx); errors.Is(err, errReaders) {
		s.older = nil
		return err
	} else if err != nil || quick {
		return err
	}
	if err := cmp.Or(c.run(ctx, snapshot, f, s.stored.OldSchema, ""), f.list()); err != nil {
		s.lateChanges = fmt.Errorf("the tables are swapped, but keep the old one: comparing them once more gave: %w", err)
	}
	return nil
}

// exchange is the only part that holds up readers.
func (r *rebuild) exchange(ctx context.Context, tx pgx.Tx) error {
	locks, err := r.readTexts(ctx, tx, selectLocks)
	if err != nil {
		return err
	}
	// One statement takes all of the locks, so that the timeout is for them together.
	if _, err := tx.Exec(ctx, "SELECT set_config('statement_timeout', "+briefWait+", true), set_config('idle_in_transaction_session_timeout', '500ms', true)"); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, "DO "+pg.Literal("BEGIN "+strings.Join(locks, "; ")+"; END")+"; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '50ms'")
	if err == nil {
		err = r.exchangeLocked(ctx, tx)
	}
	if code := pg.Code(err); ctx.Err() == nil && (code == pgerrcode.LockNotAvailable || code == pgerrcode.QueryCanceled) {
		return errReaders
	}
	return err
}

const selectValidated = "SELECT format('%s %I', conrelid::regclass, conname) FROM foreign_keys WHERE NOT outgoing AND conparentid = 0 AND convalidated"

func (r *rebuild) exchangeLocked(ctx context.Context, tx pgx.Tx) error {
	f, fired := r.newRefusal(), r.fired
	if _, err := r.checkTables(ctx, tx, f); err != nil || f.err() != nil {
		return cmp.Or(err, f.err())
	}
	if !slices.Equal(fired, r.fired) {
		return schema.ErrStale
	}
	validated, err := r.readTexts(ctx, tx, selectValidated)
	if err != nil {
		return err
	}
	statements, err := r.readTexts(ctx, tx, selectSwap)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, strings.Join(statements, ";\n")); err != nil {
		return fmt.Errorf("swapping the tables: %w", err)
	}
	event := fmt.Sprintf("table %s was rebuilt; the old one is in schema %s", r.tables[0], r.stored.OldSchema)
	_, err = tx.Exec(ctx, "WITH noted AS (UPDATE "+r.inConfig("stream_rebuilds")+
		" SET state = $2, swapped_at = clock_timestamp(), old_schema = $3, unvalidated = $4 WHERE microbatch = $1) SELECT "+r.inConfig("_log_event")+"('INFO', $1, $5, NULL, $6)",
		r.config.ID, swapped, r.stored.OldSchema, validated, event, string(fault.TableRebuilt))
	if err != nil {
		return err
	}
	return tx.Commit(ctx)
}
