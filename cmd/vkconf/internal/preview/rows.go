package preview

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
)

// maxScanBytes is the size of the largest table that is scanned while the trial holds its locks.
const maxScanBytes = 64 << 20

const describeTarget = `
WITH RECURSIVE family (oid) AS (SELECT $1::text::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
SELECT has_table_privilege($1::text, 'SELECT'), bool_and(relkind IN ('r', 'p')) AND sum(pg_relation_size(oid)) <= $2
FROM family JOIN pg_class USING (oid)`

// isRepeat matches a reject whose only fault may be that it was loaded before. $1 is true if the microbatch has caught up.
const isRepeat = "$1 AND sqlstate = '" + pgerrcode.UniqueViolation + "'"

// printRows prints the rows that the load has inserted or updated.
func (t *trial) printRows(ctx context.Context, tx pgx.Tx) (err error) {
	var repeats bool
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+ownRejects.String()+" WHERE "+isRepeat+")", t.caughtUp).Scan(&repeats)
	if err != nil || t.result.Loaded == 0 && !repeats {
		return err
	}
	spec := t.pipeline.Spec
	table := pg.Name(spec.Table.Schema, spec.Table.Name)
	var readable, searchable bool
	if err := tx.QueryRow(ctx, describeTarget, table, maxScanBytes).Scan(&readable, &searchable); err != nil {
		return err
	}
	switch {
	case !readable:
		t.caveat = fmt.Sprintf("The rows are not shown, since this role lacks the SELECT privilege on %s.", spec.Table)
	case repeats && spec.Write.Transform == "":
		return t.printCopy(ctx, tx, table, "has some of these keys already")
	case searchable:
		return t.printOwn(ctx, tx, table)
	case spec.Write.Transform != "":
		t.caveat = fmt.Sprintf("The transform's rows are not shown, since %s is too large to search, or is not a plain table.", spec.Table)
	default:
		return t.printCopy(ctx, tx, table, "is too large to search, or is not a plain table")
	}
	return nil
}

// printOwn finds the rows by who wrote them: no other transaction is both visible and in progress.
func (t *trial) printOwn(ctx context.Context, tx pgx.Tx, table string) error {
	// The load's savepoints have ids between the transaction's own and that of a new one.
	if _, err := tx.Exec(ctx, "SAVEPOINT newest; CREATE TEMP TABLE vkconf_test_newest AS SELECT"); err != nil {
		return err
	}
	shown, err := t.print(ctx, tx, "row", `
		SELECT * FROM `+table+`
		WHERE CASE WHEN age(xmin) BETWEEN (SELECT age(xmin) FROM pg_temp.vkconf_test_newest) AND 0
		           THEN txid_status(txid_current() - age(xmin)) = 'in progress' END
		ORDER BY tableoid, ctid`)
	if int64(shown) != t.result.Loaded {
		t.caveat = fmt.Sprintf("The rows are those that would be new or changed in %s. Deletions, and writes to other tables, are not shown.", t.pipeline.Spec.Table)
	}
	return err
}

// printCopy loads the messages again, into an empty copy of the table. It skips those that the server refused, which the copy might accept.
func (t *trial) printCopy(ctx context.Context, tx pgx.Tx, table, why string) error {
	t.caveat = fmt.Sprintf("%s %s, so the rows shown went into an empty copy of it, with no triggers and its own identities. "+
		"The rejects and the counts are those of %[1]s itself.", t.pipeline.Spec.Table, why)
	type place struct {
		Topic     string
		Partition int32
		Offset    int64
	}
	rows, _ := tx.Query(ctx, "SELECT kafka_topic, kafka_partition, kafka_offset FROM "+ownRejects.String()+" WHERE sqlstate IS NOT NULL AND NOT ("+isRepeat+")", t.caughtUp)
	refused, err := pgx.CollectRows(rows, pgx.RowToStructByPos[place])
	if err != nil {
		return err
	}
	if len(refused) > 0 {
		t.caveat += " If the server refused any record of a message, none of its rows is shown."
	}
	runs := slices.DeleteFunc(slices.Clone(t.runs), func(run *record.Run) bool {
		return slices.Contains(refused, place{run.Topic, run.Partition, run.Messages[0].Offset})
	})
	if _, err := tx.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL)", ownCopy, table)); err != nil {
		return err
	}
	if _, err := t.load(ctx, tx, t.pipeline.Into(ownCopy, loadspec.Table{}), runs); err != nil {
		return err
	}
	_, err = t.print(ctx, tx, "row", "SELECT * FROM "+ownCopy.String())
	return err
}
