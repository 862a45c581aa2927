package sandboxtest

import (
	"net/url"
	"testing"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/test/faultproxy"
)

// NewProxy starts a proxy for a server, which closes with the test.
func NewProxy(t testing.TB, server string) *faultproxy.Proxy {
	t.Helper()
	proxy, err := faultproxy.Start(t.Context(), server)
	must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// Proxy returns a new proxy for the database, and the URL that leads through it.
func (db *Database) Proxy() (_ *faultproxy.Proxy, through string) {
	db.t.Helper()
	address, err := url.Parse(db.URL)
	must(db.t, err)
	proxy := NewProxy(db.t, address.Host)
	address.Host = proxy.Address
	return proxy, address.String()
}

// ReplicatedDatabase is a database on a server of the test's own, which has a streaming replica.
type ReplicatedDatabase struct {
	Primary, Replica *Database
	// URL names both hosts.
	URL string
	// Replication carries the log to ReplicaServer.
	Replication   *faultproxy.Proxy
	ReplicaServer *sandbox.Postgres
}

// NewReplicatedDatabase starts the two servers.
func NewReplicatedDatabase(t testing.TB) *ReplicatedDatabase {
	t.Helper()
	primary, err := sandbox.StartPostgres(t.Context(), "fsync=off")
	must(t, err)
	t.Cleanup(func() { must(t, primary.Stop()) })
	db := &ReplicatedDatabase{Primary: newDatabase(t, primary, nil), Replication: NewProxy(t, primary.Address())}
	db.ReplicaServer, err = primary.StartReplica(t.Context(), db.Replication.Address, "fsync=off")
	must(t, err)
	t.Cleanup(func() { must(t, db.ReplicaServer.Stop()) })

	name := db.Primary.Conn.Config().Database
	db.URL = primary.URLThrough(name, primary.Address(), db.ReplicaServer.Address())
	db.Replica = &Database{URL: db.ReplicaServer.URL(name), Bin: primary.Bin, t: t}
	db.Replica.Conn = db.Replica.Connect()
	return db
}
