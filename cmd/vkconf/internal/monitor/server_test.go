package monitor_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
)

func TestABarePortIsOnLoopback(t *testing.T) {
	for given, want := range map[string]string{
		"8080": "127.0.0.1:8080", ":8080": "127.0.0.1:8080", "0.0.0.0:80": "0.0.0.0:80", "[::1]:80": "[::1]:80",
		"localhost": "", "65536": "", "::1": "", "localhost:": "", "http://localhost:80": "",
	} {
		if got, err := monitor.ParseAddress(given); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gave %q and %v, want %q", given, got, err, want)
		}
	}
}

func TestOnlyLocalReadersAreAnswered(t *testing.T) {
	in := newRig(t).launch(false)
	for _, tt := range []struct{ method, host, path, want string }{
		{http.MethodGet, "localhost:9", "", "200"},
		{http.MethodGet, "[::1]:9", "healthz", "200"},
		{http.MethodGet, "", "?microbatch=nobody", "200"},
		{http.MethodGet, "", "other", "404"},
		{http.MethodPost, "", "", "405"},
		{http.MethodGet, "example.com", "", "403"},
		{http.MethodGet, "localhost.example.com", "metrics", "403"},
	} {
		if got := in.ask(tt.method, tt.host, tt.path); !strings.HasPrefix(got, tt.want) {
			t.Errorf("%v gave %.80s", tt, got)
		}
	}
}

func TestOneInstanceGivesTheFigures(t *testing.T) {
	for mode, role := range map[string]string{"false": "standing by", "true": "leading"} {
		t.Run("scale-out "+mode, func(t *testing.T) {
			r := newRig(t)
			r.Exec("UPDATE stream_scheduler SET scale_out = " + mode)
			topic := r.pipeline("m", "t", 2)
			topic.Send(0, `{"id":1}`, `{"id":2}`, `{"id":0}`)
			topic.Send(1, `{"id":3}`, "")
			figures := []string{
				"vkconf_reporter 1", "vkconf_leader 1", `vkconf_build_info{version="v1.2.3"} 1`, "go_goroutines",
				`vkconf_rows_loaded_total{microbatch="m"} 3`, `vkconf_rows_rejected_total{microbatch="m"} 1`,
				`vkconf_rows_skipped_total{microbatch="m"} 1`, `vkconf_lag_offsets{microbatch="m"} 0`,
				`vkconf_partition_lag_offsets{microbatch="m",partition="1",topic="` + topic.Name + `"} 0`,
				`vkconf_microbatch_state{microbatch="m",state="running"} 1`, `vkconf_microbatch_state{microbatch="m",state="halted"} 0`,
				`vkconf_last_commit_timestamp_seconds{microbatch="m"}`,
			}
			first := r.launch(false)
			first.await("metrics", figures...)
			second := r.launch(false)
			second.await("readyz", "200 ready: "+role)
			expectNone(t, second.await("metrics", "vkconf_reporter 0", "vkconf_database_up 1"), "microbatch=")
			first.stop()
			second.await("metrics", figures...)
		})
	}
}

func TestMetricsOfAMirror(t *testing.T) {
	r := newRig(t)
	r.Exec(`SELECT create_mirror('m', '127.0.0.1:1', 'shop', '{"enabled": false}')`)
	in := r.launch(false)
	expectNone(t, in.await("metrics", `vkconf_mirror_transactional{microbatch="m"} 0`), "vkconf_mirror_source")
	r.Exec("INSERT INTO stream_mirror_state SELECT id, 7, 100, 1500000, 0, '' FROM stream_microbatches")
	in.await("metrics", `vkconf_mirror_transactional{microbatch="m"} 1`, `vkconf_mirror_source_timestamp_seconds{microbatch="m"} 1.5`)
}

func TestAnOutageShowsUntilItEnds(t *testing.T) {
	r := newRig(t)
	r.pipeline("orders", "t", 1).Send(0, `{"id":1}`)
	proxy, through := r.Proxy()
	r.url = through
	in := r.launch(false)
	const loaded = `vkconf_rows_loaded_total{microbatch="orders"} 1`
	in.await("metrics", loaded)

	proxy.Redirect("")
	proxy.Cut()
	in.await("readyz", "503 not ready: failed to connect")
	expectNone(t, in.await("metrics", "vkconf_database_up 0", "vkconf_leader 0"), "microbatch=")
	in.await("", "The status cannot be read.", "The figures below are from", `class="stale"`, ">orders<")
	in.await("healthz", "200")

	proxy.Redirect(r.Conn.PgConn().Conn().RemoteAddr().String())
	in.await("readyz", "200 ready: leading")
	in.await("metrics", loaded, "vkconf_database_up 1")
	for _, once := range []string{"cannot reach the config schema", "can be reached again"} {
		if n := strings.Count(in.log.String(), once); n != 1 {
			t.Errorf("%q was logged %d times", once, n)
		}
	}
}

