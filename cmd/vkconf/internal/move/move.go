// Package move takes microbatches to another Kafka cluster, which has a copy of their topics at other offsets.
//
// A survey reads the last loaded messages of each partition from the old cluster, finds them in
// the copy, and checks that the same messages follow in both. To move, it is repeated in a
// transaction that keeps the microbatches' batches out, and that then stores the new places.
//
// Offsets that the database keeps, in rows, rejects and deletions, are made negative. They
// then keep their order, and come before any of the new cluster.
package move

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// MaxCompare bounds the work of a search for each message.
const MaxCompare = 10_000

// UncheckedSQL is the risk that a microbatch's own SQL depends on the old cluster's offsets or topic names.
const UncheckedSQL = "unchecked-sql"

// Options say what to move, and where.
type Options struct {
	DB         schema.DB
	Schema     schema.Schema
	Connect    pipeline.Connector
	Registries []map[string]string

	// Microbatches are those to move. If it is empty, they are all that read the cluster From.
	Microbatches []string
	From, To     string
	// TopicPrefix precedes, in the new cluster, the name of each topic that Rename lacks.
	TopicPrefix string
	Rename      map[string]string
	// Offsets are places in the new cluster that are taken on trust.
	Offsets map[source.Partition]int64
	// Compare is how many messages before a place must be the same in both clusters.
	Compare int
	// Timeout is how long a survey waits for a copy that is behind.
	Timeout time.Duration

	// NoCopy says that the new topics have none of the old ones' messages.
	NoCopy bool

	Execute, UpdateTables bool
	Allow, TrustSQL       []string
}

// survey is one look at the microbatches and the two clusters.
type survey struct {
	Options
	Report
	// cluster is the new one.
	cluster  schema.Cluster
	deadline time.Time
	jobs     []*job
	tables   []*table
	refusals []string
}

// job is one microbatch's move.
type job struct {
	// Pipeline has the disabled sources too, since they move with the rest.
	*pipeline.Pipeline
	stored  []schema.Position
	rejects rejects
	// rereading is true if it has been rewound, and has not caught up with where it was.
	rereading bool

	// sources are as they will be, under the ids that they have now.
	sources []schema.Source
	// names has the new name of each topic that gets one.
	names  map[string]string
	places []*Place
	// topicColumn is the target's column for kafka_topic, if there is one and a topic is renamed.
	topicColumn string
	// sameOffsets is true if the copy has kept the names and offsets, so that stored ones stay right.
	sameOffsets bool
}

// Run returns the places that it found, also with a refusal.
func Run(ctx context.Context, options Options) (Report, error) {
	s := &survey{Options: options}
	if err := s.run(ctx, s.DB); err != nil {
		return s.Report, schema.Explain(err)
	}
	if !s.Execute {
		s.note("Nothing was changed. To move, add --execute")
		return s.Report, nil
	}

	s = &survey{Options: options}
	err := pg.Transact(ctx, s.DB, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// The server frees the microbatches if this process freezes.
		if _, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '10min'"); err != nil {
			return err
		}
		if err := s.Schema.Transact(ctx, schema.Nested(tx), func(tx pgx.Tx) error { return s.lock(ctx, tx) }); err != nil {
			return err
		}
		if err := s.run(ctx, schema.Nested(tx)); err != nil {
			return err
		}
		shift, err := s.shiftOffsets(ctx, tx)
		if err != nil {
			return fmt.Errorf("nothing was moved: %w", err)
		}
		return s.Schema.Transact(ctx, schema.Nested(tx), func(tx pgx.Tx) error { return s.store(ctx, tx, shift) })
	})
	if err == nil {
		for _, j := range s.jobs {
			s.note("Moved %s to cluster %s.", j.Name, s.cluster.Name)
		}
	}
	return s.Report, schema.Explain(err)
}

func (s *survey) run(ctx context.Context, db schema.DB) error {
	s.deadline = time.Now().Add(s.Timeout)
	if err := s.Schema.Transact(ctx, db, func(tx pgx.Tx) error { return s.read(ctx, tx) }); err != nil {
		return err
	}
	for _, j := range s.jobs {
		err := s.place(ctx, j)
		if s.Places = append(s.Places, j.places...); err != nil {
			return fmt.Errorf("microbatch %s: %w", j.Name, err)
		}
	}
	if s.checkFlags(); len(s.refusals) == 0 {
		if err := s.checkStoredOffsets(ctx, db); err != nil {
			return err
		}
	}
	if len(s.refusals) == 0 {
		return nil
	}
	const shown = 20
	if more := len(s.refusals) - shown; more > 0 {
		s.refusals = append(s.refusals[:shown], fmt.Sprintf("and %d more", more))
	}
	return fault.MoveRefused.Wrap(fmt.Errorf("not moved:\n  - %s", strings.Join(s.refusals, "\n  - ")))
}

func (s *survey) refuse(format string, args ...any) {
	s.refusals = append(s.refusals, fmt.Sprintf(format, args...))
}

// lock takes its locks in the order of an edit: the config, the offsets, and the rejects.
func (s *survey) lock(ctx context.Context, tx pgx.Tx) error {
	ids, err := s.choose(ctx, tx)
	if err != nil {
		return err
	}
	for _, query := range []string{
		"SELECT FROM stream_microbatches WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE",
		"SELECT _revise(id) FROM unnest($1::bigint[]) AS id",
		"SELECT pg_advisory_xact_lock(rejects_id) FROM stream_microbatch_state WHERE microbatch = ANY ($1)",
	} {
		if _, err := tx.Exec(ctx, query, ids); err != nil {
			return err
		}
	}
	// One that is created from now on is not locked, and so does not move.
	return tx.QueryRow(ctx, "SELECT ARRAY(SELECT microbatch FROM stream_microbatches WHERE id = ANY ($1))", ids).Scan(&s.Microbatches)
}

func (s *survey) store(ctx context.Context, tx pgx.Tx, shift int64) error {
	for _, j := range s.jobs {
		rows, message := []storedPlace{}, fmt.Sprintf("moved from cluster %s to %s", j.Cluster, s.cluster.Name)
		if !j.sameOffsets && shift > 0 {
			message += fmt.Sprintf(", and subtracted %d from the stored offsets", shift)
		}
		for _, p := range j.places {
			rows = append(rows, p.row)
			if p.Offset != nil && len(rows) <= placesInEvent {
				message += fmt.Sprintf("; %s|%d|%d is %s|%d|%d", p.Topic, p.Partition, *p.Offset, p.NewTopic, p.Partition, *p.NewOffset)
			}
		}
		batch := new(pgx.Batch)
		batch.Queue("SELECT _move_sources($1, $2, $3)", j.ID, s.cluster.ID, asJSON(j.sources))
		batch.Queue("SELECT _move_offsets($1, $2, $3, $4)", j.ID, asJSON(j.names), asJSON(rows), j.sameOffsets)
		batch.Queue("SELECT _log_event('INFO', $1, $2, NULL, $3)", j.ID, message, string(fault.Moved))
		if err := tx.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
	}
	return nil
}

const placesInEvent = 100

func asJSON[T []storedPlace | []schema.Source | map[string]string](value T) string {
	encoded, _ := json.Marshal(value) // numbers and strings cannot fail
	return string(encoded)
}
