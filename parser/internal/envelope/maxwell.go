package envelope

import (
	"bytes"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// maxwell has a row under data, and an update's changed columns as they were under old.
var maxwell = Envelope{
	Name: "maxwell", Title: "Maxwell's envelope", Changes: true,
	Producer: record.Producer{Bytes: record.Base64Bytes, BitsAsNumbers: true, PartialRows: true},
	signs:    []sign{{keys: []string{"database", "type", "data"}}, {keys: []string{"database", "type", "sql"}}},
	ownKeys:  []string{"data", "old", "database", "table", "xid", "xoffset", "commit", "gtid", "sql", "def", "primary_key", "primary_key_columns"},
	matches:  isMaxwell, translate: translateMaxwell, configure: readSourceTable, describe: maxwellKey,
}

func isMaxwell(d *document) bool {
	if !d.get("database").isString() {
		return false
	}
	switch string(d.get("type").word()) {
	case "insert", "update", "delete", "bootstrap-start", "bootstrap-insert", "bootstrap-complete":
		return d.get("table").isString() && (d.get("data").isObject() || d.get("encrypted") != nil)
	case "database-create", "database-alter", "database-drop", "table-create", "table-alter", "table-drop":
		return d.get("sql") != nil
	default:
		return false
	}
}

func translateMaxwell(d *document) error {
	if !d.from(d.get("database"), d.get("table")) {
		return nil
	}
	d.committed, d.committedPerSecond = d.get("ts"), 1
	c := change{row: d.get("data")}
	switch string(d.get("type").word()) {
	case "insert":
		c.creates = true
	case "bootstrap-insert":
	case "update":
		// Under output_nulls=false, a column that has become NULL is only in old.
		c.before, c.cleared = d.get("old"), d.get("old")
	case "delete":
		c.op = record.Delete
	default:
		return nil
	}
	switch {
	case d.get("encrypted") != nil:
		return fault.InvalidEnvelope.New("the change event's row is encrypted; run Maxwell with encrypt=none")
	case d.get("reason") != nil && c.op != record.Delete:
		return fault.InvalidEnvelope.New("the change event is from Maxwell's dead_letter_topic, and has only its row's key")
	}
	return d.add(c, "data")
}

// maxwellKey reads a message's key such as {"table":"t","pk.id":1} or ["db","t",[{"id":1}]].
func maxwellKey(d *document, messageKey value) (key []string) {
	if key = d.names(d.get("primary_key_columns")); key != nil {
		return key
	}
	for _, m := range d.split(messageKey) {
		if name, found := bytes.CutPrefix(m.key, []byte("pk.")); found {
			key = append(key, string(name))
		} else if messageKey.isArray() {
			for _, column := range d.split(m.value) {
				for _, only := range d.split(column.value) {
					key = append(key, string(only.key))
				}
			}
		}
	}
	return key
}
