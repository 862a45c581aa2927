package mirror_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/scheduler"
)

type object = map[string]any

// The schemas have the shape that Confluent's AvroConverter gives Debezium's.
const (
	avroKey    = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`
	avroMarker = `{"type":"record","name":"TransactionMetadataValue","fields":[{"name":"status","type":"string"},{"name":"id","type":"string"},
		{"name":"data_collections","type":["null",{"type":"array","items":{"type":"record","name":"collection","fields":[
			{"name":"data_collection","type":"string"},{"name":"event_count","type":"long"}]}}]},{"name":"ts_ms","type":"long"}]}`
	avroEvent = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},{"name":"name","type":["null","string"]}%s]}]},
		{"name":"after","type":["null","Value"]},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"connector","type":"string"},{"name":"name","type":"string"},
			{"name":"schema","type":"string"},{"name":"table","type":"string"},{"name":"snapshot","type":["string","null"]},{"name":"sequence","type":["null","string"]},
			{"name":"lsn","type":["null","long"]},{"name":"txId","type":["null","long"]},{"name":"ts_us","type":["null","long"]}]}},
		{"name":"transaction","type":["null",{"type":"record","name":"block","fields":[{"name":"data_collection_order","type":"long"}]}]},
		{"name":"op","type":"string"}]}`
)

func TestAvro(t *testing.T) {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	r := newRig(t, `"parser": "KafkaAvroParser", "parser_parameters": "schema_registry_url=''`+registry.URL()+`''"`)
	encode := func(subject, schema string, value object) []byte {
		id, _, err := registry.RegisterSchema(subject, sr.Schema{Schema: schema})
		must(t, err)
		parsed, err := avro.ParseWithCache(schema, "", new(avro.SchemaCache))
		must(t, err)
		datum, err := avro.Config{}.Freeze().Marshal(parsed, value) // a shared one knows a record only by its name
		must(t, err)
		return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), datum...)
	}
	commit := func(xid int64, moreFields, op, image string, row object) {
		topic, event := r.prefix+".public.parents", object{"op": op, "before": nil, "after": nil, "transaction": object{"block": object{"data_collection_order": int64(1)}}}
		event[image] = object{"Value": row}
		event["source"] = object{
			"connector": "postgresql", "name": r.prefix, "schema": "public", "table": "parents", "snapshot": "false",
			"sequence": fmt.Sprintf(`["%d0","%[1]d5"]`, xid-1), "lsn": 10*xid - 5, "txId": xid, "ts_us": micros(xid),
		}
		counts := object{"array": []any{object{"data_collection": "public.parents", "event_count": int64(1)}}}
		r.send([]*kgo.Record{
			{Topic: topic, Key: encode(topic+"-key", avroKey, object{"id": row["id"]}), Value: encode(topic+"-value", fmt.Sprintf(avroEvent, moreFields), event)},
			{Topic: r.prefix + ".transaction", Value: encode("markers", avroMarker, object{
				"status": "END", "id": fmt.Sprintf("%d:%[1]d0", xid), "data_collections": counts, "ts_ms": micros(xid) / 1000,
			})},
		})
	}
	const flag = `,{"name":"flag","type":{"type":"int","connect.default":7},"default":7}`
	commit(1, "", "c", "after", object{"id": 1, "name": "a"})
	commit(2, "", "c", "after", object{"id": 2, "name": "b"})
	commit(3, flag, "c", "after", object{"id": 3, "name": nil, "flag": 0})
	commit(4, flag, "d", "before", object{"id": 2, "name": nil, "flag": 0})
	r.load()
	r.Expect(listColumns, "id integer, name text, flag integer")
	r.Expect("SELECT * FROM parents ORDER BY 1", "1|a|7", "3|NULL|0")
	r.Expect("SELECT transactional, last_transaction FROM stream_mirror_status", "t|4:40")
}

func TestOneInstanceHasAllOfAMirror(t *testing.T) {
	r := newRig(t, "")
	r.partitions = 2
	r.Exec("UPDATE stream_scheduler SET scale_out = true")
	r.commit(parents.insert(0, "a"), children.insert(0, 0))
	stops := []func() error{r.launch(scheduler.Config{}), r.launch(scheduler.Config{})}
	for id := 1; id <= 6; id++ {
		r.commit(parents.insert(id, "a"), children.insert(id, id))
		r.Await("SELECT last_transaction FROM stream_mirror_status", r.lastID())
		if id%3 == 0 {
			must(t, stops[id/3-1]())
		}
	}
	r.Expect("SELECT count(*) FROM parents JOIN children USING (id)", "7")
	r.Expect("SELECT count(*) FROM stream_events WHERE log_level <> 'INFO'", "0")
}
