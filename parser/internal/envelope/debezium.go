package envelope

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// The parts of Debezium's events.
const (
	dbzBefore Part = iota + 1
	dbzAfter
	dbzSource
	dbzOp
	dbzTimestamp
	dbzDeleted
	dbzEventCount
	dbzCollections
	dbzDDL
	dbzUpdateDescription
)

// deletedKey marks a deletion in the unwrapped form, where the event is the row.
const deletedKey = "__deleted"

// debeziumKeys are the own keys of all its connectors' events.
var debeziumKeys = []string{"op", "before", "after", "source.", "transaction", "ts_ms", "ts_us", "ts_ns"}

var debezium = Envelope{
	Name: "debezium", Title: "Debezium's envelope", Changes: true, ControlKey: deletedKey,
	signs:   []sign{{keys: []string{"op", "after"}}, {keys: []string{"op", "source"}}, {keys: []string{deletedKey}}},
	ownKeys: append([]string{deletedKey, "__op"}, debeziumKeys...), anyFormat: true, sourcePart: dbzSource,
	isFlat:  func(d *document) bool { return d.get(deletedKey) != nil },
	matches: isDebezium, hintKeys: []string{"op", "after"}, steps: debeziumSteps, convert: undoPlaceholders,
	partOf: debeziumPart, rowKeys: []string{dbzBefore: "before", dbzAfter: "after", dbzSource: "source"}, scalars: 1<<dbzOp | 1<<dbzDeleted,
}

func debeziumPart(key []byte) Part {
	switch string(key) {
	case "before":
		return dbzBefore
	case "after":
		return dbzAfter
	case "op":
		return dbzOp
	case deletedKey:
		return dbzDeleted
	case "source":
		return dbzSource
	case "ts_ms", "ts_us", "ts_ns":
		return dbzTimestamp
	case "event_count":
		return dbzEventCount
	case "data_collections":
		return dbzCollections
	case "ddl":
		return dbzDDL
	case "updateDescription":
		return dbzUpdateDescription
	default:
		return other
	}
}

func isDebezium(d *document) bool {
	op, before, after := d.get("op").word(), d.get("before"), d.get("after")
	images := before != nil && after != nil || d.get("source").isObject() && (before != nil || after != nil || string(op) == "t")
	return len(op) == 1 && strings.IndexByte("rcudtm", op[0]) >= 0 && images || d.get(deletedKey) != nil
}

// noteDebeziumTime notes when the change was made, as the event's source says.
func (d *document) noteDebeziumTime(source value) {
	facts := d.split(source)
	if d.committed, d.committedPerSecond = facts.get("ts_us"), 1e6; !d.committed.given() {
		d.committed, d.committedPerSecond = facts.get("ts_ms"), 1e3
	}
}

func debeziumSteps(e *Event, steps []step) ([]step, error) {
	switch images := e.objects | e.nulls; {
	case e.seen.has(dbzDeleted):
		op, err := unwrappedOp(e)
		return append(steps, step{op, Whole}), err
	case e.seen.has(dbzOp) && (e.objects.has(dbzSource) || images.has(dbzBefore) || images.has(dbzAfter)):
		return changeSteps(e, steps)
	case e.seen == 1<<dbzTimestamp, // a heartbeat
		e.seen.has(dbzEventCount) && e.seen.has(dbzCollections), // the start or end of a transaction
		e.seen.has(dbzDDL) && e.objects.has(dbzSource):          // a change of the schema
		return steps, nil
	default:
		return append(steps, step{record.Insert, Whole}), nil
	}
}

func unwrappedOp(e *Event) (record.Op, error) {
	var room [8]byte
	switch text := e.scalars[dbzDeleted].AppendText(room[:0]); {
	case bytes.EqualFold(text, []byte("true")):
		return record.Delete, nil
	case bytes.EqualFold(text, []byte("false")), e.nulls.has(dbzDeleted):
		return record.Insert, nil
	default:
		return 0, fault.InvalidEnvelope.Errorf("the change event's %s is %.40q, not true or false", fault.Public(deletedKey), string(text))
	}
}

