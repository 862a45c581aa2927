package settings

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKafkaSettingsMergeByKey(t *testing.T) {
	t.Setenv("SECRET", `a;"b`)
	kafka := Kafka{
		Environ: []string{
			"VERTICA_RDKAFKA_CONF=a=general;b=general;c=general;security.protocol=SASL_PLAINTEXT",
			`VERTICA_RDKAFKA_CONF_eu_1={"b": "cluster", "c": "cluster"}`, "VERTICA_RDKAFKA_CONF_OTHER=a=other",
		},
		Conf: "${file:" + file(t, "c=flag;d=flag\n") + "}", SecretConf: "e=${env:SECRET}",
		EnableSSL: true, KeyAlias: "me",
	}
	got, err := kafka.For("eu-1", map[string]string{"d": "${env:SECRET}"})
	want := map[string]string{
		"a": "general", "b": "cluster", "c": "flag", "d": "${env:SECRET}", "e": `a;"b`,
		"security.protocol": "SASL_PLAINTEXT", "vkconf.enable.ssl": "true", "ssl.key.alias": "me",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = Kafka{SecretConf: "a=b;hunter"}.For("", nil)
	if err == nil || !strings.HasPrefix(err.Error(), "--kafka_conf_secret: ") || strings.Contains(err.Error(), "hunter") {
		t.Errorf("got %v", err)
	}
}
