package loader_test

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// shapingCase loads into a table t, in a schema of its own.
type shapingCase struct {
	name, columns, list, parser string
	write                       loadspec.Write
	// messages may begin with a key and a tab. A key with no value is a tombstone.
	messages []string
	// rows is t as JSON, without its nulls; rejects are their codes; refusal is part of the error, if there must be one.
	rows, rejects []string
	refusal       string
}

func (c shapingCase) load(t *testing.T, db *sandboxtest.Database) error {
	t.Helper()
	input := messages(c.messages...)
	for i, text := range c.messages {
		if key, value, keyed := strings.Cut(text, "\t"); keyed {
			input.messages[i].Key, input.messages[i].Value = []byte(key), append([]byte(nil), value...)
		}
	}
	stream, err := startWriting(t, db.Conn, "t "+c.list+" | "+cmp.Or(c.parser, "PARSER KafkaJSONParser()"), c.write, input, loader.Options{BatchDuration: longBatch})
	if err != nil {
		return err
	}
	err = pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		_, err := stream.Drain(t.Context(), tx, nil)
		return err
	})
	if lacking, ok := errors.AsType[*loader.NewColumnsError](err); ok {
		for _, column := range lacking.Columns {
			err = addColumn(t, db, column)
		}
		return cmp.Or(err, c.load(t, db))
	}
	return err
}

func runShaping(t *testing.T, cases []shapingCase) {
	t.Helper()
	t.Parallel()
	shared := sandboxtest.NewDatabase(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			db, drop := shared.NewSchema(t)
			defer drop()
			db.Exec("CREATE TABLE t (" + c.columns + ")")
			if err := c.load(t, db); err != nil || c.refusal != "" {
				expectError(t, err, cmp.Or(c.refusal, "none"))
				return
			}
			db.Expect("SELECT json_strip_nulls(to_json(t))::text FROM t ORDER BY 1", c.rows...)
			db.Expect("SELECT error_code FROM rejects ORDER BY kafka_offset, record_ordinal", c.rejects...)
		})
	}
}

var (
	evolving = loadspec.Write{MaxColumns: 20}
	upserts  = loadspec.Write{Mode: loadspec.Upsert}
)

func TestFieldsUnderOtherNames(t *testing.T) {
	runShaping(t, []shapingCase{
		{name: "its own name, past the column's length", columns: "id int, email varchar(4)", list: "(id, email AS left(md5(email), 4))",
			messages: []string{`{"id":1,"email":"a@example.com"}`, `{"id":2}`}, rows: []string{`{"id":1,"email":"b418"}`, `{"id":2}`}},
		{name: "its own name and type", columns: "cents int", list: "(cents AS cents * 100)", messages: []string{`{"cents":3}`}, rows: []string{`{"cents":300}`}},
		{name: "its own name and another type", columns: "at date", list: "(at FILLER int, at AS date '2024-01-01' + at)",
			messages: []string{`{"at":1}`}, rows: []string{`{"at":"2024-01-02"}`}},
		{name: "its own position", columns: "a int, b text, c int", list: "(a, b AS upper(b), c)", parser: "DELIMITER ','",
			messages: []string{"1,x,2"}, rows: []string{`{"a":1,"b":"X","c":2}`}},
		{name: "a name that is no field", columns: "year int, n int", list: "(d FILLER date, year AS extract(year FROM d), n AS (SELECT n FROM (SELECT 5 AS n) AS s))", parser: "DELIMITER ','",
			messages: []string{"2024-05-06"}, rows: []string{`{"year":2024,"n":5}`}},
		{name: "a misspelt name", columns: "email text", list: "(email AS md5(emial))", refusal: `"emial" does not exist`},
		{name: "another column's result", columns: "a int, b int", list: "(x FILLER int, a AS x + 1, b AS a * 2)", refusal: `"a" does not exist`},
		{name: "paths", columns: `a bigint, b bigint, c text, "customer.name" text, d int`,
			list:     "(a FROM customer.id, b AS customer.id, c AS pg_catalog.upper(customer.name), customer.name, x.y FILLER int, d AS x.y + 1)",
			messages: []string{`{"customer":{"ID":7,"name":"n"},"x":{"y":1}}`}, rows: []string{`{"a":7,"b":7,"c":"N","customer.name":"n","d":2}`}},
		{name: "paths with another separator", columns: "a int", list: "(a FROM customer.id)", parser: "PARSER KafkaJSONParser(key_separator='/')",
			messages: []string{`{"customer":{"id":7}}`}, rows: []string{`{"a":7}`}},
		{name: "the first of several", columns: "id int, day date DEFAULT '2000-01-01'", list: "(id, day FROM (placed.on, day) FORMAT 'epoch_days')",
			messages: []string{`{"id":1,"day":1,"placed":{"on":2}}`, `{"id":2,"day":1,"placed":null}`, `{"id":3,"day":null}`, `{"id":4}`},
			rows:     []string{`{"id":1,"day":"1970-01-03"}`, `{"id":2,"day":"1970-01-02"}`, `{"id":3}`, `{"id":4,"day":"2000-01-01"}`}},
		{name: "by position there are no names", columns: "a int", list: "(a FROM b)", parser: "DELIMITER ','", refusal: "by position"},
		{name: "tombstones of a renamed key", columns: "id int PRIMARY KEY", list: "(id FROM (user_id, uid))", write: upserts,
			messages: []string{`{"user_id":1}`, `{"uid":2}`, `{"uid":3}`, `{"uid":4}`, "1\t", `{"uid":2}` + "\t", `{"id":3}` + "\t"}, rows: []string{`{"id":4}`}},
		{name: "tombstones of a masked key", columns: "email text PRIMARY KEY", list: "(email AS upper(email))", write: upserts,
			messages: []string{`{"email":"a"}`, `{"email":"b"}`, "a\t"}, rows: []string{`{"email":"B"}`}},
	})
}

