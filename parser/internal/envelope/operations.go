package envelope

import (
	"strings"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// readOperations reads the parameters by which a table keeps the rows that its source has removed.
func readOperations(p *params.Reader, s *settings) {
	s.softDeletes = p.Bool("soft_deletes", false)
	for op := range strings.SplitSeq(p.String("skipped_operations", ""), ",") {
		switch strings.ToLower(strings.TrimSpace(op)) {
		case "d":
			s.skipsDeletes = true
		case "t":
			s.skipsTruncates = true
		case "":
		default:
			p.Refuse("skipped_operations", "must be 'd' for deletions, 't' for truncates, or 'd,t'")
		}
	}
}

// applied returns an event's steps as those parameters leave them.
func (s *settings) applied(steps []step) []step {
	if len(steps) == 0 {
		return steps
	}
	// Only an event's first step removes anything.
	switch first := &steps[0]; {
	case s.softDeletes && *first == step{record.Delete, Whole}:
		first.op = record.Insert
	case s.skipsDeletes && (first.op == record.Delete || first.op == record.Supersede), s.skipsTruncates && first.op == record.Truncate:
		return append(steps[:0], steps[1:]...)
	}
	return steps
}
