package pipeline

import (
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/loadspec"
)

// Warnings returns what is unwise in the config.
func (p *Pipeline) Warnings() (warnings []string) {
	const exposed = ", which anyone who can read the config tables or their backups can see; give it to the process instead, as "
	if settings, _ := conf.Read(p.Input.Conf); settings.HoldsSecret() { // connecting reports the error
		warnings = append(warnings, "the load spec holds a Kafka password or key"+exposed+"a setting in --command-config or --kafka_conf_secret")
	}
	if slices.ContainsFunc(p.Spec.Parser.Params, isRegistryLogin) {
		warnings = append(warnings, "the load spec holds a registry's password or token"+exposed+
			"basic.auth.user.info or bearer.auth.token, beside schema.registry.url in --command-config")
	}
	return warnings
}

func isRegistryLogin(p loadspec.Param) bool {
	switch strings.ToLower(p.Name) {
	case "schema_registry_password", "schema_registry_token":
		return p.Value != ""
	case "schema_registry_url":
		return strings.Contains(p.Value, "@")
	default:
		return false
	}
}
