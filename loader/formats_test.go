package loader_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// typeSample is a value as PostgreSQL reads it and, if that is not a string of it, as JSON has it.
type typeSample struct{ sqlType, text, json string }

const ownTypes = `CREATE TYPE mood AS ENUM ('ok', 'so, "so"'); CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'bad');
	CREATE DOMAIN codes AS code[]; CREATE TYPE pair AS (n numeric(3,1), "At" date, moods mood[]);
	CREATE TYPE box_of AS (p pair, r int4range); CREATE TYPE textrange AS RANGE (subtype = text)`

var typeSamples = []typeSample{
	{"bool", "yes", "true"}, {"int2", "-32768", "-32768"}, {"int4", "1000", "1e3"}, {"int8", "9007199254740993", "9007199254740993"},
	{"float4", "0.1", "0.1"}, {"float8", "-Infinity", ""}, {"numeric", "1.50", "1.50"}, {"numeric(4,2)", "1.005", "1.005"},
	{"money", "12.34", "12.34"}, {"text", "é \"a\", \\b\n", ""}, {"varchar(3)", "äöü", ""}, {"char(3)", "a", ""},
	{"name", "n", ""}, {`"char"`, "c", ""}, {"bytea", `\x00ff`, ""}, {"uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", ""},
	{"date", "0044-03-15 BC", ""}, {"time(1)", "10:11:12.35", ""}, {"timetz", "10:11+05:30", ""},
	{"timestamp", "2024-03-04T10:11:12.123456", ""}, {"timestamptz(0)", "2024-03-04 10:11:12.5+01", ""},
	{"interval", "P1Y2M3DT4H", ""}, {"interval hour", "1 day 02:30", ""},
	{"json", `{"b": 1, "a":[]}`, `{"b": 1, "a":[]}`}, {"jsonb", `[1.10,"é"]`, `[1.10,"\u00e9"]`}, {"jsonpath", "$.a[*] ? (@ > 1)", ""},
	{"inet", "::1/64", ""}, {"cidr", "10/8", ""}, {"macaddr", "08002b:010203", ""}, {"macaddr8", "08:00:2b:01:02:03:04:05", ""},
	{"bit(3)", "101", ""}, {"varbit", "x1f", ""}, {"tsvector", "b:2 a:1A", ""}, {"tsquery", "a & !b", ""},
	{"point", "(1,2)", ""}, {"line", "{1,2,3}", ""}, {"lseg", "[(0,0),(1,1)]", ""}, {"box", "(0,0),(1,1)", ""},
	{"path", "[(0,0),(1,1)]", ""}, {"polygon", "((0,0),(1,1),(1,0))", ""}, {"circle", "<(0,0),2>", ""},
	{"oid", "4294967295", "4294967295"}, {"xid", "7", "7"}, {"xid8", "7", "7"}, {"cid", "7", "7"}, {"tid", "(1,2)", ""},
	{"pg_lsn", "16/B374D848", ""}, {"pg_snapshot", "10:20:10,14", ""}, {"txid_snapshot", "10:20:", ""}, {"refcursor", "c", ""},
	{"int2vector", "1 2", ""}, {"oidvector", "1 2", ""}, {"aclitem", "=r/pg_monitor", ""},
	{"regclass", "pg_class", ""}, {"regtype", "int4", ""}, {"regproc", "now", ""}, {"regprocedure", "abs(int)", ""},
	{"regoper", "||/", ""}, {"regoperator", "+(int,int)", ""}, {"regconfig", "simple", ""}, {"regdictionary", "simple", ""},
	{"regnamespace", "public", ""}, {"regrole", "pg_monitor", ""}, {"regcollation", `"C"`, ""},
	{"int4range", "[1,5]", ""}, {"int8range", "empty", ""}, {"numrange", "(1.50,)", ""}, {"daterange", "[2024-03-04,infinity)", ""},
	{"tsrange", `["2024-03-04 10:00",)`, ""}, {"tstzrange", "(,2024-03-04T10:00:00+01:00]", ""}, {"textrange", `["a,",b)`, ""},
	{"int4multirange", "{[1,3), [2,5)}", ""}, {"int8multirange", "{}", ""}, {"nummultirange", "{(,1.0]}", ""},
	{"datemultirange", "{[2024-03-04,2024-03-05]}", ""}, {"tsmultirange", "{[2024-03-04,)}", ""}, {"tstzmultirange", "{[2024-03-04,)}", ""},
	{"mood", `so, "so"`, ""}, {"code", "abc", ""}, {"codes", "{a,NULL}", `["a",null]`},
	{"pair", `(1.25,2024-03-04,{ok})`, `{"moods":["ok"],"n":1.25,"at":"2024-03-04","other":1}`},
	{"box_of", `("(1,,)","[1,2)")`, `{"p":{"n":1},"r":"[1,2)"}`},
}

