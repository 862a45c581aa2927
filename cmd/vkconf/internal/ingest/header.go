package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// chooseHeader looks for a header in each message, or else for one at the start of the topic.
func (g *guess) chooseHeader(s *split) error {
	usual, several, alike := s.firstLines()
	said, given := g.param("header")
	inEach := strings.EqualFold(said, "true")
	everywhere := few(len(s.messages)-several, len(s.messages))
	switch {
	case inEach && !few(max(0, len(s.messages)-several-alike), len(s.messages)):
		return errors.New("header=true takes the first line of every message for a header, and these have only one line; " +
			"for one header at the topic's start, leave it out, or give header_names='a,b' in its place")
	case g.has("header_names"), given && !inEach:
		return nil
	case inEach, everywhere && g.opensMost(s, usual, alike):
		g.params = append(g.params, "header=true")
		return nil
	}
	openings := g.openings(s)
	for _, lines := range openings {
		if found := slices.IndexFunc(lines, func(l line) bool { return len(l.cells) == s.width && g.namesFields(s, l) }); found > 0 {
			return fmt.Errorf("its line %d, %.60q, looks like a header, but a header must be the first; "+
				`if the lines above it are no rows, skip them with --parser-parameters "skip_pattern='^TEXT'", `+
				`or else name the fields with "%s", or say header=false`, found+1, lines[found].raw, headerNames(lines[found].cells))
		} else if found == 0 {
			return g.useHeader(s, lines[0])
		}
	}
	if (several > 0 || s.lines == 1) && alike == len(s.messages) && usual.couldName() {
		return fmt.Errorf("its first line, %.60q, may be a header or a row; choose with --parser-parameters header=true or header=false", usual.raw)
	}
	for _, lines := range openings {
		// Among nothing but words, a header does not stand out.
		if len(lines) > 0 && lines[0].couldName() && !s.anyTyped(lines[0]) {
			return fmt.Errorf(`its first line, %.60q, may be a header or a row; for a header, give --parser-parameters "header_names='a,b'" `+
				"with its names, and for a row, header=false", lines[0].raw)
		}
	}
	for _, lines := range openings {
		if l, has := first(lines, func(l line) bool { return len(l.cells) == s.width }); has && s.standsOut(l) {
			fix := headerNames(l.cells)
			if everywhere {
				fix = "header=true"
			}
			return fmt.Errorf(`its line %.60q may be a header or a row; for a header, give --parser-parameters "%s", and for a row, header=false`, l.raw, fix)
		}
	}
	if g.columns == nil && len(g.spec.Columns) == 0 {
		g.note("No line looks like a header, so the columns are numbered. To name them, give --target-columns a,b,c at the first run, or rename them at any time.")
	}
	return nil
}

// openings returns the first few lines of each partition, in however many messages they came.
func (g *guess) openings(s *split) (openings [][]line) {
	const most = 5
	for i, lines := range s.messages {
		if g.sample[i].opens {
			openings = append(openings, nil)
		}
		if last := len(openings) - 1; last >= 0 {
			openings[last] = append(openings[last], lines[:min(len(lines), most-len(openings[last]))]...)
		}
	}
	return openings
}

// useHeader names the fields of every message by one line, unless a later file has them in other places.
func (g *guess) useHeader(s *split, header line) error {
	var numeric []int
	for i := range header.cells {
		if s.columnMatches(plainNumber, i, header) {
			numeric = append(numeric, i)
		}
	}
	for _, l := range slices.Concat(s.messages...) {
		renames := len(numeric) > 1 && len(l.cells) == len(header.cells) && l.couldName() &&
			!slices.ContainsFunc(l.at(numeric), func(cell string) bool { return !nameCell.MatchString(cell) || missing.MatchString(cell) })
		if (renames || l.mostlyAmong(header.cells)) && !slices.EqualFunc(l.cells, header.cells, strings.EqualFold) {
			return fmt.Errorf("it has two headers, %.60q and %.60q; to load the rows under the first and halt at the second, "+
				`give --parser-parameters "%s"`, header.raw, l.raw, headerNames(header.cells))
		}
	}
	g.params = append(g.params, headerNames(header.cells))
	g.note("The topic's first line names the fields. That line itself will be rejected, since it is not a row.")
	return nil
}

// opensMost reports whether nearly every message begins with a header.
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

func numbered(i int) string { return fmt.Sprint("c", i+1) }

func headerNames(names []string) string {
	list := make([]string, len(names))
	for i, name := range names {
		if strings.ContainsFunc(name, unicode.IsControl) {
			name = numbered(i)
		}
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
