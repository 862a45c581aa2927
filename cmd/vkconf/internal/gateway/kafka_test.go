package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func (f *fixture) gives(conn *pgx.Conn, want, sql string, args ...any) {
	f.t.Helper()
	rows, _ := conn.Query(f.t.Context(), f.sql(sql), args...)
	got, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() })
	if err != nil || fmt.Sprint(got) != f.sql(want) {
		f.t.Errorf("%s\ngot  %v, %v\nwant %s", sql, got, err, want)
	}
}

func (f *fixture) run(conn *pgx.Conn, sql string, args ...any) error {
	_, err := conn.Exec(f.t.Context(), f.sql(sql), args...)
	return err
}

func TestPgxInEachOfItsModes(t *testing.T) {
	f := newKafkaFixture(t)
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		conn := f.connect("default_query_exec_mode=" + mode)
		const offsets = "SELECT ktopic, end_offset FROM (SELECT KafkaOffsets() OVER ()) AS o WHERE kpartition = $1"
		f.gives(conn, "[]", offsets, 0)
		f.gives(conn, "[[3]]", "@COPY)")
		f.gives(conn, "[[@TOPIC 2]]", offsets, 0)
		f.gives(conn, "[[3 11]]", "SELECT GET_NUM_ACCEPTED_ROWS(), GET_NUM_REJECTED_ROWS() + $1::int", 10)
		tag, err := conn.Exec(t.Context(), f.sql("COPY t SOURCE KafkaSource(stream=$1, brokers='@BROKERS', stop_on_eof=true)"), f.sql("@TOPIC|0|0"))
		if err != nil || tag.RowsAffected() != 2 {
			t.Errorf("%s: got %v, %v", mode, tag, err)
		}
		f.gives(conn, "[[2]]", "SELECT num_partitions FROM (SELECT KafkaListTopics(USING PARAMETERS brokers=$1) OVER ()) AS l WHERE topic = $2",
			f.sql("@BROKERS"), f.topic.Name)
	}
	f.Expect("SELECT count(*), sum(n) FROM t", "25|45")
}

func TestTheOtherStatements(t *testing.T) {
	f := newKafkaFixture(t, "INSERT INTO t VALUES (7), (8), (9)")
	conn, out := f.connect(), sandboxtest.NewTopic(t, 1)
	const export = "SELECT KafkaExport($1, $2, n USING PARAMETERS brokers='@BROKERS', topic=$3) OVER (ORDER BY n) FROM t WHERE n > $4"
	f.gives(conn, "[]", export, 0, "k", out.Name, 7)
	if records := out.Records(); len(records) != 2 || string(records[0].Key)+string(records[0].Value)+string(records[1].Value) != "k89" {
		t.Errorf("got %v", records)
	}
	failsWith(t, f.run(conn, export, 5, "k", out.Name, 8), "22000", "refused 1 of 1 messages")
	f.gives(conn, "[[5 9]]", "SELECT partition, message FROM ("+export+") AS failed", 5, "k", out.Name, 8)

	f.gives(conn, "[]", "CREATE FLEX TABLE f ()")
	f.gives(conn, "[[Please see public.f_keys for updated keys]]", "SELECT compute_flextable_keys($1)", "f")
	f.gives(conn, "[]", "ALTER SESSION SET UDPARAMETER kafka_SSL_PrivateKey_secret = $1, kafka_SSL_CA = 'hunter2', kafka_Enable_SSL = 0", "hunter2")
	f.gives(conn, "[[3]]", "@COPY, kafka_conf_secret='client.id=hunter2')")
	for _, before := range []string{"EXPLAIN ", "PREPARE p AS ", "SELECT 1 "} { // the server would log the statement with its error
		failsWith(t, f.run(conn, before+"@COPY, kafka_conf_secret='client.id=hunter2')"), "42601", "must be a statement of its own")
	}
	f.gives(conn, "[[0]]", "SELECT count(*) FROM pg_prepared_statements WHERE statement ~ $1", "hunter2")

	_, err := conn.Prepare(t.Context(), "load", f.sql("@COPY)"))
	must(t, err)
	failsWith(t, f.run(conn, "EXECUTE load"), "42704", "only the gateway can run")
}

// A client goes by the SQLSTATE's class to tell bad data from a failure that is worth a retry.
func TestALostConnectionToTheServerIsNoDataError(t *testing.T) {
	f := newKafkaFixture(t)
	proxy, through := f.Proxy()
	f = f.with(t, func(f *fixture) { f.config.Database.Environment = through })
	for text, want := range map[string]string{"pg_current_xact_id": "has lost its connection", "PGCOPY": "has lost its connection", "COMMIT": "check whether the statement took effect"} {
		conn, trap := f.connect(), faultproxy.NewTrap(text)
		proxy.Set(trap)
		go func() {
			if link, err := trap.Await(t.Context()); err == nil {
				link.Cut()
			}
		}()
		failsWith(t, f.run(conn, "@COPY)"), "08006", want)
	}
	f.Expect("SELECT count(*) FROM t", "0")
}

