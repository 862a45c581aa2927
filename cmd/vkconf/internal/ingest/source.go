package ingest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/parser"
)

// sources returns what the sampled change events say of their tables, oldest first.
func (g *guess) sources() (sources []parser.EventSource) {
	format, err := g.newParser()
	if err != nil { // it is reported when the fields are read
		return nil
	}
	for _, m := range g.sample {
		sources = slices.AppendSeq(sources, format.Sources(m.value, m.key))
	}
	return sources
}

// chooseSourceTable ties the load to one table, since some producers send every table's changes to one topic.
func (g *guess) chooseSourceTable() error {
	if g.has("source_table") {
		return nil
	}
	found := map[string]bool{}
	for _, s := range g.sources() {
		if s.HasRows && s.Table != "" {
			found[s.Table] = true
		}
	}
	switch tables := slices.Sorted(maps.Keys(found)); len(tables) {
	case 0:
	case 1:
		g.params = append(g.params, "source_table="+quote(tables[0]))
	default:
		return fmt.Errorf(`it has the changes of %d tables: %s; choose one with --parser-parameters "source_table=%s"`,
			len(tables), strings.Trim(fmt.Sprintf("%.130q", tables[:min(len(tables), maxListed)]), "[]"), quote(tables[0]))
	}
	return nil
}

// sourceKey returns the newest primary key that change events name.
func sourceKey(sources []parser.EventSource) ([]string, error) {
	for _, s := range slices.Backward(sources) {
		if len(s.Key) > 0 {
			return s.Key, nil
		}
	}
	return nil, errors.New("the table needs a primary key, and the change events name none; name it with --key-columns, or keep every row with --write-mode append")
}
