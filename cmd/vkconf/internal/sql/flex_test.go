package sql

import "testing"

func TestCreateFlexTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.prints(`CREATE FLEX TABLE a(); create flexible table if not exists public."B" (n numeric(3,1)); CREATE FLEX TABLE c (n int, __raw__ jsonb)`)
	f.Expect(`SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY ordinal_position)
		FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1 ORDER BY 1`,
		"B|__raw__ jsonb, n numeric", "a|__identity__ bigint, __raw__ jsonb", "c|n integer, __raw__ jsonb")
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
		"K|1|bigint", `it's "%s|1|text`, "k|1|text", "n|2|numeric", "ok|2|boolean", "tags|1|jsonb", "user.name|1|text", "user.name|2|text", "userId|2|bigint")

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

func TestFlexKeysHaveTheTypesThatIngestWouldGive(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.prints("CREATE FLEX TABLE f()")
	f.Exec(`INSERT INTO f (__raw__) VALUES
		('{"at":"2024-01-02T03:04:05Z","comma":"2024-01-02T03:04:05,5Z","day":"2024-01-02","local":"2024-01-02 03:04","mixed":"a","price":"1.50","some":1,"zip":"10115"}'),
		('{"mixed":[1],"some":{"x":true}}')`)
	if err := f.run("SELECT compute_flextable_keys_and_build_view('f')"); err != nil {
		t.Fatal(err)
	}
	f.Expect(`SELECT key_name, data_type_guess FROM f_keys ORDER BY key_name COLLATE "C"`,
		"at|timestamptz", "comma|text", "day|date", "local|text", "mixed|jsonb", "price|numeric", "some|jsonb", "some.x|boolean", "zip|text")
	f.Expect(`SELECT at = '2024-01-02 03:04:05+00', day - '2024-01-01', mixed, price, "some" FROM f_view`, `t|1|"a"|1.50|1`, `NULL|NULL|[1]|NULL|{"x": true}`)
}
