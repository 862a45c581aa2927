package sql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

const toTopic = " USING PARAMETERS topic='TOPIC') "

func newExportFixture(t *testing.T, partitions int32) (*fixture, *sandboxtest.Topic) {
	t.Parallel()
	f, topic := newFixture(t, "CREATE TABLE t (id int); INSERT INTO t VALUES (10), (9)"), sandboxtest.NewTopic(t, partitions, "max.message.bytes=200000")
	f.names = strings.NewReplacer("TOPIC", topic.Name)
	return f, topic
}

func expectExported(t *testing.T, topic *sandboxtest.Topic, want ...string) {
	t.Helper()
	show := func(b []byte) string {
		if b == nil {
			return "NULL"
		}
		return string(b)
	}
	var got []string
	for _, r := range topic.Records() {
		got = append(got, fmt.Sprintf("%d|%s|%s", r.Partition, show(r.Key), show(r.Value)))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic has %q, want %q", got, want)
	}
}

func TestExportSeesTheOpenTransaction(t *testing.T) {
	f, topic := newExportFixture(t, 2)
	f.prints(`BEGIN; INSERT INTO t VALUES (11);
		SELECT KafkaExport(id % 2, id::text, to_json(ARRAY[id, 1])` + toTopic + `OVER (PARTITION BEST ORDER BY id) FROM t -- all
		; ROLLBACK;
		SELECT public.kafkaexport(0, NULL, '\x00ff'::bytea` + toTopic + `;
		WITH t AS (SELECT '' AS k) SELECT KafkaExport(0, k, NULL` + toTopic + `OVER () FROM t;
		SELECT KafkaExport(0, ARRAY[1, 2], id` + toTopic + `OVER () FROM t ORDER BY id LIMIT 1`)
	expectExported(t, topic, "0|10|[10,1]", "0|NULL|\x00\xff", "0||NULL", "0|{1,2}|9", "1|9|[9,1]", "1|11|[11,1]")
}

func TestExportGivesARowForEachFailure(t *testing.T) {
	f, topic := newExportFixture(t, 1)
	f.prints(`CREATE TABLE failed AS SELECT KafkaExport(p, k, v`+toTopic+`OVER ()
		FROM (VALUES (NULL, 'a', '1'), (NULL, 'a', repeat('''', 300000)), (5, NULL, '\'), (0, 'a', '2')) AS s (p, k, v);
		SELECT partition, key IS NULL, left(message, 2), length(message), left(failure_reason, 16) = 'the message has ' FROM failed;
		SELECT count(*) FROM (SELECT KafkaExport(id, id, id`+toTopic+`OVER () FROM t) AS failures`,
		"|f|''|300000|t", `5|t|\|1|f`, "2")
	expectExported(t, topic, "0|a|1", "0|a|2")
}

func TestABareExportFailsAfterPrintingItsFailures(t *testing.T) {
	f, topic := newExportFixture(t, 1)
	f.fails("WITH gone AS (DELETE FROM t RETURNING id) SELECT KafkaExport(id - 9, id, id"+toTopic+"OVER () FROM gone; DROP TABLE t", "brokers refused 1 of 2 messages")
	if got := f.stdout.String(); !strings.HasPrefix(got, "1|10|10|") {
		t.Errorf("got %s", got)
	}
	f.Expect("SELECT count(*) FROM t", "2")
	expectExported(t, topic, "0|9|9")
}

func TestExportStreams(t *testing.T) {
	f, topic := newExportFixture(t, 1)
	err := f.run(`SELECT KafkaExport(NULL, NULL, n + 0 / (60000 - n) USING PARAMETERS topic='TOPIC', kafka_conf='compression.type=lz4')
		FROM generate_series(0, 60000) AS n`)
	records := topic.Records()
	failedWith(t, err, fmt.Sprintf("division by zero\nKafka had acknowledged %d messages", len(records)))
	for i, r := range records {
		if string(r.Value) != strconv.Itoa(i) || r.Attrs.CompressionType() != 3 {
			t.Fatalf("message %d is %s, in compression %d", i, r.Value, r.Attrs.CompressionType())
		}
	}
}

func TestExportMistakesSendNothing(t *testing.T) {
	f, topic := newExportFixture(t, 1)
	const call = "KafkaExport(0, id, id" + toTopic + "OVER () "
	for script, want := range map[string]string{
		"SELECT KafkaExport(0, id" + toTopic + "FROM t":                          "takes three arguments",
		"SELECT KafkaExport(0, id, id, id" + toTopic + "FROM t":                  "takes three arguments",
		"SELECT KafkaExport(0, id, id) FROM t":                                   "topic must be given",
		"SELECT KafkaExport(0, 1, 1 USING PARAMETERS topic='TOPIC-x')":           "no such topic",
		"SELECT KafkaExport(0,\n nope, id" + toTopic + "FROM t":                  `line 2, column 2: ERROR:  column "nope" does not exist`,
		"SELECT id, " + call + "FROM t":                                          "whole select list",
		"SELECT " + call + ", id FROM t":                                         "whole select list",
		"SELECT " + call + "FROM t UNION SELECT 1, 2, 3":                         "in a subquery",
		"EXPLAIN SELECT " + call + "FROM t":                                      "cannot be explained",
		"CREATE VIEW v AS SELECT " + call + "FROM t":                             "cannot call it",
		"WITH t AS (SELECT 1 AS id) SELECT * FROM (SELECT " + call + "FROM t) s": "right before its SELECT",
	} {
		f.fails(script, want)
	}
	expectExported(t, topic)
}
