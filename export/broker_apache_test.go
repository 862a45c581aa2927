//go:build apache

package export_test

import (
	"fmt"
	"testing"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

// proxiedBroker starts a broker that advertises a proxy's address. It reaches itself without the proxy.
func proxiedBroker(t *testing.T) *faultproxy.Proxy {
	address := func() string {
		port, err := sandbox.FreePort(t.Context())
		must(t, err)
		return fmt.Sprint("127.0.0.1:", port)
	}
	outside, inside, controller := address(), address(), address()
	proxy := sandboxtest.NewProxy(t, outside)
	node, err := servers.NewKafkaNode(t.Context(), map[string]string{
		"node.id": "1", "controller.quorum.voters": "1@" + controller,
		"listeners":                        fmt.Sprintf("OUTSIDE://%s,PLAINTEXT://%s,CONTROLLER://%s", outside, inside, controller),
		"advertised.listeners":             fmt.Sprintf("OUTSIDE://%s,PLAINTEXT://%s", proxy.Address, inside),
		"listener.security.protocol.map":   "OUTSIDE:PLAINTEXT,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
	}, "-XX:TieredStopAtLevel=1")
	must(t, err)
	t.Cleanup(func() { must(t, node.Remove()) })
	must(t, node.Start())
	must(t, node.AwaitReady(t.Context()))
	return proxy
}
