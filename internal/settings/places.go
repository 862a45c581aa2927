package settings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/conffile"
)

const (
	kafkaVariable = "VERTICA_RDKAFKA_CONF"
	confFlag      = "--kafka_conf"
	secretFlag    = "--kafka_conf_secret"
)

// place is a variable, a file or a flag that holds client settings.
type place struct {
	name string
	// cluster is spelt as in a variable's name. It is empty if the place is for all.
	cluster    string
	text, path string
}

// places lists them in rising order of precedence. The last two are the flags.
func (k Kafka) places() []place {
	var variables, files []place
	for _, entry := range k.Environ {
		name, text, _ := strings.Cut(entry, "=")
		if suffix, found := strings.CutPrefix(variableName(name), kafkaVariable); found && (suffix == "" || suffix[0] == '_') {
			variables = append(variables, place{name: name, cluster: strings.TrimPrefix(suffix, "_"), text: text})
		}
	}
	for item := range strings.FieldsFuncSeq(k.Files, func(r rune) bool { return r == ',' }) {
		cluster, path, labelled := strings.Cut(strings.TrimSpace(item), "=")
		if !labelled {
			cluster, path = "", cluster
		}
		files = append(files, place{name: "--command-config", cluster: variableName(cluster), path: path})
	}
	generalFirst := func(a, b place) int { return strings.Compare(a.cluster, b.cluster) }
	slices.SortStableFunc(variables, generalFirst)
	slices.SortStableFunc(files, generalFirst)
	return slices.Concat(variables, files, []place{{name: confFlag, text: k.Conf}, {name: secretFlag, text: k.SecretConf}})
}

// read returns the wanted settings. It expands each value alone, so that a
// secret may hold ; or a quote.
func (p place) read(wanted func(name string) bool) (map[string]string, error) {
	all, err := p.unexpanded(wanted)
	if err != nil {
		return nil, err
	}
	for name, value := range all {
		if all[name], err = conffile.Expand(value); err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return all, nil
}

func (p place) unexpanded(wanted func(name string) bool) (map[string]string, error) {
	all, err := p.parse()
	if err == nil {
		err = conffile.ResolveProviders(all)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	maps.DeleteFunc(all, func(name, _ string) bool { return !wanted(name) })
	return all, nil
}

// parse lets a text that is nothing but a reference stand for all of the settings.
func (p place) parse() (_ map[string]string, err error) {
	if p.path != "" {
		all, err := conffile.Read(p.path)
		for name, value := range all {
			all[name] = strings.TrimSpace(value) // as Java's clients do, even to a password
		}
		return all, err
	}
	text := strings.TrimSpace(p.text)
	if conffile.IsReference(text) {
		if text, err = conffile.Expand(text); err != nil {
			return nil, err
		}
	}
	return ParseKafkaConf(text)
}

var notInVariable = regexp.MustCompile(`\W`)

// variableName spells a name as a shell can: cluster eu-1 has the suffix EU_1.
func variableName(name string) string {
	return strings.ToUpper(notInVariable.ReplaceAllString(name, "_"))
}
