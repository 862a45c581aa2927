package ingest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/parser"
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
		if cell != "" && s.columnMatches(typedCell, i, l) && !missing.MatchString(cell) {
			return true
		}
	}
	return l.mostlyAmong(g.columns)
}

func (l line) mostlyAmong(names []string) bool {
	known := 0
	for _, cell := range l.cells {
		if cell != "" && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, cell) || parser.SimilarNames(cell, name) }) {
			known++
		}
	}
	return 2*known > len(l.cells)
}

func (s *split) anyTyped(header line) bool {
	for i := range header.cells {
		if s.columnMatches(typedCell, i, header) {
			return true
		}
	}
	return false
}

var (
	// plainLabel matches a name, or a part of a year such as 2024Q1.
	plainLabel = regexp.MustCompile(`^(?:[\pL_]|(?:19|20)\d\d[ _-]?\pL)[\pL\d_ ]*$`)
	// rangeLabel matches the name of a bucket, such as 18-64, 65+, <5 or 90%.
	rangeLabel  = regexp.MustCompile(`^(?:\d{1,3}-\d{1,3}|[<>]=?[\d.]+|[\d.]+[%+])$`)
	plainNumber = regexp.MustCompile(`^[-+]?[\d.,]+$`)
	// period matches a year, a month, a day or an hour.
	period = regexp.MustCompile(`^(?:(?:19|20)\d\d(?:[-/.]?\d\d){0,2}|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d\d?[-/.](?:19|20)\d\d|\d\d?:\d\d)$`)
)

// standsOut reports whether a line that is not all names could still be a header: it has
// a label over a column of numbers, or its own numbers are labels and those of the other lines are not.
func (s *split) standsOut(header line) bool {
	var places []int
	for i, cell := range header.cells {
		if rangeLabel.MatchString(cell) && s.columnMatches(plainNumber, i, header) {
			return true
		}
		if typedCell.MatchString(cell) {
			places = append(places, i)
		} else if plainLabel.MatchString(cell) && !missing.MatchString(cell) && s.columnMatches(typedCell, i, header) {
			return true
		}
	}
	for _, areLabels := range []func([]string) bool{arePeriods, countUp} {
		if len(places) == 0 || !areLabels(header.at(places)) {
			continue
		}
		var others, alike int
		for _, l := range slices.Concat(s.messages...) {
			if len(l.cells) == len(header.cells) && !slices.Equal(l.cells, header.cells) {
				if others++; areLabels(l.at(places)) {
					alike++
				}
			}
		}
		if 2*alike < others || others == 0 && len(places) > 1 && nameCell.MatchString(header.cells[0]) {
			return true
		}
	}
	return false
}

func (l line) at(places []int) (cells []string) {
	for _, i := range places {
		cells = append(cells, l.cells[i])
	}
	return cells
}

// arePeriods takes years only in order, since amounts may look like them.
func arePeriods(cells []string) bool {
	years := slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return len(cell) != len("2024") })
	ordered := slices.IsSorted(years)
	slices.Reverse(years)
	return (ordered || slices.IsSorted(years)) && !slices.ContainsFunc(cells, func(cell string) bool { return !period.MatchString(cell) })
}

// countUp matches 0, 1, 2, which pandas writes for columns with no names, or the numbers of weeks, months or years.
func countUp(cells []string) bool {
	start, err := strconv.Atoi(cells[0])
	for n, cell := range cells {
		if cell != strconv.Itoa(start+n) {
			return false
		}
	}
	return err == nil && (len(cells) > 2 || len(cells) == 2 && (start == 0 || period.MatchString(cells[0])))
}

// missing matches what people write for a number that they lack.
var missing = regexp.MustCompile(`(?i)^(?:\\N|null|nil|none|nan|n/?a|unknown|-+|\?)$`)

// columnMatches reports whether nearly all of a column is of a kind, in the lines that are as wide as the header, and are no headers.
func (s *split) columnMatches(kind *regexp.Regexp, column int, header line) bool {
	var values, typed int
	for _, lines := range s.messages {
		if values-typed > max(2, s.lines/10) {
			return false
		}
		for _, l := range lines {
			if len(l.cells) == len(header.cells) && l.cells[column] != "" && l.cells[column] != header.cells[column] {
				if values++; kind.MatchString(l.cells[column]) {
					typed++
				}
			}
		}
	}
	return typed > 0 && few(values-typed, values)
}

// firstLines returns the commonest first line of a message, how many messages have several lines, and how many begin with that one.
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
