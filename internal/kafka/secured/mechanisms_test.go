//go:build apache

package secured

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/producer"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/certtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

// read fetches the open topic through a listener. Of the settings, the later win.
func (n *node) read(t *testing.T, listener string, layers ...given) error {
	settings := given{"security.protocol": listeners[listener], "ssl.ca.pem": n.ca.PEM()}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	cluster, err := source.Connect(source.Config{Brokers: []string{n.address[listener]}, Settings: settings})
	if err != nil {
		return err
	}
	defer cluster.Close()
	if _, err := cluster.Topics(t.Context(), openTopic); err != nil {
		return err
	}
	other, err := kgo.NewClient(cluster.ClientOptions()...)
	must(t, err)
	defer other.Close()
	if _, err := kadm.NewClient(other).ListEndOffsets(t.Context(), openTopic); err != nil {
		return fmt.Errorf("through kgo: %w", err)
	}
	reader := cluster.Read([]source.Range{{Partition: source.Partition{Topic: openTopic}, End: 2, LeaderEpoch: -1}}, source.Options{})
	defer reader.Close()
	for values := ""; ; {
		run, err := reader.Next(t.Context())
		if errors.Is(err, io.EOF) && values == "12" {
			return nil
		} else if err != nil {
			return fmt.Errorf("after reading %q: %w", values, err)
		}
		for _, message := range run.Messages {
			values += string(message.Value)
		}
	}
}

