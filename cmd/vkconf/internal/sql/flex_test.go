package sql

import (
	"fmt"
	"strings"
	"testing"
)

func TestCreateFlexTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.prints(`CREATE FLEX TABLE a(); create flexible table if not exists public."B" (n numeric(3,1)); CREATE FLEX TABLE c (n int, __raw__ jsonb)`)
	f.Expect(`SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY ordinal_position)
		FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1 ORDER BY 1`,
		"B|__raw__ jsonb, n numeric", "a|__identity__ bigint, __raw__ jsonb", "c|n integer, __raw__ jsonb")
	f.prints(`CREATE LOCAL TEMP FLEX TABLE e (__raw__ LONG VARBINARY(500) NOT NULL, n int) ORDER BY n SEGMENTED BY hash(n) ALL NODES KSAFE 1;
		CREATE FLEX TABLE g (name text GENERATED ALWAYS AS (maplookup(__raw__, 'name')) STORED);
		INSERT INTO g (__raw__) VALUES ('{"Name": "a"}'); SELECT name FROM g; SELECT pg_typeof(min(__raw__ -> 'a' ->> 0)) FROM e`, "a", "text")
	f.fails("CREATE FLEX TABLE d", "needs a list of columns")
	f.fails("CREATE FLEX TABLE d (n nope)", `column 24: ERROR:  type "nope"`)
}

func TestFlexKeysAndView(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.topic.Send(2,
		`{"userId":1,"user":{"name":"a"},"n":1,"ok":true,"tags":[1],"it's \"%s":null}`,
		`{"userId":2,"user":{"name":"b"},"n":1.5,"ok":null,"user.name":"c","K":1,"k":"x"}`)
	f.options.TuplesOnly = false
	f.prints(`CREATE FLEX TABLE "F"(); COPY "F" SOURCE KafkaSource(stream='TOPIC|2|0|2') PARSER KafkaJSONParser();
		SELECT compute_flextable_keys('"F"')`,
		"Rows Loaded", "2", "(1 row)", "compute_flextable_keys", `Please see public."F_keys" for updated keys`, "(1 row)")
	f.Expect(`SELECT key_name, frequency, data_type_guess FROM "F_keys" ORDER BY key_name COLLATE "C", frequency`,
		"K|1|numeric", `it's "%s|1|text`, "k|1|text", "n|2|numeric", "ok|2|boolean", "tags|1|jsonb", "user.name|1|text", "user.name|2|text", "userId|2|numeric")

	for range 2 {
		if err := f.run(`SELECT compute_flextable_keys_and_build_view('public."F"')`); err != nil {
			t.Fatal(err)
		}
	}
	f.Expect(`SELECT userId + 1, "user.name", n, ok, tags, "K", k FROM "F_view"`, "2|a|1|t|[1]|NULL|NULL", "3|b|1.5|NULL|NULL|1|x")

	f.fails("SELECT compute_flextable_keys('t')", "t is not a flex table")
	f.fails("EXPLAIN SELECT compute_flextable_keys('t')", "a statement by itself")
	f.fails("CREATE FLEX TABLE g(); CREATE TABLE g_keys AS SELECT 1; SELECT compute_flextable_keys('g')", "was not made by")
	f.Expect("TABLE g_keys", "1")
}

// TestFlexTables has the others as subtests, since they can share a database.
func TestFlexTables(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	for name, test := range map[string]func(*kafkaFixture){
		"LaterValues": testLaterValues, "Names": testFlexNames, "Naming": testKeyNaming, "Materialize": testMaterialize,
		"MapFunctions": testMapFunctions, "KeysAsColumns": testKeysAsColumns, "Drop": testDropFlexTable, "ResourcePools": testResourcePools,
	} {
		t.Run(name, func(t *testing.T) {
			own := *f.fixture
			own.t = t
			test(&kafkaFixture{fixture: &own, topic: f.topic})
		})
	}
}

// flex makes a flex table of records, with its keys and its view.
func (f *fixture) flex(name string, records ...string) {
	f.t.Helper()
	f.must("CREATE FLEX TABLE " + name + "(); INSERT INTO " + name + " (__raw__) VALUES ('" + strings.Join(records, "'), ('") + "');" +
		"SELECT compute_flextable_keys_and_build_view('" + name + "')")
}

func (f *fixture) must(script string) {
	f.t.Helper()
	if err := f.run(script); err != nil {
		f.t.Fatal(err)
	}
}

