// Package scheduler runs the microbatches of a config schema.
//
// Every launched instance reports to the schema twice a second. The one that
// holds the leader's lock starts a runner for each enabled microbatch. A runner
// works in sessions: it reads config and offsets, spreads the partitions over
// lanes, and each lane commits batch after batch on a connection's turn.
// Anything unusual ends the session, and the next begins from what the database
// says. Nothing that is remembered across an error is trusted.
//
// Under scale-out the lock is shared, and Kafka's group coordinator says which
// partitions an instance's lanes load.
//
// Leadership and groups only save wasted work. What keeps a message from being
// loaded twice is that a batch first claims the versions of its offsets.
package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// Config says what to run, and how.
type Config struct {
	// Pool's MaxConns is the cap on connections, and must be at least 3: the
	// leader's lock takes one, and one is kept for reporting.
	Pool *pgxpool.Pool
	// Schema is [schema.Default] when empty.
	Schema schema.Schema
	// Connect reaches a cluster, given its name, its hosts and the load spec's
	// kafka_conf. Those come from the config tables, so it must not send a login
	// to hosts that it does not trust. When it is nil, they are reached without security.
	Connect func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error)
	// Registries hold client settings for schema registries, under Confluent's
	// names. Each set is used only for the addresses in its schema.registry.url.
	Registries []map[string]string

	// InstanceName and Version go into stream_scheduler_history.
	InstanceName, Version string
	// StopOnEOF makes Run load up to the end offsets seen at its start, and
	// return. It then gives up on a fault, and does not stand by.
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
)

// instance is one launch.
type instance struct {
	Config
	id       string
	budget   *source.Budget
	turns    *turns
	clusters *clusters
	// installation is that of the roster under which it last took the lead.
	installation atomic.Pointer[string]
	// failingChores holds the chores whose failure has been logged, until they work again.
	failingChores sync.Map
}

// Run leads or stands by until ctx is done or a shutdown is requested through
// the database. It then finishes the batches in hand and returns nil.
func Run(ctx context.Context, config Config) error {
	config.Schema = cmp.Or(config.Schema, schema.Default)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Probe = cmp.Or(config.Probe, new(Probe))
	connections := int(config.Pool.Config().MaxConns)
	if connections <= reservedConnections {
		return fmt.Errorf("the scheduler needs at least %d database connections, not %d", reservedConnections+1, connections)
	}
	in := &instance{
		Config:   config,
		id:       uuid.NewString(),
		budget:   source.NewBudget(cmp.Or(config.MemoryBytes, defaultMemoryBytes)),
		turns:    newTurns(connections - reservedConnections),
		clusters: newClusters(config.Connect),
	}

	// ctx only asks to stop, so the work itself runs on one that outlives it.
	stop, requestStop := context.WithCancelCause(ctx)
	defer requestStop(nil)
	context.AfterFunc(stop, in.Probe.noteStop)
	pulse, err := in.startPulse(context.WithoutCancel(ctx), requestStop)
	if err != nil {
		return err
	}
	defer pulse.close()

	err = in.leadOrStandBy(context.WithoutCancel(ctx), stop, pulse.rosters)
	if fatal, ok := errors.AsType[fatalError](context.Cause(stop)); ok {
		return fatal.error
	}
	if err == nil {
		in.Logger.Info("stopped", "cause", in.causeOfStop(stop))
	}
	return err
}

func (in *instance) causeOfStop(stop context.Context) string {
	switch {
	case stop.Err() != nil:
		return context.Cause(stop).Error()
	case in.StopOnEOF:
		return "it has reached the end"
	default:
		return fmt.Sprint("no message has come for ", in.IdleTimeout)
	}
}

// standbyPatience is how long a launch that will not stand by waits for a dying leader's lock.
const standbyPatience = 3 * time.Second

func (in *instance) leadOrStandBy(ctx, stop context.Context, rosters <-chan *roster) error {
	began, announced, warned := time.Now(), false, false
	for {
		var current *roster
		select {
		case current = <-rosters:
		case <-stop.Done():
			return in.interrupted()
		}

		if current.Installation == "" {
			continue
		}
		in.installation.Store(&current.Installation)
		lease, err := in.takeLead(ctx, current.ScaleOut)
		if in.Probe.noteLead(lease != nil, err); lease != nil {
			err = in.lead(stop, lease, current, rosters)
			in.Probe.noteLead(false, err)
			if lease.release(); !errors.Is(err, errLeadLost) || in.StopOnEOF || stop.Err() != nil {
				return err
			}
			announced, warned = false, false
		}
		switch {
		case in.StopOnEOF && time.Since(began) > standbyPatience:
			return cmp.Or(err, fmt.Errorf("another instance is loading for schema %s; stop it first with: vkconf shutdown", in.Schema))
		case err != nil && !warned:
			in.Logger.Warn("not leading", "error", err)
		case err == nil && !announced:
			in.Logger.Info("standing by: another instance leads", "schema", in.Schema, "version", in.Version)
		}
		announced, warned = err == nil, err != nil
	}
}

// interrupted is the outcome of work that was asked to stop.
func (in *instance) interrupted() error {
	if in.StopOnEOF {
		return errors.New("stopped before reaching the end")
	}
	return nil
}
