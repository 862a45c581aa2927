package scheduler_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// family is three tables, each of whose rows refers to one of the table before.
// It produces changes to them in an order that breaks no foreign key.
type family struct {
	*rig
	topics  [3]*sandboxtest.Topic
	parents [3]map[int]int // each row's parent, by its id
	random  *rand.Rand
}

var generations = [3]string{"customers", "orders", "items"}

func newFamily(t *testing.T) *family {
	f := &family{rig: newRig(t), random: rand.New(rand.NewPCG(6, 2))}
	f.Exec(`CREATE TABLE customers (id int PRIMARY KEY, parent int);
		CREATE TABLE orders (id int PRIMARY KEY, parent int NOT NULL REFERENCES customers);
		CREATE TABLE items (id int PRIMARY KEY, parent int NOT NULL REFERENCES orders)`)
	for i, table := range generations {
		after := "after => '{}'"
		if i > 0 {
			after = "after => '{" + generations[i-1] + "}'"
		}
		f.topics[i], f.parents[i] = f.pipeline(table, 2, "write_mode => 'upsert'", "tombstones => 'delete'", "batch_records => 25", after), map[int]int{}
	}
	return f
}

func (f *family) send(level, id int, value []byte) {
	f.topics[level].SendRecords(&kgo.Record{Partition: int32(id % 2), Key: fmt.Append(nil, id), Value: value})
}

func (f *family) put(level, id, parent int) {
	f.parents[level][id] = parent
	f.send(level, id, fmt.Appendf(nil, "%d|%d", id, parent))
}

func (f *family) remove(level, id int) {
	if level < 2 {
		for _, child := range slices.Sorted(maps.Keys(f.parents[level+1])) {
			if f.parents[level+1][child] == id {
				f.remove(level+1, child)
			}
		}
	}
	delete(f.parents[level], id)
	f.send(level, id, nil)
}

func (f *family) change(times int) {
	for range times {
		level, id, parent := f.random.IntN(3), f.random.IntN(12), f.random.IntN(12)
		if f.random.IntN(5) == 0 {
			f.remove(level, id)
		} else if _, exists := f.parents[max(level-1, 0)][parent]; exists || level == 0 {
			f.put(level, id, parent)
		}
	}
}

func (f *family) check(compare func(sql string, rows ...string)) {
	for level, table := range generations {
		var rows []string
		for _, id := range slices.Sorted(maps.Keys(f.parents[level])) {
			rows = append(rows, fmt.Sprintf("%d|%d", id, f.parents[level][id]))
		}
		compare("SELECT * FROM "+table+" ORDER BY id", strings.Join(rows, "\n"))
	}
	f.Expect("SELECT microbatch, rejected_reason FROM stream_rejects")
	f.Expect("SELECT last_error FROM stream_deletions WHERE last_error IS NOT NULL")
}

func TestRelatedTablesLoadABacklogWithoutRejects(t *testing.T) {
	f := newFamily(t)
	for range 2 {
		f.change(300)
		must(t, f.loadToEnd())
		f.check(f.Expect)
	}
}

func TestRelatedTablesLoadLiveWithoutRejects(t *testing.T) {
	f := newFamily(t)
	f.launch(scheduler.Config{})
	for range 3 {
		f.change(200)
		f.check(f.Await)
	}
}

func TestAWaitShowsAndHoldsNoConnection(t *testing.T) {
	f := newFamily(t)
	f.Exec("SELECT pause('customers')")
	f.put(0, 1, 0)
	f.put(1, 1, 1)
	expectError(t, f.loadToEnd(), "microbatch orders: it waits for microbatch customers, which is not loading")

	f.launch(scheduler.Config{Pool: f.pool(3)})
	f.awaitStatus("orders", "waiting", "waiting for microbatch customers")
	f.pipeline("t", 1).Send(0, "7")
	f.awaitIDs("7")
	f.Exec("SELECT resume('customers')")
	f.check(f.Await)
	f.awaitStatus("orders", "running", "NULL")
}

