package envelope

import "github.com/vkconf/vkconf/parser/record"

// goldenGate is what Oracle GoldenGate's formatters json and json_row write. The
// first has images under before and after, and the second has the columns among its own keys.
var goldenGate = Envelope{
	Name: "goldengate", Title: "GoldenGate's envelope", Changes: true,
	Producer: record.Producer{Bytes: record.Base64Bytes, JSONInStrings: true, PartialRows: true},
	signs:    []sign{{keys: []string{"op_type"}}},
	ownKeys:  []string{"op_type", "before", "after", "table", "op_ts", "current_ts", "pos", "primary_keys", "tokens"},
	matches:  isGoldenGate, isFlat: isGoldenGateRow, translate: translateGoldenGate, configure: readSourceTable,
	describe: func(d *document, _ value) []string { return d.names(d.get("primary_keys")) },
}

func isGoldenGate(d *document) bool {
	stamped := d.get("table").isString() && (d.get("op_ts") != nil || d.get("pos") != nil)
	switch op := d.get("op_type"); string(op.word()) {
	case "I", "U", "D":
		return stamped || d.get("before").isObject() || d.get("after").isObject()
	case "T":
		return d.get("table").isString()
	default:
		return op.isString() && stamped && d.get("current_ts") != nil
	}
}

func isGoldenGateRow(d *document) bool {
	return !d.get("before").isObject() && !d.get("after").isObject()
}

func translateGoldenGate(d *document) error {
	if !d.from(nil, d.get("table")) {
		return nil
	}
	d.committed = d.get("op_ts")
	before, after := d.get("before"), d.get("after")
	if isGoldenGateRow(d) {
		after = goldenGateRow(d)
		before = after
	}
	switch op := d.get("op_type"); string(op.word()) {
	case "I", "R": // the latter is a snapshot's row
		return d.add(change{row: after, creates: op.word()[0] == 'I'}, "after")
	case "U": // a compressed update has only the key and the changed columns
		c := change{row: after, omitted: omittedIsUnchanged}
		if d.get("before").isObject() {
			c.before = before
		}
		return d.add(c, "after")
	case "D":
		return d.add(change{op: record.Delete, row: before}, "before")
	case "T":
		d.changes = append(d.changes, change{op: record.Truncate})
		return nil
	default:
		return errOperation("op_type", op, "I, U, D or T")
	}
}

// goldenGateRow returns the event without GoldenGate's own keys.
func goldenGateRow(d *document) value {
	start := d.beginObject()
	for _, m := range d.members {
		switch string(m.key) {
		case "table", "op_type", "op_ts", "current_ts", "pos", "primary_keys", "tokens":
		default:
			d.addMember("", m.key, m.value)
		}
	}
	return d.endObject(start)
}
