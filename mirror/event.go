package mirror

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
)

// event is what a change event says of itself, apart from its row.
type event struct {
	schema.EventPosition
	// commitLSN is that of its transaction, once it is taken as part of one.
	commitLSN int64
	// micros is when the source committed it.
	micros int64
	// snapshot identifies the initial or blocking snapshot that it is a row of, or is 0.
	snapshot int64
	op       byte
	// counted is true if a marker counts it.
	counted bool
	// fromPostgres is false of another connector's, whose positions are not compared.
	fromPostgres bool
	endsSnapshot bool
	// followsNoCommit is true of a connector's first transaction, whose After is then its own LSN.
	followsNoCommit bool
	// loose is set once it is taken apart from any transaction.
	loose bool
	// movesKey is true of the deletion with which a change of key begins.
	movesKey bool
}

// marker is the END of a source transaction.
type marker struct {
	xid, lsn, micros int64
	counts           []tableCount
}

type tableCount struct {
	Table  string `json:"data_collection"`
	Events int64  `json:"event_count"`
}

func (m *marker) id() string { return fmt.Sprintf("%d:%d", m.xid, m.lsn) }

// The slots of eventFields.
const (
	slotOp = iota
	slotOrder
	slotConnector
	slotPrefix
	slotDatabase
	slotSchema
	slotTable
	slotSnapshot
	slotSequence
	slotLSN
	slotXID
	slotMicros
	slotMillis
	slotFile
	slotFilePosition
	slotFileRow
)

var (
	eventFields = []string{
		"op", "transaction.data_collection_order", "source.connector", "source.name", "source.db", "source.schema", "source.table",
		"source.snapshot", "source.sequence", "source.LSN", "source.txId", "source.ts_us", "source.ts_ms", "source.file", "source.pos", "source.row",
	}
	markerFields = []string{"status", "id", "ts_ms", "data_collections"}
)

// fieldReader reads some fields of a message, whether or not it is in Connect's wrapper.
type fieldReader struct {
	bare, wrapped record.Decoder
	row           record.Row
}

func newFieldReader(call loadspec.Call, open parser.OpenRegistry, names []string) (*fieldReader, error) {
	var fields []record.Field
	for _, name := range names {
		fields = append(fields, record.Field{Name: name})
	}
	// The other parameters are for rows, and could rename these fields.
	call.Params = slices.DeleteFunc(slices.Clone(call.Params), func(p loadspec.Param) bool { return !strings.HasPrefix(p.Name, "schema_registry") })
	r := &fieldReader{row: record.Row{Values: make([]record.Value, len(fields))}}
	bare, err := parser.New(withEnvelope(call, "none"), open)
	if err != nil {
		return nil, err
	}
	if r.bare, err = bare.Bind(fields); err != nil || parser.TraitsOf(call.Name).NeedsSchema() {
		r.wrapped = r.bare
		return r, err
	}
	wrapped, err := parser.New(withEnvelope(call, "connect"), open)
	if err == nil {
		r.wrapped, err = wrapped.Bind(fields)
	}
	return r, err
}

func withEnvelope(call loadspec.Call, envelope string) loadspec.Call {
	call.Params = slices.DeleteFunc(slices.Clone(call.Params), func(p loadspec.Param) bool { return p.Name == "envelope" })
	call.Params = append(call.Params, loadspec.Param{Name: "envelope", Value: envelope})
	return call
}

// read returns values that last until the next call. An error in the message itself is a [fault.Record].
func (r *fieldReader) read(ctx context.Context, run *record.Run, m *record.Message) ([]record.Value, error) {
	decoder := r.bare
	if bytes.HasPrefix(m.Value, []byte(`{"schema":`)) {
		decoder = r.wrapped
	}
	if err := begin(ctx, decoder, m.Value, run, m); err != nil {
		return nil, err
	}
	if !decoder.Next(&r.row) {
		return nil, errNoEvent
	}
	return r.row.Values, r.row.Err
}

