package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/test/faultproxy"
)

// Only processes crash here, never the machine, so fsync would add nothing.
var serverSettings = []string{"fsync=off", "wal_keep_size=512MB", "max_wal_size=256MB", "wal_retrieve_retry_interval=200ms"}

// database is a primary and an asynchronous replica, which swap places at each promotion.
type database struct {
	servers [2]*sandbox.Postgres
	primary int
	// replication carries the log to the replica.
	replication *faultproxy.Proxy
	routes      []route
	// pool's route meets no faults.
	pool *pgxpool.Pool
}

// route is one client's way to the two servers.
type route [2]*faultproxy.Proxy

func (d *database) start(ctx context.Context) (err error) {
	if d.servers[0], err = sandbox.StartPostgres(ctx, serverSettings...); err != nil {
		return err
	}
	if d.replication, err = faultproxy.Start(ctx, ""); err != nil {
		return err
	}
	if err := d.addReplica(ctx); err != nil {
		return err
	}
	own, err := d.newRoute(ctx)
	if err != nil {
		return err
	}
	d.pool, err = pgxpool.New(ctx, d.url(own)+"&target_session_attrs=read-write&search_path=public,stream_config")
	return err
}

func (d *database) close() {
	if d.pool != nil {
		d.pool.Close()
	}
	for _, r := range d.routes {
		r[0].Close()
		r[1].Close()
	}
	if d.replication != nil {
		d.replication.Close()
	}
	for _, server := range d.servers {
		if server != nil {
			warn(server.Stop())
		}
	}
}

func warn(err error) {
	if err != nil {
		log.Print(err)
	}
}

func (d *database) newRoute(ctx context.Context) (r route, err error) {
	for i, server := range d.servers {
		if r[i], err = faultproxy.Start(ctx, server.Address()); err != nil {
			return r, err
		}
	}
	d.routes = append(d.routes, r)
	return r, nil
}

func (d *database) url(r route) string {
	return d.servers[d.primary].URLThrough("postgres", r[0].Address, r[1].Address)
}

// The targets have no unique key, so that a double would show.
const createTarget = `CREATE TABLE %s (n bigint, quantity bigint CHECK (quantity > 0), note text, kafka_partition integer, kafka_offset bigint)`

const removeGuards = `
CREATE OR REPLACE FUNCTION stream_config._claim(microbatch_id bigint, versions uuid[]) RETURNS boolean LANGUAGE sql AS 'SELECT true';
CREATE OR REPLACE FUNCTION stream_config._claim_moved(microbatch_id bigint, versions uuid[]) RETURNS boolean LANGUAGE sql AS 'SELECT true';
CREATE OR REPLACE FUNCTION stream_config._end_batches(pids integer[]) RETURNS void LANGUAGE sql AS ''`

// configure names each microbatch, table and group after its topic.
func (d *database) configure(ctx context.Context, o options, brokers []string, registry string) error {
	create := exec.CommandContext(ctx, o.vkconf, "scheduler", "--create")
	create.Env = append(os.Environ(), "DATABASE_URL="+d.url(d.routes[0]))
	if output, err := create.CombinedOutput(); err != nil {
		return fmt.Errorf("vkconf scheduler --create: %w\n%s", err, output)
	}
	for _, t := range topics {
		if _, err := d.pool.Exec(ctx, fmt.Sprintf(createTarget, t.name)); err != nil {
			return err
		}
		_, err := d.pool.Exec(ctx, "SELECT create_pipeline($1, $2, $1, $1::text::regclass, $3, nullif($4, ''), max_parallelism => $5, consumer_group_id => $1)",
			t.name, strings.Join(brokers, ","), t.parser, strings.ReplaceAll(t.parameters, "REGISTRY", registry), t.parallelism)
		if err != nil {
			return err
		}
	}
	if !o.unguarded {
		return nil
	}
	_, err := d.pool.Exec(ctx, removeGuards)
	return err
}

// await waits until a query gives true.
func (d *database) await(ctx context.Context, what, sql string, args ...any) error {
	return await(ctx, what, func(ctx context.Context) error {
		var done bool
		if err := d.pool.QueryRow(ctx, sql, args...).Scan(&done); err != nil || done {
			return err
		}
		return errors.New("not yet")
	})
}

func (d *database) addReplica(ctx context.Context) (err error) {
	primary, place := d.servers[d.primary], 1-d.primary
	d.replication.Redirect(primary.Address())
	if d.servers[place], err = primary.StartReplica(ctx, d.replication.Address, serverSettings...); err != nil {
		return err
	}
	d.redirect(place, d.servers[place].Address())
	return nil
}

func (d *database) redirect(place int, address string) {
	for _, r := range d.routes {
		r[place].Redirect(address)
	}
}

func (d *database) restart(ctx context.Context, crash bool) error {
	primary := d.servers[d.primary]
	if crash {
		primary.Crash()
	} else {
		primary.ShutDown()
	}
	d.pool.Reset()
	return primary.Restart(ctx, serverSettings...)
}

// failOver cuts the replica off while meanwhile runs, then destroys the primary
// and promotes the replica. It returns how many committed messages that undid.
func (d *database) failOver(ctx context.Context, meanwhile func() error) (undone int64, err error) {
	const countMessages = "SELECT sum(messages) FROM stream_config.stream_offsets"
	old, heir := d.servers[d.primary], d.servers[1-d.primary]
	var written string
	if err := d.pool.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&written); err != nil {
		return 0, err
	}
	// The config must survive.
	if err := d.await(ctx, "the replica to catch up", "SELECT count(*) > 0 FROM pg_stat_replication WHERE replay_lsn >= $1::text::pg_lsn", written); err != nil {
		return 0, err
	}
	d.replication.Redirect("")
	d.replication.Cut()
	if err := meanwhile(); err != nil {
		return 0, err
	}

	replica, err := pgxpool.New(ctx, heir.URL("postgres"))
	if err != nil {
		return 0, err
	}
	defer replica.Close()
	var committed, replicated int64
	if err := errors.Join(d.pool.QueryRow(ctx, countMessages).Scan(&committed), replica.QueryRow(ctx, countMessages).Scan(&replicated)); err != nil {
		return 0, err
	}
	d.redirect(d.primary, "")
	if err := errors.Join(old.Stop(), heir.Promote(ctx)); err != nil {
		return 0, err
	}
	d.primary = 1 - d.primary
	d.pool.Reset()
	return committed - replicated, nil
}
