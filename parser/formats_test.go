package parser_test

import (
	"context"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

// schemas is a registry whose ids count from 1.
type schemas []record.Schema

func (s schemas) Pinned(context.Context) (*record.Schema, error) { return nil, nil }

func (s schemas) Versions(context.Context, string) ([]*record.Schema, error) { return nil, nil }

func (s schemas) ByID(_ context.Context, id record.SchemaID, _ string) (*record.Schema, error) {
	if id.Number < 1 || int(id.Number) > len(s) {
		return nil, fault.UnusableSchema.New("no such schema")
	}
	schema := s[id.Number-1]
	schema.ID = id
	return &schema, nil
}

var threeFormats = schemas{
	{Type: "AVRO", Text: `{"type":"record","name":"r","fields":[{"name":"a","type":"long"}]}`},
	{Type: "PROTOBUF", Text: `syntax = "proto3"; message M { int64 a = 1; }`},
	{Type: "JSON", Text: `{}`},
}

const (
	avroID     = "\x00\x00\x00\x00\x01"
	protobufID = "\x00\x00\x00\x00\x02"
	jsonID     = "\x00\x00\x00\x00\x03"
	unknownID  = "\x00\x00\x00\x00\x09"
)

func TestDetect(t *testing.T) {
	type found struct {
		parser, filter string
		bySchemaID     bool
	}
	for message, want := range map[string]found{
		"\ufeff [ {\"a\":1}]":  {parser: "KafkaJSONParser"},
		jsonID + `{"a":1}`:     {parser: "KafkaJSONParser"},
		"Obj\x01\x04":          {parser: "KafkaAvroParser"},
		avroID + "{\"\x02\x04": {bySchemaID: true},
		"\x1f\x8b\x08":         {filter: "FILTER GZip()"},
		"\xff\xfea\x00":        {filter: "FILTER Iconverter(from_encoding='UTF-16')"},
		"{1,2}":                {},
		"a,b":                  {},
		"\x00\x00":             {},
	} {
		c := parser.Detect([]byte(message))
		if got := (found{c.Parser, c.Filter, c.BySchemaID}); got != want {
			t.Errorf("%q: got %+v, want %+v", message, got, want)
		}
	}
}

func TestRegistryDecoder(t *testing.T) {
	d := parser.NewRegistryDecoder(threeFormats)
	for _, c := range []struct {
		data, want string
		code       fault.Code
	}{
		{avroID + "\x0e", `{"a":7}`, ""},
		{protobufID + "\x00\x08\x07", `{"a":7}`, ""},
		{jsonID + `[ 7 ]`, `[7]`, ""},
		{"plain", "", ""},
		{avroID + "\x80", "", fault.InvalidAvro},
		{jsonID + `{`, "", fault.InvalidJSON},
		{unknownID, "", fault.UnusableSchema},
	} {
		got, err := d.JSON(t.Context(), parser.OfValue, []byte(c.data), record.Metadata{})
		if string(got) != c.want || (got == nil) != (c.want == "") || fault.CodeOf(err) != c.code {
			t.Errorf("%q: got %q, %v; want %q, %q", c.data, got, err, c.want, c.code)
		}
	}
}

// TestRejectCodes pins which code each cause has. That every reject in every
// format's tests has a specific one is checked by formattest, as it decodes them.
func TestRejectCodes(t *testing.T) {
	registry := ps{"schema_registry_url": "open"}
	open := func(map[string]string) (record.Registry, error) { return threeFormats, nil }
	for _, c := range []struct {
		parser  string
		params  ps
		message string
		want    fault.Code
	}{
		{"DELIMITED", nil, "1|2|3", fault.WrongFieldCount},
		{"FCSVPARSER", nil, `"1`, fault.InvalidDelimited},
		{"FCSVPARSER", ps{"header": "true"}, "x\n1", fault.InvalidHeader},
		{"FIXEDWIDTH", ps{"colsizes": "2"}, "1", fault.WrongFieldCount},
		{"FREGEXPARSER", ps{"pattern": `(?<a>\d)`}, "x", fault.NoMatch},
		{"KafkaJSONParser", nil, `{"a":`, fault.InvalidJSON},
		{"KafkaJSONParser", nil, `{"b":1}`, fault.NoMatch},
		{"KafkaJSONParser", nil, `{"a":1,"a":2}`, fault.DuplicateField},
		{"KafkaJSONParser", nil, `{"a":"\ud800"}`, fault.InvalidText},
		{"KafkaJSONParser", ps{"reject_on_empty_key": "true"}, `{"a":null}`, fault.MissingValue},
		{"KafkaJSONParser", ps{"envelope": "connect"}, `{"a":1}`, fault.InvalidEnvelope},
		{"KafkaJSONParser", ps{"envelope": "debezium"}, `{"op":"x","after":{}}`, fault.InvalidEnvelope},
		{"KafkaAvroParser", registry, avroID + "\x80", fault.InvalidAvro},
		{"KafkaAvroParser", registry, protobufID + "\x00", fault.UnusableSchema},
		{"KafkaProtobufParser", registry, protobufID + "\x00\x08", fault.InvalidProtobuf},
		{"KafkaProtobufParser", registry, avroID + "\x00", fault.UnusableSchema},
	} {
		got := formattest.Bind(t, c.parser, open, c.params, formattest.Fields("a")).Decode(t, []byte(c.message))
		if len(got) != 1 || got[0].Code != c.want {
			t.Errorf("%s of %q: got %+v, want %s", c.parser, c.message, got, c.want)
		}
	}
}

// A reason that rejects a record must stop the load when a parameter causes it.
func TestBadParametersAreNotRecordErrors(t *testing.T) {
	for name, params := range map[string]ps{"FCSVPARSER": {"header_names": "x,y"}, "FREGEXPARSER": {"pattern": "(?<x>.)"}} {
		p, err := parser.New(params.Call(name), nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := p.Bind(formattest.Fields("a")); err == nil || fault.Of(err) != fault.Config {
			t.Errorf("%s: got %v, with the code %q", name, err, fault.CodeOf(err))
		}
	}
}