func begin(ctx context.Context, d record.Decoder, data []byte, run *record.Run, m *record.Message) error {
	return record.Begin(ctx, d, data, record.Metadata{Topic: run.Topic, Headers: m.Headers})
}

var errNoEvent = fault.InvalidEnvelope.New("it is not one of Debezium's change events; a mirror needs them whole, and not flattened")

// readEvent also appends the name of the event's table, and says where its schema's ends.
func readEvent(values []record.Value, m *record.Message, name []byte) (e event, _ []byte, schemaEnd int, err error) {
	op, table := values[slotOp].Bytes, values[slotTable].Bytes
	if len(op) != 1 || len(table) == 0 {
		return e, name, 0, errNoEvent
	}
	e = event{
		op: op[0], fromPostgres: string(values[slotConnector].Bytes) == "postgresql",
		micros: cmp.Or(integerOf(&values[slotMicros]), 1000*integerOf(&values[slotMillis])),
	}
	if e.LSN = integerOf(&values[slotLSN]); e.fromPostgres {
		previousCommit, _, _ := bytes.Cut(values[slotSequence].Bytes, []byte(","))
		e.After, e.XID, e.Order = digits(previousCommit), integerOf(&values[slotXID]), integerOf(&values[slotOrder])
		if e.counted, e.followsNoCommit = e.Order > 0 && e.op != 'r', e.After == 0 && e.op != 'r'; e.followsNoCommit {
			e.After = e.LSN
		}
	} else if file := values[slotFile].Bytes; len(file) > 0 { // MySQL's binlog
		e.After = digits(file[bytes.LastIndexByte(file, '.')+1:])<<40 | integerOf(&values[slotFilePosition])
		e.LSN, e.Order = e.After, integerOf(&values[slotFileRow])
	} else {
		e.After, e.LSN = m.Timestamp, 1
	}
	if kind := values[slotSnapshot].Bytes; e.op == 'r' && string(kind) != "incremental" {
		e.snapshot, e.endsSnapshot, e.After = max(e.LSN, 1), string(kind) == "last", e.LSN
	}
	e.movesKey = e.op == 'd' && m.Headers.Last("__debezium.newkey") != nil

	if name = append(name, values[slotSchema].Bytes...); len(name) == 0 {
		name = append(name, values[slotDatabase].Bytes...)
	}
	return e, append(append(name, '.'), table...), len(name), nil
}

// readMarker reports false for a BEGIN, of which it reads only the id. Another connector's marker has the xid 0.
func readMarker(values []record.Value, into *marker) (bool, error) {
	status, id, millis, collections := &values[0], &values[1], &values[2], &values[3]
	xid, lsn, _ := bytes.Cut(id.Bytes, []byte(":"))
	var xidErr, lsnErr error
	into.xid, xidErr = strconv.ParseInt(string(xid), 10, 64)
	into.lsn, lsnErr = strconv.ParseInt(string(lsn), 10, 64)
	if xidErr != nil || lsnErr != nil {
		into.xid = 0
	}
	if string(status.Bytes) != "END" || into.xid == 0 {
		return false, nil
	}
	if into.micros, into.counts = 1000*integerOf(millis), into.counts[:0]; collections.Kind != record.Nested {
		return true, nil
	}
	if json.Unmarshal(collections.Bytes, &into.counts) != nil {
		return false, fault.InvalidEnvelope.New("its data_collections are not a list of tables with their event counts")
	}
	return true, nil
}

// integerOf returns 0 for anything but a whole number that is not negative.
func integerOf(v *record.Value) int64 {
	if v.Kind == record.Number {
		return digits(v.Bytes)
	}
	return v.Int
}

// digits reads a number, and passes over the brackets and quotes around it.
func digits(text []byte) (n int64) {
	for _, c := range text {
		if '0' <= c && c <= '9' {
			n = 10*n + int64(c-'0')
		}
	}
	return n
}
