package envelope

import (
	"bytes"
	"encoding/base64"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
)

var (
	cloudEventSigns = []sign{{keys: []string{"specversion"}}}
	cloudEventKeys  = []string{"data", "data_base64", "specversion", "datacontenttype", "dataschema", "iodebeziumop"}
)

// cloudEvents is the structured mode of CloudEvents. A row is the event's data, and its attributes as ce_id and so on.
var cloudEvents = Envelope{
	Name: "cloudevents", Title: "the envelope of CloudEvents", signs: cloudEventSigns, ownKeys: cloudEventKeys,
	matches: func(d *document) bool { return isCloudEvent(d) && !holdsDebezium(d) }, translate: translateCloudEvent, mismatchHint: binaryMode,
}

// debeziumCloudEvents is what Debezium's CloudEventsConverter writes: the images are the data, and op is an attribute.
var debeziumCloudEvents = Envelope{
	Name: "debezium-cloudevents", Title: "Debezium's envelope inside CloudEvents", Changes: true, signs: cloudEventSigns, ownKeys: cloudEventKeys,
	matches: func(d *document) bool { return isCloudEvent(d) && holdsDebezium(d) }, translate: translateDebeziumCloudEvent, inner: &debezium,
}

const binaryMode = `; if its attributes are in ce_* headers, as in binary mode, the value is the event's data and needs no envelope`

func isCloudEvent(d *document) bool {
	return d.get("specversion").isString() && d.get("id") != nil && d.get("source") != nil && d.get("type").isString()
}

// holdsDebezium is false of an outbox's events, which the converter writes too, under types of their own.
func holdsDebezium(d *document) bool {
	kind := d.get("type").word()
	if bytes.HasPrefix(kind, []byte("io.debezium.")) && bytes.EqualFold(kind[bytes.LastIndexByte(kind, '.')+1:], []byte("DataChangeEvent")) {
		return true
	}
	if d.get("iodebeziumop") == nil {
		return false
	}
	_, images := d.unwrapConnect(d.get("data"))
	return images.get("before") != nil || images.get("after") != nil
}

// unwrapConnect returns the members of an object, from within Connect's wrapper if it has one.
func (d *document) unwrapConnect(object value) (schema value, payload members) {
	outer := d.split(object)
	if len(outer) == 2 && outer.get("schema") != nil && outer.get("payload") != nil {
		return outer.get("schema"), d.split(outer.get("payload"))
	}
	return nil, outer
}

// data returns a CloudEvent's data, which must be JSON, or nil if it has none.
func (d *document) data() (value, error) {
	data, coded := d.get("data"), d.get("data_base64")
	switch {
	case coded.given():
		text := d.unquote(coded)
		start := len(d.scratch)
		var err error
		if d.scratch, err = base64.StdEncoding.AppendDecode(d.scratch, text); err != nil {
			return nil, fault.InvalidEnvelope.Errorf("the CloudEvent's data_base64 is not base64: %.40q", text)
		}
		data = d.since(start)
	case !data.given():
		return nil, nil
	case data.isString():
		data = d.unquote(data)
	case data.isObject() || data.isArray():
		return data, nil
	}
	data = bytes.TrimSpace(data)
	if !data.isObject() && !data.isArray() || !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return nil, fault.InvalidEnvelope.Errorf("the CloudEvent's data is not a JSON object, and its datacontenttype is %.40q; "+
			"envelope='none' loads it into a column named data or data_base64", d.get("datacontenttype").word())
	}
	return data, nil
}

func translateCloudEvent(d *document) error {
	data, err := d.data()
	if err != nil {
		return err
	}
	d.committed = d.get("time")
	start := d.beginObject()
	for _, m := range d.members {
		switch string(m.key) {
		case "data", "data_base64", "specversion", "datacontenttype":
		default:
			d.addMember("ce_", m.key, m.value)
		}
	}
	c := change{row: data, extra: d.endObject(start)}
	switch {
	case data.isArray():
		return d.addEach(c, d.split(data), nil)
	case data == nil:
		c.row, c.extra = c.extra, nil
	}
	return d.add(c, "data")
}

// translateDebeziumCloudEvent puts Debezium's own event together again.
func translateDebeziumCloudEvent(d *document) error {
	data, err := d.data()
	if err != nil {
		return fault.InvalidEnvelope.New("the change event's data is not JSON; set the converter's data.serializer.type to json")
	}
	d.committed = d.get("time")
	schema, images := d.unwrapConnect(data)
	op := d.get("iodebeziumop")
	switch before, after := images.get("before"), images.get("after"); {
	case after.isString() || images.get("updateDescription") != nil:
		return fault.InvalidEnvelope.New("MongoDB's change events cannot be read from CloudEvents; use Connect's JsonConverter, and envelope='debezium-mongodb'")
	case op.given():
	case images.get("op").given():
		op = images.get("op")
	case after.given():
		op = value(`"u"`)
	case before.given():
		op = value(`"d"`)
	default:
		return fault.InvalidEnvelope.New("the change event has neither a row nor iodebeziumop; set the converter's extension.attributes.enable to true")
	}
	start := len(d.scratch)
	if schema != nil {
		d.write(`{"schema":`)
		d.scratch = append(d.scratch, schema...)
		d.write(`,"payload":`)
	}
	payload := d.beginObject()
	d.addMember("op", nil, op)
	d.addMember("source", nil, value("{}"))
	for _, m := range images {
		if string(m.key) == "before" || string(m.key) == "after" {
			d.addMember("", m.key, m.value)
		}
	}
	if d.endObject(payload); schema != nil {
		d.write("}")
	}
	return d.add(change{row: d.since(start)}, "data")
}
