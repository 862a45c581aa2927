package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/certtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// newRole returns the options that log in as a new role.
func (f *fixture) newRole(attributes string) (name, login string) {
	name = sandboxtest.Name("role")
	f.Exec("CREATE ROLE " + name + " LOGIN PASSWORD 'right' " + attributes)
	return name, "user=" + name + "&password=right"
}

func (f *fixture) logsIn(role string, options ...string) {
	f.t.Helper()
	var got string
	if err := f.connect(append(options, "user="+role)...).QueryRow(f.t.Context(), "SELECT session_user").Scan(&got); err != nil || got != role {
		f.t.Errorf("got %s, %v; want %s", got, err, role)
	}
}

func (f *fixture) refuses(code, text string, options ...string) {
	f.t.Helper()
	_, err := f.tryConnect(options...)
	failsWith(f.t, err, code, text)
}

func TestLoginRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `DROP ROLE IF EXISTS by_trust, by_password, by_md5, by_cert, by_peer;
		CREATE ROLE by_trust LOGIN; CREATE ROLE by_cert LOGIN; CREATE ROLE by_peer LOGIN; CREATE ROLE by_password LOGIN PASSWORD 'right';
		SET password_encryption = md5; CREATE ROLE by_md5 LOGIN PASSWORD 'right'; RESET password_encryption`)
	byScram, _ := f.newRole("")
	verified := "sslmode=verify-full&sslrootcert=" + file("ca.crt")
	// reaches proves that the process's own login would work.
	reaches := func(t *testing.T, url string) {
		conn, err := pgx.Connect(t.Context(), url)
		must(t, err)
		must(t, conn.Close(t.Context()))
	}

	t.Run("a client's own password, by each method", func(t *testing.T) {
		f := f.with(t, func(f *fixture) { f.remote = true })
		for _, role := range []string{byScram, "by_md5", "by_password"} {
			f.logsIn(role, "password=right", verified)
			f.refuses("28P01", "password authentication failed", "user="+role, "password=wrong", verified)
		}
		f.logsIn(byScram, "password=right", verified, "sslnegotiation=direct", "max_protocol_version=3.2")
		f.refuses("28000", "pg_hba.conf rejects", "user=by_nothing", verified)
		f.refuses("3D000", `"absent" does not exist`, "dbname=absent", verified)
		f.refuses("0A000", "replication", "replication=database", verified)
	})
	t.Run("channel binding to the server", func(t *testing.T) {
		f.with(t, func(f *fixture) { f.config.Database.Environment += "&channel_binding=require&" + verified }).logsIn(byScram, "password=right")
	})
	t.Run("not the process's password, .pgpass or settings", func(t *testing.T) {
		passfile := "&user=" + byScram + "&password=&passfile=" + certtest.File(t, "*:*:*:*:right\n")
		for role, own := range map[string]string{"postgres": "", byScram: passfile} {
			reaches(t, f.URL+own)
			f := f.with(t, func(f *fixture) { f.config.Database.Environment += own + "&search_path=ours" })
			f.refuses("28P01", "password", "user="+role, "password=")
			f.refuses("28P01", "password", "user="+role, "password=wrong")
			f.wire("application_name=theirs").expect(`T ["$user", public] <SHOW> T [theirs] <SHOW> ZI`, query("SHOW search_path; SHOW application_name"))
		}
	})
	t.Run("not its certificate", func(t *testing.T) {
		own := f.URL + "&user=by_cert&sslcert=" + file("client.crt") + "&sslkey=" + file("client.key") + "&" + verified
		reaches(t, own)
		f.with(t, func(f *fixture) { f.config.Database.Environment = own }).refuses("28000", "certificate", "user=by_cert")
	})
	t.Run("not its peer identity", func(t *testing.T) {
		own := fmt.Sprintf("host=%s port=%d user=by_peer dbname=postgres", shared.dir, f.Conn.Config().Port)
		reaches(t, own)
		f := f.with(t, func(f *fixture) { f.config.Database.Environment = own })
		f.refuses("28000", "the gateway's own identity", "user=by_peer")
		f.logsIn(byScram, "password=right")
	})
	t.Run("no password only on loopback", func(t *testing.T) {
		f.with(t, func(*fixture) {}).logsIn("by_trust", "require_auth=none")
		f.with(t, func(f *fixture) { f.remote = true }).refuses("28000", "only a client on loopback", "user=by_trust", verified)
	})
	t.Run("no password in the clear, except on loopback", func(t *testing.T) {
		_, frontend := f.with(t, func(f *fixture) { f.remote = true }).dial()
		frontend.Send(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": byScram}})
		must(t, frontend.Flush())
		expectRefusal(t, frontend, "28000")
	})
	t.Run("any other address needs a certificate", func(t *testing.T) {
		config := f.config
		config.CertFile = ""
		g, err := New(config)
		must(t, err)
		if _, err := g.Listen("0.0.0.0:0"); !errors.As(err, new(output.UsageError)) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a renewed certificate", func(t *testing.T) {
		ca := certtest.NewAuthority(t)
		first, second := ca.Issue("first"), ca.Issue("second")
		f := f.with(t, func(f *fixture) {
			f.config.CertFile, f.config.KeyFile = certtest.File(t, first.PEM()), certtest.File(t, first.KeyPEM(""))
		})
		for _, step := range [][3]string{{f.config.CertFile, second.PEM(), "first"}, {f.config.KeyFile, second.KeyPEM(""), "second"}} {
			must(t, os.WriteFile(step[0], []byte(step[1]), 0o600))
			if got := f.wire("sslmode=require").Conn().(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName; got != step[2] {
				t.Errorf("got %s, want %s", got, step[2])
			}
		}
	})
}

func TestWhoMayReachKafka(t *testing.T) {
	f := newKafkaFixture(t, "GRANT ALL ON t TO PUBLIC; GRANT CREATE ON SCHEMA public TO PUBLIC")
	kafkaRole, _ := f.newRole("")
	member, asMember := f.newRole("IN ROLE " + kafkaRole)
	operator, asOperator := f.newRole("")
	other, asOther := f.newRole("CREATEDB")
	must(t, schema.Default.Create(t.Context(), f.Conn, func(pgx.Tx) error { return nil }))
	f.Exec(fmt.Sprintf("SELECT stream_config.add_operator('%s'); GRANT CREATE ON DATABASE %s TO %s", operator, f.Conn.Config().Database, other))
	f = f.with(t, func(f *fixture) { f.config.KafkaRole = kafkaRole })
	const list, denied = "SELECT KafkaCheckBrokers(USING PARAMETERS brokers='@BROKERS') OVER ()", "may not reach Kafka"

	must(t, f.run(f.connect(asOperator), list))
	conn := f.connect(asMember)
	f.gives(conn, "[[3]]", "@COPY)")
	f.Exec("REVOKE INSERT ON t FROM PUBLIC")
	failsWith(t, f.run(conn, "@COPY)"), "42501", "permission denied")
	f.Exec("REVOKE " + kafkaRole + " FROM " + member)
	failsWith(t, f.run(conn, list), "42501", denied)

	conn = f.connect(asOther)
	f.gives(conn, "[[0]]", "SELECT get_num_rejected_rows()")
	must(t, f.run(conn, "CREATE TEMPORARY VIEW pg_roles AS SELECT oid, rolname, true AS rolsuper FROM pg_catalog.pg_roles"))
	for _, sql := range []string{list, "@COPY)", "SELECT KafkaExport(0, 1, 1 USING PARAMETERS brokers='@BROKERS', topic='@TOPIC')"} {
		failsWith(t, f.run(conn, sql), "42501", denied)
	}

	// A role does not become an operator by making a config schema.
	const own = "CREATE SCHEMA own; CREATE TABLE own.stream_microbatches ()"
	must(t, f.run(conn, own))
	must(t, f.run(conn, "CREATE DATABASE "+other))
	f = f.with(t, func(f *fixture) { f.config.Schema = "own" })
	failsWith(t, f.run(f.connect(asOther), list), "42501", denied)
	f = f.with(t, func(f *fixture) { f.config.TrustSchema = true })
	must(t, f.run(f.connect(asOther), list))
	failsWith(t, f.run(f.connect(asOther, "dbname="+other), own+"; "+list), "42501", denied)
}

// securedCluster counts the logins that it is sent.
func securedCluster(t *testing.T, password string) (address string, logins *atomic.Int32) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "loader", password))
	must(t, err)
	t.Cleanup(cluster.Close)
	logins = new(atomic.Int32)
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		logins.Add(1)
		return nil, nil, false
	})
	return cluster.ListenAddrs()[0], logins
}

