package loader_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// evolveBy loads into t as --evolve does, and returns the fields that it was told have no column.
func evolveBy(t *testing.T, db *sandboxtest.Database, parameters string, write loadspec.Write, values ...string) (unmatched []string) {
	t.Helper()
	for {
		var result *loader.Result
		stream, err := startWriting(t, db.Conn, "t | PARSER KafkaJSONParser("+parameters+")", write, messages(values...), loader.Options{BatchDuration: longBatch})
		if err == nil {
			err = pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
				result, err = stream.Drain(t.Context(), tx, nil)
				return err
			})
		}
		if err == nil {
			return result.Unmatched
		}
		if lacking, ok := errors.AsType[*loader.NewColumnsError](err); ok {
			err = addColumn(t, db, lacking.Columns[0])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

const (
	columnTypes = `SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0`
	ofChanges   = "envelope='debezium'"
)

// created returns the event of a new row, with its schema.
func created(fields, row string) string {
	return `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int64"},` + fields +
		`]}]},"payload":{"op":"c","source":{},"after":` + row + `}}`
}

func TestANewColumnTakesItsTypeFromTheSchema(t *testing.T) {
	const fields = `{"field":"day","type":"int32","name":"io.debezium.time.Date"},{"field":"n","type":"int64"},` +
		`{"field":"doc","type":"string","name":"io.debezium.data.Json"},{"field":"b","type":"bytes"},{"field":"m","type":"struct"}`
	event := created(fields, `{"id":1,"day":null,"n":2,"doc":"{\"a\":1}","b":"XHg0MQ==","m":null}`)
	db := sandboxtest.NewDatabase(t, `CREATE TABLE t (id bigint PRIMARY KEY, "m.a" int)`)
	evolveBy(t, db, ofChanges, loadspec.Write{MaxColumns: 20}, event)
	db.Expect(columnTypes, "id bigint, m.a integer, day date, n bigint, doc jsonb, b bytea")
	db.Expect("SELECT doc -> 'a', encode(b, 'hex') FROM t", "1|5c783431")

	db.Exec("DROP TABLE t; CREATE TABLE t (id bigint PRIMARY KEY)")
	if left := evolveBy(t, db, ofChanges, loadspec.Write{MaxColumns: 3}, event); len(left) != 1 || left[0] != "b" {
		t.Errorf("%q have no column, want b", left)
	}
	db.Expect(columnTypes, "id bigint, n bigint, doc jsonb")

	evolveBy(t, db, "", loadspec.Write{MaxColumns: 20}, `{"id":2,"i":1,"s":"1","d":"2024-01-02","o":null}`)
	db.Expect(columnTypes, "id bigint, n bigint, doc jsonb, i numeric, s text, d text")
}

func TestAColumnIsWidenedForAValueThatItsSchemaAllows(t *testing.T) {
	const fields = `{"field":"n","type":"int64"},{"field":"s","type":"string"},{"field":"viewed","type":"int64"},` +
		`{"field":"p","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"4"}}`
	const narrow = "id integer, n integer, s character varying(3), viewed integer, p numeric(6,2)"
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t ("+narrow+`, PRIMARY KEY (id), CHECK (n > 0)); ALTER TABLE t ALTER n SET DEFAULT 1; CREATE INDEX ON t (s);
		CREATE VIEW v AS SELECT viewed FROM t; COMMENT ON COLUMN t.s IS 'Mine. `+sink.ColumnMark("varchar(3)")+"'")
	write := loadspec.Write{MaxColumns: 1}
	evolveBy(t, db, ofChanges, write, created(fields, `{"id":1,"n":1,"s":"abc","p":9999.9900}`))
	db.Expect(columnTypes, narrow)

	evolveBy(t, db, ofChanges, write,
		created(fields, `{"id":5000000000,"n":5000000000,"s":"abcd","p":1.2345}`), created(fields, `{"id":3,"viewed":5000000000}`))
	db.Expect(columnTypes, "id bigint, n bigint, s text, viewed integer, p numeric")
	db.Expect("SELECT id, n, s, p FROM t ORDER BY id", "1|1|abc|9999.99", "5000000000|5000000000|abcd|1.2345")
	db.Expect("SELECT kafka_offset FROM rejects", "1")
	db.Expect("SELECT col_description('t'::regclass, 3)", "Mine. "+sink.ColumnMark("text"))

	// Another load has gone further meanwhile.
	if err := addColumn(t, db, sink.NewColumn{Name: "s", From: sqltype.Varchar.Sized(3), Type: sqltype.Varchar.Sized(4)}); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT pg_typeof(s) FROM t LIMIT 1", "text")
}

func TestAColumnThatCannotBeAlteredIsNotWidened(t *testing.T) {
	db := sandboxtest.NewDatabase(t, `CREATE DOMAIN small AS integer;
		CREATE TABLE t (id integer PRIMARY KEY, d small, g integer, twice integer GENERATED ALWAYS AS (2 * g) STORED, s serial) PARTITION BY HASH (id);
		CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)`)
	var events []string
	for _, row := range []string{`{"id":5000000000}`, `{"id":1,"d":5000000000}`, `{"id":1,"g":5000000000}`, `{"id":1,"s":5000000000}`} {
		events = append(events, created(`{"field":"d","type":"int64"},{"field":"g","type":"int64"},{"field":"s","type":"int64"}`, row))
	}
	evolveBy(t, db, ofChanges, loadspec.Write{MaxColumns: 20}, events...)
	db.Expect(columnTypes, "id integer, d small, g integer, twice integer, s bigint")
	db.Expect("SELECT (SELECT s FROM t), count(*) FROM rejects", "5000000000|3")
}

func TestAColumnIsWidenedAsFarAsItsSchemaSays(t *testing.T) {
	const fields = `{"field":"p","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"4","connect.decimal.precision":"6"}},` +
		`{"field":"s","type":"string","parameters":{"__debezium.source.column.type":"VARCHAR","__debezium.source.column.length":"9"}},` +
		`{"field":"at","type":"int64","name":"io.debezium.time.MicroTimestamp"},{"field":"f","type":"double"},{"field":"a","type":"array","items":{"type":"int64"}}`
	const narrow = "id bigint, p numeric(6,2), s character varying(3), at timestamp(3) without time zone, f real, a integer[]"
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t ("+narrow+", PRIMARY KEY (id))")
	evolveBy(t, db, ofChanges, loadspec.Write{MaxColumns: 1}, created(fields, `{"id":1,"at":-1000,"f":0.5,"a":[1]}`))
	db.Expect(columnTypes, narrow)
	evolveBy(t, db, ofChanges, loadspec.Write{MaxColumns: 1}, created(fields, `{"id":1,"p":"MDk=","s":"abcd","at":1001,"f":0.123456789012,"a":[5000000000]}`))
	db.Expect(columnTypes, "id bigint, p numeric(8,4), s character varying(9), at timestamp without time zone, f double precision, a bigint[]")
	db.Expect("TABLE t", "1|1.2345|abcd|1970-01-01 00:00:00.001001|0.123456789012|{5000000000}")
}
