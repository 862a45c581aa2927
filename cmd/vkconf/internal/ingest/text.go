package ingest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The parsers that are tried on text.
const (
	csvParser      = "FCSVPARSER"
	unquotedParser = "FDELIMITEDPARSER"
)

// line is a record of delimited text.
type line struct {
	cells []string // nil if it cannot be split
	raw   []byte
}

// split is the sample's lines, message by message, as one dialect reads them.
type split struct {
	parser   string
	params   []string
	messages [][]line
	// titles are the lines above a header. They are not among the messages' lines.
	titles []line

	width int // the commonest
	// regular counts the lines of several cells that are as wide as most, or as all of their message.
	lines, regular int
	// These count the cells of the regular lines.
	typed, withQuote int
}

// typedCell matches what is not a name: a number, a date or a boolean, however it is written.
var typedCell = regexp.MustCompile(`^(?:[-+]?\d[\d.,:/ +\-TZ]*|(?i:true|false))$`)

// split reads the sample with the parser, as if the user had said nothing of a header.
func (g *guess) split(ctx context.Context, name string, params ...string) (*split, error) {
	plain := *g
	plain.parser, plain.ignoreHeader = name, true
	s := &split{parser: name, params: params, messages: make([][]line, len(g.sample))}
	widths := map[int]int{}
	err := plain.each(ctx, wholeRecord, func(d *decoded) {
		l := line{raw: d.Raw}
		if d.Err == nil && json.Unmarshal(d.Values[0].Bytes, &l.cells) == nil {
			if widths[len(l.cells)]++; widths[len(l.cells)] >= widths[s.width] {
				s.width = len(l.cells)
			}
		}
		s.messages[d.message], s.lines = append(s.messages[d.message], l), s.lines+1
	}, params...)
	g.cutTitles(s)
	for _, lines := range s.messages {
		even := len(lines) > 1 && !slices.ContainsFunc(lines, func(l line) bool { return len(l.cells) != len(lines[0].cells) })
		for _, l := range lines {
			if len(l.cells) > 1 && (even || len(l.cells) == s.width) {
				s.count(l)
			}
		}
	}
	if _, ragged := g.param("trailing_nullcols"); ragged {
		for width := range widths {
			s.width = max(s.width, width)
		}
	}
	return s, err
}

func (s *split) count(l line) {
	s.regular++
	for _, cell := range l.cells {
		switch {
		case typedCell.MatchString(cell):
			s.typed++
		case strings.Contains(cell, `"`):
			s.withQuote++
		}
	}
}

func (s *split) consistent() bool { return s.regular > 0 && few(s.lines-s.regular, s.lines) }

// better orders the consistent splits, the best first. So 1;2,5 has a decimal comma, and a,"b;c" a semicolon in quotes.
func better(a, b *split) int {
	return cmp.Or(cmp.Compare(a.withQuote, b.withQuote), cmp.Compare(b.typed, a.typed), cmp.Compare(b.width, a.width))
}

// beats is false in a close call. Data is full of commas, so only quotes let them win over another delimiter that is in every line.
func (s *split) beats(second *split) bool {
	return s.withQuote < second.withQuote || better(s, second) < 0 && s.params[0] != "delimiter=','"
}

var delimiters = []string{`','`, `';'`, `'|'`, `E'\t'`, `E'\001'`}

func (g *guess) chooseDialect(ctx context.Context) error {
	if g.anyMessage("\r") && !g.anyMessage("\n") {
		g.params = append(g.params, `record_terminator=E'\r'`)
	}
	var splits []*split
	for _, delimiter := range delimiters {
		s, err := g.splitAt(ctx, "delimiter="+delimiter)
		if err != nil {
			return err
		}
		if s.consistent() || g.has("delimiter") {
			splits = append(splits, s)
		}
		if g.has("delimiter") {
			break
		}
	}
	slices.SortStableFunc(splits, better)
	switch {
	case len(splits) == 0:
		return errors.New(`its messages are text, but no usual delimiter gives their lines the same number of fields; name one, as in ` +
			`--parser-parameters "delimiter=';'" (with trailing_nullcols=true for short lines), or load each message whole with --parser KafkaParser`)
	case len(splits) > 1 && !splits[0].beats(splits[1]):
		return fmt.Errorf(`its fields could be separated in two ways; choose with --parser-parameters "%s" or "%s"`, splits[0].params[0], splits[1].params[0])
	}
	best := splits[0]
	if err := g.checkSplit(best); err != nil {
		return err
	}
	g.parser, g.params, g.width = best.parser, append(g.params, best.params...), best.width
	if slices.Contains(best.params, backslashEscapes) {
		g.note("A backslash in the text is read as an escape, since each stands before a quote, a delimiter or another backslash.")
	}
	if err := g.skipTitles(best); err != nil {
		return err
	}
	if err := g.chooseHeader(best); err != nil {
		return err
	}
	return g.checkRows(best)
}

var (
	// commaInTime matches a time whose fraction follows a comma, as in the logs of Java and Python.
	commaInTime = regexp.MustCompile(`\d:\d\d:\d\d,(?:(?:\d{3}){1,3}[ \t\]Z+|;]|0\d\d(?:\d{3}){0,2}\b)`)
	// logLine matches a first field that is a time and then a sentence.
	logLine = regexp.MustCompile(`^[^,;|\t"]*\d:\d\d:\d\d\S* [^,;|\t]*\b(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|[a-z]{3,}\S* [a-z]+)\b`)
)

// checkSplit asks about lines that split evenly, but perhaps not as their writer meant.
func (g *guess) checkSplit(s *split) error {
	lines := slices.Concat(s.messages...)
	if !g.has("null") && slices.ContainsFunc(lines, func(l line) bool { return slices.Contains(l.cells, `\N`) }) {
		return errors.New(`some of its fields are \N; if that stands for NULL, give --parser-parameters "null='\N'", and if it is text, "null=''"`)
	}
	if l, found := first(lines, line.hasSingleQuotes); found && !g.has("enclosed_by") && s.parser == csvParser && !slices.Contains(s.params, singleQuotes) &&
		!s.enclosesAny() && !few(s.countSingleQuoted(), s.lines) {
		return fmt.Errorf(`some of its lines, such as %.60q, have single quotes around a field; if they enclose it, give --parser-parameters "%s", `+
			`and if they are data, "enclosed_by='\"'"`, l.raw, singleQuotes)
	}
	// A header over the same number of fields shows where they end.
	if g.has("delimiter") || g.has("header_names") || s.params[0] != "delimiter=','" || len(lines) > 1 && len(lines[0].cells) == s.width && lines[0].couldName() && !logLine.Match(lines[0].raw) {
		return nil
	}
	var logs int
	var cut []byte
	for _, l := range lines {
		if logLine.Match(l.raw) {
			logs, cut = logs+1, l.raw
		} else if at := commaInTime.FindIndex(l.raw); at != nil && l.endsFieldWith(l.raw[at[0]:at[0]+len("0:00:00")]) {
			logs, cut = len(lines), l.raw
		}
	}
	if 2*logs <= len(lines) {
		return nil
	}
	return fmt.Errorf(`its lines, such as %.60q, look like a log, whose commas do not separate fields; load each whole with --parser KafkaParser, `+
		`give --parser FREGEXPARSER and a pattern, or name the delimiter, as in --parser-parameters "delimiter=','"`, cut)
}

func (l line) endsFieldWith(text []byte) bool {
	return slices.ContainsFunc(l.cells, func(cell string) bool { return strings.HasSuffix(cell, string(text)) })
}
