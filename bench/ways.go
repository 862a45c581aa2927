package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/schema"
)

const partitions = 4

// way is one way to fill the table orders.
type way struct {
	name string
	// reset is SQL that readies a run, beyond emptying the table.
	reset string
	// commands run side by side.
	commands [][]string
	runs     []usage
}

type bench struct {
	vkconf  string
	brokers []string
	rows    int64

	server *sandbox.Postgres
	conn   *pgx.Conn
	dir    string
	// contents is the table's digest after PostgreSQL itself has read the text.
	contents string
}

func (b *bench) open(ctx context.Context) (err error) {
	if b.dir, err = os.MkdirTemp("", "vkconf-bench-"); err != nil {
		return err
	}
	// fsync and synchronous_commit stay on. The log is only made large enough that no run meets a checkpoint.
	if b.server, err = sandbox.StartPostgres(ctx, "max_wal_size=8GB", "checkpoint_timeout=1h", "autovacuum=off"); err != nil {
		return err
	}
	if b.conn, err = pgx.Connect(ctx, b.server.URL("postgres")); err != nil {
		return err
	}
	_, err = b.conn.Exec(ctx, "CREATE TABLE orders ("+orders.Columns+")")
	return err
}

// prepare returns the floor, the text file, and then vkconf in each format.
func (b *bench) prepare(ctx context.Context) (ways []*way, err error) {
	if ways, err = b.fromFiles(ctx); err != nil {
		return nil, err
	}
	for _, format := range orders.Formats {
		w, err := b.fromKafka(ctx, format)
		if err != nil {
			return nil, err
		}
		ways = append(ways, w)
	}
	return ways, nil
}

func (b *bench) fromFiles(ctx context.Context) ([]*way, error) {
	fmt.Fprintln(os.Stderr, "writing the files")
	textFile := filepath.Join(b.dir, "orders.txt")
	if err := b.writeText(textFile); err != nil {
		return nil, err
	}
	text := &way{name: `psql \copy of text`, commands: [][]string{b.psql(`\copy orders FROM '%s' (DELIMITER '|')`, textFile)}}
	if _, err := measure(ctx, b.env(), text.commands); err != nil {
		return nil, err
	}

	floor := &way{name: `floor: two psql \copy of binary`}
	var dumps [][]string
	for half := range 2 {
		file := filepath.Join(b.dir, fmt.Sprintf("half%d.bin", half))
		dumps = append(dumps, b.psql(`\copy (SELECT * FROM orders WHERE id %% 2 = %d) TO '%s' (FORMAT binary)`, half, file))
		floor.commands = append(floor.commands, b.psql(`\copy orders FROM '%s' (FORMAT binary)`, file))
	}
	_, err := measure(ctx, b.env(), dumps)
	if err == nil {
		b.contents, err = b.digest(ctx)
	}
	return []*way{floor, text}, err
}

func (b *bench) writeText(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	lines := bufio.NewWriter(file)
	for id := range b.rows {
		_, _ = lines.Write(append(orders.Delimited(orders.Numbered(id)), '\n')) // Flush reports any error
	}
	return errors.Join(lines.Flush(), file.Close())
}

// fromKafka gives each format a scheduler of its own, with every setting at its default.
func (b *bench) fromKafka(ctx context.Context, format orders.Format) (*way, error) {
	name := "orders_" + format.Name
	fmt.Fprintln(os.Stderr, "producing", name)
	err := orders.Produce(ctx, b.brokers, name, partitions, b.rows, func(id int64) []byte { return format.Encode(orders.Numbered(id)) })
	if err != nil {
		return nil, err
	}
	err = schema.Schema(name).Create(ctx, b.conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT create_pipeline($1, $2, $1, 'public.orders', $3, $4)",
			name, strings.Join(b.brokers, ","), format.Parser, format.ParserParameters)
		return err
	})
	return &way{
		name:     "vkconf, " + format.Name,
		reset:    fmt.Sprintf("DELETE FROM %s.stream_offsets", name),
		commands: [][]string{{b.vkconf, "launch", "--stop-on-eof", "--config-schema", name}},
	}, err
}

func (b *bench) runOnce(ctx context.Context, w *way) error {
	for _, sql := range []string{w.reset, "TRUNCATE orders", "CHECKPOINT"} {
		if _, err := b.conn.PgConn().Exec(ctx, sql).ReadAll(); err != nil {
			return err
		}
	}
	u, err := measure(ctx, b.env(), w.commands)
	if err != nil {
		return err
	}
	w.runs = append(w.runs, u)
	contents, err := b.digest(ctx)
	if err == nil && contents != b.contents {
		return fmt.Errorf("the table holds %s, and should hold %s", contents, b.contents)
	}
	return err
}

func (b *bench) digest(ctx context.Context) (digest string, err error) {
	err = b.conn.QueryRow(ctx, "SELECT format('%s rows that hash to %s', count(*), sum(hash_record_extended(o, 0))) FROM orders o").Scan(&digest)
	return digest, err
}

func (b *bench) psql(format string, args ...any) []string {
	return []string{filepath.Join(b.server.Bin, "psql"), "--no-psqlrc", "--command", fmt.Sprintf(format, args...)}
}

func (b *bench) env() []string {
	c := b.conn.Config()
	return []string{
		"DATABASE_URL=", "PGSSLMODE=disable", "PGCLIENTENCODING=UTF8", "PGHOST=" + c.Host, fmt.Sprint("PGPORT=", c.Port),
		"PGUSER=" + c.User, "PGPASSWORD=" + c.Password, "PGDATABASE=" + c.Database,
	}
}

func (b *bench) close() error {
	err := os.RemoveAll(b.dir)
	if b.server != nil {
		err = errors.Join(err, b.server.Stop())
	}
	return err
}
