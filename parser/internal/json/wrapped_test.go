package json_test

import (
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

func TestExtendedJSON(t *testing.T) {
	b := bound(t, ps{"unwrap": "mongodb"}, "v")
	for wrapped, want := range map[string]string{
		`{"$oid": "65e1"}`:                                                 "string:65e1",
		`{"$numberLong":"9007199254740993"}`:                               "number:9007199254740993",
		`{"$numberDecimal":"1.50E+3"}`:                                     "number:1.50E+3",
		`{"$numberDouble":"-Infinity"}`:                                    "string:-Infinity",
		`{"$date":1}`:                                                      "string:1970-01-01T00:00:00.001Z",
		`{"$date":{"$numberLong":"-1000"}}`:                                "string:1969-12-31T23:59:59Z",
		`{"$date":"2024-03-01T10:00:00.500+01:00"}`:                        "string:2024-03-01T09:00:00.5Z",
		`{"$type":"00","$binary":"AP8="}`:                                  `string:\x00ff`,
		`{"$binary":{"base64":"AAECAwQFBgcICQoLDA0ODw==","subType":"04"}}`: "string:00010203-0405-0607-0809-0a0b0c0d0e0f",
		`{"$undefined":true}`:                                              "null",
		`[{"a": {"$numberInt": "1"}}, {}, []]`:                             `nested:[{"a":1},{},[]]`,
		`{"$timestamp":{"t":1,"i":2}}`:                                     `nested:{"$timestamp":{"t":1,"i":2}}`,
		`{"$oid":"65e1","other":1}`:                                        `nested:{"$oid":"65e1","other":1}`,
		`{"$date":true}`:                                                   `nested:{"$date":true}`,
	} {
		b.Expect(t, `{"v":`+wrapped+`}`, want)
		b.ExpectNoAllocation(t, []byte(`{"v":`+wrapped+`}`))
	}
}

func TestAvroUnions(t *testing.T) {
	b := bound(t, ps{"unwrap": "avro"}, "v v.a string")
	for message, want := range map[string]string{
		`{"v":{"string":"a"}}`:                    "string:a - -",
		`{"v":{"long":-1}}`:                       "number:-1 - -",
		`{"v":{"bytes":"\u0000ÿ"}}`:               `string:\x00ff - -`,
		`{"v":{"com.acme.Status":"OK"}}`:          "string:OK - -",
		`{"v":{"com.acme.R":{"a":{"int":1}}}}`:    `nested:{"a":1} number:1 -`,
		`{"v":{"map":{"string":"a"}}}`:            `nested:{"string":"a"} - -`,
		`{"v":{"array":[{"boolean":true},null]}}`: "nested:[true,null] - -",
		`{"v":{"example.com":"a"}}`:               `nested:{"example.com":"a"} - -`,
		`{"string":"a"}`:                          "- - string:a",
	} {
		b.Expect(t, message, want)
	}
	bound(t, ps{"unwrap": "avro", "envelope": "debezium"}, "id").Expect(t, change("c", "null", `{"db.t.Value":{"id":{"int":1}}}`), "number:1")
}

func TestAWrappedValueIsNotStoredWhole(t *testing.T) {
	fields := []record.Field{{Name: "text", Holds: record.Scalar}, {Name: "texts", Holds: record.Scalars}, {Name: "json"}}
	b := formattest.Bind(t, "KafkaJSONParser", nil, nil, fields)
	for message, want := range map[string]string{
		`{"text":{"$oid":"a"}}`:                  "reject: unwrap='mongodb'",
		`{"text":{"$date":{"$numberLong":"1"}}}`: "reject: unwrap='mongodb'",
		`{"texts":[ {"$oid":"a"}]}`:              "reject: unwrap='mongodb'",
		`{"text":{"string":"a"}}`:                "reject: unwrap='avro'",
		`{"texts":{"array":["a"]}}`:              "reject: unwrap='avro'",
		`{"text":{"string":"a","b":1}}`:          `nested:{"string":"a","b":1} - -`,
		`{"text":{"long":"east"},"texts":[]}`:    `nested:{"long":"east"} nested:[] -`,
		`{"json":{"$oid":"a"}}`:                  `- - nested:{"$oid":"a"}`,
	} {
		b.Expect(t, message, want)
	}
	formattest.Bind(t, "KafkaJSONParser", nil, ps{"unwrap": "none"}, fields).Expect(t, `{"text":{"string":"a"}}`, `nested:{"string":"a"} - -`)
}
