package gateway

import "testing"

func TestFlexAndResourcePoolStatements(t *testing.T) {
	f := newKafkaFixture(t)
	f.topic.Send(1, `{"meta": {"id": 7}}`)
	for _, mode := range []string{"cache_statement", "simple_protocol"} {
		conn := f.connect("default_query_exec_mode=" + mode)
		f.gives(conn, "[]", "CREATE RESOURCE POOL p MEMORYSIZE '10%'")
		f.gives(conn, "[]", "CREATE FLEX TABLE f () SEGMENTED BY hash(__identity__) ALL NODES")
		f.gives(conn, "[[1]]", "COPY f SOURCE KafkaSource(stream='@TOPIC|1|1', brokers='@BROKERS', stop_on_eof=true) PARSER KafkaJSONParser(key_separator='_')")
		must(t, f.run(conn, "SELECT compute_flextable_keys('f')"))
		must(t, f.run(conn, "SELECT build_flextable_view($1, $2)", "f", "v"))
		must(t, f.run(conn, "SELECT materialize_flextable_columns('f', 1)"))
		f.gives(conn, "[[meta_id ADDED]]", "SELECT key_name, status FROM materialize_flextable_columns_results WHERE table_name = $1", "f")
		f.gives(conn, "[[7 7 7]]", "SELECT v.meta_id::int, f.meta_id::int, maplookup(__raw__, $1) FROM f, v", "META_ID")
		f.gives(conn, "[[meta.id]]", "SELECT mapkeys(__raw__) OVER (PARTITION BEST) FROM f")
		must(t, f.run(conn, "DROP TABLE f CASCADE"))
	}
}
