package schema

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

// The functions in this file work in a transaction that [Schema.Transact] began.

// Table is a config table.
type Table string

// The config tables.
const (
	Settings     Table = "stream_scheduler"
	Clusters     Table = "stream_clusters"
	Sources      Table = "stream_sources"
	Targets      Table = "stream_targets"
	LoadSpecs    Table = "stream_load_specs"
	Microbatches Table = "stream_microbatches"
	Exports      Table = "stream_exports"
)

// Row holds the text for some columns of a config table. Nil is the column's default.
type Row map[string]*string

// SetID makes a column refer to the row of an id.
func (r Row) SetID(column string, id int64) { r[column] = new(strconv.FormatInt(id, 10)) }

// lists returns the columns and their placeholders as SQL lists.
func (r Row) lists() (names, values string, args []any) {
	columns := slices.Sorted(maps.Keys(r))
	placeholders := make([]string, len(columns))
	for i, column := range columns {
		placeholders[i] = "DEFAULT"
		if value := r[column]; value != nil {
			args = append(args, *value)
			placeholders[i] = "$" + strconv.Itoa(len(args))
		}
	}
	return strings.Join(columns, ", "), strings.Join(placeholders, ", "), args
}

// Insert adds a row, and returns its id.
func (t Table) Insert(ctx context.Context, tx pgx.Tx, row Row) (id int64, err error) {
	names, values, args := row.lists()
	err = tx.QueryRow(ctx, fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) RETURNING id", t, names, values), args...).Scan(&id)
	return id, err
}

// Find returns the id of the row that has these values.
func (t Table) Find(ctx context.Context, tx pgx.Tx, key Row) (id int64, err error) {
	names, values, args := key.lists()
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT id FROM %s WHERE (%s) = (%s)", t, names, values), args...).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, fmt.Errorf("a row of %s is gone: %w", t, ErrStale)
	}
	return id, err
}

// Update changes the row of an id. [Settings] has only one row, and ignores the id.
func (t Table) Update(ctx context.Context, tx pgx.Tx, id int64, row Row) error {
	if len(row) == 0 {
		return nil
	}
	names, values, args := row.lists()
	sql := fmt.Sprintf("UPDATE %s SET (%s) = ROW(%s)", t, names, values)
	if t != Settings {
		sql += fmt.Sprintf(" WHERE id = %d", id)
	}
	_, err := tx.Exec(ctx, sql, args...)
	return err
}

// Delete removes the row of an id.
func (t Table) Delete(ctx context.Context, tx pgx.Tx, id int64) error {
	_, err := tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE id = $1", t), id)
	return err
}

// Differs compares a column of a row with a value, as the column's type does. It also returns the stored text.
func (t Table) Differs(ctx context.Context, tx pgx.Tx, id int64, column string, value *string) (differs bool, stored string, err error) {
	query := fmt.Sprintf("SELECT %[1]s IS DISTINCT FROM $1, coalesce(%[1]s::text, '') FROM %s WHERE id = $2", column, t)
	err = tx.QueryRow(ctx, query, value, id).Scan(&differs, &stored)
	return differs, stored, err
}

// Users reads the microbatches that depend on the row of an id. All depend on [Settings].
func (t Table) Users(ctx context.Context, tx pgx.Tx, id int64) ([]*Microbatch, error) {
	rows, _ := tx.Query(ctx, "SELECT id FROM _users_of($1, $2)", string(t), id)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return nil, err
	}
	users := make([]*Microbatch, len(ids))
	for i, id := range ids {
		if users[i], err = ReadMicrobatch(ctx, tx, id); err != nil {
			return nil, err
		}
	}
	return users, nil
}

// AddSource makes a microbatch read a source, unless it does already.
func AddSource(ctx context.Context, tx pgx.Tx, microbatch, source int64) error {
	_, err := tx.Exec(ctx, "INSERT INTO stream_microbatch_source_map VALUES ($1, $2) ON CONFLICT DO NOTHING", microbatch, source)
	return err
}

// SetAfter replaces the microbatches that one waits for.
func SetAfter(ctx context.Context, tx pgx.Tx, microbatch string, after []string) error {
	_, err := tx.Exec(ctx, "SELECT alter_pipeline($1, jsonb_build_object('after', $2::text[]))", microbatch, after)
	return err
}

// ResetOffsets calls reset_offsets. An empty partition or topic stands for all.
func ResetOffsets(ctx context.Context, tx pgx.Tx, microbatch, offset, partition, topic string) (moved int, err error) {
	err = tx.QueryRow(ctx, "SELECT reset_offsets($1, $2::bigint, nullif($3, '')::integer, nullif($4, ''))",
		microbatch, offset, partition, topic).Scan(&moved)
	return moved, err
}

// KnownTopics returns the topics that a microbatch is known to read, each with its number of partitions.
func KnownTopics(ctx context.Context, tx pgx.Tx, id int64) (partitions map[string]int, err error) {
	err = tx.QueryRow(ctx, `
		SELECT json_object_agg(topic, partitions)
		FROM (SELECT topic, max(partitions) AS partitions
		      FROM (SELECT source, partitions FROM _sources_of($1) WHERE topic_pattern IS NULL
		            UNION ALL
		            SELECT source_name, source_partition + 1 FROM stream_lag JOIN stream_microbatches USING (microbatch) WHERE id = $1
		           ) AS known (topic, partitions)
		      GROUP BY topic) AS counted`, id).Scan(&partitions)
	return partitions, err
}

// Violates reports whether an error comes from the CHECK constraint of a column.
func (t Table) Violates(err error, column string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == pgerrcode.CheckViolation && refusal.ConstraintName == fmt.Sprintf("%s_%s_check", t, column)
}

// Explain rewords the error of an edit for the command line.
func Explain(err error) error {
	switch refusal, ok := errors.AsType[*pgconn.PgError](err); {
	case ok && refusal.Code == pgerrcode.InsufficientPrivilege:
		return fmt.Errorf("%s; the scheduler's owner can grant it with: vkconf scheduler --update --add-operator ROLE", refusal.Message)
	case ok && refusal.Routine == "exec_stmt_raise":
		return errors.New(refusal.Message) // the schema's own rules word their messages for users
	}
	return err
}
