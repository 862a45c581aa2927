package ingest

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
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
	known := 0
	for i, cell := range l.cells {
		if slices.ContainsFunc(g.columns, func(name string) bool { return strings.EqualFold(name, cell) }) {
			known++
		}
		if cell != "" && s.isTyped(i, l) && !missing.MatchString(cell) {
			return true
		}
	}
	return 2*known > len(l.cells)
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

// chooseHeader looks for a header in each message, or else for one at the start of the topic.
func (g *guess) chooseHeader(s *split) error {
	if g.has("header_names") {
		return nil
	}
	usual, several, alike := s.firstLines()
	said, given := g.param("header")
	switch everywhere := few(len(s.messages)-several, len(s.messages)); {
	case given && !strings.EqualFold(said, "true"):
		return nil
	case given, everywhere && g.opensMost(s, usual, alike):
		g.params = append(g.params, "header=true")
		// Of two fields with one name, only the first would load.
		if names := distinctNames(usual.cells); !slices.Equal(names, usual.cells) && few(len(s.messages)-alike, len(s.messages)) {
			g.params = append(g.params, headerNames(names))
		}
		return nil
	}
	for i, lines := range s.messages {
		if found := slices.IndexFunc(lines[:min(len(lines), 5)], func(l line) bool { return len(l.cells) == s.width && g.namesFields(s, l) }); found >= 0 && g.sample[i].opens {
			if found > 0 {
				return fmt.Errorf("line %d of its oldest message looks like a header, but a header must be the first; "+
					`name the fields with --parser-parameters "header_names='a,b'", or say header=false`, found+1)
			}
			g.header, g.params = lines[0].raw, append(g.params, headerNames(distinctNames(lines[0].cells)))
			g.note("The topic's first line names the fields. That line itself will be rejected, since it is no row.")
			return nil
		}
	}
	if (several > 0 || s.lines == 1) && alike == len(s.messages) && usual.couldName() {
		return fmt.Errorf("its first line, %.60q, may be a header or a row; choose with --parser-parameters header=true or header=false", usual.raw)
	}
	if g.columns == nil && len(g.spec.Columns) == 0 {
		g.note("The text has no header, so the columns are numbered. To name them, give --target-columns a,b,c at the first run, or rename them at any time.")
	}
	return nil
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

// opensMost reports whether nearly every message opens with a header.
func (g *guess) opensMost(s *split, usual line, alike int) bool {
	var others int
	var rest []byte
	varied := false
	for _, lines := range s.messages {
		switch {
		case len(lines) > 1 && bytes.Equal(lines[0].raw, usual.raw):
			varied = varied || rest != nil && !bytes.Equal(rest, lines[1].raw)
			rest = lines[1].raw
		case len(lines) > 0 && !lines[0].couldName():
			others++
		}
	}
	// A line that is the same over different rows is a header, even one of years.
	repeated := varied && 2*alike > len(s.messages) && slices.ContainsFunc(usual.cells, nameCell.MatchString)
	return few(others, len(s.messages)) && (repeated || g.namesFields(s, usual))
}

// distinctNames numbers the names that are repeated, and those that are missing but for the last.
func distinctNames(cells []string) []string {
	names := slices.Clone(cells)
	for i, name := range names {
		switch {
		case name == "" && i < len(names)-1, strings.ContainsFunc(name, unicode.IsControl):
			names[i] = numbered(i)
		case name != "" && slices.Contains(names[:i], name):
			names[i] = fmt.Sprintf("%s_%d", name, i+1)
		}
	}
	return names
}

func numbered(i int) string { return fmt.Sprint("c", i+1) }

func headerNames(names []string) string {
	list := make([]string, len(names))
	for i, name := range names {
		// The list's separator would be the delimiter, if that stood in it.
		list[i] = strings.Map(func(r rune) rune {
			if strings.ContainsRune(`,;|"\`, r) {
				return '_'
			}
			return r
		}, name)
	}
	return "header_names=" + quote(strings.Join(list, ","))
}
