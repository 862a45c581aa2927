// Package settings reads what belongs to the process and not to the config
// tables: conf files, and the secrets in them.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// ParseKafkaConf reads Kafka client settings, written as a JSON object or as
// a=b;c=d. Its errors show no value, since any may be a secret.
func ParseKafkaConf(text string) (map[string]string, error) {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "{") {
		return parseJSONConf(text)
	}
	conf := map[string]string{}
	for i, pair := range strings.Split(text, ";") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, fmt.Errorf("setting %d has no '='; write a=b;c=d, or a JSON object", i+1)
		}
		conf[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return conf, nil
}

func parseJSONConf(text string) (map[string]string, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &members) != nil {
		return nil, errors.New(`not a valid JSON object; write {"a": "b"}, or a=b;c=d`)
	}
	conf := make(map[string]string, len(members))
	for key, raw := range members {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw) // a number or a boolean
		}
		conf[key] = value
	}
	return conf, nil
}