func TestALastingFailureIsLoggedOnce(t *testing.T) {
	r := newRig(t)
	r.pipeline("m", "t", 1).Send(0, `{"id":1}`)
	r.Exec(`CREATE SEQUENCE port START 40000; CREATE SEQUENCE tries;
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'port %', nextval('port') USING ERRCODE = '40001'; END$$;
		CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse();
		CREATE OR REPLACE FUNCTION stream_config._record_quiet_frame() RETURNS void LANGUAGE plpgsql AS $$BEGIN RAISE '%', nextval('tries'); END$$`)
	in := r.launch(false)
	r.Await("SELECT port.last_value > 40002 AND tries.last_value > 2 FROM port, tries", "t")
	in.await("readyz", "503 not ready: every active microbatch is failing")
	for _, once := range []string{"msg=retrying", "could not record a quiet frame"} {
		if n := strings.Count(in.log.String(), once); n != 1 {
			t.Errorf("%q was logged %d times", once, n)
		}
	}
	r.pipeline("other", "u", 1)
	in.await("readyz", "200")
}

func TestMessagesShowOnlyWhenAllowed(t *testing.T) {
	r := newRig(t)
	r.pipeline("good", "t", 1).Send(0, `{"id":1,"secret1":1}`, `{"id":-1}`, `{"id":0,"note":"secret2"}`, `{"id":"secret3"}`, `{secret4`,
		`{"id":7,"note":"column 1 (secret5): violates check constraint \"secret6\""}`)
	r.Exec(`CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE '%', NEW.note USING COLUMN = NEW.note, CONSTRAINT = NEW.note; END$$;
		CREATE TRIGGER echo BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 7) EXECUTE FUNCTION echo()`)
	r.pipeline("bad", "u", 1).Send(0, `{"id":1,"note":"secret7"}`)
	r.failEveryRow("u")

	discreet := r.launch(false)
	page := discreet.await("?all", "a check constraint is violated: positive", "column id: a value is not of its column&#39;s type", "not a valid JSON object",
		"messages have a field that no column takes", "a deadlock or a serialization failure", ">retrying<")
	expectNone(t, page+discreet.await("metrics")+discreet.await("readyz"), "secret")
	expectNone(t, discreet.await("?microbatch=bad", "retrying"), ">good<", "positive")
	page = r.launch(true).await("?all", "secret1", "secret2", "secret3", "secret4", "secret5", "secret6", "SQLSTATE 40001")
	expectNone(t, page, "secret7") // an error holds no value
}

func TestManyMicrobatchesWithTheFailingFirst(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("z-failing", "t", 1)
	r.Exec(fmt.Sprintf(`SELECT create_pipeline('m' || n, hosts, '%s', 't', where_clause => 'id = ' || n) FROM generate_series(10, 49) AS n, stream_clusters;
		UPDATE stream_microbatches SET enabled = microbatch = 'z-failing'; DROP TABLE t;
		CREATE TABLE outbox (id serial PRIMARY KEY, topic text, value text);
		INSERT INTO outbox (topic, value) VALUES ('%[1]s', 'x');
		INSERT INTO stream_exports (export, cluster, table_schema, table_name) SELECT 'out', id, 'public', 'outbox' FROM stream_clusters`, topic.Name))
	in := r.launch(false)
	expectNone(t, in.await("", "1 failing", "Show all 41", ">z-failing<", "a table or schema does not exist", ">m33<", "public.outbox"), ">m34<")
	in.await("?all", ">m49<")
	in.await("metrics", `vkconf_export_rows_sent_total{export="out"} 1`, `vkconf_microbatch_state{microbatch="m49",state="paused"} 1`)
}

func TestOnlyTheEndOfALargeRejectsTableIsRead(t *testing.T) {
	r := newRig(t)
	r.pipeline("m", "t", 1).Send(0, `{"id":0}`)
	r.Exec(`INSERT INTO stream_rejects (microbatch, rejected_at, rejected_reason, rejected_data)
		SELECT CASE n WHEN 1 THEN 'm' ELSE 'other' END, now(), 'long ago', repeat('x', 1500) FROM generate_series(1, 6000) AS n`)
	expectNone(t, r.launch(true).await("", "violates check constraint"), "long ago")
}
