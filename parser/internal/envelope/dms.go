package envelope

import (
	"bytes"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// dms is the JSON of AWS Database Migration Service, with a row under data and the operation under metadata.
var dms = Envelope{
	Name: "dms", Title: "the envelope of AWS DMS", Changes: true,
	Producer: record.Producer{Bytes: record.UnknownBytes, JSONInStrings: true, PartialRows: true},
	signs:    []sign{{keys: []string{"metadata"}, text: `"record-type"`}},
	ownKeys:  []string{"data", "metadata", "control", "before-image"},
	matches: func(d *document) bool {
		metadata := d.split(d.get("metadata"))
		kind := metadata.get("record-type").word()
		return string(kind) == "control" || string(kind) == "data" && metadata.get("operation").isString()
	},
	translate: translateDMS, configure: configureDMS,
	describe: func(d *document, _ value) []string {
		return d.names(d.split(d.split(d.get("control")).get("table-def")).get("primary-key"))
	},
}

func configureDMS(p *params.Reader, s *settings) {
	readSourceTable(p, s)
	meanings := map[string]omission{"": omittedInDoubt, "null": omittedIsNull, "unchanged": omittedIsUnchanged}
	s.omittedColumns = meanings[p.Choice("omitted_columns", "", "null", "unchanged")]
	if prefix, given := p.Lookup("before_image_prefix"); given {
		s.beforePrefix = &prefix
	}
}

var (
	errOmitted = fault.AmbiguousValue.New("DMS leaves out NULLs and empty strings, and also what the source did not log; " +
		"set IncludeNullAndEmpty in its endpoint, or give omitted_columns='null' or 'unchanged'")
	errBeforeColumns = fault.AmbiguousValue.New("the update seems to have a before image in columns that begin with BI_; " +
		"give before_image_prefix='BI_', or '' if they are ordinary columns")
)

func translateDMS(d *document) error {
	metadata := d.split(d.get("metadata"))
	table, op := metadata.get("table-name"), metadata.get("operation")
	// DMS sends its own control tables too.
	if !d.from(metadata.get("schema-name"), table) || bytes.HasPrefix(table.word(), []byte("awsdms_")) {
		return nil
	}
	if d.committed = metadata.get("commit-timestamp"); d.committed == nil {
		d.committed = metadata.get("timestamp")
	}
	if string(metadata.get("record-type").word()) == "control" {
		if string(op.word()) == "truncate-table" || string(op.word()) == "TruncateTable" {
			d.changes = append(d.changes, change{op: record.Truncate})
		}
		return nil
	}
	c := change{row: d.get("data")}
	switch string(op.word()) {
	case "load", "read", "insert", "create":
		c.creates, c.omitted = string(op.word()) == "insert", omittedIsNull
	case "update":
		return addDMSUpdate(d, c)
	case "delete":
		c.op = record.Delete
	default:
		return errOperation("operation", op, "load, insert, update or delete")
	}
	return d.add(c, "data")
}

func addDMSUpdate(d *document, c change) error {
	columns := d.split(c.row)
	c.omitted, c.doubt = d.omittedColumns, errOmitted
	if c.omitted == omittedInDoubt && slices.ContainsFunc(columns, func(m member) bool { return !m.value.given() }) {
		c.omitted = omittedIsUnchanged // since this endpoint sends its NULLs
	}
	for _, m := range d.members {
		// The task's FieldName gives the before image its key.
		if m.value.isObject() && string(m.key) != "data" && string(m.key) != "metadata" && string(m.key) != "control" {
			c.before = m.value
		}
	}
	if c.omitted == omittedIsNull {
		c.cleared = c.before
	}
	switch {
	case d.beforePrefix == nil:
		i := slices.IndexFunc(columns, func(m member) bool { return bytes.HasPrefix(m.key, []byte("BI_")) })
		if i >= 0 && columns.get(string(columns[i].key[len("BI_"):])) != nil {
			return errBeforeColumns
		}
	case *d.beforePrefix != "":
		start := d.beginObject()
		for _, m := range columns {
			if name, found := bytes.CutPrefix(m.key, []byte(*d.beforePrefix)); found {
				d.addMember("", name, m.value)
			}
		}
		c.before = d.endObject(start)
	}
	return d.add(c, "data")
}