// expectAsPostgreSQLReads loads each sample and an array of it, from JSON and
// from CSV, and compares them with what the types' own input functions store.
func expectAsPostgreSQLReads(t *testing.T, db *sandboxtest.Database, samples []typeSample) {
	t.Helper()
	var columns, literals, members []string
	for i, s := range samples {
		if s.json == "" {
			quoted, _ := json.Marshal(s.text)
			s.json = string(quoted)
		}
		columns = append(columns, fmt.Sprintf("v%[1]d %[2]s, a%[1]d %[2]s[]", i, s.sqlType))
		literals = append(literals, fmt.Sprintf("$v$%[1]s$v$, ARRAY[$v$%[1]s$v$, NULL]::%[2]s[]", s.text, s.sqlType))
		members = append(members, fmt.Sprintf(`"v%[1]d":%[2]s,"a%[1]d":[%[2]s,null]`, i, s.json))
	}
	db.Exec(fmt.Sprintf("CREATE TABLE want (%s); CREATE TABLE t (LIKE want); INSERT INTO want VALUES (%s)",
		strings.Join(columns, ","), strings.Join(literals, ",")))
	var fields []string
	for i, s := range samples {
		for _, text := range []string{s.text, db.Query(fmt.Sprintf("SELECT a%d::text FROM want", i))} {
			fields = append(fields, `"`+strings.ReplaceAll(text, `"`, `""`)+`"`)
		}
	}
	mustCopy(t, db, "t | PARSER KafkaJSONParser()", messages("{"+strings.Join(members, ",")+"}"))
	mustCopy(t, db, "t | PARSER FCSVPARSER()", messages(strings.Join(fields, ",")))
	db.Expect("SELECT rejected_reason FROM rejects")
	want := db.Query("SELECT want::text FROM want")
	db.Expect("SELECT t::text FROM t", want, want)
}

func TestEveryTypeLoadsFromJSONAndFromText(t *testing.T) {
	db := sandboxtest.NewDatabase(t, ownTypes)
	expectAsPostgreSQLReads(t, db, typeSamples)
	// Only the types that have no input of their own, or that a server may be built without, are left out.
	db.Expect(`SELECT typname FROM pg_type t WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm') AND typarray <> 0
		AND typname NOT IN ('xml', 'gtsvector') AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = 't'::regclass AND atttypid = t.oid)`)
}

