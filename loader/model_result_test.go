package loader_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// modelResult is all that can be seen of a load, as lines that are easy to compare.
type modelResult struct {
	counts  string
	rejects []string
	rows    []string
}

func modelCounts(messages, loaded, rejected, skipped int64) string {
	return fmt.Sprintf("%d messages: %d loaded, %d rejected, %d skipped", messages, loaded, rejected, skipped)
}

// modelPosition is that of a record.
type modelPosition struct{ partition, offset, ordinal int }

func (p modelPosition) String() string {
	return fmt.Sprintf("%d@%d record %d", p.partition, p.offset, p.ordinal)
}

// modelRows reads every table that a load can change. Sequences may have gaps, so only their order shows.
func modelRows(db *sandboxtest.Database) []string {
	var rows []string
	for _, query := range []string{
		"SELECT 't', jsonb_strip_nulls(to_jsonb(t) - 'serial' || jsonb_build_object('doc', rtrim(doc, '.') || '+' || length(doc))) FROM t",
		"SELECT 'follower', to_jsonb(follower) FROM follower",
		"SELECT 'log', row_number() OVER (ORDER BY serial), entry FROM log",
	} {
		rows = append(rows, strings.Split(db.Query(query), "\n")...)
	}
	return rows
}

func (r modelResult) differenceFrom(want modelResult) string {
	return differingLines("rejects", r.rejects, want.rejects) + differingLines("rows", r.rows, want.rows) +
		differingLines("counts", []string{r.counts}, []string{want.counts})
}

// differingLines shows the first lines that one side has more often than the other.
func differingLines(what string, got, want []string) string {
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	only := func(label string, lines []string, sign int) string {
		const shown = 4
		lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return surplus[line]*sign <= 0 || line == "" })
		if len(lines) > shown {
			lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
		}
		return strings.Join(slices.Insert(lines, 0, ""), "\n  "+label)
	}
	if lines := only("got  ", got, 1) + only("want ", want, -1); lines != "" {
		return "\nthe " + what + " differ:" + lines
	}
	return ""
}

// shrink removes the messages and features without which a case still fails. It gives up after a while.
func (m *model) shrink(t *testing.T, c modelCase, difference string) (modelCase, string) {
	deadline := time.Now().Add(30 * time.Second)
	adopt := func(smaller modelCase) {
		if time.Now().After(deadline) {
			return
		}
		if d := m.compare(t, smaller); d != "" {
			c, difference = smaller, d
		}
	}
	for size := len(c.messages) / 2; size > 0; size = min(size, len(c.messages)) / 2 {
		for end := len(c.messages); end > 0; end -= size {
			smaller := c
			smaller.messages = slices.Delete(slices.Clone(c.messages), max(0, end-size), end)
			adopt(smaller)
		}
	}
	for i, f := range slices.Backward(c.features) {
		smaller := c
		if smaller.features = slices.Delete(slices.Clone(c.features), i, i+1); f.name != surrogateKey {
			adopt(smaller)
		}
	}
	return c, difference
}

func (c modelCase) String() string {
	const shown = 40
	lines := []string{c.createTable()}
	for _, f := range c.features {
		lines = append(lines, c.expand(f.ddl))
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	lines = append(lines, fmt.Sprintf("-- It starts with the keys below %d, such as: %s", c.storedKeys(), c.firstRow(0)), "COPY "+c.statement(),
		fmt.Sprintf("mode %q, version %q, where %q, tombstones delete %t, deletions remembered %t, batches of %d records (0 is any), %d messages:",
			c.write.Mode, c.write.Version, c.write.Where, *c.write.DeleteOnTombstone, c.remembers, c.batchRecords, len(c.messages)))
	for _, m := range c.placed()[:min(shown, len(c.messages))] {
		key, value := m.encode(c.debezium)
		lines = append(lines, fmt.Sprintf("  %d@%d  %s => %s", m.partition, m.offset, key, strings.ReplaceAll(string(value), c.padding, "")))
	}
	return strings.Join(lines, "\n")
}
