//go:build apache

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// The table has no unique key, so that a doubled row would show. The gate stops a rebuild in the middle
// of a statement. One that builds an index never comes back, as a long one would not for hours.
const tablesToRebuild = `
CREATE TABLE orders (id int, kafka_partition int, kafka_offset bigint); CREATE INDEX ON orders (id);
CREATE VIEW order_count AS SELECT count(*) AS rows, count(DISTINCT id) AS ids FROM orders;
CREATE TABLE gate (tag text);
CREATE FUNCTION wait_at_gate() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
    IF TG_TAG IN (TABLE public.gate) THEN
        PERFORM set_config('application_name', TG_TAG, true);
        WHILE TG_TAG IN (TABLE public.gate) OR TG_TAG = 'CREATE INDEX' LOOP PERFORM pg_sleep(0.02); END LOOP;
    END IF;
END $$;
CREATE EVENT TRIGGER gate ON ddl_command_end EXECUTE FUNCTION wait_at_gate()`

func TestRebuildBesideAProducerAndAReader(t *testing.T) {
	t.Parallel()
	db, topic := sandboxtest.NewDatabase(t), sandboxtest.NewTopic(t, 3)
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	db.Exec(fmt.Sprintf("%s; SET search_path = public, stream_config; SELECT create_pipeline('orders', '%s', '%s', 'orders', batch_records => 200, max_parallelism => 2)",
		tablesToRebuild, strings.Join(sandboxtest.Brokers(t), ","), topic.Name))
	vkconf := func(arguments ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "vkconf", arguments...)
		command.Env = append(os.Environ(), "DATABASE_URL="+db.URL, "GORACE=atexit_sleep_ms=0")
		return command
	}
	start := func(command *exec.Cmd) (kill func()) {
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		return func() { _, _ = command.Process.Kill(), command.Wait() }
	}
	defer start(vkconf("launch"))()

	producer, sent := sandboxtest.Client(t), 0
	produce := func(count int) error {
		records := make([]*kgo.Record, count)
		for i := range records {
			sent++
			records[i] = &kgo.Record{Topic: topic.Name, Partition: int32(sent % 3), Value: fmt.Appendf(nil, `{"id":%d,"country":"c%d"}`, sent, sent)}
		}
		return producer.ProduceSync(t.Context(), records...).FirstErr()
	}
	if err := produce(3000); err != nil {
		t.Fatal(err)
	}
	db.Await("SELECT count(*) FROM orders", "3000")
	stop, end := context.WithCancel(t.Context())
	defer end()
	var others errgroup.Group
	others.Go(func() error { return repeatUntil(stop, func() error { return produce(3) }) })
	others.Go(func() error { return readOrders(t.Context(), stop, db.URL) })

	follow(t, sectionOf(t, "../../docs/changing.md", "Rebuilding a table"), db)

	rebuild := []string{"rebuild", "--microbatch", "orders"}
	db.Exec("INSERT INTO gate VALUES ('CREATE INDEX')")
	kill := start(vkconf(rebuild...))
	db.Await("SELECT count(*) > 0 FROM stream_rebuild_offsets WHERE next_offset > 0", "t")
	kill()
	// These come while it builds the index, in the middle of the swap, and after it.
	for _, tag := range []string{"CREATE INDEX", "CREATE VIEW", "DROP SCHEMA"} {
		db.Exec(fmt.Sprintf("UPDATE gate SET tag = '%s'", tag))
		kill := start(vkconf(rebuild...))
		db.Await(fmt.Sprintf("SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND application_name = '%s'", tag), "t")
		kill()
	}
	db.Exec("DELETE FROM gate")
	if output, err := vkconf(append(rebuild, "--json")...).CombinedOutput(); err != nil || !strings.Contains(string(output), `"old_table":"vkconf_old_orders.orders"`) {
		t.Fatalf("%v\n%s", err, output)
	}

	if end(); others.Wait() != nil {
		t.Fatal(others.Wait())
	}
	db.Await("SELECT count(*), count(DISTINCT id), count(*) FILTER (WHERE country = 'c' || id) FROM orders", fmt.Sprintf("%d|%[1]d|%[1]d", sent))
	db.Expect("SELECT count(*) FROM stream_events WHERE error_code = 'table_rebuilt'", "2")
	if output, err := vkconf("verify", "--microbatch", "orders").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func repeatUntil(stop context.Context, work func() error) error {
	for ; stop.Err() == nil; time.Sleep(30 * time.Millisecond) {
		if err := work(); err != nil {
			return err
		}
	}
	return nil
}

// readOrders checks, by prepared statements, that each snapshot has just the rows that its offsets stand for.
func readOrders(ctx, stop context.Context, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(repeatUntil(stop, func() error {
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			var due, rows, ids int64
			err := tx.QueryRow(ctx, "SELECT sum(next_offset)::bigint FROM stream_config.stream_offsets").Scan(&due)
			if err == nil {
				err = tx.QueryRow(ctx, "TABLE order_count").Scan(&rows, &ids)
			}
			if err == nil && (rows != due || ids != due) {
				return fmt.Errorf("a reader saw %d rows with %d ids, at offsets that add up to %d", rows, ids, due)
			}
			return err
		})
	}), conn.Close(ctx))
}

// sectionOf returns a file with one section of a page.
func sectionOf(t *testing.T, path, heading string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ := strings.Cut(rest, "\n## ")
	path = filepath.Join(t.TempDir(), "section.md")
	if err := errors.Join(err, os.WriteFile(path, []byte(section), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}
