package apply

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/conffile"
	"github.com/vkconf/vkconf/internal/settings"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
)

var (
	// With one more $ before it, a reference is plain text.
	reference = regexp.MustCompile(`\$?\$\{(?:env|file):[^}]*\}`)
	// notSecret matches the settings whose names only look like those of secrets.
	notSecret   = regexp.MustCompile(`(?:url|location|path|tokenauth)$`)
	notVariable = regexp.MustCompile(`[^A-Z0-9]+`)

	// kafka_conf_secret is not among these, since it is hidden whole.
	settingLists    = []string{"kafka_conf", "kafka_topic_conf"}
	parameterLists  = []string{"parser-parameters", "uds-kv-parameters"}
	takesReferences = append([]string{"hosts", "parser"}, parameterLists...)
)

func variableName(text string) string {
	return notVariable.ReplaceAllString(strings.ToUpper(text), "_")
}

// variablePrefix begins the names of the variables for an object's secrets. It numbers those such as a-b and a_b.
func (c *config) variablePrefix(o *object) string {
	prefix := variableName("VKCONF_" + o.name + "_")
	alike := slices.DeleteFunc(names(c.objects[o.kind]), func(name string) bool { return variableName(name) != variableName(o.name) })
	if len(alike) > 1 {
		prefix += fmt.Sprint(slices.Index(alike, o.name)+1, "_")
	}
	return prefix
}

// hide puts a reference for each secret in an option's value, and returns the secrets by variable. It escapes
// all that looks like a reference, so that the author of a load spec cannot make apply read a file.
func hide(option pipeline.Option, text, prefix string) (hidden string, secrets map[string]string) {
	secrets = map[string]string{}
	hidden = eachValue(option, text, func(name, value string) string {
		if !isSecret(name, value) {
			return reference.ReplaceAllStringFunc(value, func(match string) string { return "$" + match })
		}
		variable := prefix + variableName(name)
		secrets[variable] = value
		return "${env:" + variable + "}"
	})
	maps.DeleteFunc(secrets, func(variable, _ string) bool { return !strings.Contains(hidden, "${env:"+variable+"}") })
	return hidden, secrets
}

func isSecret(name, value string) bool {
	switch name = strings.ToLower(name); {
	case name == "hosts" || notSecret.MatchString(name):
		_, query, _ := strings.Cut(value, "?")
		return strings.Contains(value, "@") && !strings.HasSuffix(name, "location") || sqlscan.WithoutSecrets(query) != query
	case slices.Contains(settingLists, name) || slices.Contains(takesReferences, name) || name == "sasl.oauthbearer.config": // it could not be taken apart
		return sqlscan.WithoutSecrets(value) != value
	default:
		return value != "" && sqlscan.WithoutSecrets(name+"=x") != name+"=x"
	}
}

// expand replaces the references in an option's value. A variable that is not set stands for the stored secret of its name.
func expand(option pipeline.Option, text string, stored map[string]string) (_ string, failure error) {
	expanded := eachValue(option, text, func(_, value string) string {
		return reference.ReplaceAllStringFunc(value, func(match string) string {
			if strings.HasPrefix(match, "$$") {
				return match[1:]
			}
			if !slices.Contains(takesReferences, option.Flag) {
				failure = errors.New("only hosts, parser_parameters and uds_kv_parameters take references; for the text itself, write $${")
				return match
			}
			given, err := conffile.Expand(match)
			if given = cmp.Or(given, stored[strings.TrimSuffix(strings.TrimPrefix(match, "${env:"), "}")]); given == "" {
				failure = cmp.Or(err, fmt.Errorf("%s is empty", match))
			}
			return given
		})
	})
	return expanded, failure
}

// eachValue replaces each parameter and Kafka setting within an option, and quotes the result. Any other text is one value.
func eachValue(option pipeline.Option, text string, replace func(name, value string) string) string {
	switch {
	case !slices.Contains(takesReferences, option.Flag):
		return replace("", text)
	case !slices.Contains(parameterLists, option.Flag):
		return replace(option.Flag, text)
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		return eachSetting(text, replace)
	}
	replaced, err := loadspec.ReplaceValues(text, func(p loadspec.Param) string {
		if slices.Contains(settingLists, p.Name) {
			return eachSetting(p.Value, replace)
		}
		return replace(p.Name, p.Value)
	})
	if err != nil {
		return replace(option.Flag, text)
	}
	return replaced
}

func eachSetting(text string, replace func(name, value string) string) string {
	given, err := settings.ParseKafkaConf(text)
	if err != nil {
		return replace("kafka_conf", text)
	}
	replaced := map[string]string{}
	for name, value := range given {
		replaced[name] = replace(name, value)
	}
	if maps.Equal(given, replaced) {
		return text
	}
	object, _ := json.Marshal(replaced) // strings cannot fail
	return string(object)
}

// secrets returns those that a dump of the config refers to, by variable.
func (c *config) secrets() map[string]string {
	all := map[string]string{}
	for _, o := range slices.Concat(c.objects[clusters], c.objects[loadSpecs]) {
		for _, option := range c.format[o.kind] {
			if _, secrets := hide(option, o.values[option.Flag], ""); len(secrets) > 0 {
				_, secrets = hide(option, o.values[option.Flag], c.variablePrefix(o))
				maps.Copy(all, secrets)
			}
		}
	}
	return all
}
