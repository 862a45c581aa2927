package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/test/servers"
)

// gatewayCopy is a client that runs a COPY from -3 through a gateway, and a rival that has a gateway of its own.
type gatewayCopy struct {
	loads
	job       job
	addresses map[*process]string
	runs      atomic.Int64
}

const copiedOrders = "copied_orders"

func newGatewayCopy() *gatewayCopy {
	l := jsonAppends(copiedOrders, "")
	l.selectOffsets, l.selectRejects = "SELECT partition, next_offset FROM vkconf_copy_offsets", copiedOrders+"_rejects"
	return &gatewayCopy{loads: loads{l}, addresses: map[*process]string{}}
}

func (g *gatewayCopy) start(ctx context.Context, w *world, pace *pace) error {
	var gateways [2]*process
	for i, address := range servers.LastingAddresses(ctx, len(gateways)) {
		gateway, err := w.newServer(ctx, fmt.Sprint("gateway-", i), awaitListener(address), "gateway", "--listen", address)
		if err != nil {
			return err
		}
		gateways[i], g.addresses[gateway] = gateway, address
	}
	g.job.start(ctx, w, gateways[0], gateways[1], func(ctx context.Context, p *process) error {
		err := g.run(ctx, w, p)
		if err != nil {
			fmt.Fprintln(p.log, time.Now().Format(time.TimeOnly), "the client got:", err)
		}
		return err
	})
	return g.loads[0].create(ctx, w, pace)
}

func awaitListener(address string) func(context.Context, int) error {
	return func(ctx context.Context, _ int) error {
		return await(ctx, "a gateway to listen", func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
}

// run takes turns with a COPY that commits itself, and one that the client commits after it has rolled another back.
func (g *gatewayCopy) run(ctx context.Context, w *world, gateway *process) error {
	statement := fmt.Sprintf("COPY %s SOURCE KafkaSource(stream='%[1]s|*|-3', brokers='%s', stop_on_eof=true) PARSER KafkaJSONParser() REJECTED DATA AS TABLE %[1]s_rejects",
		copiedOrders, w.kafka.proxied())
	script := []string{statement}
	if g.runs.Add(1)%2 == 0 {
		script = []string{statement + " NO COMMIT", "ROLLBACK", statement + " NO COMMIT", "COMMIT"}
	}
	through, err := url.Parse(gateway.route.url)
	if err != nil {
		return err
	}
	through.Host = g.addresses[gateway]
	conn, err := pgconn.Connect(ctx, through.String())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, sql := range script {
		if _, err := conn.ExecParams(ctx, sql, nil, nil, nil, nil).Close(); err != nil {
			return err
		}
	}
	return nil
}

func (*gatewayCopy) textsAt(at moment, w *world) (string, []string) {
	return copiedOrders, map[moment][]string{
		beforeWrite: {"WITH claimed AS"},
		insideWrite: {noteOf(copiedOrders)},
		atCommit:    {noteOf(copiedOrders), "COMMIT"},
		atRequest:   {w.kafka.topicIDs[copiedOrders]},
	}[at]
}

// The scheduler has no part in it.
func (*gatewayCopy) loadedAt(context.Context, *world) (time.Time, error) { return time.Now(), nil }

func (g *gatewayCopy) drain(ctx context.Context, w *world) error {
	ends, err := w.producer.finish(ctx, w, g.loads[0])
	if err != nil {
		return err
	}
	stop := g.job.keepRunning(ctx)
	err = g.loads[0].awaitOffsets(ctx, w, ends)
	if stop(); err != nil {
		return err
	}
	g.job.stop()
	return errors.Join(g.job.usual.process.stop(ctx), g.job.rival.process.stop(ctx))
}
