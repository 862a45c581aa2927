package settings

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
)

const kafkaVariable = "VERTICA_RDKAFKA_CONF"

// Kafka is all that the process was told about connecting to Kafka.
type Kafka struct {
	// Environ is the environment, as NAME=value.
	Environ []string
	// Conf and SecretConf are --kafka_conf and --kafka_conf_secret.
	Conf, SecretConf string
	// The rest are --enable-ssl and the --ssl-* flags.
	EnableSSL                      bool
	CAAlias, KeyAlias, KeyPassword string
}

// For merges one cluster's settings by key. From weakest to strongest they are:
// VERTICA_RDKAFKA_CONF, VERTICA_RDKAFKA_CONF_<CLUSTER>, the flags, and own, which
// are those of a load spec or a statement and are never expanded.
func (k Kafka) For(cluster string, own map[string]string) (map[string]string, error) {
	type place struct{ name, text string }
	places := []place{{kafkaVariable, k.variable(kafkaVariable)}}
	if cluster != "" {
		name := variableName(kafkaVariable + "_" + cluster)
		places = append(places, place{name, k.variable(name)})
	}
	merged := map[string]string{}
	for _, p := range append(places, place{"--kafka_conf", k.Conf}, place{"--kafka_conf_secret", k.SecretConf}) {
		if err := mergeConf(merged, p.text); err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	maps.Copy(merged, own)
	k.addTLS(merged)
	return merged, nil
}

// mergeConf expands each value alone, so that a secret may hold ; or a quote.
// A text that is nothing but a reference stands for all of the settings.
func mergeConf(merged map[string]string, text string) (err error) {
	if text = strings.TrimSpace(text); reference.FindString(text) == text {
		if text, err = Expand(text); err != nil {
			return err
		}
	}
	conf, err := ParseKafkaConf(text)
	if err != nil {
		return err
	}
	for key, value := range conf {
		if merged[key], err = Expand(value); err != nil {
			return err
		}
	}
	return nil
}

// addTLS spells the flags as settings. Turning TLS on keeps SASL, if that is on.
func (k Kafka) addTLS(conf map[string]string) {
	if k.EnableSSL && strings.HasPrefix(strings.ToLower(conf["security.protocol"]), "sasl") {
		conf["security.protocol"] = "sasl_ssl"
	} else if k.EnableSSL {
		conf["security.protocol"] = "ssl"
	}
	for key, value := range map[string]string{"ssl.ca.alias": k.CAAlias, "ssl.key.alias": k.KeyAlias, "ssl.key.password": k.KeyPassword} {
		if value != "" {
			conf[key] = value
		}
	}
}

func (k Kafka) variable(name string) string {
	for _, entry := range k.Environ {
		if key, value, _ := strings.Cut(entry, "="); variableName(key) == name {
			return value
		}
	}
	return ""
}

var notInVariable = regexp.MustCompile(`\W`)

// variableName spells a name as a shell can: cluster eu-1 has the suffix EU_1.
func variableName(name string) string {
	return strings.ToUpper(notInVariable.ReplaceAllString(name, "_"))
}
