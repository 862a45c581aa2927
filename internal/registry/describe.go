package registry

import (
	"cmp"
	"errors"
	"maps"
	"strings"

	"github.com/vkconf/vkconf/internal/conffile"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

const (
	loginSource = "basic.auth.credentials.source"
	userInfo    = "basic.auth.user.info"
	// writtenPrefix marks a setting as it was written, so that its references can be read again.
	writtenPrefix = "vkconf.written."
)

// Describe picks a registry's settings from the client settings of one file or
// variable, and expands their references. It is never for text from a table or a statement.
func Describe(written map[string]string) (map[string]string, error) {
	// Only the Kafka login that stands beside a registry's settings is sent to it.
	inherits := strings.EqualFold(cmp.Or(written[loginSource], written[clientPrefix+loginSource]), "SASL_INHERIT")
	described, kafka, kept := map[string]string{}, map[string]string{}, map[string]string{}
	changes := false
	for name, text := range written {
		to := described
		if !IsSetting(name) {
			if to = kafka; !inherits || !strings.HasPrefix(strings.ToLower(name), "sasl") {
				continue
			}
		}
		var err error
		if to[name], err = conffile.Expand(text); err != nil {
			return nil, err
		}
		if name != clientPrefix+"url" { // the login stays with the addresses that it was checked for
			kept[writtenPrefix+name], changes = text, changes || conffile.HasReference(text)
		}
	}
	if inherits {
		login, err := conf.Read(kafka)
		if err != nil {
			return nil, err
		}
		if login[conf.Username] == "" {
			return nil, errors.New(loginSource + " is SASL_INHERIT, but the Kafka settings beside it have no user name; give sasl.jaas.config or sasl.username there")
		}
		maps.DeleteFunc(described, func(name, _ string) bool { return strings.Contains(name, "basic.auth.") })
		described[userInfo] = login[conf.Username] + ":" + login[conf.Password]
	}
	if changes {
		maps.Copy(described, kept)
	}
	return described, nil
}

// renewed reads the references in a registry's settings again.
func renewed(described map[string]string) (processSettings, error) {
	written := map[string]string{}
	for name, text := range described {
		if name, found := strings.CutPrefix(name, writtenPrefix); found {
			written[name] = text
		}
	}
	fresh, err := Describe(written)
	if err != nil {
		return processSettings{}, err
	}
	merged := maps.Clone(described)
	maps.Copy(merged, fresh)
	return readProcessSettings(merged)
}
