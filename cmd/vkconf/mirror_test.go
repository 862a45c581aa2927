//go:build apache

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// mirrorSettings are those that docs/mirror.md gives, with more partitions.
func mirrorSettings() map[string]string {
	return map[string]string{
		"provide.transaction.metadata": "true", "skipped.operations": "none", "column.propagate.source.type": ".*",
		"decimal.handling.mode": "string", "interval.handling.mode": "string",
		"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.replace.null.with.default": "false",
		"topic.creation.default.partitions": "3", "topic.creation.groups": "markers",
		"topic.creation.markers.include": `.*\.transaction`, "topic.creation.markers.partitions": "1",
	}
}

// copyOf is a database that a connector is mirrored into.
type copyOf struct {
	*sandboxtest.Database
	t      *testing.T
	prefix string
}

func (c *copyOf) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(c.t.Context(), "vkconf", args...)
	command.Env, command.Stderr = append(os.Environ(), "DATABASE_URL="+c.URL), c.t.Output()
	return command
}

func (c *copyOf) mirror(args ...string) *exec.Cmd {
	return c.command(append([]string{"mirror", "--brokers", strings.Join(sandboxtest.Brokers(c.t), ","), "--topic-prefix", c.prefix}, args...)...)
}

func (c *copyOf) run(command *exec.Cmd) string {
	c.t.Helper()
	output, err := command.Output()
	if err != nil {
		c.t.Fatalf("%q: %v\n%s", command.Args, err, output)
	}
	return string(output)
}

// expectEqual compares every table by the source's columns, and returns the rows of zoo that the copy lacks.
func (c *copyOf) expectEqual(source *sandboxtest.Database, skipped string) (lost []string) {
	c.t.Helper()
	queries := source.Query(`
		SELECT format('SELECT %L, ROW(%s) FROM %s', c.oid::regclass, string_agg(quote_ident(attname), ', ' ORDER BY attnum), c.oid::regclass)
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
		WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname !~ '` + skipped + `' GROUP BY c.oid`)
	for query := range strings.SplitSeq(queries, "\n") {
		sorted := `SELECT name, line::text COLLATE "C" FROM (` + query + ") AS r (name, line) ORDER BY 2"
		if !strings.HasSuffix(query, " zoo") {
			c.Expect(sorted, source.Query(sorted))
			continue
		}
		const values = "SELECT key || ' ' || value FROM zoo, each(hstore(zoo) - 'id'::text) WHERE value IS NOT NULL GROUP BY 1 HAVING count(*) = 2 ORDER BY 1"
		kept := "\n" + c.Query(values) + "\n"
		for value := range strings.SplitSeq(source.Query(values), "\n") {
			if !strings.Contains(kept, "\n"+value+"\n") {
				lost = append(lost, value)
			}
		}
	}
	return lost
}

// repeat runs work on a connection of its own until ctx is done, and counts the times.
func repeat(ctx context.Context, t *testing.T, group *sync.WaitGroup, db *sandboxtest.Database, work func(*pgx.Conn) error) *int {
	conn, count := db.Connect(), new(int)
	group.Go(func() {
		for ; ctx.Err() == nil; *count++ {
			if err := work(conn); err != nil {
				t.Error(err)
				return
			}
			time.Sleep(2 * time.Millisecond) // leaves the cores to the others; waits for nothing
		}
	})
	return count
}

