package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/servers"
)

// captured is a source database with Debezium's real connector. Each run loads a fresh copy of its first state.
type captured struct {
	*bench
	name   string
	source *pgx.Conn
	worker *servers.Connect
	// prefixes are its connectors'.
	prefixes []string
}

// capture makes a source, by some statements or by pgbench.
func (b *bench) capture(ctx context.Context, worker *servers.Connect, fill func(*captured) error) (_ *captured, err error) {
	c := &captured{bench: b, name: b.newName("source"), worker: worker}
	if err := b.exec(ctx, "CREATE DATABASE "+c.name); err != nil {
		return nil, err
	}
	if c.source, err = pgx.Connect(ctx, b.server.URL(c.name)); err != nil {
		return nil, err
	}
	if err := errors.Join(fill(c), c.source.Close(ctx), b.exec(ctx, fmt.Sprintf("CREATE DATABASE %s_start TEMPLATE %[1]s", c.name))); err != nil {
		return nil, err
	}
	c.source, err = pgx.Connect(ctx, b.server.URL(c.name)+"&synchronous_commit=off")
	b.cleanUps = append(b.cleanUps, func() error { return c.source.Close(ctx) })
	return c, err
}

func (b *bench) startWorker(ctx context.Context) (*servers.Connect, error) {
	worker, err := servers.NewConnect(ctx, b.brokers, servers.ConnectOptions{
		Java: servers.ProductionJVM, Settings: map[string]string{"offset.flush.interval.ms": "1000", "producer.compression.type": "lz4"},
	})
	if err != nil {
		return nil, err
	}
	b.cleanUps = append(b.cleanUps, worker.Remove)
	return worker, worker.Start(ctx)
}

// connect starts a connector that takes no snapshot, and returns its prefix.
func (c *captured) connect(ctx context.Context, schemas bool) (string, error) {
	prefix := c.newName("mirror")
	settings := debeziumtest.PostgresSettings(prefix, c.source.Config())
	maps.Copy(settings, map[string]string{"provide.transaction.metadata": "true", "snapshot.mode": "no_data", "poll.interval.ms": "10", "heartbeat.interval.ms": "1000"})
	for _, converter := range []string{"key.converter", "value.converter"} {
		settings[converter], settings[converter+".schemas.enable"] = "org.apache.kafka.connect.json.JsonConverter", strconv.FormatBool(schemas)
	}
	if err := c.worker.PutConnector(ctx, prefix, settings); err != nil {
		return "", err
	}
	c.prefixes = append(c.prefixes, prefix)
	return prefix, c.await(ctx, prefix, "state = 'streaming'")
}

func (c *captured) await(ctx context.Context, prefix, condition string) error {
	holds := c.holds(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = '%s' AND %s)", prefix, condition))
	for deadline := time.Now().Add(30 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if done, err := holds(); done || err != nil {
			return err
		}
		if err := c.worker.Failure(ctx, prefix); err != nil && strings.Contains(err.Error(), "failed:") {
			return err
		}
	}
	return fmt.Errorf("connector %s never came to %s", prefix, condition)
}

// finish stops the connectors once all that the source has committed is in Kafka.
func (c *captured) finish(ctx context.Context) error {
	var lsn string
	if err := c.source.QueryRow(ctx, "SELECT pg_logical_emit_message(true, 'catch_up', '')::text").Scan(&lsn); err != nil {
		return err
	}
	for _, prefix := range c.prefixes {
		if err := errors.Join(c.await(ctx, prefix, "confirmed_flush_lsn >= '"+lsn+"'"), c.worker.DeleteConnector(ctx, prefix)); err != nil {
			return err
		}
	}
	return nil
}

func (c *captured) pgbench(ctx context.Context, args ...string) error {
	env := append(c.env(), "PGDATABASE="+c.name, "PGOPTIONS=-c synchronous_commit=off")
	_, err := measure(ctx, env, append([]string{filepath.Join(c.server.Bin, "pgbench")}, args...))
	return err
}

const digestAll = `
SELECT string_agg(query_to_xml(format('SELECT count(*), sum(hash_record_extended(t, 0)) FROM %s t', oid::regclass), false, true, '')::text, '' ORDER BY relname)
FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'`

// inCopy runs work on a fresh copy of the source's first state, and checks that it then equals the source.
func (c *captured) inCopy(ctx context.Context, work func(copied *pgx.Conn) error) (err error) {
	if err := c.exec(ctx, "CREATE DATABASE copied TEMPLATE "+c.name+"_start", "CHECKPOINT"); err != nil {
		return err
	}
	copied, err := pgx.Connect(ctx, c.server.URL("copied"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, copied.Close(ctx), c.exec(ctx, "DROP DATABASE copied WITH (FORCE)")) }()
	if err := work(copied); err != nil {
		return err
	}
	var want, got string
	if err := errors.Join(c.source.QueryRow(ctx, digestAll).Scan(&want), copied.QueryRow(ctx, digestAll).Scan(&got)); err != nil || got == want {
		return err
	}
	return errors.New("the copy differs from its source")
}

// mirroring times launch --stop-on-eof, as the other suites do, for a mirror that has been set up.
func (c *captured) mirroring(name, prefix string, records int64) *way {
	return &way{name: name, records: records, run: func(ctx context.Context) (u usage, err error) {
		err = c.inCopy(ctx, func(copied *pgx.Conn) error {
			if err := c.createMirror(ctx, copied, prefix); err != nil {
				return err
			}
			u, err = measure(ctx, append(c.env(), "PGDATABASE=copied"), []string{c.vkconf, "launch", "--stop-on-eof"})
			return err
		})
		return u, err
	}}
}