func TestFormatsReachTheirColumns(t *testing.T) {
	connect := func(declared, value string) string {
		return `{"schema":{"type":"struct","fields":[{"field":"p",` + declared + `}]},"payload":{"p":` + value + `}}`
	}
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal"`
	runCases(t, []loadCase{{
		name:     "NUL stripped",
		setup:    "CREATE TABLE t (s text)",
		copy:     "t | PARSER KafkaJSONParser(on_nul='strip')",
		messages: []string{`{"s":"a\u0000b"}`},
		rows:     []string{"ab"},
	}, {
		name:  "Connect's decimals",
		setup: "CREATE TABLE t (p numeric)",
		copy:  "t | PARSER KafkaJSONParser(envelope='connect')",
		messages: []string{
			connect(decimal+`,"parameters":{"scale":"2"}`, `"B88="`), connect(decimal+`,"parameters":{"scale":"2"}`, `"/2o="`),
			connect(`"type":"struct","name":"io.debezium.data.VariableScaleDecimal"`, `{"scale":4,"value":"erc="}`), connect(decimal, `"1234"`),
		},
		rows:    []string{"19.99", "-1.50", "3.1415"},
		rejects: []string{"3 - no scale"},
	}, {
		name:     "JSON behind a schema id, and in an envelope that is not declared",
		setup:    "CREATE TABLE t (id int)",
		messages: []string{"\x00\x00\x00\x00\x01" + `{"id":1}`, `{"id":2}`, "\x00\x00", `{"schema":{},"payload":{"id":1}}`},
		rows:     []string{"1", "2"},
		rejects:  []string{"2 - invalid JSON", "3 - envelope='connect'"},
	}, {
		name:     "values that a domain, a range or an array refuses",
		setup:    ownTypes + "; CREATE TABLE t (c code, cs codes, r int4range, a int[])",
		messages: []string{`{"c":"bad"}`, `{"cs":["bad"]}`, `{"cs":["long"]}`, `{"r":[1,5]}`, `{"r":"[5,1]"}`, `{"a":[[1],[2,3]]}`, `{"a":[[1],[2]]}`},
		rows:     []string{"NULL|NULL|NULL|{{1},{2}}"},
		rejects:  []string{"0 23514 code", "1 23514 code", "2 - too long", "3 - as a string", "4 22000 lower bound", "5 - one length"},
	}, {
		name:     "CSV whose rejects hold their header",
		setup:    "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n int, s text DEFAULT 'none')",
		copy:     "t | PARSER FCSVPARSER(header=true)",
		messages: []string{"\ufeffS,N\r\n\"a\r\nb\",1\r\n,\r\nc,x\r\n", "n\n2", "n;s\n3;d\n4;e"},
		query:    `SELECT concat_ws('|', id, n, s) FROM t UNION ALL SELECT encode(rejected_bytes, 'escape') FROM rejects WHERE kafka_offset = 0`,
		rows:     []string{"1|1|a\r\nb", "2|2|none", `\357\273\277S,N` + "\r\nc,x"},
		rejects:  []string{"0 - invalid integer format 'x'", "2 - delimiter=';'"},
	}, {
		name:     "fixed widths",
		setup:    "CREATE TABLE t (id int, d date, s text)",
		copy:     "t (id, gap FILLER text, d FORMAT 'DDMMYYYY', s TRIM ' ') | FIXEDWIDTH COLSIZES (3, 1, 8, 4) SKIP BYTES 2",
		messages: []string{"##007-04032024 a  \n   -        b   \nshort"},
		rows:     []string{"7|2024-03-04|a", "NULL|NULL|b"},
		rejects:  []string{"0 - COLSIZES adds up to 16"},
	}, {
		name:     "a pattern",
		setup:    "CREATE TABLE t (host inet, status int)",
		copy:     `t | PARSER FREGEXPARSER(pattern='^(?<host>\S+) .* (?<status>\d+)$')`,
		messages: []string{"::1 GET / 200\nnoise"},
		rows:     []string{"::1|200"},
		rejects:  []string{"0 - does not match"},
	}, {
		name:  "Protobuf",
		setup: "CREATE TABLE t (n numeric, at timestamptz, took interval, tags text[], o int DEFAULT 7, z int DEFAULT 7)",
		copy: `t | PARSER KafkaProtobufParser(external_schema='syntax = "proto3";
			import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
			message M { fixed64 n = 1; google.protobuf.Timestamp at = 2; google.protobuf.Duration took = 3;
				repeated string tags = 4; optional int32 o = 5; int32 z = 6; }')`,
		messages: []string{"\x09\xff\xff\xff\xff\xff\xff\xff\xff\x12\x02\x08\x01\x1a\x0b\x10\x80\xb6\xca\x91\xfe\xff\xff\xff\xff\x01\x22\x01a"},
		rows:     []string{"18446744073709551615|1970-01-01 00:00:01+00|-00:00:00.5|{a}|7|0"},
	}, {
		name:     "only the message's own columns",
		setup:    "CREATE TABLE t (kafka_offset bigint, kafka_value bytea)",
		copy:     "t | PARSER KafkaParser()",
		messages: []string{"\x00\n\xff"},
		rows:     []string{`0|\x000aff`},
	}})
}

