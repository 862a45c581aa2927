package conf

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
)

// parse reads settings that are separated by |.
func parse(text string) (Settings, error) {
	given := map[string]string{}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '|' }) {
		name, value, _ := strings.Cut(pair, "=")
		given[name] = value
	}
	return Read(given)
}

func TestJavaNamesMeanTheSame(t *testing.T) {
	for java, want := range map[string]Settings{
		"SSL_TRUSTSTORE_LOCATION=/a |sasl.mechanisms=PLAIN|sasl.mechanism=PLAIN":            {CALocation: "/a", Mechanism: Plain},
		`sasl.jaas.config=a.B required username = "al ice"` + "\n" + `password='p\\;\'';`:   {Username: "al ice", Password: `p\;'`},
		`sasl.jaas.config=a.B required username=bob password="old"|sasl.password=new `:      {Username: "bob", Password: "new "},
		`sasl.jaas.config=a.B required useKeyTab=true keyTab="/k" principal="a@B";`:         {Keytab: "/k", Principal: "a@B"},
		`sasl.jaas.config=a.B required useKeyTab=false keyTab="/k" useTicketCache=true;`:    {},
		`sasl.jaas.config=a.B required extension_a="1" extension_B="2" ;`:                   {Extensions: "a=1,B=2"},
		`sasl.jaas.config=a.B required /* c */ username="a"password=b/c== user_a="b"; // d`: {Username: "a", Password: "b/c=="},
		`sasl.jaas.config=a.B required password="a\tb\101//\q";`:                            {Password: "a\tbA//q"},
		`sasl.jaas.config=a.B required awsRoleArn="r" awsMaxRetries="7";`:                   {AWSRole: "r"},
		`sasl.jaas.config=a.B required ssl.truststore.location="/t" ssl.truststore.password="p " ssl.keystore.type="JKS" ssl.keystore.location="/k";`: {
			TokenCALocation: "/t", "https.truststore.password": "p", "https.keystore.location": "/k",
		},
	} {
		got, err := parse(java)
		again, _ := Read(got)
		if err != nil || !maps.Equal(got, want) || !maps.Equal(again, want) {
			t.Errorf("%s: got %q and then %q, %v; want %q", java, got, again, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for text, want := range map[string]string{
		"security.protocol=ssl|ssl.keystore.type=JKS|auto.offset.reset=Latest": "[] <nil>",

		"client.rack=a|fetch.min.bytes=9|request.timeout.ms=1|session.timeout.ms=1|auto.offset.reset=by_duration:PT1H": "[] <nil>",

		"max.poll.records=1":                               "[the Kafka setting max.poll.records has no effect] <nil>",
		"request.timeout.ms=30s":                           "must be a whole number",
		"auto.offset.reset=by_duration:P":                  "a length such as PT1H",
		"sasl.kerberos.kinit.cmd=c4nary":                   "[the Kafka setting sasl.kerberos.kinit.cmd has no effect] <nil>",
		"c4nary=":                                          "[the Kafka setting (name not shown) has no effect] <nil>",
		"security.protocol=plaintext|sasl.password=c4nary": "sasl.password has no effect, since security.protocol is PLAINTEXT] <nil>",
		"vkconf.enable.ssl=true|ssl.ca.location=/a|bootstrap.servers=a":   "[] <nil>",
		"security.protocol=ssl|enable.ssl.certificate.verification=false": "anyone on the network can pose as Kafka] <nil>",

		"sasl.password=c4nary":                                     "[] the Kafka settings have sasl.password, but no security.protocol",
		"vkconf.enable.ssl=true|sasl.password=c4nary":              "but no security.protocol; set it to SASL_SSL",
		"ssl.keystore.location=/a":                                 "but no security.protocol; set it to SSL",
		"client.id=a,sasl.password=c4nary":                         "[] the value of the Kafka setting client.id holds another",
		"sasl.pasword=c4nary":                                      `[] unknown Kafka security setting "sasl.pasword"; did you mean sasl.password?`,
		"securty.protocol=ssl":                                     "did you mean security.protocol?",
		"ssl.crl.location=/a":                                      `[] unknown Kafka security setting "ssl.crl.location"`,
		"security.protocol=ssl,sasl.password=c4nary":               "[] the Kafka setting security.protocol must be one of",
		"security.protocol=sasl_ssl|sasl.username=a":               "[] the Kafka settings name a user, but no sasl.mechanism",
		"ssl.ca.location=/a|ssl.truststore.location=/b":            "mean the same, and differ",
		`sasl.jaas.config=a.B required password="c4nary`:           "sasl.jaas.config: write it as",
		`sasl.jaas.config=a.B required awsRoleAccessKeyId=c4nary;`: "option number 1 is not supported",
	} {
		s, err := parse(text)
		var warnings []string
		if err == nil {
			warnings, err = s.Check()
		}
		if got := fmt.Sprint(warnings, err); !strings.Contains(got, want) || strings.Contains(got, "c4nary") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestALoadSpecCannotBorrowTheProcessLogin(t *testing.T) {
	const scram = "security.protocol=sasl_ssl|sasl.mechanism=SCRAM-SHA-512|sasl.username=a|sasl.password=b"
	for _, c := range []struct{ process, stored, want string }{
		{"", scram, "<nil>"},
		{"ssl.ca.location=/ca", scram, "<nil>"},
		{scram, "security.protocol=SASL_SSL|auto.offset.reset=latest", "<nil>"},
		{scram, "sasl.mechanisms=PLAIN", "may not change sasl.mechanism"},
		{scram, "security.protocol=sasl_plaintext", "may not change security.protocol"},
		{scram, "ssl.truststore.certificates=x", "may not change ssl.ca.pem"},
		{"sasl.oauthbearer.client.secret=b", "sasl.oauthbearer.token.endpoint.url=x", "may not change sasl.oauthbearer.token"},
		{"vkconf.allowed.hosts=a", "vkconf.allowed.hosts=", "may not change vkconf.allowed.hosts"},
		{"", "ssl.keystore.location=/other.p12", "may not name a file"},
		{"", "ssl.truststore.location=/ca", "may not name a file"},
		{"", "ssl.certificate.location=/me.pem", "may not name a file"},
		{"", "https.ca.location=/ca", "may not name a file"},
		{"", `sasl.jaas.config=a.B required ssl.keystore.location="/k";`, "may not name a file"},
		{"ssl.ca.location=/ca", "ssl.ca.location=/ca", "<nil>"},
		{"", "security.protocol=sasl_ssl", "may not choose GSSAPI"},
		{"", "security.protocol=sasl_ssl|sasl.mechanism=aws_msk_iam", "may not choose AWS_MSK_IAM"},
	} {
		process, _ := parse(c.process)
		stored, _ := parse(c.stored)
		if got := fmt.Sprint(process.AddStored(stored)); !strings.Contains(got, c.want) {
			t.Errorf("%s, then %s: got %s, want %s", c.process, c.stored, got, c.want)
		}
	}
}

func TestStartAge(t *testing.T) {
	for text, want := range map[string]time.Duration{"PT1H": time.Hour, "p2dt3m": 48*time.Hour + 3*time.Minute, "PT1,5S": 1500 * time.Millisecond, "PT0S": 0} {
		if got, given := (Settings{OffsetReset: "by_duration:" + text}).StartAge(); !given || got != want {
			t.Errorf("%s: got %v, %v", text, got, given)
		}
	}
	if age, _ := (Settings{OffsetReset: "by_duration:P999999999D"}).StartAge(); age <= 0 {
		t.Errorf("got %v", age)
	}
}
