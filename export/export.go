// Package export drains outbox tables into Kafka.
//
// A round locks the export's row, takes the lowest ids that are present, sends
// them, and commits the deletion of exactly those that Kafka acknowledged. There
// is no cursor, since ids become visible out of order.
//
// A row that cannot be sent stays where it is, and is listed in
// stream_export_failures. Ordinary rounds skip it and the rows that must
// follow it, and separate rounds retry it.
//
// # Exactly once
//
// At least once, a round is one transaction. Exactly once, it is two:
//
//  1. Claim the batch: record its ids, and a random token.
//  2. Delete the rows, and send them in a Kafka transaction. Add to that a marker
//     with the batch's number, its token and the rows that were refused. Commit in
//     Kafka, and then commit the deletion and the end of the claim.
//
// An exporter that finds a claim fences the transactional id, which ends any open
// transaction, and reads the marker. If it has the claim's token, the batch has
// committed, and only the deletion is left to do. If it is older, the batch has
// not. If it is gone, or is ahead of the database, the export halts.
//
// A stale exporter can fence its successor, which costs that one a round. It can
// commit nothing, because an exporter uses an epoch only if it still had the
// export locked after it got that epoch, so every successor's epoch is later.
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

	// connected is the config for which cluster and one of the producers were made.
	connected     config
	cluster       *source.Cluster
	producer      *producer.Producer
	transactional *producer.Transactional
	// token is the last that this drainer stored. If another is there, it has been fenced.
	token string

	rowLimit  int
	nextRetry time.Time
	// began and lastID are the bounds of Once.
	began  time.Time
	lastID int64
}

type config struct {
	Name, Cluster, Hosts, Schema, Table, Compression, TransactionalID string
	ExactlyOnce                                                       bool
}

func (c config) table() string { return pg.Name(c.Schema, c.Table) }

// Transact runs work in a READ COMMITTED transaction, and commits it unless there is an error.
type Transact func(ctx context.Context, work func(context.Context, pgx.Tx) error) error

// Outcome is what a round did.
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
	if d.producer != nil {
		d.producer.Close()
	}
	if d.transactional != nil {
		d.transactional.Close()
	}
	if d.cluster != nil {
		d.cluster.Close()
	}
	d.producer, d.transactional, d.cluster = nil, nil, nil
}

func (d *Drainer) qualify(name string) string { return pg.Name(string(d.options.Schema), name) }

// Round sends one batch, or settles one that is in doubt.
func (d *Drainer) Round(ctx context.Context, transact Transact) (Outcome, error) {
	r := &round{Drainer: d, startedAt: time.Now()}
	err := transact(ctx, r.begin)
	isClaimed := err == nil && r.claim != nil
	if isClaimed {
		err = transact(ctx, r.sendClaimed)
	}
	if err == nil {
		return r.outcome, nil
	}
	if d.transactional != nil {
		d.transactional.Abort(ctx)
	}
	if isClaimed && !r.mayBeSent { // if this fails too, the marker will tell
		_ = transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
			_, err := r.release(ctx, tx)
			return err
		})
	}
	if failure, isOfCluster := errors.AsType[clusterError](err); isOfCluster {
		return Outcome{ClusterFailure: failure.error}, nil
	}
	return Outcome{}, err
}

func (d *Drainer) readConfig(ctx context.Context, tx pgx.Tx, lock string) (config, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(`
		SELECT e.export, c.cluster, c.hosts, e.table_schema, e.table_name, e.compression, e.transactional_id, e.delivery = 'exactly-once'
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
	options := producer.Options{Compression: c.Compression, Timeout: sendTimeout, KeyOrder: true}
	if c.ExactlyOnce {
		d.transactional, err = producer.NewTransactional(cluster, c.TransactionalID, options)
	} else {
		d.producer, err = producer.New(cluster, options)
	}
	if err != nil {
		cluster.Close()
		return err
	}
	d.cluster, d.connected = cluster, c
	return nil
}
