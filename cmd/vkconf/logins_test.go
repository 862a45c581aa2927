package main

import (
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestLogins runs its script with two clusters that ask for a password. OURS is
// one of the first's two brokers. OTHER must never see a login.
func TestLogins(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts("testdata/logins", func(t testing.TB, env *testscript.Env) *sandboxtest.Database {
		var logins atomic.Int32
		for _, name := range []string{"OURS", "OTHER"} {
			cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(4, "orders"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "loader", "hunter2"))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(cluster.Close)
			env.Setenv(name, cluster.ListenAddrs()[0])
			if name == "OTHER" {
				cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					logins.Add(1)
					return nil, nil, false
				})
			}
		}
		t.Cleanup(func() {
			if logins.Load() > 0 {
				t.Error("the password went to a broker that the process does not name")
			}
		})
		return sandboxtest.NewDatabase(t)
	}))
}
