package verify_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// connector plays Debezium's, for the tables t, which has the key id, and log, which has none.
type connector struct {
	*rig
	prefix       string
	log, markers *sandboxtest.Topic
	xid          int
	// fields are the columns of both, as Connect's schema has them.
	fields string
}

const idAndNote = `{"type":"int32","field":"id"},{"type":"string","optional":true,"field":"note"}`

func newConnector(t *testing.T, tables string) *connector {
	t.Parallel()
	c := &connector{rig: emptyRig(t, tables), prefix: sandboxtest.Name("shop"), fields: idAndNote}
	c.topic, c.log = sandboxtest.NewNamedTopic(t, c.prefix+".public.t", 1), sandboxtest.NewNamedTopic(t, c.prefix+".public.log", 1)
	c.markers = sandboxtest.NewNamedTopic(t, c.prefix+".transaction", 1)
	c.Exec(fmt.Sprintf("SELECT create_mirror('m', '%s', '%s')", strings.Join(sandboxtest.Brokers(t), ","), c.prefix))
	return c
}

// commit sends a transaction that makes one change to t and, if that is an insert, to log.
func (c *connector) commit(op string, id int, rest string) {
	c.xid++
	row, lsn := fmt.Sprintf(`{"id":%d%s}`, id, rest), 100*c.xid
	images := `"before":null,"after":` + row
	if op == "d" {
		images = `"after":null,"before":` + row
	}
	event := func(table string) []byte {
		return fmt.Appendf(nil, `{"schema":{"type":"struct","fields":[{"type":"struct","optional":true,"field":"before","fields":[%[1]s]},`+
			`{"type":"struct","optional":true,"field":"after","fields":[%[1]s]},{"type":"string","field":"op"}]},"payload":{"op":%q,%s,"transaction":{"data_collection_order":1},`+
			`"source":{"connector":"postgresql","name":%q,"schema":"public","table":%q,"sequence":"[\"%d\",\"%d\"]","lsn":%[7]d,"txId":%d,"ts_us":%[8]d000000}}}`,
			c.fields, op, images, c.prefix, table, lsn-100, lsn-10, c.xid)
	}
	c.topic.SendRecords(&kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: event("t")})
	counts := `{"data_collection":"public.t","event_count":1}`
	if op == "c" {
		c.log.SendRecords(&kgo.Record{Value: event("log")})
		counts += `,{"data_collection":"public.log","event_count":1}`
	}
	c.markers.Send(0, fmt.Sprintf(`{"status":"END","id":"%d:%d","ts_ms":%[1]d000,"data_collections":[%[3]s]}`, c.xid, lsn, counts))
}

func TestMirror(t *testing.T) {
	c := newConnector(t, `CREATE TABLE t (id serial PRIMARY KEY, note text);
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE data_exception; END';
		CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()`)
	for id := range 3 {
		c.commit("c", id, `,"note":"a"`)
	}
	c.commit("u", 1, `,"note":"b"`)
	c.commit("d", 2, "")
	c.load()
	c.commit("u", 0, `,"note":"not loaded yet"`)
	const pending = " not_loaded_yet(5) not_loaded_yet(5)"
	c.damage("0"+pending, [2]string{
		"UPDATE t SET note = 'a' WHERE id = 1; DELETE FROM t WHERE id = 0; DELETE FROM log WHERE id = 0; INSERT INTO log VALUES (1, 'a')",
		"1" + pending + " doubled(ctid=?) missing(a row with no key or offset) changed(id=1: note) missing(id=0)",
	})
	c.Expect("TABLE log ORDER BY id", "0|a", "1|a", "2|a")

	// Without the first events, each table's others still show its latest rows.
	c.load()
	c.expire(3)
	c.damage("3 retention(0-2) rows_untraceable()", [2]string{"UPDATE t SET note = NULL WHERE id = 1", "1 retention(0-2) rows_untraceable() changed(id=1: note)"})
}

func TestMirrorWhoseSourceIsAltered(t *testing.T) {
	c := newConnector(t, "")
	c.commit("c", 1, `,"note":"a"`)
	const added = `,{"type":"int32","optional":true,"default":7,"field":"n"}`
	c.fields += added
	c.commit("c", 2, `,"note":"b","n":1`)
	c.load()
	c.damage("0", [2]string{"UPDATE t SET n = NULL WHERE id = 1", "1 changed(id=1: n)"})

	c.fields = strings.Replace(idAndNote, "note", "remark", 1) + added
	c.commit("c", 3, `,"remark":"c","n":1`)
	c.load()
	c.Expect("SELECT id, remark, n FROM t ORDER BY id", "1|a|7", "2|b|1", "3|c|1")
	c.expect("0")
	c.leaves(`DELETE FROM log; SELECT alter_pipeline('m', '{"exclude_tables": "public.log"}')`, "0")
	c.leaves("UPDATE t SET remark = 'x' WHERE id = 1", "3 altered(id=1: remark)")
}