func testLaterValues(f *kafkaFixture) {
	f.flex("later", `{"code":"12","day":"2024-01-02","n":1,"ok":true,"mixed":"a","some":1}`, `{"mixed":[1],"some":{"x":true}}`)
	f.Expect(`SELECT key_name, data_type_guess FROM later_keys ORDER BY key_name COLLATE "C"`,
		"code|text", "day|text", "mixed|jsonb", "n|numeric", "ok|boolean", "some|jsonb", "some.x|boolean")
	f.Exec(`INSERT INTO later (__raw__) VALUES ('{"code":"A12","day":"never","n":1.5,"ok":"maybe"}'), ('{"n":"A12"}')`)
	f.Expect(`SELECT code, day, n + 1, ok FROM later_view`, "12|2024-01-02|2|t", "NULL|NULL|NULL|NULL", "A12|never|2.5|NULL", "NULL|NULL|NULL|NULL")

	f.must(`CREATE TABLE chosen AS SELECT * FROM later_keys WHERE key_name = 'day'; UPDATE chosen SET data_type_guess = 'date';
		SELECT build_flextable_view('later', 'days', 'chosen')`)
	f.Expect(`SELECT day - '2024-01-01' FROM days LIMIT 1`, "1")
	f.fails(`UPDATE chosen SET data_type_guess = 'int FROM later; --'; SELECT build_flextable_view('later', 'days', 'chosen')`, "syntax error")
	f.fails(`SELECT build_flextable_view('later', 'chosen')`, "was not made by")
	f.fails(`CREATE FLEX TABLE unread(); SELECT build_flextable_view('unread')`, "first run SELECT compute_flextable_keys")
}

func testFlexNames(f *kafkaFixture) {
	f.flex("names", `{"Test Subject":"98101","Diagnosis":"cold"}`)
	f.Expect(`SELECT Diagnosis, "test subject" FROM names_view WHERE "Test Subject" = '98101'`, "cold|98101")
	f.prints(`SELECT "Diagnosis", v."TEST SUBJECT" FROM names_view v`, "cold|98101")
}

func testKeyNaming(f *kafkaFixture) {
	f.topic.Send(0, `{"meta":{"id":"a","x y":1},"tags":["t"]}`)
	for i, c := range []struct{ parameters, keys string }{
		{"key_separator='_'", "meta_id,meta_x y,tags"},
		{"flatten_maps=false", "meta,tags"},
		{"flatten_arrays=true, suppress_nonalphanumeric_key_chars=true", "meta.id,meta.x_y,tags.0"},
	} {
		f.must(fmt.Sprintf(`CREATE FLEX TABLE n%d(); COPY n%[1]d SOURCE KafkaSource(stream='TOPIC|0|-2', stop_on_eof=true) PARSER KafkaJSONParser(%s);
			SELECT compute_flextable_keys_and_build_view('n%[1]d')`, i, c.parameters))
		f.Expect(fmt.Sprintf(`SELECT string_agg(key_name, ',' ORDER BY key_name COLLATE "C") FROM n%d_keys WHERE key_name ~ '^(meta|tags)'`, i), c.keys)
	}
	f.Expect("SELECT meta_id FROM n0_view WHERE meta_id IS NOT NULL", "a")
}

func testMaterialize(f *kafkaFixture) {
	f.must(`CREATE FLEX TABLE peaks (name text);
		INSERT INTO peaks (name, __raw__) VALUES ('a', '{"name":"a","Height":5,"at":{"x":1},"rare":1}'), ('b', '{"name":"b","Height":6,"at":{"x":2}}');
		SELECT compute_flextable_keys('peaks')`)
	f.prints(`SELECT materialize_flextable_columns('peaks', 2);
		SELECT key_name, status FROM v_catalog.materialize_flextable_columns_results WHERE table_name = 'peaks'`,
		"The following columns were added to the table public.peaks:", "    height", "    at.x", "Height|ADDED", "at.x|ADDED")
	f.topic.Send(1, `{"name":"c","Height":7,"at":{"x":3}}`)
	f.must(`COPY peaks SOURCE KafkaSource(stream='TOPIC|1|-2', stop_on_eof=true) PARSER KafkaJSONParser()`)
	f.Expect(`SELECT name, height, "at.x" FROM peaks WHERE name IN ('a', 'c') AND height > 0 ORDER BY 1`, "a|5|1", "c|7|3")
	f.prints(`SELECT materialize_flextable_columns('peaks'); SELECT r.status, count(*) FROM materialize_flextable_columns_results r GROUP BY 1 ORDER BY 1`,
		"The following columns were added to the table public.peaks:", "    rare", "ADDED|1", "EXISTS|3")
}