func expectError(t *testing.T, err error, class fault.Class, phrases ...string) {
	t.Helper()
	if err == nil || fault.Of(err) != class || strings.Contains(err.Error(), canary) {
		t.Fatalf("got %v of class %d, want class %d and no secret", err, fault.Of(err), class)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
	t.Log(err)
}

func alice(mechanism, password string) given {
	return given{"sasl.mechanism": mechanism, "sasl.username": "alice", "sasl.password": password}
}

func (n *node) oauth(secret, scope string) given {
	return given{
		"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.method": "oidc", "sasl.oauthbearer.token.endpoint.url": n.issuer.URL + "/token",
		"sasl.oauthbearer.client.id": "loader", "sasl.oauthbearer.client.secret": secret, "sasl.oauthbearer.scope": scope,
	}
}

func kerberos(kdc *servers.KDC, options string, args ...any) given {
	return given{
		"sasl.kerberos.config": kdc.Config, "sasl.kerberos.service.name": "kafka",
		"sasl.jaas.config": "com.sun.security.auth.module.Krb5LoginModule required " + fmt.Sprintf(options, args...) + ";",
	}
}

func withKeytab(kdc *servers.KDC, name, keytab string) given {
	return kerberos(kdc, `useKeyTab=true keyTab=%q principal="%s@%s"`, keytab, name, servers.Realm)
}

func withTicketCache(t *testing.T, kdc *servers.KDC) given {
	name, keytab := addPrincipal(t, kdc, "")
	cache, err := kdc.NewTicketCache(t.Context(), name, keytab)
	must(t, err)
	return kerberos(kdc, "useTicketCache=true ticketCache=%q", cache)
}

func (n *node) testMechanisms(t *testing.T) {
	_, void := addPrincipal(t, n.kdc, "bob")
	keytab, err := n.kdc.NewKeytab(t.Context(), "bob")
	must(t, err)
	impostor := startKDC(t) // its tickets look right, and the broker cannot read them
	addPrincipal(t, impostor, "kafka/127.0.0.1")

	for name, c := range map[string]struct {
		right, wrong given
		refusal      string
	}{
		"PLAIN":          {alice("PLAIN", rightPassword), alice("PLAIN", wrongPassword), `refused the PLAIN login of user "alice"`},
		"SCRAM-SHA-256":  {alice("SCRAM-SHA-256", rightPassword), alice("SCRAM-SHA-256", wrongPassword), `refused the SCRAM-SHA-256 login of user "alice"`},
		"SCRAM-SHA-512":  {alice("SCRAM-SHA-512", rightPassword), alice("SCRAM-SHA-512", wrongPassword), `refused the SCRAM-SHA-512 login of user "alice"`},
		"OAuth secret":   {n.oauth(rightPassword, "kafka"), n.oauth(wrongPassword, "kafka"), `the OAUTHBEARER login of client "loader" failed`},
		"OAuth audience": {n.oauth(rightPassword, "kafka"), n.oauth(rightPassword, "mail"), `refused the OAUTHBEARER login of client "loader"`},
		"keytab":         {withKeytab(n.kdc, "bob", keytab), withKeytab(n.kdc, "bob", void), `the GSSAPI login of principal "bob@VKCONF.TEST" failed`},
		"ticket cache":   {withTicketCache(t, n.kdc), withTicketCache(t, impostor), "refused the GSSAPI login of the principal in ticket cache"},
	} {
		for _, listener := range []string{"SASL_PLAINTEXT", "SASL_SSL"} {
			t.Run(name+"/"+listener, func(t *testing.T) {
				must(t, n.read(t, listener, c.right))
				expectError(t, n.read(t, listener, c.wrong), fault.Config, c.refusal)
			})
		}
	}
}

func (n *node) testCertificates(t *testing.T) {
	other := certtest.NewAuthority(t)
	must(t, n.read(t, "SSL"))
	expectError(t, n.read(t, "SSL", given{"ssl.ca.pem": other.PEM()}), fault.Config, "its certificate is not trusted")

	forms := func(i *certtest.Identity) []given {
		jks := certtest.JKS(t, rightPassword, rightPassword, map[string]*certtest.Identity{"me": i})
		return []given{
			{"ssl.certificate.location": certtest.File(t, i.PEM()), "ssl.key.location": certtest.File(t, i.KeyPEM(""))},
			{"ssl.keystore.location": certtest.File(t, i.PKCS12(rightPassword)), "ssl.keystore.password": rightPassword},
			{"ssl.keystore.location": certtest.File(t, jks), "ssl.keystore.password": rightPassword},
		}
	}
	for _, right := range forms(n.ca.Issue("me")) {
		must(t, n.read(t, "MUTUAL", right))
	}
	for _, wrong := range append(forms(other.Issue("me")), nil) {
		expectError(t, n.read(t, "MUTUAL", wrong), fault.Config, "check the client's certificate")
	}
}

func (n *node) testMismatches(t *testing.T) {
	for _, c := range []struct{ listener, protocol, want string }{
		{"SSL", "PLAINTEXT", "it expects TLS"},
		{"SASL_SSL", "SASL_PLAINTEXT", "it expects TLS"},
		{"PLAINTEXT", "SSL", "it does not speak TLS"},
		{"SASL_PLAINTEXT", "SASL_SSL", "it does not speak TLS"},
		{"SASL_PLAINTEXT", "PLAINTEXT", "it expects a login"},
		{"SASL_SSL", "SSL", "it expects a login"},
		{"SSL", "SASL_SSL", "it does not use SASL"},
		{"BRIEF", "SASL_PLAINTEXT", "set sasl.mechanism to one of PLAIN"},
	} {
		expectError(t, n.read(t, c.listener, alice("SCRAM-SHA-256", rightPassword), given{"security.protocol": c.protocol}), fault.Config, c.want)
	}
}

func (n *node) testIssuersThatAreDown(t *testing.T) {
	issuer := startIssuer(t)
	issuer.Close()
	err := n.read(t, "SASL_SSL", n.oauth(rightPassword, "kafka"), given{"sasl.oauthbearer.token.endpoint.url": issuer.URL})
	expectError(t, err, fault.Transient, "cannot reach the token endpoint")

	kdc := startKDC(t)
	name, keytab := addPrincipal(t, kdc, "")
	logins := []given{withKeytab(kdc, name, keytab), withTicketCache(t, kdc)}
	kdc.Kill()
	for _, login := range logins {
		expectError(t, n.read(t, "SASL_SSL", login), fault.Transient, "cannot reach the KDC")
	}
}

const sessionLifetime = 2 * time.Second

// testExpiringSessions goes beneath the source, whose retries would hide a failure.
func (n *node) testExpiringSessions(t *testing.T) {
	ended := make(chan struct{}, 100)
	address := relay(t, n.address["BRIEF"], ended)
	settings := alice("PLAIN", rightPassword)
	settings["security.protocol"] = "SASL_PLAINTEXT"
	client, err := kafka.New([]string{address}, settings)
	must(t, err)
	defer client.Close()
	for start := time.Now(); len(ended) < 2; {
		_, err := client.Send(t.Context(), address, kmsg.NewPtrMetadataRequest())
		if must(t, err); time.Since(start) > time.Minute {
			t.Fatal("the broker expires no session")
		}
	}
}

func (n *node) testProducingThroughExpiringSessions(t *testing.T) {
	const topic = "sessions"
	n.createTopic(t, topic)
	_, err := n.admin.CreateACLs(t.Context(), kadm.NewACLs().Topics(topic).Allow("User:alice").AllowHosts("*").
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpWrite))
	must(t, err)
	settings := alice("PLAIN", rightPassword)
	settings["security.protocol"] = "SASL_PLAINTEXT"
	cluster, err := source.Connect(source.Config{Brokers: []string{n.address["BRIEF"]}, Settings: settings})
	must(t, err)
	defer cluster.Close()
	sandboxtest.Await(t, func() error { _, err := cluster.Topics(t.Context(), topic); return err })
	var sent int64
	// Under acks=0 nothing shows that the broker has dropped a request.
	for _, acks := range []producer.Acks{producer.AcksAll, producer.AcksLeader} {
		p, err := producer.New(cluster, producer.Options{Acks: acks, Timeout: time.Minute})
		must(t, err)
		for start := time.Now(); time.Since(start) < 2*sessionLifetime; sent++ {
			messages := []producer.Message{{Topic: topic}}
			must(t, errors.Join(p.Send(t.Context(), messages), messages[0].Err))
		}
		p.Close()
	}
	sandboxtest.Await(t, func() error {
		ends, err := cluster.Watermarks(t.Context(), []source.Partition{{Topic: topic}})
		if end := ends[source.Partition{Topic: topic}]; err != nil || end != sent {
			return errors.Join(err, fmt.Errorf("the topic has %d messages, and %d were sent", end, sent))
		}
		return nil
	})
}

// relay passes connections on to a broker, and reports each that the broker ends.
func relay(t *testing.T, broker string, ended chan<- struct{}) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", broker)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		if _, err := io.Copy(client, server); err == nil {
			ended <- struct{}{}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}
