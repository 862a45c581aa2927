package pg

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func clearEnvironment(t *testing.T) {
	for _, name := range []string{"PGHOST", "PGPORT", "PGDATABASE", "PGPASSWORD", "PGSSLMODE", "PGSERVICE", "PGTARGETSESSIONATTRS"} {
		t.Setenv(name, "")
	}
	t.Setenv("PGUSER", "env")
	t.Setenv("PGPASSFILE", t.TempDir()+"/none")
}

func TestPrecedence(t *testing.T) {
	clearEnvironment(t)
	conf := Address{Host: "conf", Port: "5433", Database: "confdb", User: "confuser", Password: "confpw"}
	for want, addresses := range map[string][]Address{
		"e:pw@environment:1/edb":             nil,
		"u:pw@environment:1/other":           {{User: "u", Database: "other"}},
		"env:@h:5432/":                       {{Host: "h"}},
		"confuser:confpw@h:5433/confdb":      {conf, {Host: "h"}},
		"confuser:confpw@h:5432/db":          {conf, {URL: "postgresql://h/db"}},
		"a@b:p@ss/'\\+@::1:7/my db":          {conf, {URL: `postgres://a%40b:p@ss%2F'\+@[::1]:7/my%20db`}},
		"env:x y@/run/postgresql:9/keywords": {{URL: "host=/run/postgresql password='x y' dbname=no", Port: "9", Database: "keywords"}},
		"env:@/run/postgresql:5432/db":       {{URL: "postgres:///db?host=%2Frun%2Fpostgresql"}},
		"j:k@vertica:5433/vmart":             {{JDBCURL: "jdbc:vertica://vertica:5433/vmart?user=j&Password=k", Host: "ignored", Port: "1"}},
		"u:a +&=b@a:1/db":                    {{URL: "postgres://u:x@a:1,b:2/db?options=-c a=b", Password: "a +&=b"}},
		"env:@h:5432/short":                  {{JDBCURL: "jdbc:postgresql:short", Host: "ignored"}, {Host: "h"}},
		"env:@h:5432/db":                     {{URL: "postgres://lower/lower"}, {JDBCURL: "jdbc:postgresql://h/db"}},
	} {
		pool, err := Options{Environment: "postgres://e:pw@environment:1/edb", Addresses: addresses}.config()
		if err != nil {
			t.Errorf("%s: %v", want, err)
			continue
		}
		c := pool.ConnConfig
		if got := fmt.Sprintf("%s:%s@%s:%d/%s", c.User, c.Password, c.Host, c.Port, c.Database); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTLSIsVerifiedWhenAskedFor(t *testing.T) {
	clearEnvironment(t)
	for _, options := range []Options{
		{Environment: "postgres://h/db?sslmode=disable", VerifyTLS: true},
		{Addresses: []Address{{JDBCURL: "jdbc:postgresql://h/db?ssl=true"}}},
		{Addresses: []Address{{Host: "h", JDBCOptions: "TLSmode=VERIFY-FULL"}}},
	} {
		pool, err := options.config()
		if err != nil {
			t.Fatal(err)
		}
		if c := pool.ConnConfig; c.TLSConfig == nil || c.TLSConfig.InsecureSkipVerify || c.TLSConfig.ServerName != "h" || len(c.Fallbacks) > 0 {
			t.Errorf("%+v leaves a way round verified TLS", options)
		}
	}
}

func TestSeveralHostsWantTheWritableOne(t *testing.T) {
	clearEnvironment(t)
	for url, want := range map[string]bool{
		"postgres://a/db": false, "postgres://a:1,b:2/db": true, "host=a,b target_session_attrs=any": false,
	} {
		pool, err := Options{Environment: url}.config()
		if err != nil || (pool.ConnConfig.ValidateConnect != nil) != want {
			t.Errorf("%s: want a check: %t; error: %v", url, want, err)
		}
	}
}

func TestRefusalsShowNoPassword(t *testing.T) {
	clearEnvironment(t)
	for address, want := range map[Address]string{
		{URL: "postgres://u:hunter/2@h/db"}:                          "%2F",
		{URL: "postgres://u:12/hunter@h/db"}:                         "%2F",
		{URL: "postgres://u:12?hunter@h/db"}:                         "not valid",
		{URL: "postgres://u:hunter%zz@h/db"}:                         "%25",
		{URL: "postgres://u:hunter"}:                                 "invalid port",
		{URL: "postgres://u:hunter@[h/db"}:                           "not valid",
		{URL: "mysql://u:hunter@h/db"}:                               "postgres://",
		{URL: "password=a hunter b=c"}:                               "not valid",
		{URL: "postgres://u:hunter@h/db?sslmode=maybe"}:              "sslmode is invalid",
		{URL: "postgres://u:hunter@h/db?gssencmode=require"}:         "gssencmode is not supported",
		{URL: "postgres://u:hunter@h/db?sslcrl=list.pem"}:            "sslcrl is not supported",
		{Password: "a' hunter", Port: "x"}:                           "invalid port",
		{JDBCOptions: "TrustStorePassword=hunter"}:                   "TrustStorePassword is not supported",
		{JDBCURL: "jdbc:vertica://h/db", JDBCOptions: "user=hunter"}: "--jdbc-opt is not allowed",
	} {
		_, err := Options{Addresses: []Address{address}}.config()
		if err == nil || strings.Contains(err.Error(), "hunter") || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", address, err, want)
		}
	}
}

func TestSessions(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	db.Exec("ALTER DATABASE " + db.Conn.Config().Database + " SET datestyle = 'SQL, DMY'")
	var warnings []string
	options := Options{
		Environment: db.URL + "&keepalives=1&keepalives_idle=30&gssencmode=disable&ssl_min_protocol_version=TLSv1.2&load_balance_hosts=random&client_encoding=LATIN1",
		Warn:        func(message string) { warnings = append(warnings, message) },
	}
	pool, err := NewPool(t.Context(), options, 1)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	if len(warnings) != 1 || !strings.Contains(warnings[0], "load_balance_hosts") {
		t.Errorf("warnings: %q", warnings)
	}
	conn, err := Connect(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())

	const settings = `SELECT concat_ws(' ', left(current_setting('datestyle'), 3), current_setting('client_encoding'),
		current_setting('application_name'), (SELECT count(*) FROM pg_prepared_statements WHERE name <> $1))`
	for want, row := range map[string]pgx.Row{
		"ISO UTF8 vkconf 0": pool.QueryRow(t.Context(), settings, ""),
		"SQL UTF8 vkconf 0": conn.QueryRow(t.Context(), settings, ""),
	} {
		var got string
		if err := row.Scan(&got); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestCancelReachesTheServer(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	conn, err := Connect(t.Context(), Options{Environment: db.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := conn.Exec(ctx, "SELECT pg_sleep(1000)")
		ended <- err
	}()
	const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
	db.Await(sleeping, "1")
	cancel()
	if err := <-ended; Code(err) != "57014" {
		t.Errorf("got %v, want the server's query_canceled", err)
	}
	db.Expect(sleeping, "0")
}