func TestMirrorOfARealConnector(t *testing.T) {
	t.Parallel()
	source := debeziumtest.NewSource(t, debeziumtest.Rentals("schema.sql"), debeziumtest.Rentals("seed.sql"),
		"CREATE TABLE signals (id text PRIMARY KEY, type text, data text); CREATE TABLE transfers (amount int)")
	worker, settings := debeziumtest.StartWorker(t), mirrorSettings()
	settings["signal.data.collection"], settings["incremental.snapshot.chunk.size"] = "public.signals", "2"
	connector := worker.CapturePostgres(source, settings)
	connector.CatchUp()

	// One copy has the source's tables, with their foreign keys. In the other the mirror makes them.
	existing := &copyOf{sandboxtest.NewDatabase(t, debeziumtest.Rentals("schema.sql")), t, connector.Name}
	created := &copyOf{sandboxtest.NewDatabase(t, "CREATE EXTENSION hstore; CREATE EXTENSION postgis; CREATE EXTENSION citext; CREATE EXTENSION ltree"), t, connector.Name}
	existing.run(existing.mirror("--stop-on-eof", "--exclude-tables", "public.signals"))
	existing.Expect("SELECT transactional FROM stream_config.stream_mirror_status", "t")

	var group sync.WaitGroup
	busy, stop := context.WithCancel(t.Context())
	defer group.Wait()
	defer stop()
	random, amounts := rand.New(rand.NewPCG(15, 1)), rand.New(rand.NewPCG(15, 2))
	transfers := repeat(busy, t, &group, source, func(conn *pgx.Conn) error {
		_, err := conn.Exec(t.Context(), fmt.Sprintf("UPDATE checking SET balance = balance - %d WHERE id = %d; UPDATE savings SET balance = balance + %[1]d WHERE id = %[3]d; "+
			"INSERT INTO transfers VALUES (%[1]d)", 1+amounts.IntN(50), 1+amounts.IntN(5), 1+amounts.IntN(5)))
		return err
	})
	reads := repeat(busy, t, &group, existing.Database, func(conn *pgx.Conn) error {
		var checking, savings int64
		err := conn.QueryRow(t.Context(), "SELECT (SELECT sum(balance) FROM checking), (SELECT sum(balance) FROM savings)").Scan(&checking, &savings)
		if err == nil && checking+savings != 10_000 {
			return fmt.Errorf("a reader saw the total %d", checking+savings)
		}
		return err
	})

	const position = "(SELECT commit_lsn FROM stream_config.stream_mirror_state)"
	scripts := []string{
		debeziumtest.Rentals("workload.sql"), debeziumtest.Rentals("ddl.sql"),
		strings.Replace(debeziumtest.Rentals("workload2.sql"), "ALTER TABLE parcel ", "ALTER TABLE parcel REPLICA IDENTITY FULL, ", 1), // for its large geometry
		`INSERT INTO signals VALUES ('again', 'execute-snapshot', '{"data-collections": ["public.checking", "public.customer", "public.country"]}')`,
	}
	for round := range 3 * len(scripts) {
		before, running := existing.Query("SELECT "+position), existing.mirror()
		if err := running.Start(); err != nil {
			t.Fatal(err)
		}
		existing.Await("SELECT "+position+" > "+before, "t")
		if round%3 == 0 {
			// Debezium reads a table's defaults from the catalog, so it must not be behind the DDL.
			for statement := range strings.SplitSeq(scripts[round/3], "\n") {
				if source.Exec(statement); round == 3 && strings.Contains(statement, "evolving") {
					connector.CatchUp()
				}
			}
		}
		time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond)))) // picks the moment; waits for nothing
		if round%3 == 1 {
			worker.Kill()
			if err := worker.Start(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if err := running.Process.Kill(); err != nil || running.Wait() == nil {
			t.Fatalf("the mirror was gone before the kill (%v)", err)
		}
	}
	stop()
	group.Wait()
	connector.CatchUp()

	output := existing.run(existing.mirror("--stop-on-eof", "--set-sequences"))
	created.run(created.mirror("--stop-on-eof", "--history", "--exclude-tables", "public.signals"))
	for _, c := range []*copyOf{existing, created} {
		if lost := strings.Join(c.expectEqual(source, "signals|spatial_ref_sys"), "; "); lost != lostByDebezium {
			t.Errorf("the copy lacks these values: %s", lost)
		}
		c.Expect("SELECT transactional, rows_rejected, (SELECT sum(log_end_offset - next_offset) FROM stream_config.stream_offsets) FROM stream_config.stream_mirror_status JOIN stream_config.stream_status s USING (microbatch)", "t|0|0")
	}
	repeats := existing.Query(fmt.Sprintf("SELECT next_offset / 2 - %d FROM stream_config.stream_offsets WHERE source_name LIKE '%%.transaction'", *transfers))
	t.Logf("%d transfers, %d reads, and %s more transactions in Kafka, most of them repeats", *transfers, *reads, repeats)

	if !strings.Contains(output, "Set sequence public.country_country_id_seq to 51.") {
		t.Errorf("--set-sequences printed:\n%s", output)
	}
	created.Expect(`SELECT count(*) > 100, count(*) FILTER (WHERE total <> 10000) FROM (SELECT lower(valid_at) AS at FROM checking_history LIMIT 200) AS times,
		LATERAL (SELECT (SELECT sum(balance) FROM checking_history WHERE valid_at @> at) + (SELECT sum(balance) FROM savings_history WHERE valid_at @> at)) AS t (total)`, "t|0")
	existing.run(existing.command("doctor"))
	existing.expectNoMismatch(connector.Name)
	created.expectNoMismatch(connector.Name)
}

// expectNoMismatch lets verify be unsure, which the source's DDL may leave it.
func (c *copyOf) expectNoMismatch(mirror string) {
	c.t.Helper()
	verify := c.command("verify", "--microbatch", mirror)
	if printed, err := verify.Output(); err != nil && verify.ProcessState.ExitCode() != exitUnsure {
		c.t.Errorf("verify: %v\n%s", err, printed)
	}
}

// Another connector's transactions are not kept whole, but the copy ends right.
func TestMirrorOfMariaDB(t *testing.T) {
	t.Parallel()
	source := debeziumtest.NewMariaDB(t)
	source.Run("CREATE TABLE Items (id int PRIMARY KEY, code varchar(9) UNIQUE); CREATE TABLE log (n int); INSERT INTO Items VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	connector := debeziumtest.StartWorker(t).CaptureMariaDB(source, mirrorSettings())
	connector.CatchUp()
	source.Run(`UPDATE Items SET id = id + 1 ORDER BY id DESC; DELETE FROM Items WHERE code = 'b'; INSERT INTO log VALUES (1), (1), (2); DELETE FROM log WHERE n = 1 LIMIT 1;
		ALTER TABLE Items ADD n smallint NOT NULL DEFAULT 7; INSERT INTO Items VALUES (1, 'b', 0); TRUNCATE log; INSERT INTO log VALUES (3)`)
	connector.CatchUp()

	c := &copyOf{sandboxtest.NewDatabase(t), t, connector.Name}
	c.run(c.mirror("--stop-on-eof", "--map-schema", "source=public"))
	c.Expect(`SELECT * FROM "Items" UNION ALL SELECT n, 'log', NULL FROM log ORDER BY 1`, "1|b|0", "2|a|7", "3|log|NULL", "4|c|7")
	c.Expect("SELECT transactional, not_transactional LIKE 'only%PostgreSQL%' FROM stream_config.stream_mirror_status", "f|t")
}

// lostByDebezium are the values of zoo that the connector does not send as they are: it turns a timetz to UTC, and omits a varbit's length.
const lostByDebezium = "ttz 10:00:00+02; vb 00101"
