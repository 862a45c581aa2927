package mirror_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// rig is a database with the mirror m of a connector that the test plays. The
// test of the real connector, in cmd/vkconf, shows that its messages are like these.
type rig struct {
	*sandboxtest.Database
	t      *testing.T
	client *kgo.Client
	prefix string
	topics map[string]int32
	// partitions is how many a new topic of a table gets.
	partitions int32
	// noMarkers is provide.transaction.metadata=false.
	noMarkers bool

	xid, lsn, lastCommit int64
	keyless              int32
}

func newRig(t *testing.T, options string, statements ...string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{
		Database: sandboxtest.NewDatabase(t, statements...), t: t, client: sandboxtest.Client(t),
		prefix: sandboxtest.Name("shop"), topics: map[string]int32{}, partitions: 1, xid: 700, lsn: 1000,
	}
	must(t, schema.Default.Create(t.Context(), r.Conn, nil))
	r.Exec("SET search_path = public, stream_config; SET timezone = UTC; UPDATE stream_scheduler SET frame_duration = '400 ms', consumer_group_id = ''")
	r.Exec(fmt.Sprintf("SELECT create_mirror('m', '%s', '%s', '{%s}')", strings.Join(sandboxtest.Brokers(t), ","), r.prefix, options))
	return r
}

func (r *rig) alter(options string) { r.Exec("SELECT alter_pipeline('m', '{" + options + "}')") }

