package kafkatool

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/kafka/produce"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got %v, want %q", err, phrase)
		}
	}
}

func expectText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got:\n%.2000s\nwant:\n%.2000s", got, want)
	}
}

// output can be read while it is written.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) await(t *testing.T, phrase string) {
	t.Helper()
	sandboxtest.Await(t, func() error {
		if !strings.Contains(o.String(), phrase) {
			return fmt.Errorf("no %q in %q", phrase, o)
		}
		return nil
	})
}

// tool is one run of a tool.
type tool struct {
	*Kafka
	t          *testing.T
	out, notes output
}

func newTool(t *testing.T) *tool { return connect(t, sandboxtest.Brokers(t), nil) }

func connect(t *testing.T, brokers []string, settings map[string]string) *tool {
	t.Helper()
	cluster, err := source.Connect(source.Config{Brokers: brokers, Settings: settings})
	must(t, err)
	t.Cleanup(cluster.Close)
	k := &tool{t: t}
	note := func(message string) { fmt.Fprintln(&k.notes, message) }
	k.Kafka = &Kafka{Cluster: cluster, Out: &k.out, Note: note, Warn: note}
	return k
}

// ownCluster has a topic t of one partition.
func ownCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func to(topic string, properties ...string) Production {
	return Production{Topic: topic, Partition: produce.AnyPartition, Properties: properties, Ready: func() {}}
}

func (k *tool) produce(input string, p Production) error {
	return k.Produce(k.t.Context(), strings.NewReader(input), p)
}

func allOf(topic string, properties ...string) Consumption {
	return Consumption{Topic: topic, Start: FromEarliest, StopOnEOF: true, Properties: properties}
}

func (k *tool) consume(c Consumption) string {
	k.t.Helper()
	must(k.t, k.Consume(k.t.Context(), c))
	return k.out.String()
}

// follow consumes in the background, until it is stopped.
func (k *tool) follow(topic, group string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- k.Consume(ctx, Consumption{Topic: topic, Group: group, Start: FromEarliest}) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(k.t, <-ended)
	})
	k.t.Cleanup(stop)
	return stop
}

// valuesOf spells the values with a | after each.
func valuesOf(records []*kgo.Record) string {
	var text strings.Builder
	for _, r := range records {
		if r.Value == nil {
			text.WriteString("<null>")
		}
		text.WriteString(string(r.Value) + "|")
	}
	return text.String()
}

func sorted(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

// advertising is a listener that gives another's address as its own.
type advertising struct {
	net.Listener
	address net.Addr
}

func (a advertising) Addr() net.Addr { return a.address }

// proxiedCluster is an [ownCluster] that is reached only through a proxy.
func proxiedCluster(t *testing.T) (_ *kfake.Cluster, proxy *faultproxy.Proxy, behind string) {
	cluster := ownCluster(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
		must(t, err)
		behind = listener.Addr().String()
		proxy = sandboxtest.NewProxy(t, behind)
		return advertising{listener, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(proxy.Address))}, nil
	}))
	return cluster, proxy, behind
}
