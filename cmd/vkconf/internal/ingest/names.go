package ingest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
)

const longestName = 63

var notPlain = regexp.MustCompile(`[^a-z0-9_]`)

// plainName makes a name that SQL takes without quotes, unless it is a keyword or begins with a digit.
func plainName(text string) string {
	return cut(notPlain.ReplaceAllString(strings.ToLower(text), "_"), longestName)
}

func cut(name string, size int) string {
	return strings.ToValidUTF8(name[:min(len(name), size)], "")
}

// freeName numbers a name that is taken.
func freeName(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		suffix := fmt.Sprint("_", n)
		free = cut(name, longestName-len(suffix)) + suffix
	}
	return free
}

// tableFormat names a topic's table.
type tableFormat struct {
	// table has each $N between two marks, which SQL takes for letters.
	table   loadspec.Table
	pattern *regexp.Regexp
}

var (
	reference       = regexp.MustCompile(`\$(?:(\d+)|\{(\d+)\})`)
	markedReference = regexp.MustCompile(`§(\d+)§`)
)

func newTableFormat(format string, pattern *regexp.Regexp) (f tableFormat, err error) {
	marked := reference.ReplaceAllString(format, "§$1$2§")
	if marked == format {
		return f, fmt.Errorf("%q has no $1 for a part of the topic's name; put it in single quotes, to keep it from the shell", format)
	}
	for _, found := range markedReference.FindAllStringSubmatch(marked, -1) {
		if n, err := strconv.Atoi(found[1]); err != nil || n > pattern.NumSubexp() {
			return f, fmt.Errorf("the pattern has no group in parentheses for $%s; $0 is the whole name", found[1])
		}
	}
	table, err := loadspec.ParseTable(marked)
	if err != nil {
		return f, fmt.Errorf("%q is not of the form TABLE or SCHEMA.TABLE", format)
	}
	return tableFormat{table, pattern}, nil
}

// tableOf returns the table under a plain name, and as the topic spells it.
func (f tableFormat) tableOf(topic string) (plain, spelt loadspec.Table) {
	return f.expand(topic, plainName), f.expand(topic, func(part string) string { return part })
}

func (f tableFormat) expand(topic string, spell func(part string) string) loadspec.Table {
	parts := f.pattern.FindStringSubmatch(topic)
	expand := func(name string) string {
		return cut(markedReference.ReplaceAllStringFunc(name, func(marked string) string {
			n, _ := strconv.Atoi(strings.Trim(marked, "§"))
			return spell(parts[n])
		}), longestName)
	}
	return loadspec.Table{Schema: expand(f.table.Schema), Name: expand(f.table.Name)}
}
