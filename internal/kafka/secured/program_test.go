//go:build apache

package secured

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/vkconf/vkconf/test/certtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// program runs vkconf on a database that has a scheduler, and a table shop.t.
type program struct {
	*sandboxtest.Database
	t    *testing.T
	path string
}

func newProgram(t *testing.T) *program {
	p := &program{sandboxtest.NewDatabase(t, "CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY)"), t, filepath.Join(t.TempDir(), "vkconf")}
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", p.path, "../../../cmd/vkconf").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	p.expect(true, "", "scheduler", "--create")
	return p
}

// expect runs a tool, which must say a phrase and no secret.
func (p *program) expect(success bool, phrase string, args ...string) {
	p.t.Helper()
	command := exec.CommandContext(p.t.Context(), p.path, args...)
	command.Env = append(os.Environ(), "DATABASE_URL="+p.URL)
	output, err := command.CombinedOutput()
	if said := string(output); (err == nil) != success || !strings.Contains(said, phrase) || strings.Contains(said, canary) {
		p.t.Fatalf("%q: got %v, want %q and no secret in:\n%s", args, err, phrase, said)
	}
}

func (n *node) clientProperties(t *testing.T, password string) string {
	return certtest.File(t, fmt.Sprintf(`bootstrap.servers=%s
security.protocol=SASL_SSL
ssl.truststore.location=%s
ssl.truststore.password=%s
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username="alice" \
    password="%s";
`, n.address["SASL_SSL"], certtest.File(t, n.ca.PKCS12(rightPassword)), rightPassword, password))
}

// testLeastPrivileges grants what docs/security.md lists, and shows that less will not do.
func (n *node) testLeastPrivileges(t *testing.T) {
	p, role := newProgram(t), sandboxtest.Name("loader")
	database := p.Conn.Config()
	n.createTopic(t, "orders", "1", "bad", "2", "1")
	p.Exec(fmt.Sprintf(`
		SELECT stream_config.create_pipeline('orders', '%s', 'orders', 'shop.t', 'DELIMITED');
		REVOKE ALL ON DATABASE %s FROM PUBLIC;
		REVOKE ALL ON SCHEMA public FROM PUBLIC;
		CREATE ROLE %[3]s LOGIN PASSWORD '%s';
		GRANT CONNECT, TEMPORARY ON DATABASE %[2]s TO %[3]s;
		SELECT stream_config.add_operator('%[3]s');
		GRANT USAGE ON SCHEMA shop TO %[3]s`, n.address["SASL_SSL"], database.Database, role, rightPassword))
	launch := []string{
		"launch", "--stop-on-eof", "--command-config", n.clientProperties(t, rightPassword),
		"--db-url", fmt.Sprintf("postgres://%s@127.0.0.1:%d/%s", role, database.Port, database.Database),
		"--password-command", "cat " + certtest.File(t, rightPassword+"\n"),
	}
	p.expect(false, "TOPIC_AUTHORIZATION_FAILED", launch...)
	n.allowReading(t, kadm.NewACLs().Topics("orders").Allow("User:alice").ResourcePatternType(kadm.ACLPatternLiteral))
	n.allowReading(t, kadm.NewACLs().Groups("vkconf-").Allow("User:alice").ResourcePatternType(kadm.ACLPatternPrefixed))
	n.createTopic(t, "after-the-acls")
	group := "vkconf-" + database.Database + "-stream_config-orders"
	sandboxtest.Await(t, func() error { // the first use of a group makes Kafka create its topic
		_, err := n.admin.FetchOffsets(t.Context(), group)
		return err
	})
	p.expect(false, "shop.t", launch...)

	p.Exec("GRANT INSERT ON shop.t TO " + role)
	p.expect(true, "", launch...)
	p.Expect("SELECT id FROM shop.t ORDER BY id", "1", "2")
	p.Expect("SELECT rejected_data FROM stream_config.stream_rejects ORDER BY kafka_offset", "bad", "1")
	offsets, err := n.admin.FetchOffsets(t.Context(), group)
	if offset, _ := offsets.Lookup("orders", 0); err != nil || offset.At != 4 {
		t.Errorf("the group is at %d (%v), want 4", offset.At, err)
	}
}

func (n *node) testNoSecretShows(t *testing.T) {
	p, hosts := newProgram(t), n.address["SASL_SSL"]
	right, wrong := n.clientProperties(t, rightPassword), n.clientProperties(t, wrongPassword)
	const refused = `refused the SCRAM-SHA-512 login of user "alice"`
	p.Exec(fmt.Sprintf("SELECT stream_config.create_pipeline('m', '%s', '%s', 'shop.t', 'DELIMITED')", hosts, openTopic))
	spec := p.Query("SELECT load_spec FROM stream_config.stream_load_specs")

	p.expect(false, refused, "launch", "--stop-on-eof", "--command-config", wrong)
	p.expect(false, refused, "sync", "--command-config", right, "--kafka_conf_secret", "sasl.password="+wrongPassword+";"+canary+"=tail")
	p.expect(false, refused, "sql", "--command-config", wrong, "-c", "SELECT KafkaListTopics(USING PARAMETERS brokers='"+hosts+"') OVER ()")
	p.expect(false, "password authentication failed", "scheduler", "--read", "--password-command", "echo "+wrongPassword)

	stored := fmt.Sprintf(`{"security.protocol": "sasl_ssl", "ssl.ca.pem": %q, "sasl.mechanism": "SCRAM-SHA-512", `+
		`"sasl.username": "alice", "sasl.password": %q}`, n.ca.PEM(), wrongPassword)
	p.expect(true, "holds a Kafka password", "load-spec", "--update", "--load-spec", spec, "--uds-kv-parameters", stored)
	p.expect(false, refused, "launch", "--stop-on-eof")
	p.expect(false, "a load spec may not change", "launch", "--stop-on-eof", "--command-config", right)
	p.expect(true, "***", "load-spec", "--read")

	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == wrongPassword {
			http.Error(w, password+" is wrong", http.StatusUnauthorized)
		}
	}))
	defer registry.Close()
	avro := []string{"load-spec", "--update", "--load-spec", spec, "--uds-kv-parameters", "", "--parser", "KafkaAvroParser", "--parser-parameters"}
	pinned := "schema_registry_subject='s', schema_registry_version=1, schema_registry_url="
	p.expect(true, "holds a registry's password", append(avro, pinned+"'me:"+wrongPassword+"@"+registry.Listener.Addr().String()+"'")...)
	p.expect(false, "refused the login", "launch", "--stop-on-eof", "--command-config", right)
	for _, tool := range []string{"load-spec", "microbatch", "cluster", "scheduler"} {
		p.expect(true, "", tool, "--read")
	}
	p.expect(true, "", "statistics")
	p.expect(true, "", append(avro, pinned+"'"+registry.URL+"'")...)
	login := certtest.File(t, "schema.registry.url="+registry.URL+"\nbasic.auth.user.info=me:"+wrongPassword)
	p.expect(false, "refused the login", "launch", "--stop-on-eof", "--command-config", right+","+login)

	// No load spec holds the canary any more, so nothing in the database may.
	dump, err := exec.CommandContext(t.Context(), filepath.Join(p.Bin, "pg_dump"), p.URL).Output()
	if text := string(dump); err != nil || strings.Contains(text, canary) || !strings.Contains(text, refused) {
		t.Errorf("got %v, want the refusal and no secret in the events:\n%s", err, p.Query("SELECT * FROM stream_config.stream_events"))
	}
}
