package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// bench is the servers and settings that all suites share. Its table reference
// holds the orders as PostgreSQL itself read them from text, and every other
// table of orders is checked against a query of that.
type bench struct {
	vkconf                  string
	brokers                 []string
	rows, changes           int64
	transactionRows         int64
	pipelines, rounds       int
	partitions              int
	historyRows             int64
	rebuildRows, verifyRows int64
	plot                    string

	server *sandbox.Postgres
	conn   *pgx.Conn
	dir    string
	// produced are the topics made, and stored the workloads whose tables are.
	produced, stored map[string]bool
	// names counts the tables, files and schemas made, so that each has its own name.
	names int
	// cleanUps undo what the present suite has set up.
	cleanUps []func() error
}

func (b *bench) open(ctx context.Context, settings []string) (err error) {
	b.produced, b.stored = map[string]bool{}, map[string]bool{}
	if b.dir, err = os.MkdirTemp("", "vkconf-bench-"); err != nil {
		return err
	}
	// fsync and synchronous_commit stay on. The log is only made large enough that no run meets a checkpoint.
	settings = append(settings, "max_wal_size=8GB", "checkpoint_timeout=1h", "autovacuum=off")
	if b.server, err = sandbox.StartPostgres(ctx, settings...); err != nil {
		return err
	}
	if b.conn, err = pgx.Connect(ctx, b.server.URL("postgres")); err != nil {
		return err
	}
	return b.createParents(ctx)
}

func (b *bench) createReference(ctx context.Context) error {
	if err := errors.Join(b.exec(ctx, "CREATE TABLE reference ("+orders.Columns+")"), b.writeText()); err != nil {
		return err
	}
	_, err := measure(ctx, b.env(), b.copyText("reference"))
	return errors.Join(err, b.exec(ctx, "VACUUM (FREEZE, ANALYZE) reference", "CREATE EXTENSION citext",
		"CREATE TABLE countries (code text PRIMARY KEY)", "INSERT INTO countries SELECT DISTINCT country FROM reference", "ANALYZE countries"))
}

func (b *bench) textFile() string { return filepath.Join(b.dir, "orders.txt") }

func (b *bench) writeText() error {
	file, err := os.Create(b.textFile())
	if err != nil {
		return err
	}
	lines := bufio.NewWriter(file)
	for id := range b.rows {
		_, _ = lines.Write(append(orders.Delimited(orders.Numbered(id)), '\n')) // Flush reports any error
	}
	return errors.Join(lines.Flush(), file.Close())
}

func (b *bench) copyText(table string) []string {
	return b.psql(fmt.Sprintf(`\copy %s FROM '%s' (DELIMITER '|')`, table, b.textFile()))
}

// dump writes a query's rows to a file, as binary COPY data.
func (b *bench) dump(ctx context.Context, query string) (path string, err error) {
	path = filepath.Join(b.dir, b.newName("dump"))
	_, err = measure(ctx, b.env(), b.psql(fmt.Sprintf(`\copy (%s) TO '%s' (FORMAT binary)`, query, path)))
	return path, err
}

func (b *bench) newName(kind string) string {
	b.names++
	return fmt.Sprint(kind, "_", b.names)
}

func (b *bench) exec(ctx context.Context, statements ...string) error {
	return execOn(ctx, b.conn, statements...)
}

// execOn runs each statement in a transaction of its own.
func execOn(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	for _, sql := range statements {
		if _, err := conn.PgConn().Exec(ctx, sql).ReadAll(); err != nil {
			return fmt.Errorf("%.80s: %w", sql, err)
		}
	}
	return nil
}

// holds makes a condition for until out of a query that gives one boolean.
func (b *bench) holds(ctx context.Context, query string) func() (bool, error) {
	return func() (is bool, err error) {
		err = b.conn.QueryRow(ctx, query, pgx.QueryExecModeExec).Scan(&is)
		return is, err
	}
}

func (b *bench) digest(ctx context.Context, query string) (digest string, err error) {
	err = b.conn.QueryRow(ctx, "SELECT format('%s rows that hash to %s', count(*), sum(hash_record_extended(o, 0))) FROM ("+query+") o").Scan(&digest)
	return digest, err
}

// psql is a command that runs its statements in one transaction.
func (b *bench) psql(statements ...string) []string {
	command := []string{filepath.Join(b.server.Bin, "psql"), "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1"}
	for _, statement := range statements {
		command = append(command, "--command", statement)
	}
	return command
}

func (b *bench) env() []string {
	c := b.conn.Config()
	return []string{
		"DATABASE_URL=", "PGSSLMODE=disable", "PGCLIENTENCODING=UTF8", "PGHOST=" + c.Host, fmt.Sprint("PGPORT=", c.Port),
		"PGUSER=" + c.User, "PGPASSWORD=" + c.Password, "PGDATABASE=" + c.Database,
	}
}

// launch starts a scheduler that runs until stop is called.
func (b *bench) launch(ctx context.Context, configSchema string, flags ...string) (pid int, stop func(), err error) {
	launch := exec.CommandContext(ctx, b.vkconf, append([]string{"launch", "--config-schema", configSchema}, flags...)...)
	launch.Env = append(os.Environ(), b.env()...)
	if err := launch.Start(); err != nil {
		return 0, nil, err
	}
	return launch.Process.Pid, func() {
		_ = launch.Process.Signal(os.Interrupt)
		_ = launch.Wait()
	}, nil
}

func (b *bench) cleanUp() (err error) {
	for _, undo := range b.cleanUps {
		err = errors.Join(err, undo())
	}
	b.cleanUps = nil
	return err
}

func (b *bench) close() error {
	err := os.RemoveAll(b.dir)
	if b.server != nil {
		err = errors.Join(err, b.server.Stop())
	}
	return err
}
