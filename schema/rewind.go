package schema

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// The functions in this file work in a transaction that [Schema.Transact] began.

// TimeOffset is where a time lies in one partition.
type TimeOffset struct {
	Topic     string `json:"source_name"`
	Partition int32  `json:"source_partition"`
	// AtTime is the first offset at or after the time, or else the partition's end.
	AtTime    int64     `json:"at_time"`
	Oldest    int64     `json:"oldest"`
	TopicID   uuid.UUID `json:"topic_id,omitzero"`
	ClusterID string    `json:"cluster_id,omitempty"`
}

// TimeLookup is a question that a call of rewind() has for the scheduler.
type TimeLookup struct {
	Microbatch, Millis int64
	AskedAt            time.Time
}

// LookupIsWanted is among [Overview.Awaited] while there is a [TimeLookup].
const LookupIsWanted = 0

// WantedLookups returns the open questions.
func WantedLookups(ctx context.Context, tx pgx.Tx) ([]TimeLookup, error) {
	rows, _ := tx.Query(ctx, "SELECT microbatch, millis, clock_timestamp() FROM _wanted_lookups()")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[TimeLookup])
}

// Answer stores the outcome of a look-up, and deletes old ones.
func (l TimeLookup) Answer(ctx context.Context, tx pgx.Tx, found []TimeOffset, failure error) error {
	var reason *string
	if failure != nil {
		reason = new(failure.Error())
	}
	if _, err := tx.Exec(ctx, "DELETE FROM stream_time_lookups WHERE (microbatch, millis) = ($1, $2) OR asked_at < now() - interval '10 minutes'", l.Microbatch, l.Millis); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "INSERT INTO stream_time_lookups VALUES ($1, $2, $3, $4, $5)", l.Microbatch, l.Millis, l.AskedAt, encodeOffsets(found), reason)
	return err
}

func encodeOffsets(found []TimeOffset) string {
	encoded, _ := json.Marshal(append([]TimeOffset{}, found...)) // numbers and strings cannot fail
	return string(encoded)
}

// Rewind is a microbatch's return to a time.
type Rewind struct {
	Microbatch int64
	To         time.Time
	Found      []TimeOffset
}

// RewoundPartition is a row of rewind().
type RewoundPartition struct {
	Topic       string   `json:"topic"`
	Partition   int32    `json:"partition"`
	Next        int64    `json:"next_offset"`
	To          int64    `json:"rewind_offset"`
	LoadedTwice int64    `json:"loaded_twice"`
	Effect      string   `json:"effect"`
	Risks       []string `json:"risks"`
}

// Check refuses what can be refused before Kafka is asked.
func (r Rewind) Check(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "SELECT _check_rewind($1, $2)", r.Microbatch, r.To)
	return err
}

// Plan says what the rewind would do.
func (r Rewind) Plan(ctx context.Context, tx pgx.Tx) ([]RewoundPartition, error) {
	rows, _ := tx.Query(ctx, "SELECT * FROM _plan_rewind($1, $2, $3)", r.Microbatch, r.To, encodeOffsets(r.Found))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[RewoundPartition])
}

// CarryOut waits for the batch in progress, and rewinds. It returns the plan even if a risk of that is not allowed.
func (r Rewind) CarryOut(ctx context.Context, tx pgx.Tx, allow []string) ([]RewoundPartition, error) {
	if _, err := tx.Exec(ctx, "SELECT _revise($1)", r.Microbatch); err != nil {
		return nil, err
	}
	plan, err := r.Plan(ctx, tx)
	if err == nil {
		_, err = tx.Exec(ctx, "SELECT _carry_out_rewind($1, $2, $3, $4)", r.Microbatch, r.To, encodeOffsets(r.Found), allow)
	}
	return plan, err
}
