package settings

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

func TestEachClusterAndRegistryHasItsOwn(t *testing.T) {
	t.Setenv("SECRET", "s")
	kafka := Kafka{
		Environ: []string{"VERTICA_RDKAFKA_CONF=ssl.ca.location=/env", "VERTICA_RDKAFKA_CONF_R=schema.registry.url=https://r1;bearer.auth.token=t"},
		Files: "eu-1=" + file(t, "ssl.ca.location=/eu\nschema.registry.url=https://r2\nbasic.auth.user.info=me:${env:SECRET}") +
			", " + file(t, "ssl.truststore.location=/all\nsasl.jaas.config=a.B required \\\n username=\"me\" password=\"old\";"),
		Conf: "schema.registry.url=https://r3", SecretConf: "sasl.password=${env:SECRET};bearer.auth.token=u",
	}
	for cluster, want := range map[string]string{"EU-1": "/eu", "us": "/all", "": "/all"} {
		if got := fmt.Sprint(kafka.For(cluster, nil)); got != "map[sasl.password:s sasl.username:me ssl.ca.location:"+want+"] <nil>" {
			t.Errorf("%s: got %s", cluster, got)
		}
	}
	want := "[map[bearer.auth.token:u schema.registry.url:https://r3] map[basic.auth.user.info:me:s schema.registry.url:https://r2 vkconf.written.basic.auth.user.info:me:${env:SECRET}] " +
		"map[bearer.auth.token:t schema.registry.url:https://r1]] <nil>"
	if got := fmt.Sprint(kafka.Registries()); got != want {
		t.Errorf("got %s", got)
	}

	own := map[string]string{"sasl.mechanism": "PLAIN"}
	if _, err := kafka.For("us", own); err == nil {
		t.Error("a load spec chose how the process's password is sent")
	}
	if got, err := kafka.For("", own); err != nil || got["sasl.mechanism"] != "PLAIN" {
		t.Errorf("a statement got %v, %v", got, err)
	}
}

func TestJavaStoresAreTheFallback(t *testing.T) {
	environ := []string{`VKCONFIG_JVM_OPTS=-Xmx1g -Djavax.net.ssl.trustStore="/my trust" -Djavax.net.ssl.trustStorePassword=t -Djavax.net.ssl.keyStore=/k`}
	for want, kafka := range map[string]Kafka{
		"map[]": {},
		"map[security.protocol:ssl ssl.ca.pem:x ssl.key.pem:y]":                                                                           {Conf: "security.protocol=ssl;ssl.ca.pem=x;ssl.key.pem=y"},
		"map[ssl.ca.location:/my trust ssl.keystore.location:/k ssl.keystore.password: ssl.truststore.password:t vkconf.enable.ssl:true]": {EnableSSL: true},
	} {
		kafka.Environ = environ
		if got, err := kafka.For("c", nil); err != nil || fmt.Sprint(got) != want {
			t.Errorf("got %v, %v; want %s", got, err, want)
		}
	}
}

func TestPasswordCommand(t *testing.T) {
	t.Setenv("ODD", `a" ; $(b)`)
	if got, err := RunPasswordCommand(t.Context(), `printf '%s|%s|%s\n' ${env:ODD} x="y z" $HOME`); err != nil || got != `a" ; $(b)|x=y z|$HOME` {
		t.Errorf("got %q, %v", got, err)
	}
	for line, class := range map[string]fault.Class{
		`sh -c 'echo hunter; echo hunter >&2; exit 1'`: fault.Transient,
		`printf 'hunter\nhunter'`:                      fault.Config, "true": fault.Config, "hunter2": fault.Config, `echo "hunter`: fault.Config,
	} {
		if _, err := RunPasswordCommand(t.Context(), line); err == nil || fault.Of(err) != class || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestAJavaClientsFileIsReadAsJavaReadsIt(t *testing.T) {
	const classes = "org.apache.kafka.common.config.provider."
	secret, secrets := file(t, "mounted\n"), file(t, "key=k \nuser=me")
	t.Setenv("ALIAS", "mine")
	kafka := Kafka{Files: file(t, "config.providers=vault,props,dir,variables\nconfig.providers.vault.class=a.Vault\n"+
		"config.providers.props.class="+classes+"FileConfigProvider\nconfig.providers.props.param.allowed.paths=/\n"+
		"config.providers.dir.class="+classes+"DirectoryConfigProvider\nconfig.providers.variables.class="+classes+"EnvVarConfigProvider\n"+
		"ssl.truststore.password=trailing \t\nssl.key.password=${file:"+secrets+":key} \nssl.key.alias=${variables:ALIAS}\n"+
		"ssl.keystore.password=${dir:"+filepath.Dir(secret)+":"+filepath.Base(secret)+"}\n"+
		`sasl.jaas.config=a.B required username="${props:`+secrets+`:user}" password="quoted "; `)}
	want := conf.Settings{
		conf.TrustStorePassword: "trailing", conf.KeyPassword: "k", conf.KeyAlias: "mine", conf.KeyStorePassword: "mounted", conf.Username: "me", conf.Password: "quoted ",
	}
	if got, err := kafka.For("", nil); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := Kafka{Files: file(t, "config.providers.vault.class=a.Vault\nsasl.password=${vault:kafka:password}")}.For("", nil)
	if got := fmt.Sprint(err); !strings.Contains(got, "sasl.password uses the config provider a.Vault") {
		t.Errorf("got %s", got)
	}
}

func TestJavasLoginFileIsTheFallback(t *testing.T) {
	environ := []string{"VKCONFIG_JVM_OPTS=-Djava.security.auth.login.config=" + file(t, `
		Client { a.B required username="zookeeper" password="KafkaClient {"; };
		// KafkaClient { a.B required username="old"; };
		KafkaClient {
			a.B required username="me" /* rotated */ password="};";
		};`)}
	for given, want := range map[string]string{"": "", "security.protocol=sasl_ssl": "me};", "security.protocol=sasl_ssl;sasl.username=own": "own"} {
		if got, err := (Kafka{Environ: environ, Conf: given}).For("", nil); err != nil || got[conf.Username]+got[conf.Password] != want {
			t.Errorf("%s: got %q, %v", given, got, err)
		}
	}
}