func changeSteps(e *Event, steps []step) ([]step, error) {
	if e.seen.has(dbzUpdateDescription) {
		return nil, fault.InvalidEnvelope.New("the record is in Debezium's envelope for MongoDB: give envelope='debezium-mongodb'")
	}
	switch op := e.scalars[dbzOp].Bytes; string(op) {
	case "r", "c", "u":
		if !e.holds(dbzAfter) {
			return nil, fault.InvalidEnvelope.Errorf(`the change event has op %q, but no row under "after"`, fault.Public(op))
		}
		if e.creates = op[0] == 'c'; op[0] == 'u' && e.holds(dbzBefore) {
			steps = append(steps, step{record.Supersede, dbzBefore})
		}
		return append(steps, step{record.Insert, dbzAfter}), nil
	case "d":
		if !e.holds(dbzBefore) { // only the message's key says which row
			return append(steps, step{record.Delete, nowhere}), nil
		}
		return append(steps, step{record.Delete, dbzBefore}), nil
	case "t":
		return append(steps, step{record.Truncate, nowhere}), nil
	case "m":
		return steps, nil
	default:
		return nil, fault.InvalidEnvelope.Errorf("the change event has op %.40q; Debezium's are r, c, u, d, t and m", e.scalars[dbzOp].AppendText(nil))
	}
}

// unavailable stands for a large value that an update left as it was.
const unavailable = "__debezium_unavailable_value"

// What stands for PostgreSQL's infinite timestamps, in any unit.
const (
	plusInfinity  = 9223372036825200000
	minusInfinity = -9223372036832400000
)

var plusInfinityText, minusInfinityText = []byte("infinity"), []byte("-infinity")

// placeholders are the forms that unavailable takes in columns of each type,
// with no white space: text, bytes, hstore, and arrays of text, bytes, integers and uuids.
var placeholders = func() map[string]bool {
	raw := []byte(unavailable)
	id := md5.Sum(raw) // as Java makes a uuid of a name
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	forms := map[string]bool{
		fmt.Sprintf(`{%[1]q:%[1]q}`, unavailable):                                      true,
		fmt.Sprintf(`["\\x%x"]`, raw):                                                  true,
		strings.ReplaceAll(fmt.Sprintf("%d", raw), " ", ","):                           true,
		fmt.Sprintf(`["%x-%x-%x-%x-%x"]`, id[:4], id[4:6], id[6:8], id[8:10], id[10:]): true,
	}
	for _, text := range []string{unavailable, base64.StdEncoding.EncodeToString(raw), hex.EncodeToString(raw)} {
		forms[text], forms[`["`+text+`"]`] = true, true
	}
	return forms
}()

// longestPlaceholder leaves room for the indentation of an array.
const longestPlaceholder = 1024

// undoPlaceholders replaces what Debezium sends for the values that it cannot send.
func undoPlaceholders(values []record.Value) {
	for i := range values {
		v := &values[i]
		switch stamp := v.Kind == record.Timestamp || v.Kind == record.LocalTimestamp; {
		case stamp && v.Int == plusInfinity:
			*v = record.Value{Kind: record.String, Bytes: plusInfinityText}
		case stamp && v.Int == minusInfinity:
			*v = record.Value{Kind: record.String, Bytes: minusInfinityText}
		case len(v.Bytes) >= len(unavailable) && len(v.Bytes) <= longestPlaceholder && isPlaceholder(v.Bytes):
			*v = record.Value{Unavailable: true}
		}
	}
}

func isPlaceholder(text []byte) bool {
	if text[0] != '[' && text[0] != '{' {
		return placeholders[string(text)]
	}
	var room [longestPlaceholder]byte
	compact, quoted := room[:0], false
	for _, c := range text {
		if quoted = quoted != (c == '"'); quoted || c > ' ' {
			compact = append(compact, c)
		}
	}
	return placeholders[string(compact)]
}
