package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Address is where the server listens.
func (p *Postgres) Address() string {
	return fmt.Sprint("127.0.0.1:", p.port)
}

// URLThrough is [Postgres.URL] with other addresses for the server's: those of proxies, say.
func (p *Postgres) URLThrough(database string, addresses ...string) string {
	return strings.Replace(p.URL(database), p.Address(), strings.Join(addresses, ","), 1)
}

// Crash ends the server with no checkpoint, and keeps its files.
func (p *Postgres) Crash() { p.end(syscall.SIGQUIT) }

// ShutDown ends the server's sessions and then the server, and keeps its files.
func (p *Postgres) ShutDown() { p.end(syscall.SIGINT) }

func (p *Postgres) end(signal syscall.Signal) {
	_ = p.server.Process.Signal(signal) // fails only if it is gone already
	<-p.exited
}

// Restart starts a server that has crashed or was shut down, with the given settings.
func (p *Postgres) Restart(ctx context.Context, settings ...string) error {
	owner, err := ServerOwner(p.dir)
	if err != nil {
		return err
	}
	return p.start(ctx, owner, settings)
}

// StartReplica copies the server, and has the copy follow it asynchronously
// through address, which is the server's own or a proxy's.
func (p *Postgres) StartReplica(ctx context.Context, address string, settings ...string) (_ *Postgres, err error) {
	r := &Postgres{Bin: p.Bin, program: p.program, password: p.password}
	if r.dir, err = os.MkdirTemp("", "vkconf-postgres-"); err != nil {
		return nil, err
	}
	if err := r.follow(ctx, p.URLThrough("postgres", address), settings); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	return r, nil
}

func (p *Postgres) follow(ctx context.Context, primary string, settings []string) error {
	owner, err := ServerOwner(p.dir)
	if err != nil {
		return err
	}
	backup := exec.CommandContext(ctx, filepath.Join(p.Bin, "pg_basebackup"), "--pgdata=data", "--dbname="+primary,
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	backup.Dir, backup.SysProcAttr = p.dir, ChildAttributes(owner)
	if output, err := backup.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_basebackup: %w\n%s", err, output)
	}
	if p.port, err = FreePort(ctx); err != nil {
		return err
	}
	return p.start(ctx, owner, settings)
}

// Promote makes a replica a primary.
func (p *Postgres) Promote(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var promoted bool
	if err := conn.QueryRow(ctx, "SELECT pg_promote()").Scan(&promoted); err != nil || promoted {
		return err
	}
	return errors.New("the replica was not promoted within a minute")
}
