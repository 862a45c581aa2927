package registry

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/kafka/login"
	"github.com/vkconf/vkconf/loadspec"
)

// fileParameters are the parser's parameters that name a file, with the process's settings that they stand for.
var fileParameters = map[string]string{
	prefix + "ssl_ca_path":           clientPrefix + conf.CALocation,
	prefix + "ssl_cert_path":         clientPrefix + conf.CertificateLocation,
	prefix + "ssl_key_path":          clientPrefix + conf.KeyLocation,
	prefix + "ssl_key_password_path": clientPrefix + conf.KeyPassword,
}

// refuseFiles keeps a load spec's author from using the process's files.
func refuseFiles(settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(fileParameters)) {
		if settings[name] != "" {
			return fmt.Errorf("a load spec may not name a file, as %s does, nor may a client of the gateway; give the process %s beside %surl, as in --command-config",
				name, fileParameters[name], clientPrefix)
		}
	}
	return nil
}

// AdoptFiles is for a parser that the process's own user wrote, which may name
// files. It moves them from the call to the process's settings for that
// registry, unless those say how to use TLS already.
func AdoptFiles(parser *loadspec.Call, registries []map[string]string) ([]map[string]string, error) {
	files, address := map[string]string{}, ""
	parser.Params = slices.DeleteFunc(slices.Clone(parser.Params), func(p loadspec.Param) bool {
		setting, namesFile := fileParameters[strings.ToLower(p.Name)]
		if namesFile && p.Value != "" {
			files[setting] = p.Value
		} else if strings.EqualFold(p.Name, prefix+"url") {
			address = p.Value
		}
		return namesFile
	})
	if len(files) == 0 {
		return registries, nil
	}
	c, err := readConfig(map[string]string{prefix + "url": address})
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, a := range c.addresses {
		addresses = append(addresses, a.String())
	}
	described := map[string]string{clientPrefix + "url": strings.Join(addresses, ",")}
	for _, settings := range registries {
		if k, err := readProcessSettings(settings); err == nil && !slices.ContainsFunc(c.addresses, k.lacks) {
			if len(k.tls) > 0 {
				return registries, nil
			}
			described = maps.Clone(settings)
			break
		}
	}
	maps.Copy(described, files)
	if path := files[clientPrefix+conf.KeyPassword]; path != "" {
		password, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%sssl_key_password_path: %w", prefix, err)
		}
		described[clientPrefix+conf.KeyPassword] = strings.TrimRight(string(password), "\r\n")
	}
	return slices.Concat([]map[string]string{described}, registries), cmp.Or(CheckSchemes(described), Check(described))
}

// CheckSchemes refuses the process's settings for a registry if they would use plain HTTP by oversight.
func CheckSchemes(settings map[string]string) error {
	k, err := readProcessSettings(settings)
	if err != nil {
		return err
	}
	return checkSchemes(clientPrefix+"url", settings[clientPrefix+"url"], k.user != "" || k.token != "", len(k.tls) > 0)
}

func checkSchemes(setting, list string, hasLogin, hasTLS bool) error {
	for _, text := range splitAddresses(list) {
		address, ok := parseAddress(text)
		switch {
		case !ok || !login.Exposed(address):
		case hasTLS:
			return fmt.Errorf("the registry at %s has TLS settings, but would be reached without TLS; begin %s with https://", address.Host, setting)
		case (hasLogin || address.User != nil) && !strings.Contains(text, "://"):
			return fmt.Errorf("the login for the registry at %s would be sent unencrypted; begin %s with https://, or with http:// if the network is safe",
				address.Host, setting)
		}
	}
	return nil
}
