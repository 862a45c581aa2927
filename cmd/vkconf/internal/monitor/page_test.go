package monitor_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

var tags = regexp.MustCompile(`<[^>]*>`)

// read waits until the text of a section of the page holds all the parts, and returns it.
func (in *instance) read(t *testing.T, query, section string, parts ...string) string {
	t.Helper()
	return awaitText(t, func() string {
		page := in.ask(http.MethodGet, "", query)
		if !strings.HasPrefix(page, "200") {
			t.Fatal(page)
		}
		_, text, _ := strings.Cut(page, `<section id="`+section+`"`)
		text, _, _ = strings.Cut(text, "</section>")
		return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString("<"+text, " "))), " ")
	}, parts...)
}

// addPaused adds microbatches that do nothing, with names that sort early.
func (r *rig) addPaused(count int) {
	r.t.Helper()
	r.pipeline("a0", "unused", 1)
	r.Exec(fmt.Sprintf(`UPDATE stream_microbatches SET enabled = false WHERE microbatch = 'a0';
		SELECT create_pipeline('a' || n, hosts, source, 'unused', where_clause => 'id = ' || n, enabled => false)
		FROM generate_series(1, %d) AS n, stream_clusters, (SELECT source FROM stream_sources ORDER BY id DESC LIMIT 1) AS newest`, count-1))
}

func (r *rig) addExport(name, outbox string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf(`CREATE TABLE %[2]s (id serial PRIMARY KEY, topic text, value text);
		INSERT INTO stream_exports (export, cluster, table_schema, table_name) SELECT '%[1]s', min(id), 'public', '%[2]s' FROM stream_clusters`, name, outbox))
}

// sendOld sends messages that have waited for three hours.
func sendOld(topic *sandboxtest.Topic, partition int32, count int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Partition: partition, Value: []byte(`{"id":1}`), Timestamp: time.Now().Add(-3 * time.Hour)}
	}
	topic.SendRecords(records...)
}

func TestThePageLeadsFromTroubleToItsFix(t *testing.T) {
	r := newRig(t)
	r.addPaused(26)
	fees := r.pipeline("z fees", "broker_fees", 3)
	sendOld(fees, 1, 1700)
	r.Exec("UPDATE stream_microbatches SET write_mode = 'upsert' WHERE microbatch = 'z fees'")
	r.addExport("z-out", "outbox")
	r.Exec("ALTER TABLE outbox DROP value; INSERT INTO outbox (topic) VALUES ('t')")

	var lines []string
	for i := range 60 {
		lines = append(lines, fmt.Sprint("line ", i))
	}
	r.pipeline("z lines", "lines", 1).Send(0, append(lines, `{"id":"x"}`, `{"id":0}`, `{"id":1e20}`)...)
	r.pipeline("orders", "orders", 1).Send(0, append(slices.Repeat([]string{`{"id":0}`}, 300), `{"id":1}`)...)
	r.pipeline("zz-many", "many", 1).Send(0, slices.Repeat([]string{"{"}, 600)...)
	r.Exec("SELECT _log_event('WARN', id, 'slow', NULL, 'throttled') FROM stream_microbatches WHERE microbatch = 'orders'")
	r.Exec("SELECT _log_event('INFO', id, 'noise', NULL, 'recovered') FROM stream_microbatches, generate_series(1, 500) WHERE microbatch = 'a0'")
	in := r.launch(false)

	t.Run("trouble comes first, with its real cause", func(t *testing.T) {
		health := in.read(t, "", "health", "4 failing, 1 with a warning 26 paused",
			"halted z fees the table has no primary key", "Add a primary key", "lag 1,700 (1,700 in partition 1) · oldest waiting 3 h",
			"halted export z-out an export's table is missing", "failing z lines", "63 rejected in a row · most often: the record is not a valid JSON object")
		expectNone(t, health, "Kafka cannot be reached")
		expectNone(t, in.read(t, "", "microbatches", "Last commit z fees halted", "z lines failing", "These are the first 25", "Show all 30"), "a9")
		in.read(t, "?all", "microbatches", "a9 paused")
	})
	t.Run("each partition has its lag and age", func(t *testing.T) {
		in.read(t, "?microbatch=z+fees", "partitions", "End offset "+fees.Name+"| 1 1,700 3 h", fees.Name+"| 0 0 0 s", fees.Name+"| 2 0 0 s")
	})
	t.Run("rejects are grouped by code, and a cut list says so", func(t *testing.T) {
		in.read(t, "", "rejects", "z lines 63 open 60 the record is not a valid JSON object invalid_json Fix the producer", "|0, offset 59,",
			"vkconf rejects --replay --microbatch 'z lines'", "orders 300 open 300 a check constraint is violated: positive",
			"zz-many 600 open", "Show all 4 causes", "the causes of the newest 500")
		expectNone(t, in.read(t, "?microbatch=z+lines", "rejects", "invalid_json", "invalid_value", "check_violation", "out_of_range"), "orders", "Show all")
	})
	t.Run("a microbatch is found in any case, with its own events", func(t *testing.T) {
		expectNone(t, in.read(t, "?microbatch=ORDERS", "events", "a broker's quota slows the load"), "recovered")
		in.read(t, "?microbatch=nobody", "health", "No microbatch has that name")
	})
	t.Run("replayed rejects are no longer open", func(t *testing.T) {
		r.For(t).Exec("ALTER TABLE orders DROP CONSTRAINT positive")
		_, err := (&rejects.Rejects{DB: r.pool(2), Schema: schema.Default, Microbatch: "orders"}).Replay(t.Context(), false)
		must(t, err)
		in.read(t, "?microbatch=orders", "rejects", "None.")
		in.read(t, "?microbatch=orders", "totals", "Open rejects 0")
		in.read(t, "?microbatch=orders", "health", "Healthy")
	})
	t.Run("a problem that many share is told once", func(t *testing.T) {
		r.For(t).Exec("DROP TABLE unused; UPDATE stream_config.stream_microbatches SET enabled = true WHERE microbatch ~ '^a[1-5]$'")
		in.read(t, "", "health", "9 failing", "halted a1 , a2 , a3 and 2 more a table or schema does not exist")
		in.read(t, "", "microbatches", "a5 a table or schema does not exist")
	})
}
