package demo

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
)

// keep runs the scheduler and its page, with orders trickling in, until ctx is done.
func keep(ctx context.Context, options Options, server *sandbox.Postgres, brokers []string, config scheduler.Config) error {
	pool, err := pgxpool.New(ctx, server.URL("postgres"))
	if err != nil {
		return err
	}
	defer pool.Close()
	watcher := &monitor.Server{DB: pool, Schema: schema.Default, ShowMessages: true, Version: config.Version, Logger: config.Logger}
	page, stopServing, err := watcher.Start(ctx, "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer stopServing()

	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, stopSending := context.WithCancel(ctx)
	defer stopSending()
	sender.Go(func() { trickle(ctx, client, options.Orders) })

	fmt.Fprintf(options.Stdout, `
The servers and the scheduler stay up until Ctrl-C, and orders trickle in. The password was made for this demo alone.

  Status page: %s
  export DATABASE_URL='%s'
  export BROKERS=%s
  vkconf status --watch
  %s "$DATABASE_URL" -c 'select * from orders_json order by id desc limit 5'
  vkconf topic --list --brokers "$BROKERS"
`, page, server.URL("postgres"), brokers[0], filepath.Join(server.Bin, "psql"))
	config.StopOnEOF, config.Probe = false, watcher.Probe()
	return scheduler.Run(ctx, config)
}

// trickle sends a few orders a second, in waves. They are few because the broker keeps them in memory.
func trickle(ctx context.Context, client *kgo.Client, id int64) {
	const maxPerSecond, waveSeconds = 20, 60
	for second, ticks := 0.0, time.Tick(time.Second); ; second++ {
		for range 1 + int(maxPerSecond*(1+math.Sin(2*math.Pi*second/waveSeconds))/2) {
			for _, format := range orders.Formats {
				client.Produce(ctx, &kgo.Record{Topic: topicOf(format), Value: message(format, id)}, nil)
			}
			id++
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
