package format

import (
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// RegistryURL is the parameter that names a schema registry.
const RegistryURL = "schema_registry_url"

// ReadRegistry reads the schema_registry_* parameters and opens the registry
// that they describe. It returns nil if none is given.
func (env Env) ReadRegistry(p *params.Reader) (record.Registry, error) {
	settings := map[string]string{}
	for _, name := range []string{
		"url", "subject", "version", "user", "password", "token", "timeout",
		"ssl_ca_path", "ssl_cert_path", "ssl_key_path", "ssl_key_password_path",
	} {
		if value := p.String("schema_registry_"+name, ""); value != "" {
			settings["schema_registry_"+name] = value
		}
	}
	switch {
	case len(settings) == 0:
		return nil, nil
	case settings[RegistryURL] == "":
		return nil, fmt.Errorf("the other schema_registry_* parameters need %s", RegistryURL)
	case env.OpenRegistry == nil:
		return nil, errors.New("no schema registry can be used here")
	default:
		return env.OpenRegistry(settings)
	}
}
