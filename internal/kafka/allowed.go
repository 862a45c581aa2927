package kafka

import (
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// NamedBrokers returns those of a stored cluster's brokers that may be sent the
// process's login: the ones that its settings name, or that were typed on its
// command line. The rest are reached only if one of these advertises them.
func NamedBrokers(brokers []string, process conf.Settings, typed []string) ([]string, error) {
	stored, err := parseAddresses(brokers)
	if err != nil {
		return nil, err
	}
	var named []string
	for _, text := range slices.Concat(splitList(process[conf.Bootstrap]), typed) {
		if _, rest, hasListener := strings.Cut(text, "://"); hasListener {
			text = rest
		}
		address, err := parseAddress(text)
		if err != nil { // the text is not shown: after a wrong separator, it may hold other settings
			return nil, fmt.Errorf("the Kafka setting %s must be a list of host:port", conf.Bootstrap)
		}
		named = append(named, strings.ToLower(address))
	}
	patterns := splitList(process[conf.AllowedHosts])
	trusted := slices.DeleteFunc(slices.Clone(stored), func(address string) bool {
		return !slices.Contains(named, strings.ToLower(address)) && !matchesAny(patterns, address)
	})
	if len(trusted) == 0 {
		return nil, fault.KafkaAccessDenied.Wrap(fmt.Errorf("the Kafka login is sent only to brokers that the process names, and %s is only in the config tables; "+
			"if that is your cluster, add %s=%s beside the login, as in --command-config",
			strings.Join(stored, ","), conf.Bootstrap, strings.Join(slices.Concat(stored, named), ",")))
	}
	return trusted, nil
}

func splitList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// matchesAny takes patterns of the form host or host:port, with * for any text.
func matchesAny(patterns []string, address string) bool {
	address = strings.ToLower(address)
	host, _, _ := net.SplitHostPort(address)
	for _, pattern := range patterns {
		pattern = strings.ToLower(pattern)
		for _, name := range []string{host, address} {
			if matches, _ := path.Match(pattern, name); matches || pattern == name {
				return true
			}
		}
	}
	return false
}
