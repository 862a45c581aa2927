package kafkatool_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/consume"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/produce"
	"github.com/vkconf/vkconf/internal/kafka/producer"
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

// buffer can be read while it is written.
type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *buffer) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *buffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *buffer) await(t *testing.T, phrase string) {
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
	*kafkatool.Env
	t          *testing.T
	out, notes buffer
}

func newTool(t *testing.T) *tool { return connect(t, sandboxtest.Brokers(t), nil) }

func connect(t *testing.T, brokers []string, settings map[string]string) *tool {
	t.Helper()
	cluster, err := source.Connect(source.Config{Brokers: brokers, Settings: settings})
	must(t, err)
	k := &tool{t: t}
	note := func(message string) { fmt.Fprintln(&k.notes, message) }
	k.Env = &kafkatool.Env{Cluster: cluster, Out: &k.out, Note: note, Warn: note}
	t.Cleanup(k.Close)
	return k
}

// ownCluster has a topic t of one partition.
func ownCluster(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func to(topic string, properties ...string) produce.Options {
	return produce.Options{Topic: topic, Partition: producer.AnyPartition, Properties: properties, Ready: func() {}}
}

func (k *tool) produce(input string, p produce.Options) error {
	return k.Produce(k.t.Context(), strings.NewReader(input), p)
}

func allOf(topic string, properties ...string) consume.Options {
	return consume.Options{Topic: topic, Start: consume.FromEarliest, StopOnEOF: true, Properties: properties}
}

func (k *tool) consume(c consume.Options) string {
	k.t.Helper()
	must(k.t, k.Consume(k.t.Context(), c))
	return k.out.String()
}

// follow consumes in the background, until it is stopped.
func (k *tool) follow(topic, group string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- k.Consume(ctx, consume.Options{Topic: topic, Group: group, Start: consume.FromEarliest})
	}()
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

func (k *tool) Produce(ctx context.Context, in io.Reader, p produce.Options) error {
	return produce.Run(ctx, k.Env, in, p)
}

func (k *tool) Consume(ctx context.Context, c consume.Options) error {
	return consume.Run(ctx, k.Env, c)
}
