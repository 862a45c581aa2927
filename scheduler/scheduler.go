package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Config says what to run, and how.
type Config struct {
	// Pool's MaxConns is the limit on connections, and must be at least 3: the
	// leader's lock takes one, and one is kept for reporting.
	Pool *pgxpool.Pool
	// Schema is [schema.Default] when empty.
	Schema schema.Schema
	// Connect reaches a cluster. When it is nil, the hosts are reached without TLS or a login.
	Connect pipeline.Connector
	// Registries hold client settings for schema registries, under Confluent's
	// names. Each set is used only for the addresses in its schema.registry.url.
	Registries []map[string]string

	// InstanceName and Version go into stream_scheduler_history.
	InstanceName, Version string

	// StopOnEOF makes Run load up to the end offsets seen at its start, and
	// return. It then gives up on an error, and does not stand by.
	StopOnEOF bool
	// IdleTimeout, unless zero, makes Run return once no message has come for that long.
	IdleTimeout time.Duration
	// MemoryBytes bounds the messages held in memory. It is 64 MiB when zero.
	MemoryBytes int64

	// Logger is [slog.Default] when nil.
	Logger *slog.Logger
	// Probe, unless nil, is kept up to date. It serves one Run.
	Probe *Probe
}

const (
	defaultMemoryBytes  = 64 << 20
	reservedConnections = 2
	// standbyTimeout is how long a launch that will not stand by waits for a dying leader's lock.
	standbyTimeout = 3 * time.Second
)

// instance is one call of [Run].
type instance struct {
	id       string
	config   Config
	db       *database
	budget   *source.Budget
	clusters *clusters
}

// Run leads or stands by until ctx is done or a shutdown is requested through
// the database. It then finishes the batches in progress and returns nil.
func Run(ctx context.Context, config Config) error {
	config.Schema = cmp.Or(config.Schema, schema.Default)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Probe = cmp.Or(config.Probe, new(Probe))
	connections := int(config.Pool.Config().MaxConns)
	if connections <= reservedConnections {
		return fmt.Errorf("the scheduler needs at least %d database connections, not %d", reservedConnections+1, connections)
	}
	in := &instance{
		id:       uuid.NewString(),
		config:   config,
		db:       &database{pool: config.Pool, schema: config.Schema, logger: config.Logger, slots: newSlots(connections - reservedConnections)},
		budget:   source.NewBudget(cmp.Or(config.MemoryBytes, defaultMemoryBytes)),
		clusters: newClusters(config.Connect),
	}

	// Throughout the package, stop asks for a graceful stop and ctx aborts.
	stop, requestStop := context.WithCancelCause(ctx)
	defer requestStop(nil)
	ctx = context.WithoutCancel(ctx)
	context.AfterFunc(stop, config.Probe.noteStop)
	heartbeat, err := startHeartbeat(ctx, in, requestStop)
	if err != nil {
		return err
	}
	defer heartbeat.close()

	err = in.leadOrStandBy(ctx, stop, heartbeat.snapshots)
	if fatal, ok := errors.AsType[fatalError](context.Cause(stop)); ok {
		return fatal.error
	}
	if err == nil {
		config.Logger.Info("stopped", "cause", in.causeOfStop(stop))
	}
	return err
}

func (in *instance) causeOfStop(stop context.Context) string {
	switch {
	case stop.Err() != nil:
		return context.Cause(stop).Error()
	case in.config.StopOnEOF:
		return "it has reached the end"
	default:
		return fmt.Sprint("no message has come for ", in.config.IdleTimeout)
	}
}

func (in *instance) leadOrStandBy(ctx, stop context.Context, snapshots <-chan *schema.Overview) error {
	config := in.config
	began, announced, warned := time.Now(), false, false
	for {
		var snapshot *schema.Overview
		select {
		case snapshot = <-snapshots:
		case <-stop.Done():
			return in.interrupted()
		}
		if snapshot.Installation == "" {
			continue
		}

		in.db.snapshot.Store(snapshot)
		lease, err := takeLease(ctx, in, snapshot.ScaleOut)
		if config.Probe.noteLead(lease != nil, err); lease != nil {
			err = lead(stop, in, lease, snapshots)
			config.Probe.noteLead(false, err)
			if lease.release(); !errors.Is(err, errLeadLost) || config.StopOnEOF || stop.Err() != nil {
				return err
			}
			announced, warned = false, false
		}
		switch {
		case config.StopOnEOF && time.Since(began) > standbyTimeout:
			return cmp.Or(err, fmt.Errorf("another instance is loading for schema %s; stop it first with: vkconf shutdown", config.Schema))
		case err != nil && !warned:
			config.Logger.Warn("not leading", "error", err)
		case err == nil && !announced:
			config.Logger.Info("standing by: another instance leads", "schema", config.Schema, "version", config.Version)
		}
		announced, warned = err == nil, err != nil
	}
}

// interrupted is the result of work that was asked to stop.
func (in *instance) interrupted() error {
	if in.config.StopOnEOF {
		return errors.New("stopped before reaching the end")
	}
	return nil
}

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// notify leaves a token in a channel of capacity one, unless one is there.
func notify(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
