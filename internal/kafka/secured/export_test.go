//go:build apache

package secured

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// testExportPrivileges grants what docs/security.md lists for an export, one ACL at a time.
func (n *node) testExportPrivileges(t *testing.T) {
	p, login := newProgram(t), n.clientProperties(t, rightPassword)
	allow := func(acls *kadm.ACLBuilder, operation kadm.ACLOperation) {
		results, err := n.admin.CreateACLs(t.Context(), acls.Allow("User:alice").AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternPrefixed))
		must(t, err)
		must(t, results[0].Err)
		n.createTopic(t, sandboxtest.Name("after-the-acl"))
	}
	n.createTopic(t, "replies")
	p.Exec(fmt.Sprintf(`SET search_path = stream_config, shop;
		CREATE TABLE shop.outbox (id serial PRIMARY KEY, topic text DEFAULT 'replies', value text);
		INSERT INTO outbox (value) VALUES ('1');
		INSERT INTO stream_clusters VALUES (1, 'main', '%s');
		INSERT INTO stream_exports (export, cluster, table_schema, table_name, transactional_id) VALUES ('out', 1, 'shop', 'outbox', 'team-out')`, n.address["SASL_SSL"]))
	launch := []string{"launch", "--stop-on-eof", "--command-config", login}
	const refused = `they need the ACLs Write on the transactional id and Read on the group, both named "team-out"; or do without them, by giving the export --delivery at-least-once`

	allow(kadm.NewACLs().Topics("replies"), kadm.OpWrite)
	p.expect(false, refused, launch...)
	p.expect(false, "--export out --delivery at-least-once", "doctor", "--command-config", login)
	p.expect(true, "", "export", "--update", "--export", "out", "--delivery", "at-least-once")
	p.expect(true, "", launch...)

	p.Exec("UPDATE stream_exports SET delivery = DEFAULT; INSERT INTO outbox (value) VALUES ('2')")
	allow(kadm.NewACLs().Groups("team-"), kadm.OpRead)
	p.expect(false, "TRANSACTIONAL_ID_AUTHORIZATION_FAILED", launch...)
	allow(kadm.NewACLs().TransactionalIDs("team-"), kadm.OpWrite)
	p.expect(false, `they need the ACL Read on topic "replies", as well as Write; or do without them`, launch...)
	allow(kadm.NewACLs().Topics("replies"), kadm.OpRead)
	p.expect(true, "", launch...)
	p.expect(true, "", "doctor", "--command-config", login)

	// A topic that may only be read holds back its own rows, and no others.
	p.Exec(fmt.Sprintf("INSERT INTO outbox (topic, value) VALUES ('replies', '3'), ('%s', 'refused'), ('replies', '4')", openTopic))
	p.expect(false, "row 4: ", launch...)
	p.Expect("SELECT id, holds_topic, error_code FROM outbox LEFT JOIN stream_export_failures ON row_id = id", "4|t|kafka_access_denied")
	var values string
	for _, m := range sandboxtest.Records(t, "replies", kgo.SeedBrokers(n.address["PLAINTEXT"])) {
		values += string(m.Value)
	}
	if values != "1234" {
		t.Errorf("the topic has %s", values)
	}
}
