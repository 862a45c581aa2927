package ingest

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// checkEncoded refuses to choose a type for a field whose change events do not say what it holds.
func (g *guess) checkEncoded(d *design) error {
	if !slices.ContainsFunc(g.fields, func(f *field) bool { return len(f.values) > 0 && f.values[0].Untyped }) {
		return nil
	}
	var unknowns []string
	for _, f := range g.fields {
		if unknown := f.encoding(); unknown != "" && (len(g.spec.Columns) == 0 || d.find(f.name) >= 0) {
			unknowns = append(unknowns, fmt.Sprintf("%.64q %s", f.name, unknown))
		}
	}
	if len(unknowns) == 0 {
		return nil
	}
	return fmt.Errorf("its change events have no schema, so the columns' types cannot be worked out: %s. "+
		"Create the table with the source's types and name it with --table, or set schemas.enable=true in the connector's converter",
		strings.Join(unknowns[:min(len(unknowns), maxListed)], "; "))
}

// capitalBase64 matches how small decimals look in base64, and words such as PAID too.
// It takes minWords values, all of them readable, to show that a field holds words.
var capitalBase64 = regexp.MustCompile(`^[A-Z][A-Za-z\d]{3}(?:[A-Za-z\d]{4})?$`)

const minWords = 5

// encoding says what else a field's values may stand for, if anything.
func (f *field) encoding() string {
	if len(f.values) == 0 {
		return "is always null so far"
	}
	i := slices.IndexFunc(f.values, func(v record.Value) bool {
		return column.MayBeEncoded(f.name, &v) || len(f.values) < minWords && v.Kind == record.String && capitalBase64.Match(v.Bytes)
	})
	switch {
	case i < 0, slices.ContainsFunc(f.values, isPlain):
		return ""
	case f.values[i].Kind == record.Number:
		return "may be a date or a time, as a number"
	case f.values[i].Kind == record.String:
		return "may be a decimal or bytes, in base64"
	default:
		return "may hold encoded decimals, dates or times"
	}
}

// isPlain reports whether a value shows that its field is neither a count of time nor base64.
func isPlain(v record.Value) bool {
	if v.Kind == record.String {
		_, err := base64.StdEncoding.DecodeString(string(v.Bytes))
		return err != nil
	}
	return v.Kind == record.Number && !whole.Match(v.Bytes)
}
