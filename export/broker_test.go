//go:build !apache

package export_test

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

type advertising struct {
	net.Listener
	address net.Addr
}

func (a advertising) Addr() net.Addr { return a.address }

// proxiedBroker starts a broker that advertises a proxy's address.
func proxiedBroker(t *testing.T) *faultproxy.Proxy {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	proxy := sandboxtest.NewProxy(t, listener.Addr().String())
	address, err := net.ResolveTCPAddr("tcp", proxy.Address)
	must(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(func(_, _ string) (net.Listener, error) { return advertising{listener, address}, nil }))
	must(t, err)
	t.Cleanup(cluster.Close)
	return proxy
}
