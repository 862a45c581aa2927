//go:build apache

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// ledger sends numbered messages in transactions, and notes the fate that each must meet.
type ledger struct {
	t        *testing.T
	db       *sandboxtest.Database
	topic    string
	producer *kgo.Client
	random   *rand.Rand
	next     int
}

const crashPartitions = 3

func (l *ledger) transact(messages int, outcome kgo.TransactionEndTry) {
	var records []*kgo.Record
	var fates []string
	for range messages {
		l.next++
		quantity, fate := "1", "loaded"
		switch l.random.IntN(50) {
		case 0:
			quantity, fate = "many", "rejected" // by an encoder
		case 1:
			quantity, fate = "0", "rejected" // by the server
		}
		records = append(records, &kgo.Record{Topic: l.topic, Partition: l.random.Int32N(crashPartitions), Value: fmt.Appendf(nil, "%d|%s", l.next, quantity)})
		fates = append(fates, fmt.Sprintf("(%d, '%s')", l.next, fate))
	}
	ctx := l.t.Context()
	if err := errors.Join(l.producer.BeginTransaction(), l.producer.ProduceSync(ctx, records...).FirstErr(), l.producer.EndTransaction(ctx, outcome)); err != nil {
		l.t.Fatal(err)
	}
	if outcome == kgo.TryCommit {
		l.db.Exec("INSERT INTO expected VALUES " + strings.Join(fates, ", "))
	}
}

func TestKillsLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	// The target has no unique key, so that a double would show.
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, quantity int CHECK (quantity > 0)); CREATE TABLE expected (id int, fate text)")
	topic := sandboxtest.NewTopic(t, crashPartitions)
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	db.Exec(fmt.Sprintf(`SET search_path = public, stream_config;
		SELECT create_pipeline('t', '%s', '%s', 't', 'DELIMITED', batch_records => 100, batch_duration => '5 ms', max_parallelism => 2)`,
		strings.Join(sandboxtest.Brokers(t), ","), topic.Name))
	random := rand.New(rand.NewPCG(30, 9))
	l := &ledger{t: t, db: db, topic: topic.Name, random: random, producer: sandboxtest.Client(t, kgo.TransactionalID(topic.Name))}

	const kills = 30
	const read = "(SELECT coalesce(sum(messages), 0) FROM stream_offsets)"
	var restarts []time.Duration
	midLoad := 0
	for kill := range kills {
		for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
			l.transact(500+random.IntN(1000), outcome)
		}
		before, began := db.Query("SELECT "+read), time.Now()
		launch := exec.CommandContext(t.Context(), "vkconf", "launch")
		launch.Env = append(os.Environ(), "DATABASE_URL="+db.URL)
		if err := launch.Start(); err != nil {
			t.Fatal(err)
		}
		if kill%6 != 0 { // the others die as they start
			db.Await(fmt.Sprintf("SELECT %s > %s", read, before), "t")
			restarts = append(restarts, time.Since(began))
		}
		time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond)))) // picks the moment; waits for nothing
		if err := launch.Process.Kill(); err != nil || launch.Wait() == nil {
			t.Fatalf("the launch was gone before the kill (%v)", err)
		}
		if db.Query(fmt.Sprintf("SELECT %[1]s > %s AND %[1]s < count(*) FROM expected", read, before)) == "t" {
			midLoad++
		}
	}
	t.Logf("%d of %d kills came in mid-load; a new launch had committed after %s at most", midLoad, kills, slices.Max(restarts))
	if midLoad == 0 {
		t.Error("no kill came in mid-load, so nothing was shown")
	}

	// Kafka writes a transaction's markers after it has answered, so the end may still move.
	sandboxtest.Await(t, func() error {
		finish := exec.CommandContext(t.Context(), "vkconf", "launch", "--stop-on-eof")
		finish.Env = append(os.Environ(), "DATABASE_URL="+db.URL)
		if output, err := finish.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		if db.Query("SELECT "+read+" >= count(*) FROM expected") != "t" {
			return errors.New("not every committed message has been read")
		}
		return nil
	})
	db.Exec(`CREATE VIEW actual AS
		SELECT id, 'loaded' AS fate FROM t UNION ALL SELECT split_part(rejected_data, '|', 1)::int, 'rejected' FROM stream_rejects`)
	db.Expect("SELECT 'lost', * FROM (TABLE expected EXCEPT ALL TABLE actual) AS missing LIMIT 10")
	db.Expect("SELECT 'doubled or aborted', * FROM (TABLE actual EXCEPT ALL TABLE expected) AS surplus LIMIT 10")
	db.Expect("SELECT rows_loaded, rows_rejected, (SELECT sum(log_end_offset - next_offset) FROM stream_offsets) FROM stream_status",
		db.Query("SELECT count(*) FILTER (WHERE fate = 'loaded'), count(*) FILTER (WHERE fate = 'rejected'), 0 FROM expected"))
	db.Expect("SELECT sum(partition_messages) FROM stream_microbatch_history", db.Query("SELECT count(*) FROM expected"))
}
