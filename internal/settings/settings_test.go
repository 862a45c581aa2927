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

func TestReadConf(t *testing.T) {
	got, err := ReadConf(file(t, "\uFEFFusername=zoë\r\n# note\r\n\r\n  dbhost : h\r\npassword=a#b=${c}\\\\\r\nempty=\r\nlast=${env:X}"))
	want := map[string]string{"username": "zoë", "dbhost": "h", "password": `a#b=${c}\`, "empty": "", "last": "${env:X}"}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := ReadConf(file(t, "\xff\xfea\x00=\x00\xeb\x00")); err != nil || got["a"] != "ë" {
		t.Errorf("UTF-16: got %q, %v", got, err)
	}
	for text, want := range map[string]string{"a\x00=\x00": "save it as UTF-8", `password=\uhunter`: "doubled"} {
		if _, err := ReadConf(file(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("OUTER", "${env:INNER}")
	got, err := Expand("$a ${b} ${env:OUTER} ${file:" + file(t, " secret \r\n") + "}")
	if want := "$a ${b} ${env:INNER}  secret "; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, missing := range []string{"${env:NOT_SET_AT_ALL}", "${file:" + t.TempDir() + "/none}"} {
		if _, err := Expand(missing); err == nil || !strings.Contains(err.Error(), missing) {
			t.Errorf("%s: got %v", missing, err)
		}
	}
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
