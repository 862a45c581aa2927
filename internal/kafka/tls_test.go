package kafka

import (
	"crypto/tls"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/test/certtest"
)

type given = map[string]string

// canary is in every secret that is wrong.
const canary = "c4nary"

// reach asks for metadata with the given settings, of which the later win.
func reach(t *testing.T, address string, layers ...given) error {
	t.Helper()
	all := given{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	settings, err := conf.Read(all)
	must(t, err)
	_, err = settings.Check()
	must(t, err)
	client, err := New([]string{address}, settings)
	if err == nil {
		defer client.Close()
		if _, err = client.Metadata(t.Context(), nil); fault.Of(err) != fault.Transient {
			expectSameFromKgo(t, client, err)
		}
	}
	if err != nil && (strings.Contains(err.Error(), canary) || strings.Contains(err.Error(), "PRIVATE KEY-")) {
		t.Errorf("a secret shows in %q", err)
	}
	return err
}

// expectSameFromKgo checks that kgo is let in, or refused, as our own client was.
func expectSameFromKgo(t *testing.T, client *Client, want error) {
	t.Helper()
	other, err := kgo.NewClient(append(client.Options(), kgo.RequestRetries(0))...)
	must(t, err)
	defer other.Close()
	if err := other.Ping(t.Context()); (err == nil) != (want == nil) || err != nil && strings.Contains(err.Error(), canary) {
		t.Errorf("kgo got %v, and our own client %v", err, want)
	}
}

func newBroker(t *testing.T, options ...kfake.Opt) string {
	t.Helper()
	return newCluster(t, append(options, kfake.NumBrokers(1))...).ListenAddrs()[0]
}

// expectOutcomes takes settings by the phrase of their error. Those that must work are under "ok, ...".
func expectOutcomes(t *testing.T, address string, base given, cases map[string]given) {
	t.Helper()
	for outcome, settings := range cases {
		t.Run(outcome, func(t *testing.T) {
			if err := reach(t, address, base, settings); strings.HasPrefix(outcome, "ok, ") {
				must(t, err)
			} else {
				expectError(t, err, fault.Config, outcome)
			}
		})
	}
}

func TestBrokersAreVerified(t *testing.T) {
	ca, other := certtest.NewAuthority(t), certtest.NewAuthority(t)
	address := newBroker(t, kfake.TLS(ca.Server(tls.NoClientCert)))
	pem, p12 := certtest.File(t, ca.PEM()), certtest.File(t, ca.PKCS12("secret"))
	jks := certtest.File(t, certtest.JKS(t, "secret", "", map[string]*certtest.Identity{"ours": ca, "theirs": other}))
	expectOutcomes(t, address, given{"security.protocol": "ssl"}, map[string]given{
		"ok, PEM":                    {"ssl.ca.location": pem},
		"ok, a directory":            {"ssl.ca.location": filepath.Dir(pem)},
		"ok, text":                   {"ssl.ca.pem": other.PEM() + ca.PEM()},
		"ok, text on one line":       {"ssl.truststore.certificates": strings.ReplaceAll(other.PEM()+ca.PEM(), "\n", " ")},
		"ok, PKCS12 called JKS":      {"ssl.truststore.location": p12, "ssl.truststore.password": "secret", "ssl.truststore.type": "JKS"},
		"ok, JKS":                    {"ssl.truststore.location": jks, "ssl.truststore.password": "secret", "ssl.ca.alias": "Ours"},
		"ok, JKS without a password": {"ssl.truststore.location": jks},
		"ok, unverified":             {"enable.ssl.certificate.verification": "false"},
		"ok, TLS 1.2":                {"ssl.ca.location": pem, "ssl.enabled.protocols": "TLSv1.2,TLSv1.1"},

		"its certificate is not trusted":              {},
		"signed by unknown authority":                 {"ssl.truststore.location": jks, "ssl.ca.alias": "theirs"},
		`no alias "nobody"`:                           {"ssl.truststore.location": jks, "ssl.ca.alias": "nobody"},
		"ssl.truststore.password is wrong":            {"ssl.truststore.location": jks, "ssl.truststore.password": canary},
		"ssl.truststore.password is missing or wrong": {"ssl.truststore.location": p12, "ssl.truststore.password": canary},
		"holds no PEM certificate":                    {"ssl.ca.location": certtest.File(t, canary)},
		"no such file":                                {"ssl.ca.location": pem + "x"},
		"must include TLSv1.2":                        {"ssl.enabled.protocols": "TLSv1"},
	})
	expectOutcomes(t, strings.Replace(address, "127.0.0.1", "localhost", 1), given{"security.protocol": "ssl"}, map[string]given{
		"wanted to match localhost": {"ssl.ca.location": pem},
		"ok, any host":              {"ssl.ca.location": pem, "ssl.endpoint.identification.algorithm": ""},
		"unknown authority":         {"ssl.ca.pem": other.PEM(), "ssl.endpoint.identification.algorithm": "none"},
	})
}

func TestClientCertificates(t *testing.T) {
	ca := certtest.NewAuthority(t)
	me, stranger := ca.Issue("me"), certtest.NewAuthority(t).Issue("me")
	address := newBroker(t, kfake.TLS(ca.Server(tls.RequireAndVerifyClientCert)))
	certificate, locked, p12 := certtest.File(t, me.PEM()), certtest.File(t, me.KeyPEM("secret")), certtest.File(t, me.PKCS12("secret"))
	jks := certtest.File(t, certtest.JKS(t, "store", "key", map[string]*certtest.Identity{"me": me, "stranger": stranger, "ca": ca}))
	expectOutcomes(t, address, given{"security.protocol": "SSL", "ssl.ca.pem": ca.PEM()}, map[string]given{
		"ok, PEM":         {"ssl.certificate.location": certificate, "ssl.key.location": locked, "ssl.key.password": "secret"},
		"ok, text":        {"ssl.keystore.certificate.chain": me.PEM(), "ssl.keystore.key": strings.ReplaceAll(me.KeyPEM(""), "\n", "")},
		"ok, a PEM store": {"ssl.keystore.location": certtest.File(t, me.KeyPEM("secret")+me.PEM()), "ssl.key.password": "secret"},
		"ok, PKCS12":      {"ssl.keystore.location": p12, "ssl.keystore.password": "secret"},
		"ok, JKS":         {"ssl.keystore.location": jks, "ssl.keystore.password": "store", "ssl.key.password": "key", "ssl.key.alias": "me"},

		"certificate required":                      {},
		"unknown certificate authority":             {"ssl.certificate.pem": stranger.PEM(), "ssl.key.pem": stranger.KeyPEM("")},
		"does not match":                            {"ssl.certificate.pem": me.PEM(), "ssl.key.pem": stranger.KeyPEM("")},
		"needs both":                                {"ssl.certificate.location": certificate},
		"where a file's path belongs":               {"ssl.certificate.location": certificate, "ssl.key.location": me.KeyPEM("")},
		"check ssl.key.password":                    {"ssl.certificate.location": certificate, "ssl.key.location": locked, "ssl.key.password": canary},
		"ssl.keystore.password is missing or wrong": {"ssl.keystore.location": p12, "ssl.keystore.password": canary},
		"ssl.key.alias must pick one":               {"ssl.keystore.location": jks, "ssl.keystore.password": "store"},
		"its password is missing or wrong":          {"ssl.keystore.location": jks, "ssl.key.password": canary, "ssl.key.alias": "me"},
	})
}

func TestRenewedCertificateNeedsNoRestart(t *testing.T) {
	ca := certtest.NewAuthority(t)
	address := newBroker(t, kfake.TLS(ca.Server(tls.NoClientCert)))
	path := certtest.File(t, certtest.NewAuthority(t).PEM())
	client, err := New([]string{address}, conf.Settings{conf.Protocol: "ssl", conf.CALocation: path})
	must(t, err)
	defer client.Close()
	_, err = client.Metadata(t.Context(), nil)
	expectError(t, err, fault.Config, "not trusted")
	must(t, os.WriteFile(path, []byte(ca.PEM()), 0o600))
	_, err = client.Metadata(t.Context(), nil)
	must(t, err)
}

func TestTLSMismatchIsNamed(t *testing.T) {
	encrypted := newBroker(t, kfake.TLS(certtest.NewAuthority(t).Server(tls.NoClientCert)))
	expectError(t, reach(t, encrypted), fault.Config, "expects TLS")
	expectError(t, reach(t, encrypted, alice("PLAIN", canary)), fault.Config, "expects TLS")
}

func TestAllowedHosts(t *testing.T) {
	address := newBroker(t)
	expectOutcomes(t, address, nil, map[string]given{
		"ok, a pattern":                      {"vkconf.allowed.hosts": "kafka, 127.0.0.*"},
		"ok, with its port":                  {"vkconf.allowed.hosts": address},
		"not among the vkconf.allowed.hosts": {"vkconf.allowed.hosts": "localhost,127.0.0.1:1"},
	})
}
