package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// MariaDB is a server on loopback with a binary log of rows, whose files go when it stops.
type MariaDB struct {
	Port int
	// User has every privilege.
	User, Password string

	dir    string
	server *exec.Cmd
}

// StartMariaDB makes a new server, in UTC and utf8mb4, and starts it with any further options.
func StartMariaDB(ctx context.Context, options ...string) (_ *MariaDB, err error) {
	m := &MariaDB{User: "capture", Password: rand.Text()}
	if m.Port, err = sandbox.FreePort(ctx); err != nil {
		return nil, err
	}
	if m.dir, err = os.MkdirTemp("", "vkconf-mariadb-"); err != nil {
		return nil, err
	}
	if err := m.start(ctx, options); err != nil {
		return nil, errors.Join(err, m.Stop())
	}
	return m, nil
}

func (m *MariaDB) start(ctx context.Context, options []string) error {
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(m.dir, "data"), "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if output, err := exec.CommandContext(ctx, "mariadb-install-db", append(common, "--skip-test-db")...).CombinedOutput(); err != nil {
		return fmt.Errorf("mariadb-install-db: %w\n%s", err, output)
	}
	script, log := filepath.Join(m.dir, "init.sql"), filepath.Join(m.dir, "log")
	grant := fmt.Sprintf("SET sql_log_bin = 0;\nGRANT ALL ON *.* TO %s@'127.0.0.1' IDENTIFIED BY '%s';\n", m.User, m.Password)
	if err := os.WriteFile(script, []byte(grant), 0o600); err != nil {
		return err
	}
	common = append(common, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(m.Port), "--socket=socket", "--skip-name-resolve",
		"--init-file="+script, "--log-error="+log, "--server-id=1", "--log-bin=binlog", "--binlog-format=ROW",
		"--default-time-zone=+00:00", "--character-set-server=utf8mb4")
	server := exec.CommandContext(context.WithoutCancel(ctx), mariadbd(), append(common, options...)...)
	server.SysProcAttr = sandbox.ChildAttributes(nil)
	if err := server.Start(); err != nil {
		return err
	}
	m.server = server

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		_, err := m.Query(ctx, "SELECT 1")
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			said, _ := os.ReadFile(log)
			return fmt.Errorf("waiting for MariaDB: %w\n%s", err, said)
		}
	}
}

// mariadbd finds the server, which is off most users' PATH. scripts/need looks in the same places.
func mariadbd() string {
	for _, program := range []string{"/usr/sbin/mariadbd", "/usr/libexec/mariadbd"} {
		if _, err := os.Stat(program); err == nil {
			return program
		}
	}
	return "mariadbd"
}

// Query runs statements in a new session, and returns a line for each row, with tabs between the values.
func (m *MariaDB) Query(ctx context.Context, sql string) (string, error) {
	client := exec.CommandContext(ctx, "mariadb", "--no-defaults", "--host=127.0.0.1", "--port="+strconv.Itoa(m.Port), "--user="+m.User,
		"--batch", "--raw", "--skip-column-names", "--default-character-set=utf8mb4")
	var said strings.Builder
	client.Env, client.Stdin, client.Stderr = append(os.Environ(), "MYSQL_PWD="+m.Password), strings.NewReader(sql), &said
	output, err := client.Output()
	if err != nil {
		return "", fmt.Errorf("mariadb: %w\n%s", err, &said)
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

// Stop ends the server and removes its files.
func (m *MariaDB) Stop() error {
	if m.server != nil {
		_ = m.server.Process.Kill() // fails only if it is gone already
		_ = m.server.Wait()
	}
	return os.RemoveAll(m.dir)
}
