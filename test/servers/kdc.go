package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// Realm is the Kerberos realm of a [KDC].
const Realm = "VKCONF.TEST"

// KDC is an MIT Kerberos server whose files go when it stops.
type KDC struct {
	// Config is the path of its clients' krb5.conf.
	Config string
	// Address is where it listens.
	Address string

	dir    string
	server *exec.Cmd
}

// kdcConfig serves as both krb5.conf and kdc.conf. It keeps clients away from DNS.
const kdcConfig = `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1

[realms]
%[1]s = {
  kdc = %[2]s
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
  database_name = %[3]s/principals
  key_stash_file = %[3]s/stash
}

[logging]
kdc = FILE:%[3]s/log
`

// StartKDC makes an empty realm and serves it.
func StartKDC(ctx context.Context) (*KDC, error) {
	port, err := sandbox.FreePort(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "vkconf-kdc-")
	if err != nil {
		return nil, err
	}
	k := &KDC{Config: filepath.Join(dir, "krb5.conf"), Address: fmt.Sprint("127.0.0.1:", port), dir: dir}
	if err := k.start(ctx); err != nil {
		return nil, errors.Join(err, k.Stop())
	}
	return k, nil
}

func (k *KDC) start(ctx context.Context) error {
	if err := os.WriteFile(k.Config, fmt.Appendf(nil, kdcConfig, Realm, k.Address, k.dir), 0o600); err != nil {
		return err
	}
	if err := k.run(ctx, "kdb5_util", "create", "-s", "-P", rand.Text()); err != nil {
		return err
	}
	server := k.command(context.WithoutCancel(ctx), "krb5kdc", "-n")
	if err := server.Start(); err != nil {
		return err
	}
	k.server = server

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.Address)
		if err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			said, _ := os.ReadFile(filepath.Join(k.dir, "log"))
			return fmt.Errorf("waiting for the KDC: %w\n%s", err, said)
		}
	}
}

// AddPrincipal adds a principal that must pre-authenticate, as those of real realms must.
func (k *KDC) AddPrincipal(ctx context.Context, name string) error {
	return k.run(ctx, "kadmin.local", "add_principal", "-randkey", "+requires_preauth", name)
}

// NewKeytab gives a principal new keys, which voids its earlier keytabs, and returns the path.
func (k *KDC) NewKeytab(ctx context.Context, name string) (string, error) {
	path := filepath.Join(k.dir, rand.Text()+".keytab")
	return path, k.run(ctx, "kadmin.local", "ktadd", "-k", path, name)
}

// NewTicketCache logs a principal in with kinit, and returns the path of the cache.
func (k *KDC) NewTicketCache(ctx context.Context, name, keytab string) (string, error) {
	path := filepath.Join(k.dir, rand.Text()+".ccache")
	return path, k.run(ctx, "kinit", "-k", "-t", keytab, "-c", "FILE:"+path, name)
}

// Kill ends the server, and leaves its keytabs and caches.
func (k *KDC) Kill() {
	if k.server != nil {
		_ = k.server.Process.Kill() // fails only if it is gone already
		_ = k.server.Wait()
	}
}

// Stop ends the server and removes its files.
func (k *KDC) Stop() error {
	k.Kill()
	return os.RemoveAll(k.dir)
}

func (k *KDC) run(ctx context.Context, program string, args ...string) error {
	if output, err := k.command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// command also looks where packages put Kerberos, off most users' PATH. scripts/need looks in the same places.
func (k *KDC) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	for _, pattern := range []string{"/opt/homebrew/opt/krb5/*bin/", "/usr/local/opt/krb5/*bin/", "/usr/sbin/"} {
		if found, _ := filepath.Glob(pattern + program); len(found) > 0 {
			program = found[0]
			break
		}
	}
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "KRB5_CONFIG="+k.Config, "KRB5_KDC_PROFILE="+k.Config)
	command.SysProcAttr = sandbox.ChildAttributes(nil)
	return command
}
