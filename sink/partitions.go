package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// Partitions are created only once the server has refused a row for the lack of one, so a load
// whose partitions exist does no more work. They are created in the batch's own transaction,
// which no lock of that batch can keep waiting, and which then commits as soon as it can.

// maxNewPartitions keeps a transaction within the server's table of locks.
const maxNewPartitions = 50

// setPartitioning checks that the load can create the table's partitions.
func (l *Layout) setPartitioning(ctx context.Context, tx pgx.Tx) (err error) {
	if l.method.Partitions.Unit == "" {
		return nil
	}
	name := l.table.name
	name.Schema = l.table.schema
	if l.partitioned, err = describePartitioned(ctx, tx, name); err != nil {
		return err
	}
	switch key := l.partitioned.key; {
	case l.partitioned.keyType == "date" && l.method.Partitions.Unit == "hour":
		return fmt.Errorf("table %s is partitioned by the date %s, which has no hours; give --create-partitions day, week or month", name, key)
	case l.method.Transform != "" && !slices.ContainsFunc(l.namedValues(), func(v namedValue) bool { return v.name == key }):
		return fmt.Errorf("--create-partitions reads the partition key from the transform's batch, which has no column %s; add it to --target-columns", key)
	}
	return nil
}

// lacksPartition reports whether the server refused one of the rows that may yet be given a partition.
func (w *Writer) lacksPartition(c *Chunk, rows []int, refusal *pgconn.PgError) bool {
	return w.partitioned != nil && refusal != nil && rows[len(rows)-1] >= c.search.partitionedEnd &&
		refusalCode(refusal) == fault.NoPartition && refusal.SchemaName == w.table.schema && refusal.TableName == w.table.name.Name
}

// writeRows runs the chunk's strategy. It fails with such a refusal even where the strategy has rejected the row by itself.
func (w *Writer) writeRows(ctx context.Context, c *Chunk, rows []int) (outcome, error) {
	result, err := w.strategyFor(c).write(ctx, w, c, rows)
	if err != nil || w.partitioned == nil {
		return result, err
	}
	for row, refusal := range result.refused {
		if w.lacksPartition(c, []int{row}, refusal.server) {
			return result, refusal.server
		}
	}
	return result, nil
}

// rowKey is the partition key of one of a chunk's rows.
type rowKey struct {
	row    int
	isNull bool
	value  moment
}

var (
	errNoneCreated = errors.New("no partition was created")
	errPartitioned = errors.New("the rows have their partitions now, and must be tried again")
)

// addPartitions gives the rows that were last tried their partitions, or rejects them, and returns errPartitioned. If they
// need too many, it lowers to, where the writer stops. It returns a refusal if the key of one cannot be worked out.
func (w *Writer) addPartitions(ctx context.Context, c *Chunk, to *int) (*pgconn.PgError, error) {
	var keys []rowKey
	err := w.withRollback(ctx, func() (err error) {
		keys, err = w.readKeys(ctx, c)
		return err
	})
	if refusal := rowError(err); refusal != nil {
		return refusal, nil
	} else if err != nil {
		return nil, err
	}
	end := w.rows[len(w.rows)-1] + 1
	c.search.partitionedEnd = end
	// The lock goes with the savepoint, unless it is needed.
	if err = w.atomically(ctx, func() error { return w.cover(ctx, c, keys) }); err != nil && !errors.Is(err, errNoneCreated) {
		return nil, fmt.Errorf("creating a partition: %w", err)
	}
	if c.search.partitionedEnd < end {
		*to = min(*to, c.MessageStart(c.search.partitionedEnd))
	}
	return nil, errPartitioned
}

// readKeys leaves out the rows that store nothing.
func (w *Writer) readKeys(ctx context.Context, c *Chunk) (keys []rowKey, err error) {
	rows := slices.DeleteFunc(slices.Clone(w.rows), func(row int) bool { return !c.Rows[row].Loadable() || c.Rows[row].Op != record.Insert })
	staged, _, err := w.stagePassing(ctx, c, rows)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT vkconf_row, CASE WHEN key IS NOT NULL THEN %s END FROM (SELECT vkconf_row, %s AS key FROM %s OFFSET 0) AS keys ORDER BY 1",
		momentOf("key"), w.keyValue(c), w.parsed(c, staged.sql))
	_, err = w.run(ctx, query, staged, func(values [][]byte) {
		keys = append(keys, rowKey{int(column.Signed(values[0])), values[1] == nil, moment(column.Signed(values[1]))})
	})
	return keys, err
}

