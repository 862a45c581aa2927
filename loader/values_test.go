package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestValuesReachTheirColumns(t *testing.T) {
	runCases(t, []loadCase{{
		name:     "delimited behind its filter",
		setup:    "CREATE TABLE t (id int, name text, amount numeric(6,2))",
		copy:     `t | FILTER KafkaInsertDelimiters(delimiter=E'\n') DELIMITER ','`,
		messages: []string{"1,a,1.005", "x,b,2", "3,,\n4,d,4", "5,e,5,5"},
		rows:     []string{"1|a|1.01", "3|NULL|NULL", "4|d|4.00"},
		rejects:  []string{"1 - column 1 (id): invalid integer format 'x'", "3 - Too many columns found"},
	}, {
		name:     "whole messages",
		setup:    "CREATE TABLE t (body text, kafka_offset bigint)",
		copy:     "t | PARSER KafkaParser()",
		messages: []string{"a\nb", "c"},
		rows:     []string{"a\nb|0", "c|1"},
	}, {
		name:     "bytes that text cannot hold",
		setup:    "CREATE TABLE t (id int, s text)",
		messages: []string{`{"id":1,"s":"a\u0000b"}`, "{\"id\":2,\"s\":\"caf\xe9\"}", `{"id":3,"s":"ok"}`},
		query:    "SELECT s FROM t UNION ALL SELECT rejected_data || encode(rejected_bytes, 'escape') FROM rejects WHERE kafka_offset = 1",
		rows:     []string{"ok", `{"id":2,"s":"caf\xe9"}{"id":2,"s":"caf\351"}`},
		rejects:  []string{"0 - on_nul", "1 - UTF-8"},
	}, {
		name:     "numbers pass through no float",
		setup:    "CREATE TABLE t (a bigint, b numeric)",
		messages: []string{`{"a":9007199254740993,"b":123456789012345678901}`, `{"a":9223372036854775808}`},
		rows:     []string{"9007199254740993|123456789012345678901"},
		rejects:  []string{"1 - column 1 (a)"},
	}, {
		name:     "a column's format",
		setup:    "CREATE TABLE t (a timestamptz)",
		copy:     "t (a FORMAT 'epoch_ms') | PARSER KafkaJSONParser()",
		messages: []string{`{"a":1700000000123}`, `{"a":-86400000}`},
		rows:     []string{"2023-11-14 22:13:20.123+00", "1969-12-31 00:00:00+00"},
	}, {
		name:     "absent keys take defaults, and null keys do not",
		setup:    "CREATE TABLE t (id serial, k int, c text DEFAULT 'n/a', n numeric(4,1) DEFAULT 7, tags text[] DEFAULT '{a}')",
		messages: []string{`{"k":1}`, `{"k":2,"c":null}`, `{"k":3,"c":"z","tags":["b"]}`},
		rows:     []string{"1|1|n/a|7.0|{a}", "2|2|NULL|7.0|{a}", "3|3|z|7.0|{b}"},
	}, {
		name: "computed defaults in only some rows",
		setup: `CREATE DOMAIN level AS int DEFAULT 4;
			CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n serial, l level, twice int GENERATED ALWAYS AS (2 * id) STORED)`,
		messages: []string{`{"n":10}`, `{"id":20,"twice":1}`, `{"l":5}`},
		rows:     []string{"1|10|4|2", "20|1|4|40", "2|2|5|4"},
	}, {
		name:     "a generated identity takes no position",
		setup:    "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, gone int, s text); ALTER TABLE t DROP gone",
		copy:     "t | ",
		messages: []string{"a", "b"},
		rows:     []string{"1|a", "2|b"},
	}, {
		name:     "quoted names",
		setup:    `CREATE TABLE "Sa'le$$s" ("itemId" int, qty int, "order" int, "a""; --%s" inet)`,
		copy:     `"Sa'le$$s" | PARSER KafkaJSONParser()`,
		messages: []string{`{"itemId":1,"QTY":2,"order":3,"a\"; --%s":"10.0.0.1"}`, `{"a\"; --%s":"'); DROP TABLE rejects; --"}`},
		query:    `SELECT * FROM "Sa'le$$s"`,
		rows:     []string{"1|2|3|10.0.0.1"},
		rejects:  []string{"1 22P02 invalid input syntax for type inet"},
	}, {
		name:     "types that the server converts",
		setup:    "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id uuid, j jsonb, s mood, v tsvector)",
		messages: []string{`{"id":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","j":{"a":1},"s":"ok"}`, `{"id":"nope"}`, `{"s":"sad"}`, `{"v":"'a"}`},
		rows:     []string{`a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|{"a": 1}|ok|NULL`},
		rejects:  []string{"1 - column 1 (id)", `2 22P02 column 3 (s): invalid input value for enum mood: "sad"`, "3 42601 column 4 (v)"},
	}, {
		name: "the server's conversions heed modifiers and cut nothing",
		setup: `CREATE DOMAIN flags AS varbit(3); CREATE TYPE pair AS (a varchar(2), b date);
			CREATE TABLE t (y interval year, b bit(3), f flags, p pair, m numeric(3,1)[])`,
		messages: []string{`{"y":"1 year 2 months","b":"101","f":"10","p":{"a":"x","b":"2024-03-04"},"m":[1.25]}`, `{"b":"1011"}`, `{"f":"1011"}`, `{"p":{"a":"xyz"}}`},
		rows:     []string{"1 year|101|10|(x,2024-03-04)|{1.3}"},
		rejects:  []string{"1 22026 column 2 (b)", "2 22001 column 3 (f)", "3 - column 4 (p)"},
	}, {
		name:     "unusual spellings beside usual ones, whatever the session's settings",
		setup:    "CREATE TABLE t (at timestamptz, local timestamp, d date DEFAULT '2024-03-04'); SET timezone = 'Asia/Tokyo'; SET datestyle = 'SQL, DMY'",
		copy:     "t | PARSER KafkaJSONParser(timezone='Europe/Berlin')",
		messages: []string{`{"at":"2024-01-05T10:00:00Z","local":"2024-01-05 10:00"}`, `{"at":"January 5, 2024 10:00","local":"January 5, 2024 10:00 PST"}`, `{"d":"03/04/2024"}`},
		query:    "SELECT *, current_setting('timezone') FROM t",
		rows: []string{
			"05/01/2024 19:00:00 JST|05/01/2024 10:00:00|04/03/2024|Asia/Tokyo",
			"05/01/2024 18:00:00 JST|05/01/2024 19:00:00|04/03/2024|Asia/Tokyo",
		},
		rejects: []string{"2 - date_order"},
	}, {
		name:  "a zone that is read both ways",
		setup: "CREATE TABLE t (at timestamptz, java timestamptz)",
		copy:  `t (at, java FORMAT 'DY MON DD HH24:MI:SS "GMT"OF YYYY') | PARSER KafkaJSONParser()`,
		messages: []string{
			`{"at":"Tue Jan 02 10:00:00 GMT+02:00 2024"}`, `{"at":"2024-01-02 10:00:00 UTC-5"}`, `{"at":"2024-01-02 10:00:00 UTC-00:30"}`,
			`{"at":"2024-01-02 10:00:00 GMT+00:00","java":"Tue Jan 02 10:00:00 GMT+02:00 2024"}`, `{"at":"2024-01-02 10:00:00 Etc/GMT+2"}`,
		},
		rows:    []string{"2024-01-02 10:00:00+00|2024-01-02 08:00:00+00", "2024-01-02 12:00:00+00|NULL"},
		rejects: []string{"0 - which way", "1 - which way", "2 - which way"},
	}, {
		name:     "type errors become NULL when that is asked for",
		setup:    "CREATE TABLE t (id int, n int, a inet, d date)",
		copy:     "t | PARSER KafkaJSONParser(reject_on_materialized_type_error=false)",
		messages: []string{`{"id":1,"n":"x","a":"nowhere","d":"Smarch 1, 2024"}`, `{"id":2,"n":2,"a":"::1","d":"March 1, 2024"}`},
		rows:     []string{"1|NULL|NULL|NULL", "2|2|::1|2024-03-01"},
	}, {
		name:     "fillers and expressions",
		setup:    "CREATE TABLE t (id int, ratio int, label varchar(9), seen bool DEFAULT true)",
		copy:     "t (ID, n FILLER INT, ratio AS 10 / n, s FILLER LONG VARCHAR(100), label AS upper(s) || kafka_offset) | DELIMITER ','",
		messages: []string{"1,2,a", "2,0,b", "3,5,much too long", "4,x,d", "5,1,e"},
		rows:     []string{"1|5|A0|t", "5|10|E4|t"},
		rejects:  []string{"1 22012 column ratio: division by zero", "2 22001 too long", "3 - column 2 (n)"},
	}, {
		name:     "a flex table",
		setup:    "CREATE TABLE t (__raw__ jsonb, a int)",
		messages: []string{`{"a":1,"b":[2]}`, `{"c":3}`},
		rows:     []string{`{"a": 1, "b": [2]}|1`, `{"c": 3}|NULL`},
	}, {
		name:     "SKIP",
		setup:    "CREATE TABLE t (id int)",
		copy:     "t | SKIP 1",
		messages: []string{"id\n1", "2"},
		rows:     []string{"1", "2"},
	}})
}

