package loader_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func creating(unit string, w loadspec.Write) loadspec.Write {
	w.Partitions = loadspec.Partitions{Unit: unit, MaxPast: "500 years", MaxFuture: "1 year"}
	return w
}

// at returns a message for each time, numbered from 1.
func at(times ...string) (values []string) {
	for i, each := range times {
		values = append(values, fmt.Sprintf(`{"id":%d,"at":%q}`, i+1, each))
	}
	return values
}

func byRangeOf(sqlType, more string) string {
	return fmt.Sprintf("CREATE TABLE t (id int, at %s%s) PARTITION BY RANGE (at);", sqlType, more)
}

const partitionBounds = `SELECT relname || ' ' || regexp_replace(pg_get_expr(relpartbound, oid), 'FOR VALUES FROM |[()'']|:00:00|(?<=:..):00', '', 'g')
	FROM pg_class WHERE relispartition AND relkind = 'r' ORDER BY relname COLLATE "C"`

func TestPartitionsAreCreatedOnDemand(t *testing.T) {
	t.Parallel()
	const keyed, trigger = ", PRIMARY KEY (id, at)", `CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER nothing BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION nothing()`
	upsert := loadspec.Write{Mode: loadspec.Upsert}
	mixed := append(at("2024-03-01", "9000-01-01", "infinity", "-infinity", "1000-01-01", "2024-03-01", "2024-03-03"), `{"id":8,"at":null}`)
	const mixedPartitions = "t_2024_03_01 2024-03-01 TO 2024-03-02; t_2024_03_03 2024-03-03 TO 2024-03-04"
	const mixedCodes = "missing_value too_far_from_now"
	long := strings.Repeat("é", 31)
	shared := sandboxtest.NewDatabase(t)
	for _, c := range []struct {
		name, zone, setup, copy   string
		write                     loadspec.Write
		messages                  []string
		partitions, counts, codes string
	}{
		{name: "appended", setup: byRangeOf("date", ""), messages: mixed, partitions: mixedPartitions, counts: "3 5 0", codes: mixedCodes},
		{name: "upserts", setup: byRangeOf("date", keyed), write: upsert, messages: mixed, partitions: mixedPartitions, counts: "3 5 0", codes: mixedCodes},
		{name: "row by row", setup: byRangeOf("date", keyed) + trigger, write: upsert, messages: mixed, partitions: mixedPartitions, counts: "3 5 0", codes: mixedCodes},
		{name: "ignore", setup: byRangeOf("date", keyed), write: loadspec.Write{Mode: loadspec.Ignore}, messages: mixed, partitions: mixedPartitions, counts: "3 5 0", codes: mixedCodes},
		{name: "a transform", setup: byRangeOf("date", ""), write: loadspec.Write{Transform: "INSERT INTO t SELECT id, at FROM batch"},
			messages: mixed, partitions: mixedPartitions, counts: "3 5 0", codes: "no_partition"},
		{name: "a deletion makes none, and a row that is folded away does", setup: byRangeOf("date", keyed), write: upsertAndDelete,
			messages:   []string{`-{"id":1,"at":"2024-01-01"}`, `{"id":1,"at":"2024-03-01"}`, `-{"id":1,"at":"2024-03-01"}`},
			partitions: "t_2024_03_01 2024-03-01 TO 2024-03-02", counts: "3 0 0"},
		{name: "a computed key, a condition and other refusals", setup: byRangeOf("date", ", CHECK (id <> 2)"), write: loadspec.Write{Where: "id <> 3"},
			copy:       "t (id, s FILLER text, at AS s::date) | PARSER KafkaJSONParser()",
			messages:   []string{`{"id":1,"s":"2024-03-01"}`, `{"id":2,"s":"2024-03-01"}`, `{"id":3,"s":"2024-03-02"}`, `{"id":4,"s":"x"}`, `{"id":5,"s":"2024-03-03"}`},
			partitions: mixedPartitions, counts: "2 2 1", codes: "check_violation invalid_value"},
		{name: "a default", setup: byRangeOf("date", " DEFAULT '2024-03-01'::text::date"), messages: []string{`{"id":1}`, `{"id":2,"at":"2024-03-03"}`},
			partitions: mixedPartitions, counts: "2 0 0"},
		{name: "weeks, of a domain", setup: "CREATE DOMAIN day AS date;" + byRangeOf("day", ""), write: creating("week", loadspec.Write{}), messages: at("2024-12-29", "2025-01-01"),
			partitions: "t_2024_12_23 2024-12-23 TO 2024-12-30; t_2024_12_30 2024-12-30 TO 2025-01-06", counts: "2 0 0"},
		{name: "a time that is rounded", zone: "Europe/Berlin", setup: byRangeOf("timestamp(0)", ""), write: creating("hour", loadspec.Write{}), messages: at("2024-03-31 01:59:59.9"),
			partitions: "t_2024_03_31_02 2024-03-31 02 TO 2024-03-31 03", counts: "1 0 0"},
		{name: "days of 23 and 25 hours", zone: "Europe/Berlin", setup: byRangeOf("timestamptz", ""), messages: at("2024-03-30T23:00:00Z", "2024-10-27T22:59:59Z"),
			partitions: "t_2024_03_31 2024-03-31 00+01 TO 2024-04-01 00+02; t_2024_10_27 2024-10-27 00+02 TO 2024-10-28 00+01", counts: "2 0 0"},
		{name: "an hour that comes twice", zone: "Europe/Berlin", setup: byRangeOf("timestamptz", ""), write: creating("hour", loadspec.Write{}),
			messages:   at("2024-10-27T02:30:00+02:00", "2024-10-27T02:30:00+01:00"),
			partitions: "t_2024_10_27_00 2024-10-27 02+02 TO 2024-10-27 02+01; t_2024_10_27_01 2024-10-27 02+01 TO 2024-10-27 03+01", counts: "2 0 0"},
		{name: "a midnight that comes twice, or never", zone: "America/Havana", setup: byRangeOf("timestamptz", ""), messages: at("2023-11-05T00:30:00-04:00", "2023-03-12T01:00:00-04:00"),
			partitions: "t_2023_03_12 2023-03-12 01-04 TO 2023-03-13 00-04; t_2023_11_04 2023-11-04 00-04 TO 2023-11-05 00-05", counts: "2 0 0"},
		{name: "other bounds, and a name that is taken", write: creating("month", loadspec.Write{}), setup: byRangeOf("date", "") + `
			CREATE TABLE a PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2024-03-05'); CREATE TABLE b PARTITION OF t FOR VALUES FROM ('2024-03-10') TO ('2024-03-20');
			CREATE TABLE c PARTITION OF t FOR VALUES FROM ('2024-05-01') TO (MAXVALUE)`, messages: at("2024-03-07", "2024-03-20", "infinity", "0001-01-01"),
			partitions: "a MINVALUE TO 2024-03-05; b 2024-03-10 TO 2024-03-20; c 2024-05-01 TO MAXVALUE; t_2024_03 2024-03-05 TO 2024-03-10; t_2024_03_2 2024-03-20 TO 2024-04-01", counts: "4 0 0"},
		{name: "a long name, and a foreign key", copy: `"` + long + `" | PARSER KafkaJSONParser()`, messages: at("2024-03-01", "2024-03-01"),
			setup:      `CREATE TABLE ids (id int PRIMARY KEY); INSERT INTO ids VALUES (1); CREATE TABLE "` + long + `" (id int REFERENCES ids, at date) PARTITION BY RANGE (at)`,
			partitions: long[:52] + "_2024_03_01 2024-03-01 TO 2024-03-02", counts: "1 1 0", codes: "foreign_key_violation"},
	} {
		t.Run(c.name, func(t *testing.T) {
			db := shared.For(t)
			for _, batchRecords := range []int64{0, 1} {
				db.Exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; SET timezone = '" + cmp.Or(c.zone, "UTC") + "';" + c.setup)
				n, err := write(t, db, cmp.Or(c.copy, fromJSON), creating(cmp.Or(c.write.Partitions.Unit, "day"), c.write), changes(c.messages...), batchRecords)
				if got := fmt.Sprint(n.Loaded, n.Rejected, n.Skipped); err != nil || got != c.counts {
					t.Fatalf("in batches of %d: counted %s, want %s; %v\n%s", batchRecords, got, c.counts, err, db.Query("SELECT kafka_offset, rejected_reason FROM rejects"))
				}
				db.Expect(partitionBounds, strings.Split(c.partitions, "; ")...)
				db.Expect("SELECT DISTINCT error_code FROM rejects ORDER BY 1", strings.Fields(c.codes)...)
			}
		})
	}
}

