package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestShapingPage follows the page while another customer orders, and sends each order to both partitions.
func TestShapingPage(t *testing.T) {
	t.Parallel()
	db, topic := sandboxtest.NewDatabase(t), sandboxtest.NewTopic(t, 2)
	client, reader := sandboxtest.Client(t), db.Connect()
	var sent atomic.Int64
	produce := func() error {
		order := fmt.Appendf(nil, `{"event_id":"more-%[1]d","id":%[1]d,"email":"cy@example.com","customer":{"id":9},"total":1,
			"items":[{"sku":"a","qty":1},{"sku":"b","qty":1},{"sku":"c","qty":1}]}`, 1000+sent.Add(1))
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Value: order}, &kgo.Record{Topic: topic.Name, Partition: 1, Value: order}).FirstErr()
	}
	read := func() error {
		for _, wrong := range []string{
			"SELECT FROM orders o WHERE to_jsonb(o)::text ~ '@'",
			"SELECT FROM order_lines WHERE order_id > 1000 GROUP BY order_id HAVING count(*) % 3 <> 0",
		} {
			if found, err := reader.Exec(t.Context(), wrong); found.RowsAffected() > 0 || err != nil && pg.Code(err) != pgerrcode.UndefinedTable {
				return fmt.Errorf("%s: %d rows, %w", wrong, found.RowsAffected(), err)
			}
		}
		return nil
	}

	running, cancel := context.WithCancel(t.Context())
	var others sync.WaitGroup
	stop := func() { cancel(); others.Wait() }
	defer stop()
	for _, step := range []func() error{produce, read} {
		others.Go(func() {
			for ticks := time.Tick(25 * time.Millisecond); running.Err() == nil; <-ticks {
				if err := step(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	follow(t, "../../docs/shaping.md", db, "vkconf topic --create", ":", "--topic orders", "--topic "+topic.Name)
	stop()

	launch := exec.CommandContext(t.Context(), "vkconf", "launch", "--stop-on-eof", "--config-schema", "shaping")
	launch.Env = append(os.Environ(), "DATABASE_URL="+db.URL, "GORACE=atexit_sleep_ms=0")
	if output, err := launch.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	n := sent.Load()
	db.Expect("SELECT customer_id, spent FROM spending ORDER BY 1", "7|42", fmt.Sprint("9|", n))
	db.Expect("SELECT microbatch, rows_loaded, rows_rejected, rows_skipped FROM shaping.stream_status ORDER BY 1",
		fmt.Sprintf("lines|%d|0|0", 6*n+6), fmt.Sprintf("orders|%d|0|0", 2*n+4), fmt.Sprintf("spending|%d|0|%[1]d", n+2))
}
