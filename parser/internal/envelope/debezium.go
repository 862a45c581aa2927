package envelope

import (
	"bytes"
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
	matches: isDebezium, hintKeys: []string{"op", "after"}, steps: debeziumSteps, configure: readOperations,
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
	images := isImage(before) && isImage(after) || d.get("source").isObject() && (before != nil || after != nil || string(op) == "t")
	return len(op) == 1 && strings.IndexByte("rcudtm", op[0]) >= 0 && images || isDeletedFlag(d.get(deletedKey))
}

func isImage(v value) bool { return v.isObject() || v.kind() == 'n' }

func isDeletedFlag(v value) bool {
	text := bytes.Trim(v, `"`)
	return v.kind() == 'n' || bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false"))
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
