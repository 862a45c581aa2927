package ingest

import (
	"slices"

	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/infer"
)

// wholeType is the type of a column that takes each message whole.
func (g *guess) wholeType() sqltype.Type {
	if slices.ContainsFunc(g.sample, func(m message) bool { return !infer.IsText(m.value) }) {
		return sqltype.Bytea
	}
	return sqltype.Text
}
