package envelope

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// mongodb is the envelope of Debezium's connector for MongoDB, whose documents are strings of Extended JSON.
var mongodb = Envelope{
	Name: "debezium-mongodb", Title: "Debezium's envelope for MongoDB", Changes: true, Unwrap: "mongodb", anyFormat: true,
	signs:   []sign{{keys: []string{"op", "source"}}, {keys: []string{"op", "after"}}},
	ownKeys: append([]string{"updateDescription"}, debeziumKeys...),
	matches: isMongoDB, translate: translateMongoDB, translateKey: translateMongoKey, keyField: "_id",
	skips: func(d *document) bool { // a heartbeat, or the start or end of a transaction
		return len(d.members) == 1 && d.get("ts_ms") != nil || d.get("event_count") != nil && d.get("data_collections") != nil
	},
}

func isMongoDB(d *document) bool {
	if len(d.get("op").word()) != 1 {
		return false
	}
	return d.get("updateDescription") != nil || bytes.HasPrefix(d.get("after").word(), []byte("{")) && d.get("source").isObject() ||
		string(d.split(d.get("source")).get("connector").word()) == "mongodb"
}

const wholeDocuments = "set the connector's capture.mode to change_streams_update_full"

var (
	errPartOfDocument = fault.InvalidEnvelope.New("the update has only the changed fields, and a column takes the whole document; " + wholeDocuments)
	errPartOfField    = fault.InvalidEnvelope.New("the update has no document, and changes only part of a field; " + wholeDocuments)
)

func translateMongoDB(d *document) error {
	d.noteDebeziumTime(d.get("source"))
	op := d.get("op")
	switch string(op.word()) {
	case "r", "c", "u":
	case "d": // the message's key has the _id
		d.changes = append(d.changes, change{op: record.Delete})
		return nil
	default:
		return errOperation("op", op, "r, c, u or d")
	}
	after, err := d.embedded(d.get("after"))
	if err != nil {
		return err
	}
	update := d.split(d.get("updateDescription"))
	if after == nil && update != nil {
		return addMongoUpdate(d, update)
	}
	c := change{row: after, creates: op.word()[0] == 'c', omitted: omittedIsNull}
	if removed := d.split(update.get("removedFields")); len(removed) > 0 {
		c.cleared = d.nulls(removed, nil)
	}
	return d.add(c, "after")
}

// addMongoUpdate adds an update that has only the fields that it sets and removes.
func addMongoUpdate(d *document, update members) error {
	text, err := d.embedded(update.get("updatedFields"))
	if err != nil {
		return err
	}
	updated, removed := d.split(text), d.split(update.get("removedFields"))
	isPath := func(m member) bool { return bytes.IndexByte(m.key, '.') >= 0 }
	if slices.ContainsFunc(updated, isPath) || slices.ContainsFunc(removed, func(m member) bool { return isPath(member{key: m.value}) }) ||
		len(d.split(update.get("truncatedArrays"))) > 0 {
		return errPartOfField
	}
	start := d.beginObject()
	for _, m := range updated {
		d.addMember("", m.key, m.value)
	}
	for _, m := range removed {
		d.addMember("", m.value.word(), value("null"))
	}
	c := change{row: d.endObject(start), omitted: omittedIsUnchanged, partial: true, doubt: errPartOfDocument}
	c.cleared = d.nulls(nil, updated) // for the columns that are flattened from them
	return d.add(c, "updateDescription")
}

// nulls returns an object with a null for each name in an array, and for each key of an object.
func (d *document) nulls(array, object members) value {
	start := d.beginObject()
	for _, m := range array {
		d.addMember("", m.value.word(), value("null"))
	}
	for _, m := range object {
		d.addMember("", m.key, value("null"))
	}
	return d.endObject(start)
}

// embedded returns the JSON in a string, which is an object already if a schema said what it holds. A null gives nil.
func (d *document) embedded(v value) (value, error) {
	switch {
	case !v.given():
		return nil, nil
	case !v.isString():
		return v, nil
	}
	text := d.unquote(v)
	if !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return nil, fault.InvalidJSON.Errorf("the document %.40q is not valid JSON; for NaN and the infinities, set the connector's json.serialization.mode to extended", text)
	}
	return bytes.TrimSpace(text), nil
}

// translateMongoKey reads a key such as {"id":"{\"$oid\": ...}"}.
func translateMongoKey(d *document) (value, error) {
	id, err := d.embedded(d.get("id"))
	if err != nil || id == nil {
		return nil, fault.Errorf(`it has no _id, as JSON in the field "id": %.40q`, []byte(d.text))
	}
	start := d.beginObject()
	d.addMember("_id", nil, id)
	return d.endObject(start), nil
}
