//go:build apache

package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// The page has orders and customers. The others are the remaining ways of writing.
const pipelinesOfPeople = `
CREATE TABLE orders (id int, customer_id bigint, email text, total int CONSTRAINT small CHECK (total < 100));
CREATE TABLE customers (customer_id bigint PRIMARY KEY, email text, total int CHECK (total < 100), kafka_offset bigint);
CREATE TABLE firsts (LIKE customers INCLUDING ALL); CREATE TABLE captured (LIKE customers INCLUDING ALL);
CREATE TABLE lines (customer_id bigint, email text, sku text); CREATE TABLE copies (customer_id bigint, email text);
SET search_path = public, stream_config;
SELECT create_pipeline(name, '%s', '%s', name, options => options::jsonb) FROM (VALUES
    ('orders', '{}'), ('customers', '{"write_mode": "upsert", "history": true}'), ('firsts', '{"write_mode": "ignore"}'),
    ('lines', '{"parser_parameters": "explode=''items''", "dedupe_by": "id"}'),
    ('copies', '{"transform": "INSERT INTO copies SELECT customer_id, email FROM batch"}')) AS p (name, options);
SELECT create_pipeline('captured', '%[1]s', '%[3]s', 'captured', parser_parameters => 'envelope=''debezium''');
CREATE FUNCTION public.tables_with(VARIADIC texts text[]) RETURNS SETOF regclass LANGUAGE plpgsql AS $$
DECLARE
    name regclass;
BEGIN
    FOR name IN SELECT oid FROM pg_class WHERE relkind = 'r' AND relpersistence = 'p' AND oid >= 16384 LOOP
        RETURN QUERY EXECUTE format('SELECT $1 FROM %%s t WHERE t::text ~ $2 LIMIT 1', name) USING name, array_to_string(texts, '|');
    END LOOP;
END $$`

