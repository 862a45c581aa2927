package loader_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const markTable = "COMMENT ON TABLE t IS '" + sink.TableMark + "'"

// evolve loads JSON into t as --evolve does, and returns the fields that it was told have no column.
func evolve(t *testing.T, db *sandboxtest.Database, maxColumns int, values ...string) (unmatched []string) {
	t.Helper()
	return evolveBy(t, db, "", loadspec.Write{MaxColumns: maxColumns}, values...)
}

func addColumn(t *testing.T, db *sandboxtest.Database, c sink.NewColumn) error {
	return pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		return sink.AddColumn(t.Context(), tx, loadspec.Table{Name: "t"}, c)
	})
}

func TestAnInferredColumnKeepsAValuesMeaningUntilItIsRetyped(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (own bigint)")
	for _, name := range []string{"own", "made"} {
		if err := addColumn(t, db, sink.NewColumn{Name: name, Type: sqltype.Bigint}); err != nil {
			t.Fatal(err)
		}
	}
	db.Exec("COMMENT ON COLUMN t.made IS " + pg.Literal("The agent. "+db.Query("SELECT col_description('t'::regclass, 2)")+" Ask M."))
	mustCopy(t, db, "t | ", messages("007|7", "8|008"))
	db.Expect("TABLE t", "7|7")

	stale := loadOneByOne(t, db, "t | ", loadspec.Write{}, loader.Options{}, "COMMENT ON COLUMN t.own IS '"+sink.ColumnMark("bigint")+"'", "007|7")
	expectError(t, stale, sink.ErrShapeChanged.Error())

	db.Exec("TRUNCATE t; ALTER TABLE t ALTER made TYPE integer")
	mustCopy(t, db, "t | ", messages("8|008"))
	db.Expect("TABLE t", "8|8")
}

func TestNoFieldIsDroppedFromATableThatVkconfMade(t *testing.T) {
	marked := "; " + markTable
	extra := []string{`{"id":1,"more":1}`, `{"id":2,"more":null}`, `{"id":3,"more":3}`}
	runCases(t, []loadCase{{
		name: "a field with no column", setup: "CREATE TABLE t (id int)" + marked, messages: extra,
		rows: []string{"2"}, rejects: []string{"0 - more", "2 - more"},
	}, {
		name:     "within a composite",
		setup:    "CREATE TYPE pair AS (a int); CREATE TABLE t (p pair)" + marked,
		messages: []string{`{"p":{"a":1}}`, `{"p":{"a":2,"more":2}}`},
		rows:     []string{"(1)"}, rejects: []string{"1 - more"},
	}, {
		name: "the whole record is kept", setup: "CREATE TABLE t (id int, __raw__ jsonb)" + marked, messages: extra,
		query: "SELECT id FROM t", rows: []string{"1", "2", "3"},
	}, {
		name: "the whole message is kept", setup: "CREATE TABLE t (id int, kafka_value bytea)" + marked, messages: extra,
		query: "SELECT id FROM t", rows: []string{"1", "2", "3"},
	}, {
		name: "a column list chooses", setup: "CREATE TABLE t (id int)" + marked, messages: extra,
		copy: "t (id) | PARSER KafkaJSONParser()", rows: []string{"1", "2", "3"},
	}})

	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)"+marked)
	evolve(t, db, 2, `{"id":1,"xmin":1}`, `{"id":2,"second":2}`, `{"id":3,"third":3}`)
	db.Expect("TABLE t", "2|2")
	db.Expect("SELECT kafka_offset FROM rejects", "0", "2")
}

func TestEachFieldLeftOutOfAUsersTableIsReported(t *testing.T) {
	db := sandboxtest.NewDatabase(t, `CREATE TYPE pair AS (a int); CREATE TABLE t ("m.a" int, p pair)`)
	const message = `{"top":1,"m":{"a":1,"b":2},"p":{"a":1,"b":2}}`
	result := mustCopy(t, db, "t | PARSER KafkaJSONParser()", messages(message, message))
	if slices.Sort(result.Unmatched); !slices.Equal(result.Unmatched, []string{"m.b", "p.b", "top"}) || result.Loaded != 2 {
		t.Errorf("got %+v", result)
	}
}

