// Package export drains outbox tables into Kafka, at least once.
//
// A round is one transaction. It locks the export's row, takes the lowest ids
// that are present, sends them, and commits the deletion of exactly those that
// Kafka acknowledged. There is no cursor, since ids become visible out of order.
//
// A row that cannot be sent stays where it is, and is listed in
// stream_export_failures. Ordinary rounds skip it and the rows that must
// follow it, and separate rounds retry it.
package export

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/producer"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// sendTimeout is how long a round, which holds a connection, retries a transient error.
const sendTimeout = 5 * time.Second

// Options say which export to drain, and how.
type Options struct {
	Schema schema.Schema
	ID     int64
	// Connect reaches a cluster, given its name and hosts.
	Connect func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error)
	// Once bounds the work: to the ids up to the highest that the first round
	// sees, and to one more try for each row that has failed before.
	Once bool
}

// Drainer drains one export. It is not safe for concurrent use.
type Drainer struct {
	options Options

	// connected is the config for which cluster and producer were made.
	connected config
	cluster   *source.Cluster
	producer  *producer.Producer

	rowLimit  int
	nextRetry time.Time
	// began and lastID are the bounds of Once.
	began  time.Time
	lastID int64
}

type config struct {
	Cluster, Hosts, Schema, Table, Compression string
}

// Outcome is what a round did, provided that it commits.
type Outcome struct {
	// Sent counts the rows that were acknowledged and deleted.
	Sent int
	// More is true if another round should follow at once.
	More bool
	// Busy is true if nothing was done, since another instance or an edit has the export.
	Busy bool
	// NewFailure is the error of the first row that failed for the first time.
	NewFailure error
	// ClusterFailure is a failure of the whole cluster, which is not recorded against any row.
	ClusterFailure error
}

// New uses no network.
func New(options Options) *Drainer {
	return &Drainer{options: options, rowLimit: roundRows, lastID: math.MaxInt64}
}

// Close closes the connections to Kafka.
func (d *Drainer) Close() {
	if d.cluster != nil {
		d.producer.Close()
		d.cluster.Close()
		d.cluster = nil
	}
}

func (d *Drainer) qualify(name string) string { return pg.Name(string(d.options.Schema), name) }

// Round does one round in a READ COMMITTED transaction, which the caller commits unless there is an error.
func (d *Drainer) Round(ctx context.Context, tx pgx.Tx) (Outcome, error) {
	seen, err := d.readConfig(ctx, tx, "")
	if errors.Is(err, pgx.ErrNoRows) {
		return Outcome{}, nil // paused or deleted
	} else if err != nil {
		return Outcome{}, err
	}
	// This is all that an idle export does. It also keeps the table's shape from changing.
	var work bool
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM %s) OR EXISTS (SELECT FROM %s WHERE export = $1)",
		pg.Name(seen.Schema, seen.Table), d.failures()), d.options.ID).Scan(&work)
	if err != nil || !work {
		return Outcome{}, err
	}

	locked, err := d.readConfig(ctx, tx, "FOR NO KEY UPDATE OF e SKIP LOCKED")
	if errors.Is(err, pgx.ErrNoRows) || err == nil && locked != seen {
		return Outcome{Busy: true}, nil
	} else if err != nil {
		return Outcome{}, err
	}
	r := &round{Drainer: d}
	if r.outbox, err = describe(ctx, tx, locked.Schema, locked.Table); err != nil {
		return Outcome{}, err
	}
	if err := d.connect(locked); err != nil {
		return Outcome{}, fmt.Errorf("cluster %s: %w", locked.Cluster, err)
	}
	err = r.run(ctx, tx)
	return r.outcome, err
}

func (d *Drainer) readConfig(ctx context.Context, tx pgx.Tx, lock string) (config, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(`
		SELECT c.cluster, c.hosts, e.table_schema, e.table_name, e.compression
		FROM %s e JOIN %s c ON c.id = e.cluster WHERE e.id = $1 AND e.enabled %s`,
		d.qualify("stream_exports"), d.qualify("stream_clusters"), lock), d.options.ID)
	return pgx.CollectOneRow(rows, pgx.RowToStructByPos[config])
}

func (d *Drainer) connect(c config) error {
	if d.cluster != nil && c == d.connected {
		return nil
	}
	d.Close()
	cluster, err := d.options.Connect(c.Cluster, kafka.SplitBrokers(c.Hosts), nil)
	if err != nil {
		return err
	}
	d.producer, err = producer.New(cluster, producer.Options{Compression: c.Compression, Timeout: sendTimeout, KeyOrder: true})
	if err != nil {
		cluster.Close()
		return err
	}
	d.cluster, d.connected = cluster, c
	return nil
}
