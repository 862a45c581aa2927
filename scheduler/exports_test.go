package scheduler_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// outbox makes a table and an export of that name, whose rows go to a new topic by default.
func (r *rig) outbox(name string) *sandboxtest.Topic {
	r.t.Helper()
	topic := sandboxtest.NewTopic(r.t, 1)
	r.Exec(fmt.Sprintf(`CREATE TABLE %[1]s (id bigserial PRIMARY KEY, topic text DEFAULT '%[2]s', value text);
		INSERT INTO stream_clusters (cluster, hosts) VALUES ('%[1]s', '%[3]s');
		INSERT INTO stream_exports (export, cluster, table_schema, table_name) SELECT cluster, id, 'public', cluster FROM stream_clusters WHERE cluster = '%[1]s'`,
		name, topic.Name, strings.Join(sandboxtest.Brokers(r.t), ",")))
	return topic
}

func TestInstancesTakeTurnsAtAnExport(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET scale_out = true")
	topic := r.outbox("box")
	r.launch(scheduler.Config{Pool: r.pool(3)})
	r.launch(scheduler.Config{Pool: r.pool(3)})
	r.Await("SELECT count(*) FROM stream_scheduler_history", "2")
	const total = 25_000
	for from := 0; from < total; from += 500 {
		r.Exec(fmt.Sprintf("INSERT INTO box (value) SELECT generate_series(%d, %d)", from, from+499))
	}
	r.Await("SELECT state, rows_sent FROM stream_export_status", fmt.Sprint("running|", total))
	records := topic.Records()
	for i, record := range records {
		if string(record.Value) != strconv.Itoa(i) || len(records) != total {
			t.Fatalf("message %d of %d is %s", i, len(records), record.Value)
		}
	}
}

func TestAnExportFollowsItsConfigAndSaysWhatIsWrong(t *testing.T) {
	r := newRig(t)
	const status = "SELECT state, rows_sent, left(last_error, 24) FROM stream_export_status"
	r.launch(scheduler.Config{})
	r.Await("SELECT count(*) FROM stream_scheduler_history", "1")
	r.outbox("box")
	r.Await(status, "running|0|NULL")

	r.Exec("ALTER TABLE box RENAME value TO body; INSERT INTO box (body) VALUES ('1')")
	r.Await(status, "halted|0|table public.box has no ")
	r.Exec("ALTER TABLE box RENAME body TO value")
	r.Await(status, "running|1|NULL")

	r.Exec("INSERT INTO box (topic) VALUES ('never-made')")
	r.Await(status, "holding|1|row 2: there is no topic")
	r.Await("SELECT count(*) FROM stream_events WHERE message LIKE 'export box: a row cannot%'", "1")
	r.Exec("UPDATE box SET topic = DEFAULT")
	r.Await(status, "running|2|NULL")
}
