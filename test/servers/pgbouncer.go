package servers

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// PgBouncer is a pooler in transaction mode, whose files go when it stops.
type PgBouncer struct {
	// URL reaches the database through it.
	URL string

	dir    string
	server *exec.Cmd
}

// Handing out the server's connections in turn, and wiping each after every
// transaction, exposes a client that counts on getting the same one again.
const bouncerConfig = `[databases]
* = host=%s port=%s

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
server_round_robin = 1
server_reset_query_always = 1
`

// StartPgBouncer starts a pooler in front of the database at a URL. The settings are lines that override its own.
func StartPgBouncer(ctx context.Context, database string, settings ...string) (*PgBouncer, error) {
	address, err := url.Parse(database)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "vkconf-pgbouncer-")
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{dir: dir}
	if err := b.start(ctx, *address, settings); err != nil {
		return nil, errors.Join(err, b.Stop())
	}
	return b, nil
}

func (b *PgBouncer) start(ctx context.Context, database url.URL, settings []string) error {
	port, err := sandbox.FreePort(ctx)
	if err != nil {
		return err
	}
	owner, err := sandbox.ServerOwner(b.dir)
	if err != nil {
		return err
	}
	password, _ := database.User.Password()
	for name, text := range map[string]string{
		"pgbouncer.ini": fmt.Sprintf(bouncerConfig, database.Hostname(), database.Port(), port) + strings.Join(settings, "\n") + "\n",
		"users":         fmt.Sprintf("%q %q\n", database.User.Username(), password),
	} {
		// Only the owner can enter the folder, so the mode gives nothing away.
		path := filepath.Join(b.dir, name)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chmod(path, 0o644)); err != nil {
			return err
		}
	}
	log, err := os.Create(filepath.Join(b.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()

	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // Debian's, off most users' PATH; scripts/need looks there too
	}
	server := exec.CommandContext(context.WithoutCancel(ctx), program, "pgbouncer.ini")
	server.Dir, server.SysProcAttr, server.Stderr = b.dir, sandbox.ChildAttributes(owner), log
	if err := server.Start(); err != nil {
		return err
	}
	database.Host = fmt.Sprint("127.0.0.1:", port)
	b.server, b.URL = server, database.String()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, b.URL)
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			said, _ := os.ReadFile(log.Name())
			return fmt.Errorf("waiting for PgBouncer: %w\n%s", err, said)
		}
	}
}

// Stop ends the pooler and removes its files.
func (b *PgBouncer) Stop() error {
	if b.server != nil {
		_ = b.server.Process.Kill() // fails only if it is gone already
		_ = b.server.Wait()
	}
	return os.RemoveAll(b.dir)
}
