package loader_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestColumnsFromTheMessagesKey(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	const row, asJSON = `{"id":"k","v":"a"}`, "key_format='json'"
	for name, c := range map[string]struct {
		idType, parameters string
		mode               loadspec.Mode
		keysAndValues      []string
		rows, reject       string // the reject is part of the one reason
	}{
		"a quoted tombstone":        {keysAndValues: []string{`"k"`, row, `"k"`, ""}, rows: "k:a", reject: "give key_format='json' or 'text'"},
		"an array, after a restart": {keysAndValues: []string{"", row, `["k"]`, ""}, rows: "k:a", reject: "give key_format='json' or 'text'"},
		"quoted, as told":           {parameters: asJSON, keysAndValues: []string{`"k"`, row, `"k"`, ""}},
		"an array, as told":         {parameters: asJSON, keysAndValues: []string{`["k"]`, row, `[ "k" ]`, ""}},
		"a longer array":            {parameters: asJSON, keysAndValues: []string{"", row, `["k",1]`, ""}, rows: "k:a", reject: "is an array"},
		"an array column":           {idType: "text[]", parameters: asJSON, keysAndValues: []string{"", `{"id":["k"]}`, `["k"]`, ""}},
		"quotes in the column":      {keysAndValues: []string{`"k"`, `{"id":"\"k\""}`, `"k"`, ""}},
		"those quotes, as told":     {parameters: "key_format='text'", keysAndValues: []string{"", `{"id":"\"k\""}`, `"k"`, ""}},
		"Connect's struct":          {keysAndValues: []string{"", row, "Struct{id=k}", ""}, rows: "k:a", reject: "StringConverter"},
		"a prefix":                  {keysAndValues: []string{"user:k", row, "user:k", ""}, rows: "k:a", reject: "are not the text of column id"},
		"another field's value":     {idType: "int", keysAndValues: []string{"2", `{"id":1}`, "1", `{"id":2}`, "1", ""}, rows: "1 2", reject: "are not the text"},
		"one odd row":               {keysAndValues: []string{"k", row, "x", `{"id":"j"}`, "k", ""}, rows: "j"},
		"a padded number":           {idType: "int", keysAndValues: []string{"007", `{"id":7}`, "007", ""}},
		"after its change event": {parameters: "envelope='debezium'", keysAndValues: []string{
			"Struct{id=k}", `{"op":"c","source":{},"after":` + row + "}", "Struct{id=k}", `{"op":"d","source":{},"before":` + row + "}", "Struct{id=k}", "",
		}},

		"only in the key":    {keysAndValues: []string{`{"id":1}`, `{"v":"a"}`, `{"id":2}`, `{"v":"b"}`, `{"id":1}`, `{"v":"c"}`, `{"id":2}`, ""}, rows: "1:c"},
		"two rows, one key":  {keysAndValues: []string{`{"id":1}`, `[{"v":"a"},{"id":2},{"v":"b"}]`, `{"id":3}`, `{"v":"c"}`}, rows: "1:a 2 3:c", reject: "has taken the message's key"},
		"the value wins":     {keysAndValues: []string{`{"id":"j"}`, row}, rows: "k:a"},
		"a plain key":        {keysAndValues: []string{"k", `{"v":"a"}`}, reject: "name the column in key_fields"},
		"plain, as told":     {parameters: "key_fields='ID'", keysAndValues: []string{"k", `{"v":"a"}`, "j", `{"v":"b"}`, "j", ""}, rows: "k:a"},
		"plain or quoted":    {parameters: "key_fields='id'", keysAndValues: []string{`"k"`, `{"v":"a"}`}, reject: "key_format='json'"},
		"an append":          {mode: loadspec.Append, keysAndValues: []string{`{"id":1}`, `{"v":"a"}`}, rows: "a"},
		"an append, as told": {mode: loadspec.Append, parameters: "key_fields='id'", keysAndValues: []string{`{"id":1}`, `{"v":"a"}`, "", `{"v":"b"}`}, rows: "1:a b"},
	} {
		t.Run(name, func(t *testing.T) {
			db.Exec("DROP TABLE IF EXISTS t, rejects; CREATE TABLE t (id " + cmp.Or(c.idType, "text") + " UNIQUE, v text)")
			how := loadspec.Write{Mode: loadspec.Append}
			if c.mode == "" {
				how = loadspec.Write{Mode: loadspec.Upsert, Key: []string{"id"}}
			}
			if _, err := write(t, db, "t | PARSER KafkaJSONParser("+c.parameters+")", how, keysAndValues(c.keysAndValues...), 0); err != nil {
				t.Fatal(err)
			}
			rows := db.Query("SELECT coalesce(string_agg(concat_ws(':', id, v), ' ' ORDER BY id), '') FROM t")
			reasons := db.Query("SELECT rejected_reason FROM rejects")
			if rows != c.rows || (reasons == "") != (c.reject == "") || !strings.Contains(reasons, c.reject) || strings.Contains(reasons, "\n") {
				t.Errorf("got rows %q and rejects %q, want %q and %q", rows, reasons, c.rows, c.reject)
			}
		})
	}
}