func TestParametersOfOtherTypesAndRowLimits(t *testing.T) {
	f := newKafkaFixture(t)
	w := f.wire()
	parse := &pgproto3.Parse{
		Query:         f.sql("COPY t SOURCE KafkaSource(stream='@TOPIC|*|-2', brokers='@BROKERS', stop_on_eof=$1, duration=$2, group_id=$3, start_timestamp=$4)"),
		ParameterOIDs: []uint32{16, 1186, 0, 1184},
	}
	hour := []byte{0, 0, 0, 0, 0xd6, 0x93, 0xa4, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	bind := &pgproto3.Bind{ParameterFormatCodes: []int16{1}, Parameters: [][]byte{{1}, hour, nil, make([]byte, 8)}}
	w.expect("1 2 [3] <COPY 3> ZI", messages{parse, bind, &pgproto3.Execute{}}, syncs)
	w.expect("2 n <COPY 3> ZI", messages{bind, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{MaxRows: 1}}, syncs)
	w.expect("2 ZI E34000 ZI", messages{bind}, syncs, messages{&pgproto3.Execute{}}, syncs)
	w.expect("1 2 [0] s [1] <SELECT 1> ZI", messages{
		&pgproto3.Parse{Query: "SELECT kpartition FROM (SELECT KafkaOffsets() OVER ()) AS o ORDER BY 1"}, &pgproto3.Bind{}, &pgproto3.Execute{MaxRows: 1}, &pgproto3.Execute{},
	}, syncs)
	w.expect("E42601 ZI", unnamed(f.sql("SELECT 1; @COPY)")), syncs)
	f.Expect("SELECT count(*) FROM t", "6")
}

func TestACopyTakesPartInTheTransaction(t *testing.T) {
	f := newKafkaFixture(t, "INSERT INTO t VALUES (0)")
	w := f.wire()
	fails, loads, holds := f.sql("@COPY) ABORT ON ERROR"), f.sql("@COPY)"), f.sql("@COPY) NO COMMIT")
	const deleted, loaded = "1 2 n <DELETE 1> ", "T [3] <COPY 3>"

	w.expect("<DELETE 1> E22000 ZI", query("DELETE FROM t; "+fails+"; SELECT 1"))
	w.expect(deleted+"1 2 T E22000 ZI", unnamed("DELETE FROM t"), unnamed(fails), unnamed("SELECT 1"), syncs)
	w.expect(deleted+"1 2 T E42601 ZI", unnamed("DELETE FROM t"), unnamed("COPY t SOURCE KafkaSource("), syncs)
	w.expect("<BEGIN> <DELETE 1> ZT E22000 ZE E25P02 ZE <ROLLBACK> ZI", query("BEGIN; DELETE FROM t"), query(fails), query(loads), query("COMMIT"))
	w.expect("<DELETE 1> "+loaded+" E22012 ZI", query("DELETE FROM t; "+holds+"; SELECT 1/0"))
	w.expect("1 2 "+loaded+" 1 E22012 ZI", unnamed(holds), unnamed("SELECT 1/0"), syncs)
	w.expect("E42703 ZI", unnamed("SELECT nope"), unnamed(loads), syncs)
	w.expect(loaded+" ZT T [4] <SELECT 1> ZT", query(holds), query("SELECT count(*) FROM t"))
	f.Expect("TABLE t", "0")
	w.expect("<ROLLBACK> ZI", query("ROLLBACK"))
	f.Expect("TABLE t", "0")

	// The client's savepoints have the names of pgx's, which the loader uses too.
	w.expect("<BEGIN> <SAVEPOINT> <DELETE 1> E22000 ZE <ROLLBACK> <COMMIT> ZI", query("BEGIN; SAVEPOINT sp_1; DELETE FROM t; "+fails), query("ROLLBACK TO sp_1; COMMIT"))
	f.Expect("TABLE t", "0")

	// Without NO COMMIT it commits the work before it, and what follows is a new transaction.
	w.expect("<DELETE 1> "+loaded+" <DELETE 3> E22012 ZI", query("DELETE FROM t; "+loads+"; DELETE FROM t; SELECT 1/0"))
	f.Expect("SELECT count(*), sum(n) FROM t", "3|6")
}

func TestTheGroupMovesOnlyForWhatCommits(t *testing.T) {
	f := newKafkaFixture(t, "CREATE TABLE u (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	w := f.wire()
	w.expect("1 1 ZI", messages{&pgproto3.Parse{Name: "commit", Query: "COMMIT"}, &pgproto3.Parse{Name: "undo", Query: "ROLLBACK TO s"}}, syncs)
	load := func(partition int) messages {
		return query(f.sql(fmt.Sprintf("COPY t SOURCE KafkaSource(stream='@TOPIC|%d|-3', brokers='@BROKERS', stop_on_eof=true, group_id='@TOPIC') NO COMMIT", partition)))
	}
	groupIs := func(want string) {
		t.Helper()
		var got []string
		sandboxtest.Await(t, func() error { // a real broker may not have a coordinator yet
			offsets, err := f.topic.Admin.FetchOffsets(t.Context(), f.topic.Name)
			got = nil
			for _, o := range offsets.Sorted() {
				got = append(got, fmt.Sprint(o.Partition, ":", o.At))
			}
			return err
		})
		if strings.Join(got, " ") != want {
			t.Errorf("the group is at %s, want %s", got, want)
		}
	}
	const two, one = "T [2] <COPY 2> ZT ", "T [1] <COPY 1> ZT "
	w.expect(two+"<SAVEPOINT> ZT "+one+"2 <ROLLBACK> 2 <COMMIT> ZI", load(0), query("SAVEPOINT s"), load(1), prepared("undo"), prepared("commit"), syncs)
	groupIs("0:3")

	// After a COMMIT that fails, the next COPY must not resume where the lost one ended.
	w.expect(one+"<INSERT 0 2> ZT 2 E23505 ZI", load(1), query("INSERT INTO u VALUES (1), (1)"), prepared("commit"), syncs)
	w.expect("1 2 n <BEGIN> ZT <SAVEPOINT> ZT "+strings.TrimSpace(one), unnamed("BEGIN"), syncs, query("SAVEPOINT s"), load(1))
	w.expect("<ROLLBACK> ZT <COMMIT> ZI", query("ROLLBACK TO s --"+strings.Repeat("x", maxQuery)), query("COMMIT"))
	groupIs("0:3")
	w.expect(one+"<COMMIT> ZI", load(1), query("END"))
	groupIs("0:3 1:1")
	f.Expect("SELECT count(*), sum(n) FROM t", "3|6")
}

func TestErrorsPointIntoTheQuery(t *testing.T) {
	f := newKafkaFixture(t)
	conn := f.connect()
	for _, sql := range []string{"SELECT 'é';\n SELECT get_num_rejected_rows(), nope", "SELECT 'é';\n\n @COPY) nope", "SELECT get_num_rejected_rows(); SELECT nope"} {
		e, ok := errors.AsType[*pgconn.PgError](f.run(conn, sql))
		if !ok || e.Position < 1 || string([]rune(f.sql(sql))[e.Position-1:]) != "nope" || strings.Contains(e.Message, "ERROR") {
			t.Errorf("%s: got %#v", sql, e)
		}
	}
	failsWith(t, f.run(conn, "COPY absent SOURCE KafkaSource(stream=$1)"), "42601", "there is no parameter $1")
}

func TestNoticesNotificationsAndSettings(t *testing.T) {
	f := newKafkaFixture(t)
	config, err := pgx.ParseConfig(f.url("client_encoding=SQL_ASCII"))
	must(t, err)
	var notices []string
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notices = append(notices, n.Message) }
	conn, err := pgx.ConnectConfig(t.Context(), config)
	must(t, err)
	defer conn.Close(t.Context())

	must(t, f.run(conn, "LISTEN news; DO $$ BEGIN RAISE NOTICE 'relayed'; END $$"))
	must(t, f.run(conn, "NOTIFY news, 'first'; SET TimeZone = 'Asia/Tokyo'; DO $$ BEGIN RAISE NOTICE 'run'; END $$; @COPY)"))
	f.Exec("NOTIFY news, 'second'")
	for _, want := range []string{"first", "second"} {
		if n, err := conn.WaitForNotification(t.Context()); err != nil || n.Payload != want || (n.PID == conn.PgConn().PID()) != (want == "first") {
			t.Errorf("got %v, %v", n, err)
		}
	}
	if want := []string{"relayed", "run", "records rejected, and kept in public.t_rejects: 1"}; !slices.Equal(notices, want) {
		t.Errorf("got %q", notices)
	}
	if zone := conn.PgConn().ParameterStatus("TimeZone"); zone != "Asia/Tokyo" {
		t.Errorf("got %s", zone)
	}

	// The engine learns of the settings that were relayed, and leaves to the server what it might misread.
	must(t, f.run(conn, "SET standard_conforming_strings = off"))
	const lookalike = `SELECT 'a\' || get_num_rejected_rows() || \''`
	f.gives(conn, "[[a' || get_num_rejected_rows() || ']]", lookalike)
	must(t, f.run(conn, lookalike))
	must(t, f.run(conn, "SET client_encoding = LATIN1"))
	for _, sql := range []string{"@COPY)", "SELECT KafkaExport(0, 1, 1 USING PARAMETERS brokers='@BROKERS', topic='@TOPIC')"} {
		failsWith(t, f.run(conn, sql), "22000", "set it to UTF8")
	}
}

// endless is a COPY that has written the topic's rows by the time that awaitWrites returns.
const endless = "COPY t SOURCE KafkaSource(stream='@TOPIC|*|-3', brokers='@BROKERS', duration='1 hour')"

func (f *fixture) awaitWrites(w wire) {
	f.t.Helper()
	f.Await(fmt.Sprintf("SELECT pg_relation_size('t') > 0 AND EXISTS (SELECT FROM pg_locks WHERE pid = %d AND relation = 't'::regclass)", w.PID()), "t")
}

func (f *fixture) expectNothingLeft(w wire) {
	f.t.Helper()
	f.Await(fmt.Sprintf("SELECT count(*) FROM pg_stat_activity WHERE pid = %d AND state <> 'idle'", w.PID()), "0")
	f.Expect("SELECT count(*), to_regclass('t_rejects'), to_regclass('vkconf_copy_offsets') FROM t", "0|NULL|NULL")
	f.Exec("TRUNCATE t")
}

func TestAnInterruptedCopyLeavesNothing(t *testing.T) {
	f := newKafkaFixture(t)
	w := f.wire("sslmode=require")
	w.send(unnamed(f.sql(endless)), syncs)
	f.awaitWrites(w)
	must(t, w.CancelRequest(t.Context()))
	w.expect("1 2 T E57014 ZI T [1] <SELECT 1> ZI", query("SELECT 1"))
	f.expectNothingLeft(w)

	w.send(query(f.sql(endless)), query("SELECT 1"))
	f.awaitWrites(w)
	must(t, w.Conn().Close())
	f.expectNothingLeft(w)

	w = f.wire()
	w.send(query("COPY t FROM STDIN"), messages{&pgproto3.CopyData{Data: []byte(strings.Repeat("1\n", 5000))}})
	f.awaitWrites(w)
	must(t, w.Conn().Close())
	f.expectNothingLeft(w)

	w = f.wire()
	w.send(query(f.sql(endless)))
	f.awaitWrites(w)
	f.stop()
	w.expect("E57P01")
	f.expectNothingLeft(w)
}

func TestCancelsAStatementThatWaitsInTheServer(t *testing.T) {
	f := newKafkaFixture(t)
	holder := f.For(t)
	holder.Exec("BEGIN; LOCK t")
	w, waiting := f.wire(), "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted AND pid = "
	for _, sql := range []string{"TABLE t", "@COPY)"} {
		w.send(query(f.sql(sql)))
		f.Await(fmt.Sprint(waiting, w.PID()), "1")
		must(t, w.CancelRequest(t.Context()))
		w.expect("E57014 ZI")
	}
	w.send(query(f.sql("@COPY)")))
	f.Await(fmt.Sprint(waiting, w.PID()), "1")
	must(t, w.Conn().Close())
	f.Await(fmt.Sprint(waiting, w.PID()), "0")

	w = f.wire()
	w.send(query("TABLE t"))
	f.Await(fmt.Sprint(waiting, w.PID()), "1")
	w.SecretKey()[0]++
	must(t, w.CancelRequest(t.Context()))
	holder.Exec("ROLLBACK")
	w.expect("T <SELECT 0> ZI")
}

func TestAStuckClientHoldsUpNobody(t *testing.T) {
	f := newKafkaFixture(t, "CREATE TABLE stuck (n int CHECK (pg_advisory_xact_lock_shared(1) IS NOT NULL))", "SELECT pg_advisory_lock(1)").
		with(t, func(f *fixture) { f.config.MemoryBytes = 1 })
	stuck, deaf := f.wire(), f.wire()
	stuck.send(query(f.sql("COPY stuck SOURCE KafkaSource(stream='@TOPIC|1|-2', brokers='@BROKERS', stop_on_eof=true)")))
	deaf.send(query("SELECT get_num_rejected_rows(), repeat('x', 10000), generate_series(1, 1e15::bigint)"))
	f.Await(fmt.Sprintf("SELECT wait_event FROM pg_stat_activity WHERE pid IN (%d, %d) ORDER BY 1", stuck.PID(), deaf.PID()), "ClientWrite", "advisory")
	f.gives(f.connect(), "[[3]]", "@COPY)")
	must(t, deaf.Conn().Close())
}
