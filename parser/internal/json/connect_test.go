package json_test

import (
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
)

const (
	cents     = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	day       = `"type":"int32","name":"org.apache.kafka.connect.data.Date"`
	clock     = `"type":"int32","name":"org.apache.kafka.connect.data.Time"`
	instant   = `"type":"int64","name":"org.apache.kafka.connect.data.Timestamp"`
	variable  = `"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`
	composite = `"type":"struct","fields":[{"field":"n","type":"int32"},{"field":"d",` + day + `},` +
		`{"field":"l","type":"array","items":{` + cents + `}},{"field":"v",` + variable + `}]`
)

var connect = ps{"envelope": "connect"}

// enveloped returns a message whose one field, p, has that type and value.
func enveloped(declared, value string) string {
	return `{"schema":{"type":"struct","fields":[{"field":"p","optional":true,` + declared + `}]},"payload":{"p":` + value + `}}`
}

func TestLogicalTypes(t *testing.T) {
	b := bound(t, connect, "p")
	for _, tt := range [][3]string{
		{cents, `"B88="`, "decimal:19.99"},
		{cents, `"\/2o="`, "decimal:-1.50"},
		{cents, `19.99`, "number:19.99"},
		{cents, `null`, "null"},
		{cents, `"19.99"`, "reject: not a valid org.apache.kafka.connect.data.Decimal"},
		{cents, `[1]`, "reject: not a valid"},
		{`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal"`, `"1234"`, "reject: no scale"},
		{variable, `{"scale":4,"value":"erc="}`, "decimal:3.1415"},
		{variable, `{"value":"erc="}`, "reject: no scale"},
		{variable, `{"scale":4}`, "reject: not a valid"},
		{day, `-1`, "date:1969-12-31"},
		{day, `4294967296`, "reject: not a valid"},
		{clock, `3600500`, "time:01:00:00.5"},
		{instant, `1700000000123`, "timestamp:2023-11-14T22:13:20.123Z"},
		{instant, `1.5`, "reject: not a valid"},
		{`"type":"bytes"`, `"AP8="`, "bytes:\x00\xff"},
		{`"type":"string"`, `"B88="`, "string:B88="},
		{composite, `{"d":1, "n":1,"l":["B88=",null],"x":[ ],"v":{"scale":0,"value":"AQ=="}}`,
			`nested:{"d":"1970-01-02","n":1,"l":[19.99,null],"x":[ ],"v":1}`},
		{`"type":"map","keys":{"type":"string"},"values":{` + day + `}`, `{"k":0}`, `nested:{"k":"1970-01-01"}`},
		{`"type":"map","keys":{` + day + `},"values":{` + cents + `}`, `[[0,"AQ=="]]`, `nested:[["1970-01-01",0.01]]`},
	} {
		b.Expect(t, enveloped(tt[0], tt[1]), tt[2])
	}
}

func TestEnvelope(t *testing.T) {
	run(t, []example{
		{"flattened and whole", ps{"envelope": "connect", "flatten_arrays": "true"}, "p.d p.l.0 __raw__",
			enveloped(composite, `{"d":1,"l":["B88="]}`),
			rows(`date:1970-01-02 decimal:19.99 nested:{"p":{"d":"1970-01-02","l":[19.99]}}`)},
		{"the payload first", connect, "p", `{"payload":{"p":1},"schema":{"type":"struct","fields":[{"field":"p",` + day + `}]}}`,
			rows("date:1970-01-02")},
		{"a null schema", connect, "p", `{"schema":null,"payload":{"p":1}}`, rows("number:1")},
		{"a null payload", connect, "p", `{"schema":null,"payload":null}{"schema":{},"payload":{"p":1}}`, rows("delete -", "number:1")},
		{"no envelope", connect, "p", `{"p":1}{"schema":null,"payload":null,"p":1}`, rows("reject: drop envelope", "reject: drop envelope")},
		{"another kind of schema", connect, "p", `{"schema":"v1","payload":{"p":1}}`, rows("reject: not one of Kafka Connect's")},
		{"a bare payload", connect, "p", `{"schema":{"type":"string"},"payload":"x"}`, rows("reject: not a JSON object")},
	})
}

func TestEnvelopeNeedsNoAllocation(t *testing.T) {
	formattest.Bind(t, "KafkaJSONParser", nil, connect, formattest.Fields("p p.d __raw__")).ExpectNoAllocation(t,
		[]byte(enveloped(cents, `"B88="`)), []byte(enveloped(instant, `1700000000123`)),
		[]byte(enveloped(composite, `{"d":1,"l":["B88="],"v":{"scale":4,"value":"erc="}}`)))
}
