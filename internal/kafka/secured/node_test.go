//go:build apache

// Package secured tests vkconf against an Apache Kafka node with a listener of each kind.
package secured

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/test/certtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

type given = map[string]string

const (
	// The canary is in every secret, right or wrong.
	canary        = "c4nary"
	rightPassword = canary + "-right"
	wrongPassword = canary + "-wrong"

	// openTopic holds the messages 1 and 2, and anyone who gets in may read it.
	openTopic = "open"
)

// listeners gives each one's protocol. The plain one is for setting up, and BRIEF expires its sessions.
var listeners = given{
	"CONTROLLER": "PLAINTEXT", "PLAINTEXT": "PLAINTEXT", "SSL": "SSL", "MUTUAL": "SSL",
	"SASL_PLAINTEXT": "SASL_PLAINTEXT", "SASL_SSL": "SASL_SSL", "BRIEF": "SASL_PLAINTEXT",
}

type node struct {
	address given // by listener
	ca      *certtest.Identity
	kdc     *servers.KDC
	issuer  *issuer
	client  *kgo.Client
	admin   *kadm.Client
}

// TestSecuredNode has the others as subtests, since they share the node.
func TestSecuredNode(t *testing.T) {
	n := startNode(t)
	for name, test := range map[string]func(*testing.T){
		"Mechanisms": n.testMechanisms, "Certificates": n.testCertificates, "Mismatches": n.testMismatches,
		"IssuersThatAreDown": n.testIssuersThatAreDown, "ExpiringSessions": n.testExpiringSessions,
		"ProducingThroughExpiringSessions": n.testProducingThroughExpiringSessions,
		"LeastPrivileges":                  n.testLeastPrivileges, "NoSecretShows": n.testNoSecretShows,
		"ExportPrivileges": n.testExportPrivileges,
	} {
		t.Run(name, test)
	}
}

func startNode(t *testing.T) *node {
	n := &node{address: given{}, ca: certtest.NewAuthority(t), kdc: startKDC(t), issuer: startIssuer(t)}
	for name := range listeners {
		port, err := sandbox.FreePort(t.Context())
		must(t, err)
		n.address[name] = fmt.Sprint("127.0.0.1:", port)
	}
	server, err := servers.NewKafkaNode(t.Context(), n.settings(t), "-XX:TieredStopAtLevel=1",
		"-Djava.security.krb5.conf="+n.kdc.Config, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+n.issuer.URL+"/keys")
	must(t, err)
	t.Cleanup(func() { must(t, server.Remove()) })
	must(t, server.Start())
	must(t, server.AwaitReady(t.Context()))

	n.client = sandboxtest.Client(t, kgo.SeedBrokers(n.address["PLAINTEXT"]))
	n.admin = kadm.NewClient(n.client)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		user := kadm.UpsertSCRAM{User: "alice", Mechanism: mechanism, Iterations: 4096, Password: rightPassword}
		altered, err := n.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{user})
		must(t, err)
		must(t, altered.Error())
	}
	n.allowReading(t, kadm.NewACLs().Topics(openTopic).Allow("User:*").ResourcePatternType(kadm.ACLPatternLiteral))
	n.createTopic(t, openTopic, "1", "2") // once it is there, so is all that came before
	return n
}

func (n *node) settings(t *testing.T) given {
	var all, advertised, protocols []string
	for name, protocol := range listeners {
		all, protocols = append(all, name+"://"+n.address[name]), append(protocols, name+":"+protocol)
		if name != "CONTROLLER" {
			advertised = append(advertised, name+"://"+n.address[name])
		}
	}
	const modules = "org.apache.kafka.common.security."
	plain := fmt.Sprintf(`%splain.PlainLoginModule required user_alice=%q;`, modules, rightPassword)
	s := given{
		"node.id": "1", "controller.quorum.voters": "1@" + n.address["CONTROLLER"],
		"listeners": strings.Join(all, ","), "advertised.listeners": strings.Join(advertised, ","),
		"listener.security.protocol.map": strings.Join(protocols, ","), "num.network.threads": "1",
		"offsets.topic.replication.factor": "1", "offsets.topic.num.partitions": "1",
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",

		"ssl.keystore.type": "PKCS12", "ssl.keystore.password": "broker",
		"ssl.keystore.location": certtest.File(t, n.ca.Issue("127.0.0.1").PKCS12("broker")),
		"ssl.truststore.type":   "PEM", "ssl.truststore.location": certtest.File(t, n.ca.PEM()),
		"listener.name.mutual.ssl.client.auth": "required",

		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,GSSAPI,OAUTHBEARER", "sasl.kerberos.service.name": "kafka",
		"sasl.oauthbearer.jwks.endpoint.url": n.issuer.URL + "/keys",
		"sasl.oauthbearer.expected.audience": "kafka", "sasl.oauthbearer.expected.issuer": n.issuer.URL,

		"listener.name.brief.sasl.enabled.mechanisms":         "PLAIN",
		"listener.name.brief.plain.sasl.jaas.config":          plain,
		"listener.name.brief.plain.connections.max.reauth.ms": fmt.Sprint(sessionLifetime.Milliseconds()),
	}
	_, keytab := addPrincipal(t, n.kdc, "kafka/127.0.0.1")
	for _, listener := range []string{"listener.name.sasl_plaintext.", "listener.name.sasl_ssl."} {
		maps.Copy(s, given{
			listener + "plain.sasl.jaas.config":                         plain,
			listener + "scram-sha-256.sasl.jaas.config":                 modules + "scram.ScramLoginModule required;",
			listener + "scram-sha-512.sasl.jaas.config":                 modules + "scram.ScramLoginModule required;",
			listener + "oauthbearer.sasl.jaas.config":                   modules + "oauthbearer.OAuthBearerLoginModule required;",
			listener + "oauthbearer.sasl.server.callback.handler.class": modules + "oauthbearer.OAuthBearerValidatorCallbackHandler",
			listener + "gssapi.sasl.jaas.config": fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required `+
				`useKeyTab=true storeKey=true keyTab=%q principal="kafka/127.0.0.1@%s";`, keytab, servers.Realm),
		})
	}
	return s
}

func startKDC(t *testing.T) *servers.KDC {
	kdc, err := servers.StartKDC(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, kdc.Stop()) })
	return kdc
}

// addPrincipal makes up a name if it is given none.
func addPrincipal(t *testing.T, kdc *servers.KDC, name string) (_, keytab string) {
	if name == "" {
		name = strings.ToLower(rand.Text())
	}
	must(t, kdc.AddPrincipal(t.Context(), name))
	keytab, err := kdc.NewKeytab(t.Context(), name)
	must(t, err)
	return name, keytab
}

func (n *node) allowReading(t *testing.T, acls *kadm.ACLBuilder) {
	results, err := n.admin.CreateACLs(t.Context(), acls.AllowHosts("*").Operations(kadm.OpRead))
	must(t, err)
	for _, result := range results {
		must(t, result.Err)
	}
}

func (n *node) createTopic(t *testing.T, name string, values ...string) {
	_, err := n.admin.CreateTopic(t.Context(), 1, 1, nil, name)
	must(t, err)
	for _, value := range values {
		must(t, n.client.ProduceSync(t.Context(), &kgo.Record{Topic: name, Value: []byte(value)}).FirstErr())
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