func TestCreatingPartitions(t *testing.T) {
	t.Parallel()
	shared, daily := sandboxtest.NewDatabase(t), creating("day", loadspec.Write{})
	fresh := func(t *testing.T, setup string) *sandboxtest.Database {
		db := shared.For(t)
		db.Exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; " + setup)
		return db
	}
	begin := func(t *testing.T, conn *pgx.Conn, values ...string) *loader.Stream {
		stream, err := startWriting(t, conn, fromJSON, daily, messages(values...), loader.Options{BatchDuration: longBatch})
		if err != nil {
			t.Fatal(err)
		}
		return stream
	}

	t.Run("refuses what cannot work", func(t *testing.T) {
		db := fresh(t, "")
		for setup, want := range map[string]string{
			"CREATE TABLE t (at date)":                                                                                         "PARTITION BY RANGE",
			"CREATE TABLE t (at bigint) PARTITION BY RANGE (at)":                                                               "PARTITION BY RANGE",
			"CREATE TABLE t (at timestamp) PARTITION BY RANGE ((at::date))":                                                    "PARTITION BY RANGE",
			"CREATE TABLE t (at date) PARTITION BY RANGE (at)":                                                                 "has no hours",
			byRangeOf("timestamp", "") + "CREATE TABLE rest PARTITION OF t DEFAULT":                                            "DETACH PARTITION rest",
			byRangeOf("timestamp", "") + "GRANT ALL ON SCHEMA public TO PUBLIC; GRANT ALL ON t TO PUBLIC; SET ROLE pg_monitor": "only the owner",
		} {
			db.Exec("RESET ROLE; DROP TABLE IF EXISTS t; " + setup)
			_, err := write(t, db, fromJSON, creating("hour", loadspec.Write{}), messages(), 0)
			expectError(t, err, want)
		}
	})

	t.Run("halts at a new default partition", func(t *testing.T) {
		db := fresh(t, byRangeOf("date", ""))
		stream := begin(t, db.Conn, at("2024-03-01")...)
		db.Exec("CREATE TABLE rest PARTITION OF t DEFAULT")
		_, err := writeBatches(t, db.Conn, stream, loader.Limits{})
		expectError(t, err, "DEFAULT partition rest")
	})

	t.Run("commits after a bounded number", func(t *testing.T) {
		db := fresh(t, byRangeOf("date", ""))
		var days []string
		for day := range 60 {
			days = append(days, time.Date(2024, 1, 1+day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly))
		}
		results, err := writeBatches(t, db.Conn, begin(t, db.Conn, at(days...)...), loader.Limits{})
		if err != nil || len(results) != 2 || len(results[0].NewPartitions) != 50 {
			t.Fatalf("%d batches; %v", len(results), err)
		}
		db.Expect("SELECT count(*), count(DISTINCT tableoid) FROM t", "60|60")
	})

	t.Run("blocks nobody but another creator", func(t *testing.T) {
		db := fresh(t, byRangeOf("date", ", PRIMARY KEY (id, at)")+"CREATE TABLE old PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2024-01-01')")
		first, second, other := db.Connect(), db.Connect(), db.For(t)
		one, two, done := begin(t, first, at("2024-03-01")...), begin(t, second, `{"id":2,"at":"2024-03-01"}`), make(chan error, 1)
		other.Exec("BEGIN; TABLE t; INSERT INTO t VALUES (7, '2020-01-01')")
		err := pg.Transact(t.Context(), first, pgx.ReadCommitted, func(tx pgx.Tx) error {
			if _, err := one.Drain(t.Context(), tx, nil); err != nil {
				return err
			}
			db.Exec("SET lock_timeout = '10s'; INSERT INTO t VALUES (8, '2020-01-01'); TABLE t")
			go func() {
				_, err := writeBatches(t, second, two, loader.Limits{})
				done <- err
			}()
			db.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1")
			return nil
		})
		if err != nil || <-done != nil {
			t.Fatal(err)
		}
		other.Exec("COMMIT")
		db.Expect("SELECT id FROM t_2024_03_01 ORDER BY 1", "1", "2")
	})

	t.Run("gives it the table's owner, grants and replica identity", func(t *testing.T) {
		owner, member, reader := sandboxtest.Name("owner"), sandboxtest.Name("member"), sandboxtest.Name("reader")
		db := fresh(t, byRangeOf("date", " NOT NULL, twice int GENERATED ALWAYS AS (2 * id) STORED, n bigint GENERATED BY DEFAULT AS IDENTITY, CONSTRAINT k UNIQUE (n, at)")+fmt.Sprintf(`
			CREATE ROLE %[1]s; CREATE ROLE %[2]s IN ROLE %[1]s; CREATE ROLE %[3]s; GRANT ALL ON SCHEMA public TO %[1]s;
			ALTER TABLE t OWNER TO %[1]s, ENABLE ROW LEVEL SECURITY; ALTER TABLE t REPLICA IDENTITY USING INDEX k; GRANT SELECT ON t TO %[3]s;
			ALTER DEFAULT PRIVILEGES FOR ROLE %[2]s IN SCHEMA public GRANT ALL ON TABLES TO PUBLIC; SET ROLE %[2]s`, owner, member, reader))
		if _, err := write(t, db, fromJSON, daily, messages(at("2024-03-01")...), 0); err != nil {
			t.Fatal(err)
		}
		const traits = "SELECT relowner::regrole, relacl, relrowsecurity, relreplident FROM pg_class WHERE relname = "
		db.Expect(traits+"'t_2024_03_01'", db.Query(traits+"'t'"))
		db.Expect("SELECT twice, n FROM t", "2|"+db.Query("SELECT last_value FROM t_n_seq"))
	})
}
