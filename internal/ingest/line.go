package ingest

import (
	"regexp"
	"slices"
	"strings"
)

var nameCell = regexp.MustCompile(`^[\pL_#@$%]`)

// couldName reports whether a line's cells could be the names of its fields.
func (l line) couldName() bool {
	var named int
	for _, cell := range l.cells {
		if typedCell.MatchString(cell) {
			return false
		}
		if nameCell.MatchString(cell) {
			named++
		}
	}
	return 2*named > len(l.cells) || named > 0 && len(l.cells) == 2 && l.cells[0] == ""
}

// namesFields reports whether a line is a header for sure: it names the table's
// columns, or has a word over a column of numbers or dates.
func (g *guess) namesFields(s *split, l line) bool {
	if !l.couldName() {
		return false
	}
	for i, cell := range l.cells {
		if cell != "" && s.isTyped(i, l) && !missing.MatchString(cell) {
			return true
		}
	}
	return l.mostlyAmong(g.columns)
}

func (l line) mostlyAmong(names []string) bool {
	known := 0
	for _, cell := range l.cells {
		if cell != "" && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, cell) }) {
			known++
		}
	}
	return 2*known > len(l.cells)
}

func (s *split) anyTyped(header line) bool {
	for i := range header.cells {
		if s.isTyped(i, header) {
			return true
		}
	}
	return false
}

// missing matches what people write for a number that they lack.
var missing = regexp.MustCompile(`(?i)^(?:\\N|null|nil|none|nan|n/?a|unknown|-+|\?)$`)

// isTyped reports whether a column has numbers or dates in the lines that are as wide as the header, and are no headers.
func (s *split) isTyped(column int, header line) bool {
	var values, typed int
	for _, lines := range s.messages {
		if values-typed > max(2, s.lines/10) {
			return false
		}
		for _, l := range lines {
			if len(l.cells) == len(header.cells) && l.cells[column] != "" && l.cells[column] != header.cells[column] {
				if values++; typedCell.MatchString(l.cells[column]) {
					typed++
				}
			}
		}
	}
	return typed > 0 && few(values-typed, values)
}

// firstLines returns the commonest first line of a message, how many messages have several lines, and how many open with that one.
func (s *split) firstLines() (usual line, several, alike int) {
	counts := map[string]int{}
	for _, lines := range s.messages {
		if len(lines) > 1 {
			several++
		}
		if len(lines) > 0 {
			if counts[string(lines[0].raw)]++; counts[string(lines[0].raw)] > alike {
				usual, alike = lines[0], alike+1
			}
		}
	}
	return usual, several, alike
}
