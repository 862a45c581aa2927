package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

// RejectsTable is a microbatch's share of a rejects table.
type RejectsTable struct {
	Microbatch string
	// Name is the table's qualified name, and Own the condition that picks the microbatch's rows, both as SQL.
	Name, Own string
}

const selectRejectsTable = `
SELECT microbatch, _qualified(_rejects_table(m)), _own_rejects(id)
FROM stream_microbatches m WHERE id = $1 AND _rejects_table(m) IS NOT NULL`

// FindRejectsTable returns nil if a microbatch's rejects table does not exist.
// It needs a transaction that [Schema.Transact] began.
func FindRejectsTable(ctx context.Context, tx pgx.Tx, microbatch int64) (*RejectsTable, error) {
	rows, _ := tx.Query(ctx, selectRejectsTable, microbatch)
	found, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[RejectsTable])
	if len(found) == 0 {
		return nil, err
	}
	return found[0], err
}

// CountOrphanedRejects counts the rows of stream_rejects that belong to no microbatch, as after one is dropped.
func (s Schema) CountOrphanedRejects(ctx context.Context, db DB) (count int64, err error) {
	err = s.Transact(ctx, db, func(tx pgx.Tx) error {
		var owned string
		if err := tx.QueryRow(ctx, "SELECT coalesce(string_agg(_own_rejects(id), ' OR '), 'false') FROM stream_microbatches").Scan(&owned); err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT count(*) FROM stream_rejects WHERE ("+owned+") IS NOT TRUE").Scan(&count)
	})
	return count, err
}

// RejectGroup is a microbatch's rejected records that have the same cause.
type RejectGroup struct {
	Microbatch string `json:"microbatch"`
	// Reason describes the cause, and quotes no data.
	Reason string `json:"reason" db:"-"`
	// Code is empty for records that were rejected before there were codes, or whose table has no column for one.
	Code       fault.Code      `json:"error_code,omitempty"`
	Column     string          `json:"error_column,omitempty"`
	Constraint string          `json:"error_constraint,omitempty"`
	SQLState   string          `json:"-"`
	Count      int64           `json:"count"`
	First      time.Time       `json:"first_rejected_at"`
	Last       time.Time       `json:"last_rejected_at"`
	Examples   []RejectExample `json:"examples"`
}

// RejectExample is one of a group's newest records.
type RejectExample struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
	// Data is nil for a reject that keeps no payload.
	Data *string `json:"data"`
}

// If the table lacks one of the error columns, its name falls through to the NULL in absent.
// Records with no code are told apart by their SQLSTATE.
const selectGroups = `
SELECT $1::text, code, column_name, constraint_name, state, count(*), min(rejected_at), max(rejected_at),
       json_agg(json_build_object('topic', kafka_topic, 'partition', kafka_partition, 'offset', kafka_offset,
                                  'reason', reason, 'data', data) ORDER BY age) FILTER (WHERE age <= 3)
FROM (SELECT r.*, row_number() OVER (PARTITION BY code, column_name, constraint_name, state ORDER BY rejected_at DESC, kafka_offset DESC) AS age
      FROM (VALUES (NULL, NULL, NULL)) AS absent (error_code, error_column, error_constraint),
           LATERAL (SELECT coalesce(error_code::text, '') AS code, coalesce(error_column::text, '') AS column_name,
                           coalesce(error_constraint::text, '') AS constraint_name,
                           coalesce(CASE WHEN error_code IS NULL THEN sqlstate END, '') AS state,
                           rejected_at, kafka_topic, kafka_partition, kafka_offset,
                           left(rejected_reason, 500) AS reason, left(rejected_data, 200) AS data
                    FROM %s WHERE %s) AS r) AS rejects
GROUP BY 2, 3, 4, 5 ORDER BY count(*) DESC, 2, 3, 4, 5`

// Groups groups the records by cause, the largest group first.
func (t *RejectsTable) Groups(ctx context.Context, tx pgx.Tx) ([]RejectGroup, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(selectGroups, t.Name, t.Own), t.Microbatch)
	groups, err := pgx.CollectRows(rows, pgx.RowToStructByPos[RejectGroup])
	for i := range groups {
		groups[i].Reason = groups[i].describe()
	}
	return groups, err
}

// selectTail bounds the work on a table that has no index: it reads only the
// last 1,024 pages, where new rows go. A partitioned table has none, and gives its first rows.
const selectTail = `(
SELECT * FROM (SELECT ctid, * FROM %[1]s
               WHERE ctid >= (SELECT format('(%%s,0)', greatest(pg_relation_size(%[2]s) / current_setting('block_size')::int - 1024, 0))::tid)
               LIMIT 100000) AS pages
WHERE %[3]s ORDER BY ctid DESC LIMIT %[4]d) AS tail`

// RecentGroups groups at most limit records from the end of the table.
func (t *RejectsTable) RecentGroups(ctx context.Context, tx pgx.Tx, limit int) ([]RejectGroup, error) {
	tail := RejectsTable{t.Microbatch, fmt.Sprintf(selectTail, t.Name, pg.Literal(t.Name), t.Own, limit), "true"}
	return tail.Groups(ctx, tx)
}

func (g *RejectGroup) describe() string {
	text := g.Code.Summary()
	switch {
	case g.SQLState != "":
		return "the server refused it with SQLSTATE " + g.SQLState + "; no error code was stored"
	case g.Code == "":
		return "no error code was stored"
	case text == "":
		text = "an error that this version of vkconf does not know"
	}
	if g.Column != "" {
		text = "column " + g.Column + ": " + text
	}
	if g.Constraint != "" {
		text += ": " + g.Constraint
	}
	return text
}

// MakeRejectsTable creates a microbatch's rejects table, for its owner and the
// operators alone, if it is missing and the role may create it.
func (s Schema) MakeRejectsTable(ctx context.Context, tx pgx.Tx, m *Microbatch) error {
	_, err := tx.Exec(ctx, "SELECT "+s.qualify("_make_rejects_table")+"($1)", m.ID)
	return err
}
