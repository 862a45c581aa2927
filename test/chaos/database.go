package main

import (
	"context"
	"errors"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/test/faultproxy"
)

// Only processes crash here, never the machine, so fsync would add nothing. Nor would jit.
var serverSettings = []string{"fsync=off", "jit=off", "wal_keep_size=512MB", "max_wal_size=256MB", "wal_retrieve_retry_interval=200ms"}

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
type route struct {
	proxies [2]*faultproxy.Proxy
	url     string
}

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
	d.pool, err = pgxpool.New(ctx, own.url+"&pool_max_conns=8&target_session_attrs=read-write&search_path=public,stream_config")
	return err
}

func (d *database) close() {
	if d.pool != nil {
		d.pool.Close()
	}
	for _, r := range d.routes {
		r.proxies[0].Close()
		r.proxies[1].Close()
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
		if r.proxies[i], err = faultproxy.Start(ctx, server.Address()); err != nil {
			return r, err
		}
	}
	r.url = d.servers[0].URLThrough("postgres", r.proxies[0].Address, r.proxies[1].Address)
	d.routes = append(d.routes, r)
	return r, nil
}

func (d *database) exec(ctx context.Context, sql string, args ...any) error {
	_, err := d.pool.Exec(ctx, sql, args...)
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
		r.proxies[place].Redirect(address)
	}
}

func (d *database) restart(ctx context.Context, crash bool) error {
	primary := d.servers[d.primary]
	if crash {
		primary.Crash()
	} else {
		primary.ShutDown()
	}
	defer d.pool.Reset()
	return primary.Restart(ctx, serverSettings...)
}

// replicateInSync makes each commit wait for the replica, until the next failover.
func (d *database) replicateInSync(ctx context.Context) error {
	if err := errors.Join(d.exec(ctx, "ALTER SYSTEM SET synchronous_standby_names = '*'"), d.exec(ctx, "SELECT pg_reload_conf()")); err != nil {
		return err
	}
	// It is the checkpointer that tells the sessions, and it reads the setting before it begins a checkpoint.
	if err := d.await(ctx, "the replica to be synchronous", "SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'"); err != nil {
		return err
	}
	if err := d.exec(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	return d.awaitReplica(ctx)
}

// cutOffReplica first lets it catch up, since the config must survive.
func (d *database) cutOffReplica(ctx context.Context) error {
	err := d.awaitReplica(ctx)
	d.replication.Redirect("")
	d.replication.Cut()
	return err
}

func (d *database) awaitReplica(ctx context.Context) error {
	var written string
	if err := d.pool.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&written); err != nil {
		return err
	}
	return d.await(ctx, "the replica to catch up", "SELECT count(*) > 0 FROM pg_stat_replication WHERE replay_lsn >= $1::text::pg_lsn", written)
}

// failOver destroys the primary, promotes the replica and gives it one of its own.
// It returns about how many committed messages of the scheduler's that undid.
func (d *database) failOver(ctx context.Context) (undone int64, _ error) {
	const countMessages = "SELECT coalesce(sum(messages), 0) FROM stream_config.stream_offsets"
	old, heir := d.servers[d.primary], d.servers[1-d.primary]
	replica, err := pgxpool.New(ctx, heir.URL("postgres"))
	if err != nil {
		return 0, err
	}
	defer replica.Close()
	var committed, replicated int64
	if err := d.pool.QueryRow(ctx, countMessages).Scan(&committed); err != nil {
		return 0, err
	}
	d.redirect(d.primary, "")
	if err := errors.Join(old.Stop(), heir.Promote(ctx), replica.QueryRow(ctx, countMessages).Scan(&replicated)); err != nil {
		return 0, err
	}
	d.primary = 1 - d.primary
	d.pool.Reset()
	return max(0, committed-replicated), d.addReplica(ctx)
}