func testMapFunctions(f *kafkaFixture) {
	f.flex("maps", `{"Name":"a","name":"b","user":{"Id":7,"tags":["x","y"]},"none":null}`)
	// These do not go through the engine.
	f.Expect(`SELECT maplookup(__raw__, 'Name'), maplookup(__raw__, 'name'), maplookup(__raw__, 'USER.id'), maplookup(__raw__, 'user_tags_1'),
		maplookup(maplookup(__raw__, 'user'), 'id'), maplookup(__raw__, 'user.id', true), maplookup(__raw__, 'userid') FROM maps`, "a|b|7|y|7|NULL|NULL")
	f.Expect(`SELECT mapcontainskey(__raw__, 'NONE'), mapcontainskey(__raw__, 'x'), mapcontainsvalue(__raw__, '7'), mapsize(__raw__),
		maptostring(__raw__)::jsonb = __raw__ FROM maps`, "t|f|t|5|t")
	f.prints(`SELECT MapLookup(__raw__, 'user.id' USING PARAMETERS case_sensitive=true, buffer_size=10) IS NULL FROM maps;
		SELECT keys FROM (SELECT MapKeys(__raw__) OVER (PARTITION BEST) FROM maps) AS k WHERE keys LIKE 'user%';
		SELECT "values" FROM (SELECT MapItems(__raw__) OVER () FROM maps) AS i WHERE keys = 'Name'`, "t", "user.Id", "user.tags", "a")
	f.fails(`SELECT maplookup(__raw__, 'a' USING PARAMETERS case_sensitiv=true) FROM maps`, "did you mean case_sensitive")
	f.prints(`CREATE SCHEMA own; SET search_path = own; SELECT maplookup('{"a":1}', 'a'); SELECT own.mapsize('{}')`, "1", "0")
}

func testKeysAsColumns(f *kafkaFixture) {
	f.flex("flights", `{"icao":"A","GS":400,"lat":51.45,"meta":{"id":1}}`, `{"icao":"B","GS":100,"lat":9}`, `{"icao":"A","GS":200,"lat":51.5}`)
	f.prints(`SELECT icao, sum(GS::int), min(f."meta.id") FROM flights f WHERE lat BETWEEN 51.4 AND 51.5 GROUP BY icao ORDER BY icao`, "A|600|1")
	f.prints(`BEGIN; CREATE VIEW fast AS SELECT gs FROM (SELECT gs, 'é' FROM flights) AS f WHERE gs > 300; TABLE fast;
		DELETE FROM flights WHERE icao = 'B'; COMMIT; SELECT count(*) FROM (SELECT * FROM flights WHERE meta_id = '1') AS f`, "400", "1")
	f.prints(`SET jit = off; SET search_path = ''; SELECT icao, meta_id FROM public.flights WHERE gs = 400`, "A|1") // with no map function
	f.fails(`SELECT icao, icoa FROM flights`, `column 14: ERROR:  column "icoa" does not exist`)
	f.fails(`SELECT icao FROM (SELECT 1 FROM flights) AS f`, `column "icao" does not exist`)
	f.fails(`INSERT INTO flights (icao) SELECT 'a' FROM flights`, `column "icao" of relation "flights" does not exist`)
}

func testDropFlexTable(f *kafkaFixture) {
	f.flex("gone", `{"a":1}`)
	f.fails("CREATE VIEW mine AS SELECT __raw__ FROM gone; DROP TABLE gone", "other objects depend on it")
	f.Expect("TABLE gone_view", "1")
	f.must("DROP VIEW mine; DROP TABLE gone; CREATE FLEX TABLE kept(); CREATE TABLE kept_keys(); DROP TABLE IF EXISTS public.kept, nothing.here")
	f.Expect("SELECT relname FROM pg_class WHERE relname ~ '^(gone|kept)'", "kept_keys")
}

func testResourcePools(f *kafkaFixture) {
	f.options.Quiet = false
	f.prints(`CREATE RESOURCE POOL p MEMORYSIZE '10%' PLANNEDCONCURRENCY 1 QUEUETIMEOUT 0; alter resource pool p MAXMEMORYSIZE NONE;
		GRANT USAGE ON RESOURCE POOL p TO u; ALTER USER u RESOURCE POOL p; SET SESSION RESOURCE_POOL = p; REVOKE USAGE ON RESOURCE POOL p FROM u; DROP RESOURCE POOL p`,
		"CREATE RESOURCE POOL", "ALTER RESOURCE POOL", "GRANT", "ALTER ROLE", "SET", "REVOKE", "DROP RESOURCE POOL")
	if got := f.stderr.String(); strings.Count(got, "NOTICE:  PostgreSQL has no resource pools") != 7 {
		f.t.Errorf("got %s", got)
	}
	f.fails("GRANT SELECT ON resource TO pool", "does not exist")
}