// keyValue returns SQL over parsed for a row's partition key.
func (l *Layout) keyValue(c *Chunk) string {
	key := l.columnsByName[l.partitioned.key]
	value := key.defaultValue()
	if l.method.Transform != "" {
		values := l.namedValues()
		value = values[slices.IndexFunc(values, func(v namedValue) bool { return v.name == key.Name })].sql
	} else if stored := l.stored(c); slices.ContainsFunc(stored, func(s computed) bool { return s.column == key }) {
		value = stored[slices.IndexFunc(stored, func(s computed) bool { return s.column == key })].sql
	}
	return key.typ.assigned(value)
}

// cover takes the lock that ATTACH PARTITION needs before it looks, so it sees what another load has just added.
func (w *Writer) cover(ctx context.Context, c *Chunk, keys []rowKey) error {
	if err := w.exec(ctx, "LOCK TABLE ONLY "+w.table.sqlName()+" IN SHARE UPDATE EXCLUSIVE MODE"); err != nil {
		return err
	}
	existing, err := w.partitioned.readRanges(ctx, w.tx)
	if err != nil {
		return err
	}
	existing = slices.DeleteFunc(existing, func(r partitionRange) bool { return r.Detaching })
	limits, err := w.readLimits(ctx)
	if err != nil {
		return err
	}
	created := 0
	for _, key := range keys {
		place, found := existing.find(key.value)
		if found && !key.isNull {
			continue
		}
		if cause := w.checkLimits(key, limits); cause != nil {
			w.rejectUnplaced(c, key.row, cause)
			continue
		}
		if created == maxNewPartitions {
			c.search.partitionedEnd = key.row
			break
		}
		added, err := w.createPartition(ctx, key.value, existing[:place], existing[place:])
		if err != nil {
			return err
		}
		existing, w.NewPartitions = slices.Insert(existing, place, added), append(w.NewPartitions, added.Name)
		created++
	}
	if created == 0 {
		return errNoneCreated
	}
	return nil
}

// keyLimits are the keys for which a partition may be created.
type keyLimits struct{ first, last, keptSince moment }

func (w *Writer) readLimits(ctx context.Context) (limits keyLimits, err error) {
	p, fromNow := w.method.Partitions, func(sign, span string) string {
		return momentOf(fmt.Sprintf("(now() %s %s::interval)::%s", sign, pg.Literal(span), w.partitioned.keyType))
	}
	if err := w.tx.QueryRow(ctx, "SELECT "+fromNow("-", p.MaxPast)+", "+fromNow("+", p.MaxFuture)).Scan(&limits.first, &limits.last); err != nil {
		return limits, err
	}
	limits.keptSince, err = w.partitioned.keptSince(ctx, w.tx, w.method.Partitions.KeptSince)
	return limits, err
}

func (w *Writer) checkLimits(key rowKey, limits keyLimits) error {
	switch p := w.method.Partitions; {
	case key.isNull:
		return fault.MissingValue.New("it is the partition key, and the record has no value for it")
	case key.value > limits.last:
		return fault.TooFarFromNow.Errorf("%s is more than %s ahead, so it gets no partition; see --partition-max-future", key.value.String(), fault.Public(p.MaxFuture))
	case key.value < limits.first:
		return fault.TooFarFromNow.Errorf("%s is more than %s ago, so it gets no partition; see --partition-max-past", key.value.String(), fault.Public(p.MaxPast))
	case key.value < limits.keptSince:
		return fault.PartitionExpired.Errorf("%s is before %s, up to which --partition-retention drops the partitions", key.value.String(), fault.Public(limits.keptSince.String()))
	}
	return nil
}

// rejectUnplaced leaves a row to the server if a transform may store another key, if a default is to blame,
// or if it is the second half of an update.
func (w *Writer) rejectUnplaced(c *Chunk, row int, cause error) {
	key := w.partitioned.key
	if w.method.Transform == "" && !w.serverFills(c, row, w.columnsByName[key]) && !c.EndsMidRecord(row) {
		c.Rows[row].Refusal = newRefusal(Filtered, fault.InColumn(key, fault.Errorf("column %s: %w", fault.Public(key), cause)))
	}
}
