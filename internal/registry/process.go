package registry

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/vkconf/vkconf/internal/kafka/certs"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/parser/record"
)

const clientPrefix = "schema.registry."

// IsSetting reports whether a client setting is for a registry, and not for Kafka.
func IsSetting(name string) bool {
	return strings.HasPrefix(name, clientPrefix) || strings.HasPrefix(name, "basic.auth.") || strings.HasPrefix(name, "bearer.auth.")
}

// processSettings is what the process was told about one registry, under Confluent's names.
type processSettings struct {
	addresses             []*url.URL
	user, password, token string
	headers               map[string]string
	tls                   conf.Settings
}

// tokenHeaders are the headers in which Confluent Cloud wants these settings, beside a token.
var tokenHeaders = map[string]string{
	"bearer.auth.logical.cluster":  "target-sr-cluster",
	"bearer.auth.identity.pool.id": "Confluent-Identity-Pool-Id",
}

// Check refuses a registry's client settings if they are wrong.
func Check(settings map[string]string) error {
	k, err := readProcessSettings(settings)
	if err != nil {
		return err
	}
	if _, err := certs.Load(k.tls); err != nil {
		return fmt.Errorf("%sssl.*: %w", clientPrefix, err)
	}
	return nil
}

// Opener is [Open] for a process that has client settings for some registries.
// A load gets them only if it names no other address than theirs, since its
// author may not be meant to know them.
func Opener(registries []map[string]string) func(map[string]string) (record.Registry, error) {
	return func(settings map[string]string) (record.Registry, error) {
		c, err := readConfig(settings)
		if err != nil {
			return nil, err
		}
		for _, described := range registries {
			k, err := readProcessSettings(described)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(c.addresses, k.lacks) {
				c.process = described
				break
			}
		}
		return newRegistry(c), nil
	}
}

func (k processSettings) lacks(address *url.URL) bool {
	return !slices.ContainsFunc(k.addresses, func(own *url.URL) bool {
		return own.Scheme == address.Scheme && strings.EqualFold(own.Host, address.Host) &&
			strings.TrimRight(own.Path, "/") == strings.TrimRight(address.Path, "/")
	})
}

// addProcessSettings leaves alone a load that has a login of its own.
func (c *config) addProcessSettings() (tls conf.Settings, _ error) {
	if c.process == nil {
		return nil, nil
	}
	k, err := renewed(c.process)
	if err != nil { // a file may be missing while it is replaced
		if k, err = readProcessSettings(c.process); err != nil {
			return nil, err
		}
	}
	hasLogin := c.user != "" || c.token != "" || slices.ContainsFunc(c.addresses, func(a *url.URL) bool { return a.User != nil })
	if !hasLogin {
		c.user, c.password, c.token = k.user, k.password, k.token
	}
	if c.token != "" {
		c.headers = k.headers
	}
	return k.tls, nil
}

func readProcessSettings(settings map[string]string) (k processSettings, err error) {
	tls := map[string]string{}
	k.headers = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch name, value := strings.TrimPrefix(key, clientPrefix), settings[key]; {
		case strings.HasPrefix(name, writtenPrefix):
		case name == "url":
			if err := k.readAddresses(value); err != nil {
				return k, err
			}
		case name == userInfo:
			k.user, k.password, _ = strings.Cut(value, ":")
		case name == "bearer.auth.token" && !strings.ContainsFunc(value, unicode.IsControl):
			k.token = value
		case tokenHeaders[name] != "" && !strings.ContainsFunc(value, unicode.IsControl):
			k.headers[tokenHeaders[name]] = value
		case strings.HasSuffix(name, ".auth.credentials.source") && slices.Contains([]string{"USER_INFO", "URL", "STATIC_TOKEN"}, strings.ToUpper(value)):
		case strings.HasPrefix(name, "ssl."):
			tls[name] = value
		default:
			return k, fmt.Errorf("the registry setting %s, or its value, is not supported (docs/security.md lists them)", key)
		}
	}
	if len(k.addresses) == 0 {
		return k, errors.New("a registry's settings need " + clientPrefix + "url beside them, which says where they may be sent")
	}
	if k.tls, err = conf.Read(tls); err != nil {
		return k, err
	}
	return k, k.tls.CheckNames()
}

func (k *processSettings) readAddresses(list string) error {
	for i, text := range splitAddresses(list) {
		address, ok := parseAddress(text)
		if !ok {
			return fmt.Errorf("%surl: address %d is not of the form http[s]://host[:port][/path]", clientPrefix, i+1)
		}
		if address.User != nil {
			k.user = address.User.Username()
			k.password, _ = address.User.Password()
		}
		k.addresses = append(k.addresses, address)
	}
	return nil
}