// TestPrivacyPage erases a person who goes on ordering, and then tries each way of loading their messages again.
func TestPrivacyPage(t *testing.T) {
	t.Parallel()
	const ann = "ann@example.com"
	db, topic, events := sandboxtest.NewDatabase(t), sandboxtest.NewTopic(t, 1), sandboxtest.NewTopic(t, 1)
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	db.Exec(fmt.Sprintf(pipelinesOfPeople, strings.Join(sandboxtest.Brokers(t), ","), topic.Name, events.Name))
	db.Exec("UPDATE stream_microbatches SET batch_duration = '1s' WHERE microbatch <> 'orders'") // for less work
	command := func(arguments ...string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "vkconf", arguments...)
		command.Env = append(os.Environ(), "DATABASE_URL="+db.URL, "GORACE=atexit_sleep_ms=0")
		return command
	}
	vkconf := func(want string, arguments ...string) {
		t.Helper()
		if output, err := command(arguments...).CombinedOutput(); err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("vkconf %v: %v; want %q in:\n%s", arguments, err, want, output)
		}
	}
	var log bytes.Buffer
	launch := command("launch")
	if launch.Stderr = &log; launch.Start() != nil {
		t.Fatal("the scheduler does not start")
	}
	stopScheduler := func() { _, _ = launch.Process.Kill(), launch.Wait() }
	defer stopScheduler()

	producer, sent, others := sandboxtest.Client(t), 0, 0
	order := func(customer int, email, total string) error {
		if sent++; email != ann {
			others++
		}
		key := fmt.Append(nil, customer)
		row := fmt.Sprintf(`{"id":%d,"customer_id":%d,"email":%q,"total":%s,"items":[{"sku":"tea"}]}`, sent, customer, email, total)
		return producer.ProduceSync(t.Context(),
			&kgo.Record{Topic: topic.Name, Key: key, Value: []byte(row), Headers: []kgo.RecordHeader{{Key: "from", Value: []byte(email)}}},
			&kgo.Record{Topic: events.Name, Key: key, Value: fmt.Appendf(nil, `{"op":"u","before":null,"after":%s,"source":{}}`, row)}).FirstErr()
	}
	annAndAnother := func() error { return errors.Join(order(7, ann, "1"), order(100+sent, "cy@example.com", "1")) }
	if err := errors.Join(annAndAnother(), order(7, ann, "500"), order(7, ann, `"`+ann+`"`), order(8, "bo@example.com", "500")); err != nil {
		t.Fatal(err)
	}
	db.Await("SELECT count(*) FROM stream_rejects WHERE microbatch = 'orders'", "3")
	vkconf("Rebuilt", "rebuild", "--microbatch", "orders")
	annsTables := fmt.Sprintf("SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM tables_with('%s', '%s') AS t", ann, hex.EncodeToString([]byte(ann)))
	db.Await(annsTables, "captured copies customers customers_history firsts lines orders stream_rejects vkconf_old_orders.orders vkconf_old_orders.vkconf_rejects")

	stop, end := context.WithCancel(t.Context())
	defer end()
	var beside errgroup.Group
	reader, erased := db.Connect(), make(chan struct{})
	beside.Go(func() error { return repeatUntil(stop, annAndAnother) })
	beside.Go(func() error {
		var before int
		return repeatUntil(stop, func() error {
			var isErased bool
			select {
			case <-erased:
				isErased = true
			default:
			}
			var anns, rest int
			err := reader.QueryRow(t.Context(), "SELECT count(*) FILTER (WHERE customer_id = 7), count(*) FILTER (WHERE customer_id <> 7) FROM orders").Scan(&anns, &rest)
			if err == nil && (isErased && anns > 0 || rest < before) {
				return fmt.Errorf("a reader saw %d erased rows, and %d others after %d", anns, rest, before)
			}
			before = rest
			return err
		})
	})

	const history = "DELETE FROM customers_history"
	follow(t, "../../docs/privacy.md", db, "in customers orders;", "in customers orders firsts captured lines copies;", history,
		"DELETE FROM firsts WHERE customer_id = 7; DELETE FROM captured WHERE customer_id = 7; "+
			"DELETE FROM lines WHERE customer_id = 7; DELETE FROM copies WHERE customer_id = 7; "+history)
	close(erased)
	db.Expect(annsTables, "NULL")
	db.Exec(sqlBlock(t, "../../docs/privacy.md", "find_rejects"))
	db.Expect("SELECT count(*) FROM find_rejects('orders', contains => 'bo@')", "1")

	for _, name := range []string{"orders", "customers"} {
		vkconf("Rebuilt", "rebuild", "--microbatch", name)
	}
	db.Expect(annsTables, "NULL")
	db.Exec("ALTER TABLE orders DROP CONSTRAINT small, ALTER total TYPE text")
	vkconf("1 loaded, 1 skipped, 0 still rejected", "rejects", "--replay", "--microbatch", "orders")
	vkconf("", "rewind", "--microbatch", "customers", "--to", "1 hour", "--allow", "doubled-rows", "--execute")
	db.Exec("SELECT reset_offsets(name) FROM unnest('{firsts,captured,lines,copies}'::text[]) AS name")

	if end(); beside.Wait() != nil {
		t.Fatal(beside.Wait())
	}
	db.Await(fmt.Sprintf("SELECT count(*) FROM stream_offsets WHERE next_offset = %d", sent), "6")
	db.Expect(annsTables, "NULL")
	db.Expect("SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM lines), (SELECT count(DISTINCT customer_id) FROM copies)", fmt.Sprintf("%d|%[1]d|%[1]d", others))
	db.Expect("SELECT (SELECT count(*) FROM customers), (SELECT count(*) FROM firsts), (SELECT count(*) FROM captured)", fmt.Sprintf("%d|%[1]d|%[1]d", others-1))
	if stopScheduler(); strings.Contains(log.String(), ann) {
		t.Errorf("the log has the address:\n%s", &log)
	}
}