func TestMessageColumnsAndRejectsHoldTheMessage(t *testing.T) {
	db := sandboxtest.NewDatabase(t, `CREATE TABLE t (kafka_topic text, kafka_partition int, id int, kafka_offset bigint,
		kafka_timestamp timestamptz, kafka_key text, kafka_headers jsonb, kafka_value bytea)`)
	input := messages("1", "", "", "2\nx")
	input.messages[2].Value = nil
	input.messages[3].Key = []byte("k")
	input.messages[3].Headers = record.Headers("\x02a\x02x\x02b\x02\xff\x02a\x01")
	result := mustCopy(t, db, "t | ", input)

	if result.Loaded != 2 || result.Skipped != 2 || result.Rejected != 1 || result.Messages != 4 || result.Partitions[0].Next != 4 {
		t.Errorf("got %+v up to %d", result.Counts, result.Partitions[0].Next)
	}
	db.Expect("SELECT * FROM t",
		`topic|0|1|0|2023-11-14 22:13:20+00|NULL|{}|\x31`,
		`topic|0|2|3|2023-11-14 22:13:20+00|k|{"a": ["x", null], "b": "\\xff"}|\x320a78`)
	db.Expect(`SELECT file_name, row_number, rejected_data, rejected_data_orig_length, kafka_topic, kafka_partition, kafka_offset,
		kafka_key, kafka_timestamp, kafka_headers, record_ordinal, rejected_bytes, transaction_id::text = xmin::text FROM rejects`,
		`topic|0|5|x|1|topic|0|3|\x6b|2023-11-14 22:13:20+00|{"a": ["x", null], "b": "\\xff"}|2|\x78|t`)
}