// launch runs a scheduler, and returns the function that waits for its end, after asking for that if need be.
func (r *rig) launch(config scheduler.Config, urlOptions ...string) (stop func() error) {
	r.t.Helper()
	pool, err := pgxpool.New(r.t.Context(), r.URL+"&default_query_exec_mode=exec&pool_max_conns=4"+strings.Join(urlOptions, ""))
	must(r.t, err)
	config.Pool, config.Logger = pool, slog.New(slog.NewTextHandler(r.t.Output(), nil))
	ctx, cancel := context.WithCancel(context.Background())
	outcome := make(chan error)
	go func() { outcome <- scheduler.Run(ctx, config) }()
	stop = sync.OnceValue(func() error {
		if !config.StopOnEOF {
			cancel()
		}
		defer pool.Close()
		defer cancel()
		return <-outcome
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

func (r *rig) tryLoad(urlOptions ...string) error {
	r.t.Helper()
	return r.launch(scheduler.Config{StopOnEOF: true}, urlOptions...)()
}

func (r *rig) load() {
	r.t.Helper()
	must(r.t, r.tryLoad())
}

func (r *rig) expectHalt(parts ...string) string {
	r.t.Helper()
	err := r.tryLoad()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
	return err.Error()
}

// table is a source's table. A column is its name and its type in Connect's schema, and then perhaps more of that schema.
type table struct {
	name    string
	key     []string
	columns []string
}

// row has a value for each column.
type row []any

const unchanged = "__debezium_unavailable_value"

type change struct {
	table         table
	op            string
	before, after row
	movesKey      bool
}

func (t table) insert(values ...any) change { return change{table: t, op: "c", after: values} }
func (t table) update(values ...any) change { return change{table: t, op: "u", after: values} }
func (t table) delete(values ...any) change { return change{table: t, op: "d", before: values} }
func (t table) truncate() change            { return change{table: t, op: "t"} }

func (t table) move(oldKey any, values ...any) []change {
	return []change{{table: t, op: "d", before: row{oldKey}, movesKey: true}, t.insert(values...)}
}

func (t table) with(columns ...string) table {
	t.columns = columns
	return t
}

// describe returns the schema and the payload of some of a row's columns, or of all.
func (t table) describe(values row, only []string) (string, map[string]any) {
	var fields []string
	payload := map[string]any{}
	for i, column := range t.columns {
		parts := append(strings.SplitN(column, " ", 3), `"optional":true`)
		if only != nil && !slices.Contains(only, parts[0]) {
			continue
		}
		fields, payload[parts[0]] = append(fields, fmt.Sprintf(`{"type":%q,%s,"field":%q}`, parts[1], parts[2], parts[0])), nil
		if i < len(values) {
			payload[parts[0]] = values[i]
		}
	}
	if values == nil {
		payload = nil
	}
	return `"type":"struct","optional":true,"fields":[` + strings.Join(fields, ",") + "]", payload
}

func wrap(schema string, payload map[string]any) []byte {
	encoded, _ := json.Marshal(payload)
	return fmt.Appendf(nil, `{"schema":{%s},"payload":%s}`, schema, encoded)
}

// micros is the source's clock, which gains a second with each transaction.
func micros(xid int64) int64 { return (1_700_000_000 + xid) * 1e6 }

func (r *rig) event(c change, snapshot string, block map[string]any) *kgo.Record {
	var previous any
	if r.lastCommit > 0 {
		previous = strconv.FormatInt(r.lastCommit, 10)
	}
	sequence, _ := json.Marshal([]any{previous, strconv.FormatInt(r.lsn, 10)})
	schemaName, tableName, _ := strings.Cut(c.table.name, ".")
	rowSchema, before := c.table.describe(c.before, nil)
	_, after := c.table.describe(c.after, nil)
	record := &kgo.Record{Topic: r.prefix + "." + strings.ReplaceAll(c.table.name, " ", "_"), Value: wrap(
		fmt.Sprintf(`"type":"struct","fields":[{%s,"field":"before"},{%[1]s,"field":"after"},{"type":"string","field":"op"}]`, rowSchema),
		map[string]any{"op": c.op, "before": before, "after": after, "transaction": block, "source": map[string]any{
			"connector": "postgresql", "name": r.prefix, "db": "source", "schema": schemaName, "table": tableName,
			"snapshot": snapshot, "sequence": string(sequence), "lsn": r.lsn, "txId": r.xid, "ts_us": micros(r.xid),
		}})}
	if values := c.after; c.table.key != nil && c.op != "t" {
		if values == nil {
			values = c.before
		}
		record.Key = wrap(c.table.describe(values, c.table.key))
	}
	if c.movesKey {
		record.Headers = []kgo.RecordHeader{{Key: "__debezium.newkey", Value: []byte("{}")}}
	}
	return record
}

// snapshot returns the messages of a whole one, given its rows as inserts.
func (r *rig) snapshot(rows ...change) (records []*kgo.Record) {
	r.xid, r.lsn = r.xid+1, r.lsn+100
	for i, c := range rows {
		kind := "true"
		if c.op = "r"; i == len(rows)-1 {
			kind = "last"
		}
		records = append(records, r.event(c, kind, nil))
	}
	r.lsn += 100
	return records
}

// transaction returns the messages of one. Its changes may have LSNs from before the last commit, as if it had begun earlier.
func (r *rig) transaction(changes ...change) (records []*kgo.Record) {
	r.xid++
	commit := r.lsn + int64(len(changes)) + 10
	if r.lastCommit > 0 && r.xid%3 == 0 {
		r.lsn -= int64(len(changes)) + 5
	}
	marker := func(status string, counts []map[string]any) {
		if !r.noMarkers {
			records = append(records, &kgo.Record{Topic: r.prefix + ".transaction", Value: wrap(`"type":"struct","fields":[]`, map[string]any{
				"status": status, "id": fmt.Sprintf("%d:%d", r.xid, r.lsn), "ts_ms": micros(r.xid) / 1000, "data_collections": counts,
			})})
		}
	}
	marker("BEGIN", nil)
	counts := map[string]int{}
	for i, c := range changes {
		if i == 0 || !changes[i-1].movesKey {
			r.lsn++
		}
		counts[c.table.name]++
		var block map[string]any
		if !r.noMarkers {
			block = map[string]any{"id": fmt.Sprintf("%d:%d", r.xid, r.lsn), "total_order": i + 1, "data_collection_order": counts[c.table.name]}
		}
		event := r.event(c, "false", block)
		if records = append(records, event); c.op == "d" {
			records = append(records, &kgo.Record{Topic: event.Topic, Key: event.Key})
		}
	}
	var listed []map[string]any
	for name, count := range counts {
		listed = append(listed, map[string]any{"data_collection": name, "event_count": count})
	}
	r.lsn, r.lastCommit = commit, commit
	marker("END", listed)
	return records
}

func (r *rig) lastID() string { return fmt.Sprintf("%d:%d", r.xid, r.lastCommit) }

// partitionOf makes the topic if it is new. A message with no key goes to any partition.
func (r *rig) partitionOf(record *kgo.Record) int32 {
	if r.topics[record.Topic] == 0 {
		if r.topics[record.Topic] = r.partitions; strings.HasSuffix(record.Topic, ".transaction") {
			r.topics[record.Topic] = 1
		}
		sandboxtest.NewNamedTopic(r.t, record.Topic, r.topics[record.Topic])
	}
	if record.Key == nil {
		r.keyless++
		return r.keyless / 3 % r.topics[record.Topic]
	}
	return int32(crc32.ChecksumIEEE(record.Key) % uint32(r.topics[record.Topic]))
}

func (r *rig) send(batches ...[]*kgo.Record) {
	r.t.Helper()
	var copies []*kgo.Record
	for _, record := range slices.Concat(batches...) {
		copies = append(copies, r.place(record))
	}
	r.produce(copies)
}

func (r *rig) place(record *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: record.Topic, Partition: r.partitionOf(record), Key: record.Key, Value: record.Value, Headers: record.Headers}
}

func (r *rig) produce(copies []*kgo.Record) {
	r.t.Helper()
	must(r.t, r.client.ProduceSync(r.t.Context(), copies...).FirstErr())
}

func (r *rig) commit(changes ...change) {
	r.t.Helper()
	r.send(r.transaction(changes...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
