package schema

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
)

// Mirror is how far a mirror has come, beside its offsets.
type Mirror struct {
	MirrorState
	Tables []MirrorTable `json:"tables"`
}

// MirrorState is a row of stream_mirror_state.
type MirrorState struct {
	// CommitXID and CommitLSN are those of the last source transaction, or 0.
	CommitXID int64 `json:"commit_xid"`
	CommitLSN int64 `json:"commit_lsn"`
	// CommitMicros is the latest source time of any change, or 0.
	CommitMicros int64 `json:"commit_micros"`
	// FirstSnapshot identifies the first snapshot that was loaded whole. It is nil until then.
	FirstSnapshot *int64 `json:"first_snapshot"`
	// NotTransactional says why it is not, or is "".
	NotTransactional string `json:"not_transactional"`
	// HasGaps is true once a change has been skipped or lost, until a person says that the tables are repaired.
	HasGaps bool `json:"has_gaps"`
	// BegunXID is the transaction whose BEGIN was the last marker, and InterruptedXID one that had no END before the next BEGIN. Either may be 0.
	BegunXID       int64 `json:"begun_xid"`
	InterruptedXID int64 `json:"interrupted_xid"`
}

// Doubt says why readers may see a state that the source never had, as stream_mirror_status does, or is "".
func (s *MirrorState) Doubt() string {
	if s.HasGaps {
		return "changes were skipped or lost; repair the tables, and call mark_mirror_repaired()"
	}
	return s.NotTransactional
}

// MirrorTable is a row of stream_mirror_tables.
type MirrorTable struct {
	Source loadspec.Table `json:"source"`
	Target loadspec.Table `json:"target"`
	// Key and Fields are the source's, as of its last event. Dropped are the columns that it no longer has.
	Key     []string      `json:"key_columns"`
	Fields  []MirrorField `json:"fields"`
	Dropped []string      `json:"dropped_columns"`
	// Snapshot identifies the last one that it has rows from, or is 0.
	Snapshot int64 `json:"snapshot"`
	// Exact is true if it was empty at its first event, and has had every change since.
	Exact bool `json:"exact"`
	EventPosition
}

// Name is the source's, as Debezium spells it.
func (t *MirrorTable) Name() string { return t.Source.Schema + "." + t.Source.Name }

// MirrorField is a column of a source's table.
type MirrorField struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Required bool   `json:"required,omitempty"`
}

// EventPosition orders a table's change events.
type EventPosition struct {
	// After is the LSN of the commit before the event's own.
	After int64 `json:"after_lsn"`
	XID   int64 `json:"xid"`
	LSN   int64 `json:"lsn"`
	// Order is its number among its table's in the transaction, or 0.
	Order int64 `json:"event_order"`
}

// ReadMirror reads a mirror's state. One that has none is yet to load its snapshot.
func (s Schema) ReadMirror(ctx context.Context, tx pgx.Tx, microbatch int64) (*Mirror, error) {
	m := new(Mirror)
	return m, tx.QueryRow(ctx, "SELECT "+s.qualify("_read_mirror")+"($1)", microbatch).Scan(m)
}

// StoreMirror stores a mirror's state, and that of some of its tables.
func (s Schema) StoreMirror(ctx context.Context, tx pgx.Tx, microbatch int64, m *Mirror) error {
	encoded, err := json.Marshal(m)
	if err == nil {
		_, err = tx.Exec(ctx, "SELECT "+s.qualify("_store_mirror")+"($1, $2)", microbatch, string(encoded))
	}
	return err
}

// ClaimMirrorTable refuses a target that another source's table is mirrored into.
func (s Schema) ClaimMirrorTable(ctx context.Context, tx pgx.Tx, microbatch int64, source, target loadspec.Table) error {
	var other *string
	err := tx.QueryRow(ctx, "SELECT "+s.qualify("_claim_mirror_table")+"($1, $2, $3, $4, $5)",
		microbatch, source.Schema, source.Name, target.Schema, target.Name).Scan(&other)
	if err == nil && other != nil {
		return fmt.Errorf("it is the copy of %s already; give one of them another schema with --map-schema", *other)
	}
	return err
}
