package parser_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

// endless is a registry that has a schema for every id.
type endless struct{ kind, text string }

func (r endless) ByID(_ context.Context, id record.SchemaID, _ string) (*record.Schema, error) {
	return &record.Schema{ID: id, Type: r.kind, Text: r.text}, nil
}

func (endless) Pinned(context.Context) (*record.Schema, error) { return nil, nil }

func (endless) Versions(context.Context, string) ([]*record.Schema, error) { return nil, nil }

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestManySchemasTakeBoundedMemory(t *testing.T) {
	const width, enough = 100, 500 // so many schemas fill a cache
	fields := func(layout, separator string) string {
		list := make([]string, width)
		for i := range list {
			list[i] = fmt.Sprintf(layout, i+1)
		}
		return strings.Join(list, separator)
	}
	framed := func(data string) func(int) []byte {
		return func(id int) []byte { return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), data...) }
	}
	for _, tt := range []struct {
		parser   string
		params   ps
		registry endless
		message  func(id int) []byte
	}{
		{
			avroParser, ps{"schema_registry_url": "any"},
			endless{"AVRO", `{"type":"record","name":"r","fields":[` + fields(`{"name":"f%d","type":["null","int"]}`, ",") + `]}`},
			framed(strings.Repeat("\x00", width)),
		},
		{
			protobufParser, ps{"schema_registry_url": "any"},
			endless{"PROTOBUF", `syntax = "proto3"; message M {` + fields("int32 f%d = %[1]d;", "") + `}`}, framed("\x00"),
		},
	} {
		p, err := parser.New(tt.params.Call(tt.parser), func(map[string]string) (record.Registry, error) { return tt.registry, nil })
		if err != nil {
			t.Fatal(err)
		}
		decoder, err := p.Bind(formattest.Fields("f1"))
		if err != nil {
			t.Fatal(err)
		}
		b, before := formattest.Bound{Decoder: decoder, Row: record.Row{Values: make([]record.Value, 1)}}, liveHeap()
		load := func(from, to int) (kept int64) {
			for id := from; id < to; id++ {
				b.Load(t, tt.message(id))
			}
			return (liveHeap() - before) >> 20
		}
		if full, later := load(0, enough), load(enough, enough*3/2); later > full*5/4 || later > 48 {
			t.Errorf("%s keeps %d MiB for %d schemas, and %d MiB for half as many again", tt.parser, full, enough, later)
		}
		b.Load(t, tt.message(0)) // a schema that was forgotten is read again
	}
}
