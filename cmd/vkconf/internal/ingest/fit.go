package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
)

// maxListed is how many fields a message names.
const maxListed = 12

// checkFit refuses an existing table that could take none of the sample, and notes the fields that it lacks.
func (g *guess) checkFit(table loadspec.Table) error {
	if len(g.spec.Columns) > 0 || g.spec.Write.MaxColumns > 0 || g.evolves() {
		return nil
	}
	targets := slices.DeleteFunc(slices.Clone(g.columns), func(name string) bool {
		return loader.FilledType(name) != "" && !loader.TakesOwnField(name, g.format) || g.format.Positional() && slices.Contains(g.identities, name)
	})
	if len(targets) == 0 || slices.Contains(g.columns, rawColumn) {
		return nil
	}
	if g.format.Positional() {
		if _, ragged := g.param("trailing_nullcols"); len(g.fields) > len(targets) || len(g.fields) < len(targets) && !ragged {
			return fmt.Errorf("its records have %d fields, and table %s takes %d; list the columns with --target-columns, or choose another --table", len(g.fields), table, len(targets))
		}
		return nil
	}
	var lacking []string
	separator, _ := g.param("key_separator")
	for _, f := range g.fields {
		if !slices.ContainsFunc(targets, func(name string) bool {
			outer, _, _ := strings.Cut(name, cmp.Or(separator, "."))
			return strings.EqualFold(name, f.name) || strings.HasPrefix(strings.ToLower(name), strings.ToLower(f.name)+cmp.Or(separator, ".")) ||
				parser.SimilarNames(f.name, name) || parser.SimilarNames(f.name, outer)
		}) {
			lacking = append(lacking, f.name)
		}
	}
	listed := strings.Trim(fmt.Sprintf("%.64q", lacking[:min(len(lacking), maxListed)]), "[]")
	if len(lacking) == len(g.fields) {
		return fmt.Errorf("table %s exists, but has a column for none of the fields, such as %s; choose another with --table", table, listed)
	} else if len(lacking) > 0 {
		g.note("Table %s has no column for %d of the fields, which will not be loaded: %s. --evolve add-columns would add them.", table, len(lacking), listed)
	}
	return nil
}
