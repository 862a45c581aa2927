package ingest

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// People save lines with their rows that are not rows: a title, sep=;, units or a total.

// maxTitles is how many lines may stand above a header, and maxPatterns in how many forms.
const maxTitles, maxPatterns = 20, 30

func (l line) filled() []string {
	return slices.DeleteFunc(slices.Clone(l.cells), func(cell string) bool { return cell == "" })
}

// cutTitles takes out the lines that stand above a header, at the start of a message or a partition.
func (g *guess) cutTitles(s *split) {
	if g.has("skip_pattern") || s.width < 2 {
		return
	}
	isTitle := func(l line) bool { return l.cells != nil && (len(l.cells) != s.width || 2*len(l.filled()) <= s.width) }
	typedUnder := map[string][]bool{} // for each line that follows titles; nil if it is no header
	for i := range s.messages {
		// A file may come as one message, or as a message for each line.
		var lines []line
		end := i
		for ; end < len(s.messages) && len(lines) <= maxTitles && (end == i || g.sample[i].opens && !g.sample[end].opens && len(s.messages[end]) < 2); end++ {
			lines = append(lines, s.messages[end]...)
		}
		above := slices.IndexFunc(lines[:min(len(lines), maxTitles+1)], func(l line) bool { return !isTitle(l) })
		if above <= 0 || slices.ContainsFunc(lines[:above], func(l line) bool { return len(l.filled()) > 2 && l.couldName() && len(l.cells) != s.width }) {
			continue // that may be the header of another file
		}
		header := lines[above]
		typed, judged := typedUnder[string(header.raw)]
		if !judged && len(typedUnder) < maxPatterns {
			typed = g.typedColumns(s, header)
			typedUnder[string(header.raw)] = typed
		}
		if typed == nil || slices.ContainsFunc(lines[:above], func(l line) bool { return l.couldBeRow(typed) }) {
			continue
		}
		s.titles, s.lines = append(s.titles, lines[:above]...), s.lines-above
		for m := i; above > 0; m++ {
			n := min(above, len(s.messages[m]))
			s.messages[m], above = s.messages[m][n:], above-n
		}
	}
}

// typedColumns says which columns hold numbers or dates, if the line is their header.
func (g *guess) typedColumns(s *split, header line) (typed []bool) {
	if !g.namesFields(s, header) {
		return nil
	}
	for i := range header.cells {
		typed = append(typed, s.columnMatches(typedCell, i, header))
	}
	return typed
}

// couldBeRow reports whether a line has a number or a date, and each of its values is of its column's kind.
func (l line) couldBeRow(typed []bool) bool {
	return slices.ContainsFunc(l.cells, typedCell.MatchString) &&
		slices.EqualFunc(l.cells, typed, func(cell string, isTyped bool) bool { return cell == "" || typedCell.MatchString(cell) == isTyped })
}

var digits = regexp.MustCompile(`\d+`)

// patternOf matches a line, and those that differ from it only in their numbers.
func patternOf(l line) string {
	text := bytes.TrimRight(bytes.TrimPrefix(l.raw, []byte("\ufeff")), "\r\n")
	return strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`).Replace(digits.ReplaceAllString(regexp.QuoteMeta(string(text)), "[0-9]+"))
}

// skipPattern returns the parameter that skips the titles, and the lines of more patterns.
func (s *split) skipPattern(more ...string) (param string, patterns int) {
	for _, l := range s.titles {
		more = append(more, patternOf(l))
	}
	more = slices.Compact(slices.Sorted(slices.Values(more)))
	return "skip_pattern=" + quote("^(?:"+strings.Join(more, "|")+")$"), len(more)
}

func (g *guess) skipTitles(s *split) error {
	if len(s.titles) == 0 {
		return nil
	}
	param, patterns := s.skipPattern()
	if patterns > maxPatterns {
		return fmt.Errorf(`it has lines above its headers, such as %.60q, that differ too much for a rule to be worked out; `+
			`skip them with --parser-parameters "skip_pattern='^TEXT'"`, s.titles[0].raw)
	}
	g.params = append(g.params, param)
	g.note("The lines above the header, such as %.60q, are skipped by skip_pattern.", s.titles[0].raw)
	return nil
}

// checkRows asks about a line of units under a header, and about a total that ends a file.
// Either would load as a row, and turn the columns that it has words in into text.
func (g *guess) checkRows(s *split) error {
	if g.has("skip_pattern") {
		return nil
	}
	ask := func(l line, what, pattern string) error {
		param, _ := s.skipPattern(pattern)
		return fmt.Errorf(`its line %.60q may be %s or a row; to skip such lines, give --parser-parameters "%s", and to load them, "skip_pattern=''"`,
			l.raw, what, shellQuoted.Replace(param))
	}
	files := s.messages
	if !slices.ContainsFunc(files, func(lines []line) bool { return len(lines) > 1 }) {
		files = [][]line{slices.Concat(files...)}
	}
	for i, lines := range files {
		if len(lines) < 3 {
			continue
		}
		if i == 0 && g.namesFields(s, lines[0]) && s.hasUnits(lines[1]) {
			return ask(lines[1], "the columns' units", patternOf(lines[1]))
		}
		if last := lines[len(lines)-1]; last.isTotalOf(lines[:len(lines)-1]) {
			return ask(last, "a total", amounts.ReplaceAllString(patternOf(last), "[-0-9.,]+"))
		}
	}
	return nil
}

var (
	// amounts matches the numbers in a pattern, which may have a sign or a fraction in the next file.
	amounts     = regexp.MustCompile(`-?\[0-9\]\+(?:\\\.\[0-9\]\+)*`)
	shellQuoted = strings.NewReplacer(`"`, `\"`, "`", "\\`", `\$`, `\\\$`, `\\`, `\\\\`)
	totalLabel  = regexp.MustCompile(`(?i)^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe)?|totale|totaal|итого|合计|总计|合計):?$`)
)

// hasUnits reports whether a line has no number or date, and has a word over a column of those.
func (s *split) hasUnits(l line) bool {
	if len(l.cells) != s.width || slices.ContainsFunc(l.cells, typedCell.MatchString) {
		return false
	}
	for i, cell := range l.cells {
		if cell != "" && !missing.MatchString(cell) && s.columnMatches(typedCell, i, l) {
			return true
		}
	}
	return false
}

// isTotalOf reports whether a line has only numbers after a label such as Total, or begins with an empty cell and has the sum of a column.
func (l line) isTotalOf(rows []line) bool {
	filled := l.filled()
	if len(filled) == 0 || slices.ContainsFunc(filled[1:], func(cell string) bool { return !plainNumber.MatchString(cell) }) {
		return false
	}
	if totalLabel.MatchString(filled[0]) {
		return len(filled) > 1
	}
	for i, cell := range l.cells {
		var sum float64
		var terms int
		for _, row := range rows {
			if len(row.cells) == len(l.cells) && amount(row.cells[i]) != 0 {
				sum, terms = sum+amount(row.cells[i]), terms+1
			}
		}
		if l.cells[0] == "" && terms > 2 && amount(cell) != 0 && math.Abs(sum-amount(cell)) < 0.005 {
			return true
		}
	}
	return false
}

// amount is 0 for a cell that is no number.
func amount(cell string) float64 {
	n, _ := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return n
}
