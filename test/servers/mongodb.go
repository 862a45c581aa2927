package servers

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// MongoDB is a server on loopback, whose files go when it stops.
type MongoDB struct {
	Address string

	dir    string
	server *exec.Cmd
}

// StartMongoDB starts the only member of a replica set, which a client must wait for and initiate.
func StartMongoDB(ctx context.Context) (*MongoDB, error) {
	programs, err := fetch(ctx, "scripts/conda", "mongodb", "8.0.23")
	if err != nil {
		return nil, err
	}
	port, err := sandbox.FreePort(ctx)
	if err != nil {
		return nil, err
	}
	m := &MongoDB{Address: "127.0.0.1:" + strconv.Itoa(port)}
	if m.dir, err = os.MkdirTemp("", "vkconf-mongodb-"); err != nil {
		return nil, err
	}
	m.server = exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(programs, "mongod"), "--bind_ip=127.0.0.1", "--port="+strconv.Itoa(port),
		"--nounixsocket", "--replSet=source", "--wiredTigerCacheSizeGB=0.25", "--dbpath="+m.dir, "--logpath="+filepath.Join(m.dir, "log"))
	m.server.SysProcAttr = sandbox.ChildAttributes(nil)
	if err := m.server.Start(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(m.dir))
	}
	return m, nil
}

// Stop ends the server and removes its files.
func (m *MongoDB) Stop() error {
	_ = m.server.Process.Kill() // fails only if it is gone already
	_ = m.server.Wait()
	return os.RemoveAll(m.dir)
}