func encodedDatabase(t *testing.T, encoding string) *sandboxtest.Database {
	db := sandboxtest.NewDatabase(t)
	old, name := db.Query("SELECT current_database()"), sandboxtest.Name("encoded")
	db.Exec("CREATE DATABASE " + name + " TEMPLATE template0 LOCALE 'C' ENCODING " + encoding)
	db.URL = strings.Replace(db.URL, "/"+old, "/"+name, 1) + "&client_encoding=UTF8"
	db.Conn = db.Connect()
	return db
}

func TestANewColumnsNameMustFitTheDatabasesEncoding(t *testing.T) {
	// Each é takes one byte in LATIN1, two in UTF-8 and three in EUC_JP.
	some, many := strings.Repeat("é", 30), strings.Repeat("é", 40)
	for encoding, unmatched := range map[string][]string{"LATIN1": {"neu€"}, "EUC_JP": {"neu€", some, many}, "SQL_ASCII": {many}} {
		db := encodedDatabase(t, encoding)
		db.Exec("CREATE TABLE t (id int)")
		if got := evolve(t, db, 10, `{"id":1,"neu€":1,"größe":2,"`+some+`":3,"`+many+`":4}`); !slices.Equal(got, unmatched) {
			t.Errorf("in %s, %q have no column, want %q", encoding, got, unmatched)
		}
		db.Expect("SELECT id, größe FROM t", "1|2")
	}
}

func TestATimeWhoseZoneIsInDoubtIsNotGuessed(t *testing.T) {
	runCases(t, []loadCase{{
		name:     "Tokyo",
		setup:    "CREATE TABLE t (at timestamptz); SET timezone = 'Asia/Tokyo'",
		messages: []string{`{"at":"2024-03-01 10:00:00"}`, `{"at":"2024-03-01T10:00:00Z"}`},
		rows:     []string{"2024-03-01 19:00:00+09"}, rejects: []string{"0 - timezone"},
	}, {
		name:     "UTC by another name",
		setup:    "CREATE TABLE t (at timestamptz); SET timezone = 'Etc/GMT'",
		messages: []string{`{"at":"2024-03-01 10:00:00"}`},
		rows:     []string{"2024-03-01 10:00:00+00"},
	}})
	_, err := tryCopy(t, sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, kafka_timestamp timestamp); SET timezone = 'Asia/Tokyo'"), "t | ", messages("1"))
	expectError(t, err, "parameter timezone")
}

func TestAnEmptyProtobufMessageIsARecord(t *testing.T) {
	const clauses = `PARSER KafkaProtobufParser(external_schema='syntax = "proto3"; message M { int32 n = 1; }')`
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (n int); CREATE TABLE positive (n int CHECK (n > 0))")
	input := messages("", "")
	input.messages[1].Value = nil
	if result := mustCopy(t, db, "t | "+clauses, input); result.Loaded != 1 || result.Skipped != 1 {
		t.Errorf("got %+v", result)
	}
	db.Expect("TABLE t", "0")
	mustCopy(t, db, "positive | "+clauses, messages(""))
	db.Expect("SELECT length(rejected_bytes) FROM rejects", "0") // NULL would be replayed as a tombstone
}

func TestValuesThatAUsersTypeRoundsAreCounted(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (price numeric(6,2), day date)")
	if result := mustCopy(t, db, "t | ", messages("0.004|2024-03-01 10:00:00", "1.50|2024-03-01")); result.Altered != 2 {
		t.Errorf("got %+v", result)
	}
	db.Expect("TABLE t", "0.00|2024-03-01", "1.50|2024-03-01")
}

func TestAFieldThatMayBeEncodedGetsNoColumn(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY); "+markTable)
	err := loadOneByOne(t, db, "t | PARSER KafkaJSONParser(envelope='debezium')", loadspec.Write{MaxColumns: 10}, loader.Options{}, "",
		`{"op":"c","before":null,"after":{"id":1,"price":"A+g="},"source":{}}`)
	if err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT rejected_reason LIKE '%no column for the field \"price\"%' FROM rejects", "t")
}
