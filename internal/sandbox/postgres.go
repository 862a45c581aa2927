// Package sandbox runs throwaway servers on loopback, for the demo, the tests
// and the benchmark.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server whose files go when it stops.
type Postgres struct {
	// Bin is the folder of the server's programs.
	Bin string

	program  string
	dir      string
	port     int
	password string
	server   *exec.Cmd
	exited   chan struct{}
}

// StartPostgres makes a new cluster and starts it with the given name=value settings.
func StartPostgres(ctx context.Context, settings ...string) (*Postgres, error) {
	return startPostgres(ctx, false, settings)
}

// StartExtensiblePostgres is [StartPostgres] with an empty extension folder that the caller can write to.
func StartExtensiblePostgres(ctx context.Context, settings ...string) (*Postgres, error) {
	return startPostgres(ctx, true, settings)
}

func startPostgres(ctx context.Context, extensible bool, settings []string) (_ *Postgres, err error) {
	p := &Postgres{password: rand.Text()}
	if p.Bin, err = postgresPrograms(); err != nil {
		return nil, err
	}
	if p.port, err = FreePort(ctx); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "vkconf-postgres-"); err != nil {
		return nil, err
	}
	p.program = filepath.Join(p.Bin, "postgres")
	owner, err := ServerOwner(p.dir)
	if err == nil && extensible {
		err = p.relocate(ctx)
	}
	if err == nil {
		err = p.initialize(ctx, owner)
	}
	if err == nil {
		err = p.start(ctx, owner, settings)
	}
	if err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

// URL returns the superuser's connection URL for a database.
func (p *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%d/%s?sslmode=disable", p.password, p.port, database)
}

// Stop ends the server and removes its files.
func (p *Postgres) Stop() error {
	if p.exited != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // fails only if it is gone already
		<-p.exited
	}
	return os.RemoveAll(p.dir)
}

func (p *Postgres) initialize(ctx context.Context, owner *syscall.Credential) error {
	// Only the server's owner can enter the folder, so the mode gives nothing away.
	passwordFile := filepath.Join(p.dir, "password")
	if err := errors.Join(os.WriteFile(passwordFile, []byte(p.password), 0o600), os.Chmod(passwordFile, 0o644)); err != nil {
		return err
	}
	initdb := exec.CommandContext(ctx, filepath.Join(p.Bin, "initdb"), "--pgdata=data", "--username=postgres",
		"--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync")
	initdb.Dir, initdb.SysProcAttr = p.dir, ChildAttributes(owner)
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

func (p *Postgres) start(ctx context.Context, owner *syscall.Credential, settings []string) error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	args := []string{"-D", "data", "-p", strconv.Itoa(p.port)}
	for _, setting := range append([]string{"listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC"}, settings...) {
		args = append(args, "-c", setting)
	}
	p.server = exec.CommandContext(context.WithoutCancel(ctx), p.program, args...)
	p.server.Dir, p.server.SysProcAttr, p.server.Stderr = p.dir, ChildAttributes(owner), log
	if err := p.server.Start(); err != nil {
		return err
	}
	p.exited = make(chan struct{})
	go func() {
		_ = p.server.Wait() // its log says more than its exit status
		close(p.exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, p.URL("postgres"))
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for PostgreSQL: %w", err)
		case <-p.exited:
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("PostgreSQL did not start:\n%s", said)
		}
	}
}

// postgresPrograms finds initdb's folder. scripts/need looks in the same places.
func postgresPrograms() (string, error) {
	if dir := os.Getenv("VKCONF_PG_BIN"); dir != "" {
		return dir, nil
	}
	if initdb, err := exec.LookPath("initdb"); err == nil {
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
	}
	for _, pattern := range []string{"/usr/lib/postgresql/[1-9][0-9]", "/usr/pgsql-[1-9][0-9]", "/opt/homebrew/opt/postgresql@*", "/usr/local/opt/postgresql@*"} {
		if found, _ := filepath.Glob(pattern + "/bin/initdb"); len(found) > 0 {
			return filepath.Dir(slices.Max(found)), nil
		}
	}
	return "", errors.New("found no PostgreSQL server programs: install them (on Debian, apt install postgresql), or set VKCONF_PG_BIN to the folder of initdb")
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(ctx context.Context) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