func TestAMaskedFieldGetsNoColumn(t *testing.T) {
	runShaping(t, []shapingCase{
		{name: "under any spelling", columns: "user_email text, hash text, city text, ssn text", write: evolving,
			list: "(user_email AS upper(user_email), phone FILLER text, hash AS upper(phone), city AS upper(address.city), ssn FILLER text)",
			messages: []string{
				`{"user_email":"a","phone":"p","address":{"city":"c"},"ssn":"s","new":1}`, `{"userEmail":"b","PHONE":"q","Address":{"zip":1},"new":2}`,
				`{"user_email":"c","User Email":"c","USER_EMAIL":"c","address":"c"}`,
			},
			rows: []string{`{"user_email":"A","hash":"P","city":"C","new":1}`, `{"user_email":"B","hash":"Q","new":2}`, `{"user_email":"C"}`}},
		{name: "after a rename", columns: "id int", list: "(id FROM (user_id, uid))", write: evolving,
			messages: []string{`{"uid":1,"a":"x"}`}, rows: []string{`{"id":1,"a":"x"}`}},
		{name: "in an element", columns: "email text", list: "(email AS upper(email))", write: evolving, parser: "PARSER KafkaJSONParser(explode='items')",
			messages: []string{`{"id":1,"items":[{"email":"a","id":2,"qty":3}]}`}, rows: []string{`{"email":"A","id":1,"items.id":2,"qty":3}`}},
		{name: "nor as a whole element", columns: "email text, qty int", list: "(email AS upper(email))", write: evolving, parser: "PARSER KafkaJSONParser(explode='items')",
			messages: []string{`{"items":["a",{"email":"b","qty":3}]}`}, rows: []string{`{"email":"B","qty":3}`}, rejects: []string{"no_match"}},
		{name: "nor is loaded within another", columns: "hash text, customer jsonb", list: "(hash AS md5(customer.email))", write: evolving, refusal: "column customer could hold"},
		{name: "nor with the message", columns: "email text, kafka_value bytea", list: "(email AS md5(email))", write: evolving, refusal: "column kafka_value could hold"},
	})
}

func TestExplodedRowsAreWritten(t *testing.T) {
	const exploded = "PARSER KafkaJSONParser(explode='items')"
	runShaping(t, []shapingCase{
		{name: "one element is refused", columns: "id int, qty int CHECK (qty > 0), kafka_element int", parser: exploded,
			messages: []string{`{"id":1,"items":[{"qty":1},{"qty":0},{"qty":"x"},{"qty":4}]}`, `{"id":2,"items":[]}`},
			rows:     []string{`{"id":1,"qty":1,"kafka_element":1}`, `{"id":1,"qty":4,"kafka_element":4}`}, rejects: []string{"check_violation", "invalid_value"}},
		{name: "a stray number among objects gets no column", columns: "qty int", parser: exploded, write: evolving,
			messages: []string{`{"items":[{"qty":1}]}`, `{"items":[5,{"qty":2}]}`}, rows: []string{`{"qty":1}`, `{"qty":2}`}, rejects: []string{"no_match"}},
		{name: "an array of numbers gets one", columns: "id int", parser: exploded, write: evolving,
			messages: []string{`{"id":1,"items":[5]}`}, rows: []string{`{"id":1,"items":5}`}},
		{name: "a name in both", columns: "order_id int, id int", list: "(order_id FROM id, id FROM items.id)", parser: exploded, write: loadspec.Write{Where: "kafka_element > 1"},
			messages: []string{`{"id":1,"items":[{"id":2},{"id":3}]}`}, rows: []string{`{"order_id":1,"id":3}`}},
		{name: "upserts", columns: "id int, sku text, qty int, PRIMARY KEY (id, sku)", parser: exploded, write: upserts,
			messages: []string{`{"id":1,"items":[{"sku":"a","qty":1},{"sku":"b","qty":1}]}`, `{"id":1,"items":[{"sku":"b","qty":2}]}`, `{"id":1,"items":[]}`, "1\t"},
			rows:     []string{`{"id":1,"sku":"a","qty":1}`, `{"id":1,"sku":"b","qty":2}`}, rejects: []string{"invalid_key"}},
		{name: "elements do not replace each other", columns: "id int PRIMARY KEY, sku text", parser: exploded, write: upserts,
			messages: []string{`{"id":1,"items":[{"sku":"a"},{"sku":"b"}]}`}, rows: []string{`{"id":1,"sku":"a"}`}, rejects: []string{"invalid_key"}},
		{name: "tombstones cannot delete", columns: "id int PRIMARY KEY", parser: exploded, write: loadspec.Write{Mode: loadspec.Upsert, DeleteOnTombstone: new(true)}, refusal: "explode"},
	})
}