func TestKeyFormatFillsKafkaKey(t *testing.T) {
	for _, tt := range []struct {
		columns, format, key, row string
		rejected                  int64
	}{
		{"kafka_key text", "text", `{"a"`, `1|{"a"`, 0},
		{"kafka_key jsonb", "json", `{"a":1}`, `1|{"a": 1}`, 0},
		{"kafka_key text", "json", `"a"`, "1|a", 0},
		{"kafka_key bigint", "java_long", "\x00\x00\x00\x00\x00\x00\x01\x00", "1|256", 0},
		{"kafka_key bigint", "java_long", "256", "", 1},
		{"unused int", "java_long", "256", "1|NULL", 0},
	} {
		db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, "+tt.columns+")")
		input := messages(`{"id":1}`, `{"id":2}`)
		input.messages[0].Key = []byte(tt.key)
		result := mustCopy(t, db, "t | PARSER KafkaJSONParser(key_format='"+tt.format+"')", input)
		if got := db.Query("SELECT * FROM t"); got != strings.TrimSpace(tt.row+"\n2|NULL") || result.Rejected != tt.rejected {
			t.Errorf("%+v: got %q and %d rejects", tt, got, result.Rejected)
		}
	}
}

// avroRegistry serves records of an id and those fields, with ids from 1, and a type x.price for them to use.
func avroRegistry(t *testing.T, fields ...string) (server *srfake.Registry, parser string) {
	server = srfake.New()
	t.Cleanup(server.Close)
	server.SeedSchema("price", 1, 100, sr.Schema{Schema: `{"type":"record","name":"x.price","fields":[{"name":"cents","type":"int"}]}`})
	for i, more := range fields {
		server.SeedSchema("s", i+1, i+1, sr.Schema{
			Schema:     `{"type":"record","name":"r","fields":[{"name":"id","type":"int"}` + more + `]}`,
			References: []sr.SchemaReference{{Name: "x.price", Subject: "price", Version: 1}},
		})
	}
	return server, "t | PARSER KafkaAvroParser(schema_registry_url='" + server.URL() + "')"
}

const firstSchema, secondSchema = "\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x02"

func TestAvroDecimalsAndUnions(t *testing.T) {
	_, statement := avroRegistry(t, `,{"name":"amt","type":{"type":"bytes","logicalType":"decimal","precision":22,"scale":3}}`,
		`,{"name":"v","type":["null","string","int"]}`)
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, amt numeric(22,3), v jsonb)")
	mustCopy(t, db, statement, messages(firstSchema+"\x02\x02\x00", firstSchema+"\x04\x04\xff\x6a",
		secondSchema+"\x02\x00", secondSchema+"\x04\x02\x02a", secondSchema+"\x06\x04\x0e"))
	db.Expect("SELECT * FROM t", "1|0.000|NULL", "2|-0.150|NULL", "1|NULL|NULL", `2|NULL|"a"`, "3|NULL|7")
}

func TestARegistryOutageRejectsNothing(t *testing.T) {
	server, statement := avroRegistry(t, `,{"name":"price","type":"x.price"}`)
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, price jsonb)")
	for _, failing := range []string{"/schemas/", "/subjects/price/"} {
		server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			down := strings.HasPrefix(r.URL.Path, failing)
			if down {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return down
		})
		if _, err := tryCopy(t, db, statement, messages(firstSchema+"\x02\x0e")); fault.Of(err) != fault.Transient {
			t.Errorf("with %s down: got %v, want a transient fault", failing, err)
		}
		server.ClearInterceptors()
	}
	mustCopy(t, db, statement, messages(firstSchema+"\x02\x0e"))
	db.Expect("SELECT *, (SELECT count(*) FROM rejects) FROM t", `1|{"cents": 7}|0`)
}

func TestEachSchemaVersionFillsTheColumnsThatThereAre(t *testing.T) {
	_, statement := avroRegistry(t, "", `,{"name":"tag","type":"string"}`)
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	versions := []string{firstSchema + "\x02", secondSchema + "\x04\x02a", firstSchema + "\x06"}
	mustCopy(t, db, statement, messages(versions...))
	db.Exec("ALTER TABLE t ADD COLUMN tag text")
	mustCopy(t, db, statement, messages(versions...))
	db.Expect("SELECT * FROM t", "1|NULL", "2|NULL", "3|NULL", "1|NULL", "2|a", "3|NULL")
}
