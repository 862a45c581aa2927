package settings

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/registry"
)

// Kafka holds the process's settings for connecting to Kafka and to schema registries.
type Kafka struct {
	// Environ is the environment, as NAME=value.
	Environ []string
	// Files is --command-config: a list of FILE or CLUSTER=FILE.
	Files string
	// Conf and SecretConf are --kafka_conf and --kafka_conf_secret.
	Conf, SecretConf string
	// The rest are --enable-ssl and the --ssl-* flags.
	EnableSSL                      bool
	CAAlias, KeyAlias, KeyPassword string
}

// For merges one cluster's settings by key. Own is never expanded, and wins. A
// cluster with a name is from the config tables, and so own is a load spec's,
// which is not trusted. Otherwise own is a statement's.
func (k Kafka) For(cluster string, own map[string]string) (conf.Settings, error) {
	merged := conf.Settings{}
	for _, p := range k.places() {
		if p.cluster != "" && p.cluster != variableName(cluster) {
			continue
		}
		given, err := p.read(func(name string) bool { return !registry.IsSetting(name) })
		if err != nil {
			return nil, err
		}
		layer, err := conf.Read(given)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		maps.Copy(merged, layer)
	}
	k.addFlags(merged)

	last, err := conf.Read(own)
	if err != nil {
		return nil, err
	}
	if cluster == "" {
		maps.Copy(merged, last)
		k.addJavaOptions(merged)
		return merged, nil
	}
	k.addJavaOptions(merged)
	return merged, merged.AddStored(last)
}

// Registries returns the client settings of each registry, in falling order of precedence.
// Each variable or file describes one, as do the two flags together.
func (k Kafka) Registries() (registries []map[string]string, _ error) {
	fromFlags := map[string]string{}
	var flags []place
	for _, p := range k.places() {
		given, err := p.read(registry.IsSetting)
		if err != nil {
			return nil, err
		}
		if p.name == confFlag || p.name == secretFlag {
			maps.Copy(fromFlags, given)
			flags = append(flags, p)
			continue
		}
		if err := inheritLogin(given, p); err != nil {
			return nil, err
		}
		registries = append(registries, given)
	}
	if err := inheritLogin(fromFlags, flags...); err != nil {
		return nil, err
	}
	registries = slices.DeleteFunc(append(registries, fromFlags), func(r map[string]string) bool { return len(r) == 0 })
	slices.Reverse(registries)
	for _, described := range registries {
		if err := cmp.Or(registry.Check(described), registry.CheckSchemes(described)); err != nil {
			return nil, err
		}
	}
	return registries, nil
}

// inheritLogin applies SASL_INHERIT. Only the Kafka login that stands beside a registry's settings is sent to it.
func inheritLogin(described map[string]string, from ...place) error {
	if !registry.InheritsLogin(described) {
		return nil
	}
	kafka := conf.Settings{}
	for _, p := range from {
		given, err := p.read(func(name string) bool { return !registry.IsSetting(name) })
		if err != nil {
			return err
		}
		layer, err := conf.Read(given)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		maps.Copy(kafka, layer)
	}
	return registry.Inherit(described, kafka)
}

func (k Kafka) addFlags(s conf.Settings) {
	if k.EnableSSL {
		s[conf.EnableTLS] = "true"
	}
	for name, value := range map[string]string{conf.CAAlias: k.CAAlias, conf.KeyAlias: k.KeyAlias, conf.KeyPassword: k.KeyPassword} {
		if value != "" {
			s[name] = value
		}
	}
}

var javaOption = regexp.MustCompile(`-D([\w.]+)=("[^"]*"|'[^']*'|\S*)`)

// addJavaOptions falls back on the files that VKCONFIG_JVM_OPTS names, as a Java client would.
func (k Kafka) addJavaOptions(s conf.Settings) {
	java := map[string]string{}
	for _, entry := range k.Environ {
		if options, found := strings.CutPrefix(entry, "VKCONFIG_JVM_OPTS="); found {
			for _, option := range javaOption.FindAllStringSubmatch(options, -1) {
				java[option[1]] = unquote(option[2])
			}
		}
	}
	if path := java["javax.net.ssl.trustStore"]; path != "" && s.TLS() && s[conf.CALocation]+s[conf.CAPEM] == "" {
		s[conf.CALocation], s[conf.TrustStorePassword] = path, java["javax.net.ssl.trustStorePassword"]
	}
	if path := java["javax.net.ssl.keyStore"]; path != "" && s.TLS() && s[conf.KeyStoreLocation]+s[conf.KeyLocation]+s[conf.KeyPEM] == "" {
		s[conf.KeyStoreLocation], s[conf.KeyStorePassword] = path, java["javax.net.ssl.keyStorePassword"]
	}
	if path := java["java.security.krb5.conf"]; path != "" && s.SASL() == conf.Kerberos && s[conf.KerberosConfig] == "" {
		s[conf.KerberosConfig] = path
	}
}
