package mirror

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
)

// Config is what a mirror has beyond an ordinary microbatch's options.
type Config struct {
	// Prefix is the connector's topic.prefix.
	Prefix string
	// Include and Exclude match the whole of a schema.table. Either may be nil.
	Include, Exclude *regexp.Regexp
	// Schemas maps a source's schema, or * for any other, to the target's.
	Schemas map[string]string
	// OnNewSnapshot is "", "replace" or "merge".
	OnNewSnapshot string
	// Skip has the ids of the transactions that go to the rejects table.
	Skip []string
}

// ParseTables compiles a comma list of patterns, as Debezium's table.include.list takes them. It returns nil for none.
func ParseTables(list string) (*regexp.Regexp, error) {
	patterns := flagvalue.Split(list)
	for _, pattern := range patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, err
		}
	}
	if len(patterns) == 0 {
		return nil, nil
	}
	return regexp.Compile("(?i)^(?:" + strings.Join(patterns, "|") + ")$")
}

// ParseSchemas reads a comma list of SOURCE=TARGET.
func ParseSchemas(list string) (map[string]string, error) {
	schemas := map[string]string{}
	for _, pair := range flagvalue.Split(list) {
		from, to, _ := strings.Cut(pair, "=")
		if from, to = strings.TrimSpace(from), strings.TrimSpace(to); from == "" || to == "" {
			return nil, fmt.Errorf("%q is not SOURCE=TARGET, as in public=shop", pair)
		}
		schemas[from] = to
	}
	return schemas, nil
}

// TransactionTopic has the markers.
func (c *Config) TransactionTopic() string { return c.Prefix + ".transaction" }

// Reads reports whether a topic is the markers' or a mirrored table's.
func (c *Config) Reads(topic string) bool {
	table, found := strings.CutPrefix(topic, c.Prefix+".")
	return topic == c.TransactionTopic() || found && strings.Contains(table, ".") && c.includes(table)
}

var notInTopics = regexp.MustCompile(`[^\w.-]`)

// inTopic spells a table's name as Debezium does in its topic's.
func inTopic(table string) string { return notInTopics.ReplaceAllString(table, "_") }

// includes goes by the topic's spelling, so that a table and its topic are included together.
func (c *Config) includes(table string) bool {
	name := inTopic(table)
	return (c.Include == nil || c.Include.MatchString(name)) && (c.Exclude == nil || !c.Exclude.MatchString(name))
}

func (c *Config) targetOf(source loadspec.Table) loadspec.Table {
	return loadspec.Table{Schema: cmp.Or(c.Schemas[source.Schema], c.Schemas["*"], source.Schema), Name: source.Name}
}