func TestWhereTheKafkaLoginGoes(t *testing.T) {
	ours, _ := securedCluster(t, "ours")
	eu, _ := securedCluster(t, "eu")
	theirs, logins := securedCluster(t, "theirs")
	const login = "security.protocol=SASL_PLAINTEXT;sasl.mechanism=PLAIN;sasl.username=loader;sasl.password="
	withSettings := func(environment ...string) func(*fixture) {
		return func(f *fixture) {
			f.config.Kafka = &kafkaconn.Connector{Warn: func(string) {}, Settings: settings.Kafka{Environ: environment}}
		}
	}
	f := newKafkaFixture(t).with(t, withSettings(
		"VERTICA_RDKAFKA_CONF="+login+"ours;bootstrap.servers="+ours,
		"VERTICA_RDKAFKA_CONF_ASIA=sasl.password=asia", "VERTICA_RDKAFKA_CONF_EU=sasl.password=eu;bootstrap.servers="+eu))
	conn := f.connect()
	list := func(brokers, conf string) error {
		return f.run(conn, "SELECT KafkaCheckBrokers(USING PARAMETERS brokers=$1, kafka_conf=$2) OVER ()", brokers, conf)
	}
	must(t, errors.Join(list(ours, ""), list(eu, ""), list(theirs+","+ours, ""), list(f.sql("@BROKERS"), "")))
	failsWith(t, list(ours, "security.protocol=PLAINTEXT"), "22000", "may not change security.protocol")
	if err := list(theirs, "bootstrap.servers="+theirs); err == nil || logins.Load() > 0 {
		t.Errorf("got %v, after %d logins", err, logins.Load())
	}
	must(t, list(theirs, login+"theirs"))

	secret := certtest.File(t, "theirs")
	if list(theirs, login+"${file:"+secret+"}") == nil {
		t.Error("a client's reference to a file was expanded")
	}
	failsWith(t, list(theirs, "security.protocol=SSL;ssl.key.location="+secret), "22000", "may not name a file")
	failsWith(t, list(theirs, "security.protocol=SASL_PLAINTEXT;sasl.mechanism=GSSAPI"), "22000", "logs in as the process")
	failsWith(t, f.run(conn, "@COPY) PARSER KafkaAvroParser(schema_registry_url=$1, schema_registry_ssl_key_password_path=$2)", "https://"+theirs, secret),
		"22000", "may not name a file")

	conn = f.with(t, withSettings("VERTICA_RDKAFKA_CONF="+login+"ours;vkconf.allowed.hosts="+ours)).connect()
	must(t, list(ours, ""))
	failsWith(t, list(theirs, "vkconf.allowed.hosts=*;"+login+"theirs"), "22000", "may not change vkconf.allowed.hosts")
	if err := list(theirs, login+"theirs"); !strings.Contains(fmt.Sprint(err), "vkconf.allowed.hosts") {
		t.Errorf("got %v", err)
	}
}

func TestWhereTheRegistryLoginGoes(t *testing.T) {
	var logins [2]atomic.Int32
	var registries [2]string
	for i := range registries {
		registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				logins[i].Add(1)
			}
			fmt.Fprint(w, `{"id": 1, "version": 1, "schema": "{\"type\": \"record\", \"name\": \"r\", \"fields\": [{\"name\": \"n\", \"type\": \"int\"}]}"}`)
		}))
		t.Cleanup(registry.Close)
		registries[i] = registry.URL
	}
	f := newKafkaFixture(t).with(t, func(f *fixture) {
		f.config.Kafka = &kafkaconn.Connector{Settings: settings.Kafka{Conf: "basic.auth.user.info=me:secret;schema.registry.url=" + registries[0]}}
	})
	f.topic.Send(0, "\x00\x00\x00\x00\x01\x02")
	for _, registry := range registries {
		f.gives(f.connect(), "[[1]]", "@COPY) PARSER KafkaAvroParser(schema_registry_url=$1)", registry)
	}
	if logins[0].Load() == 0 || logins[1].Load() > 0 {
		t.Errorf("the process's registry got %d logins, and the other %d", logins[0].Load(), logins[1].Load())
	}
}
