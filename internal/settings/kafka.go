package settings

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/conffile"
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
	if err := k.addFlags(merged); err != nil {
		return nil, err
	}

	last, err := conf.Read(own)
	if err != nil {
		return nil, err
	}
	if cluster == "" {
		maps.Copy(merged, last)
		return merged, k.addJavaOptions(merged)
	}
	if err := k.addJavaOptions(merged); err != nil {
		return nil, err
	}
	return merged, merged.AddStored(last)
}

// Registries returns the client settings of each registry, in falling order of precedence.
// Each variable or file describes one, as do the two flags together.
func (k Kafka) Registries() (registries []map[string]string, _ error) {
	all := k.places()
	for _, group := range append(slices.Collect(slices.Chunk(all[:len(all)-2], 1)), all[len(all)-2:]) {
		written := map[string]string{}
		for _, p := range group {
			given, err := p.unexpanded(func(string) bool { return true })
			if err != nil {
				return nil, err
			}
			maps.Copy(written, given)
		}
		described, err := registry.Describe(written)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", group[0].name, err)
		}
		if len(described) == 0 {
			continue
		}
		if err := cmp.Or(registry.Check(described), registry.CheckSchemes(described)); err != nil {
			return nil, err
		}
		registries = append(registries, described)
	}
	slices.Reverse(registries)
	return registries, nil
}

func (k Kafka) addFlags(s conf.Settings) error {
	if k.EnableSSL {
		s[conf.EnableTLS] = "true"
	}
	password, err := conffile.Expand(k.KeyPassword)
	if err != nil {
		return fmt.Errorf("--ssl-key-password: %w", err)
	}
	for name, value := range map[string]string{conf.CAAlias: k.CAAlias, conf.KeyAlias: k.KeyAlias, conf.KeyPassword: password} {
		if value != "" {
			s[name] = value
		}
	}
	return nil
}

var javaOption = regexp.MustCompile(`-D([\w.]+)=("[^"]*"|'[^']*'|\S*)`)

// addJavaOptions falls back on the files that VKCONFIG_JVM_OPTS names, as a Java client would.
func (k Kafka) addJavaOptions(s conf.Settings) error {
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
	// A leading = tells Java to read no other file.
	if path := strings.TrimPrefix(java["java.security.auth.login.config"], "="); path != "" && s.SASL() != "" && !s.NamesLogin() {
		text, err := os.ReadFile(path)
		if err == nil {
			err = s.AddJAASFile(string(text))
		}
		if err != nil {
			return fmt.Errorf("java.security.auth.login.config in VKCONFIG_JVM_OPTS: %w", err)
		}
	}
	return nil
}
