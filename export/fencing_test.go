package export_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// These bytes pick out a request: by the transaction's timeout, and by its key and version.
const (
	initProducerID = "\x00\x00\xea\x60"
	endTxn         = "\x00\x1a\x00\x04"
)

// caughtRound is a round that a trap has stopped at a request to Kafka.
type caughtRound struct {
	*rig
	link   *faultproxy.Link
	cancel context.CancelFunc
	ended  chan struct{}
}

// catch sends one row, and then stops the round of a second at a request.
func catch(t *testing.T, proxy *faultproxy.Proxy, request string) *caughtRound {
	r := newRig(t, 1, usualColumns)
	_, err := kadm.NewClient(sandboxtest.Client(t, kgo.SeedBrokers(proxy.Address))).CreateTopic(t.Context(), 1, 1, nil, r.topic.Name)
	must(t, err)
	r.Exec("UPDATE stream_clusters SET hosts = '" + proxy.Address + "'; INSERT INTO outbox (key, value) VALUES ('k', '1')")
	r.drainThroughErrors()
	r.Exec("INSERT INTO outbox (key, value) VALUES ('k', '2')")
	if request == initProducerID {
		r.drainer = r.newDrainer()
	}
	trap := faultproxy.NewTrap(request)
	proxy.Set(trap)
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	c := &caughtRound{rig: r, cancel: cancel, ended: make(chan struct{})}
	go func(drainer *export.Drainer, transact export.Transact) {
		defer close(c.ended)
		defer cancel()
		_, _ = drainer.Round(ctx, transact)
	}(r.drainer, on(r.conn))
	c.link, err = trap.Await(ctx)
	must(t, err)
	return c
}

// replace ends the round's transaction, as the server does with a frozen one, and starts a successor.
func (c *caughtRound) replace() {
	c.Exec(fmt.Sprintf("SELECT pg_terminate_backend(%d); SELECT FROM stream_exports FOR UPDATE", c.conn.PgConn().PID()))
	c.conn, c.drainer = c.Connect(), c.newDrainer()
}

func (c *caughtRound) send(value string) {
	c.t.Helper()
	c.Exec("INSERT INTO outbox (key, value) VALUES ('k', '" + value + "')")
	c.drainThroughErrors()
}

func (c *caughtRound) wakeAfterSuccessor() {
	c.replace()
	c.send("3")
	c.link.Release()
}

func TestFaultsOnTheWayToKafka(t *testing.T) {
	t.Parallel()
	proxy := proxiedBroker(t)
	for name, test := range map[string]struct {
		request string
		fault   func(*caughtRound)
	}{
		"a commit is cut off": {endTxn, func(c *caughtRound) { c.link.Cut() }},
		"its reply is lost": {endTxn, func(c *caughtRound) {
			must(c.t, c.link.LoseReply(c.t.Context()))
			c.link.Cut()
		}},
		"the exporter dies before the commit": {endTxn, func(c *caughtRound) {
			c.cancel()
			c.replace()
		}},
		"it dies without the reply": {endTxn, func(c *caughtRound) {
			must(c.t, c.link.LoseReply(c.t.Context()))
			c.cancel()
			c.replace()
		}},
		"a stale exporter commits":              {endTxn, (*caughtRound).wakeAfterSuccessor},
		"a stale exporter fences its successor": {initProducerID, (*caughtRound).wakeAfterSuccessor},
	} {
		t.Run(name, func(t *testing.T) {
			c := catch(t, proxy, test.request)
			test.fault(c)
			<-c.ended
			if c.Query("SELECT last_value FROM outbox_id_seq") == "2" {
				c.send("3")
			}
			c.send("4")
			expectValues(t, sandboxtest.Records(t, c.topic.Name, kgo.SeedBrokers(proxy.Address)), "1", "2", "3", "4")
			c.Expect("SELECT rows_sent FROM stream_export_state", "4")
		})
	}
}