func TestAHeldDeletion(t *testing.T) {
	f := newFamily(t)
	f.Exec("ALTER TABLE customers ADD note text DEFAULT 'new'; UPDATE stream_microbatches SET target_columns = 'id, parent'")
	f.put(0, 1, 0)
	f.put(0, 2, 0)
	f.put(1, 1, 1)
	must(t, f.loadToEnd())
	f.Exec("UPDATE customers SET note = 'old'")

	f.send(0, 1, nil) // but its order is still there
	f.send(0, 2, nil)
	f.put(0, 2, 5)
	must(t, f.loadToEnd())
	f.Expect("SELECT * FROM customers ORDER BY id", "1|0|old", "2|5|new")
	f.Expect("SELECT key, last_error LIKE '%still referenced%' FROM stream_deletions WHERE held", `{"id": 1}|t`)
	f.Exec("UPDATE stream_microbatches SET reject_payload = 'omit'; UPDATE stream_deletions SET deleted_at = now() - interval '2 minutes' WHERE held")
	must(t, f.loadToEnd())
	f.Expect("SELECT last_error LIKE 'a foreign key is violated%' AND last_error NOT LIKE '%(1)%' FROM stream_deletions WHERE held", "t")

	_, err := f.Conn.Exec(t.Context(), "UPDATE stream_targets SET target_table = 't' WHERE target_table = 'customers'")
	expectError(t, err, "customers holds deletions for its present target")
	f.Exec("DELETE FROM orders; UPDATE stream_deletions SET deleted_at = now() - interval '2 hours'")
	f.Exec("UPDATE stream_microbatches SET write_mode = NULL, tombstones = NULL")
	expectError(t, f.loadToEnd(), "under a key that it no longer has")
	f.Exec("UPDATE stream_microbatches SET write_mode = 'upsert'")
	must(t, f.loadToEnd())
	f.Exec("SELECT _prune_deletions()")
	f.Expect("SELECT id, (SELECT count(*) FROM stream_deletions) FROM customers", "2|0")
}

func TestAHeldKeyComesBackInAnotherSpelling(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE EXTENSION citext; CREATE TABLE names (name citext PRIMARY KEY, n int)")
	topic := r.pipeline("names", 1, "write_mode => 'upsert'", "tombstones => 'delete'")
	r.pipeline("t", 1, "after => '{names}'")
	topic.SendRecords(&kgo.Record{Value: []byte("Bob|1")}, &kgo.Record{Key: []byte("BOB")}, &kgo.Record{Value: []byte("bob|2")})
	must(t, r.loadToEnd())
	r.Expect("SELECT n FROM names", "2")
}

func TestCyclesAreRefused(t *testing.T) {
	f := newFamily(t)
	_, err := f.Conn.Exec(t.Context(), "INSERT INTO stream_microbatch_order VALUES (1, 3)")
	expectError(t, err, "customers cannot come after items")
	_, err = f.Conn.Exec(t.Context(), "SELECT drop_pipeline('orders')")
	expectError(t, err, "microbatch orders is in use by microbatch items")
	f.Exec("SELECT drop_pipeline('items'), drop_pipeline('orders')")
}

func TestNewFields(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	r.Exec("UPDATE stream_load_specs SET parser = 'KafkaJSONParser'")
	for range 2 {
		topic.Send(0, `{"id":1,"extra":1}`, `{"id":1,"extra":2}`)
		must(t, r.loadToEnd())
	}
	r.Expect("SELECT message FROM stream_events WHERE log_level = 'WARN'", `no column of public.t takes the field "extra"`)

	r.Exec("TRUNCATE t; UPDATE stream_microbatches SET evolve = 'add-columns', evolve_max_columns = 4")
	topic.Send(0, `{"id":1,"n":null}`, `[{"id":2},{"id":3,"n":1,"a\"; --":{"b":1},"xmin":1,"kafka_topic":1}]`, `{"id":4,"n":1.5,"ok":true,"more":1}`)
	must(t, r.loadToEnd())
	r.Expect("SELECT * FROM t ORDER BY id", "1|NULL|NULL|NULL", "2|NULL|NULL|NULL", `3|1|{"b": 1}|NULL`, "4|1.5|NULL|t")
	r.Expect("SELECT count(*) FROM stream_events WHERE message LIKE 'added column%'", "3")
	r.Expect(`SELECT count(*) FROM stream_events WHERE message ~ 'field "(xmin|more)"'`, "2")
}