func (c *captured) createMirror(ctx context.Context, copied *pgx.Conn, prefix string) error {
	return schema.Default.Create(ctx, copied, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SELECT create_mirror('bench', $1, $2, '{"parser_parameters": "time_precision_mode=adaptive"}')`, strings.Join(c.brokers, ","), prefix)
		return err
	})
}

// replicating times a subscription from when it is enabled until it has applied all before an LSN.
func (c *captured) replicating(records int64, end string) *way {
	return &way{name: "logical replication", records: records, run: func(ctx context.Context) (u usage, err error) {
		err = c.inCopy(ctx, func(copied *pgx.Conn) error {
			err := errors.Join(execOn(ctx, c.source, "SELECT pg_copy_logical_replication_slot('backlog', 'bench')"), execOn(ctx, copied,
				"CREATE SUBSCRIPTION bench CONNECTION "+pg.Literal(c.server.URL(c.name))+" PUBLICATION bench WITH (create_slot = false, copy_data = false, enabled = false)"))
			began := time.Now()
			if err = errors.Join(err, execOn(ctx, copied, "ALTER SUBSCRIPTION bench ENABLE")); err == nil {
				err = until(ctx, 10*time.Millisecond, c.holds(ctx, fmt.Sprintf("SELECT EXISTS (SELECT FROM pg_replication_origin_status WHERE remote_lsn > '%s')", end)))
			}
			u.Wall = time.Since(began)
			return errors.Join(err, execOn(ctx, copied, "DROP SUBSCRIPTION bench"))
		})
		return u, err
	}}
}

func (b *bench) compareCopies(ctx context.Context, worker *servers.Connect, ways []*way) error {
	worker.Kill()
	for range b.rounds {
		for _, w := range ways {
			u, err := w.run(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
			w.runs = append(w.runs, u)
		}
	}
	return printWays(ways)
}

func pgbenchTables(ctx context.Context) func(*captured) error {
	return func(c *captured) error { return c.pgbench(ctx, "--initialize", "--scale=10") }
}

// mirrorBacklog has pgbench's transactions, each of three updates and an insert.
func (b *bench) mirrorBacklog(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, b.cleanUp()) }()
	worker, err := b.startWorker(ctx)
	if err != nil {
		return err
	}
	c, err := b.capture(ctx, worker, pgbenchTables(ctx))
	if err != nil {
		return err
	}
	with, withErr := c.connect(ctx, true)
	without, withoutErr := c.connect(ctx, false)
	var end string
	err = errors.Join(withErr, withoutErr,
		execOn(ctx, c.source, "CREATE PUBLICATION bench FOR ALL TABLES", "SELECT pg_create_logical_replication_slot('backlog', 'pgoutput')"),
		c.pgbench(ctx, "--no-vacuum", "--client=4", fmt.Sprint("--transactions=", b.changes/16)),
		c.source.QueryRow(ctx, "UPDATE pgbench_branches SET bbalance = bbalance WHERE bid = 1 RETURNING pg_current_wal_insert_lsn()::text").Scan(&end),
		c.finish(ctx))
	if err != nil {
		return err
	}
	return b.compareCopies(ctx, worker, against(c.replicating(b.changes, end),
		c.mirroring("vkconf, JSON with schemas", with, b.changes), c.mirroring("vkconf, JSON without", without, b.changes)))
}

// mirrorScale has one large transaction, and many tables, each beside a tenth of itself.
func (b *bench) mirrorScale(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, b.cleanUp()) }()
	worker, err := b.startWorker(ctx)
	if err != nil {
		return err
	}
	var ways []*way
	add := func(name string, records int64, schemas bool, tables []string, changes string) error {
		c, err := b.capture(ctx, worker, func(c *captured) error { return execOn(ctx, c.source, tables...) })
		if err != nil {
			return err
		}
		prefix, err := c.connect(ctx, schemas)
		if ways = append(ways, c.mirroring(name, prefix, records)); len(ways)%2 == 0 {
			against(ways[len(ways)-2], ways[len(ways)-1])
		}
		return errors.Join(err, execOn(ctx, c.source, changes), c.finish(ctx))
	}
	const table = "CREATE TABLE t%d (id int PRIMARY KEY, n bigint, note text)"
	for _, rows := range []int64{b.transactionRows / 10, b.transactionRows} {
		err = errors.Join(err, add(fmt.Sprintf("one transaction of %d rows", rows), rows, false, []string{fmt.Sprintf(table, 0)},
			fmt.Sprintf("INSERT INTO t0 SELECT i, i, md5(i::text) FROM generate_series(1, %d) AS i", rows)))
	}
	for _, count := range []int{50, 500} {
		var tables []string
		for n := range count {
			tables = append(tables, fmt.Sprintf(table, n))
		}
		// Each transaction has a row for each of five tables, and each table gets 200 rows.
		err = errors.Join(err, add(fmt.Sprintf("%d tables", count), int64(200*count), true, tables, fmt.Sprintf(`DO $$ BEGIN FOR i IN 0..%d LOOP
			EXECUTE format('INSERT INTO t%%s VALUES ($1, $1, md5($1::text))', i %% %d) USING i; IF i %% 5 = 4 THEN COMMIT; END IF; END LOOP; END $$`, 200*count-1, count)))
	}
	if err != nil {
		return err
	}
	return b.compareCopies(ctx, worker, ways)
}
