package ingest

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
)

// The parameters for the other ways of quoting.
const (
	backslashEscapes = "type='traditional'"
	singleQuotes     = "enclosed_by=''''"
)

// splitAt reads quotes as RFC 4180 does, unless another way is clearly the right one.
func (g *guess) splitAt(ctx context.Context, delimiter string) (*split, error) {
	s, err := g.split(ctx, g.parser, delimiter)
	if err != nil || !strings.EqualFold(g.callName(), csvParser) || g.has("enclosed_by") {
		return s, err
	}
	if g.anyMessage("'") && !s.enclosesAny() {
		single, err := g.split(ctx, g.parser, delimiter, singleQuotes)
		if err == nil {
			single, err = g.withEscapes(ctx, single, "'")
		}
		if err != nil || single.regular > s.regular || single.consistent() && 2*s.countSingleQuoted() > s.lines {
			return single, err
		}
	}
	if s, err = g.withEscapes(ctx, s, `"`); err != nil || s.regular == s.lines || len(s.params) > 1 || g.has("type") || g.has("escape") {
		return s, err
	}
	if !g.parserGiven && !s.enclosesAny() {
		if bare, err := g.split(ctx, unquotedParser, delimiter); err != nil || bare.regular > s.regular {
			return bare, err
		}
	}
	return s, nil
}

// withEscapes reads backslashes as escapes, if more lines then split evenly and no backslash could be data.
func (g *guess) withEscapes(ctx context.Context, s *split, quote string) (*split, error) {
	if s.regular == s.lines || g.has("type") || g.has("escape") || !g.anyMessage(`\`+quote) || slices.ContainsFunc(g.sample, hasPlainBackslash) {
		return s, nil
	}
	escaped, err := g.split(ctx, g.parser, append(slices.Clone(s.params), backslashEscapes)...)
	if err != nil || escaped.regular > s.regular {
		return escaped, err
	}
	return s, nil
}

// hasSingleQuotes reports whether a cell opens a single quote, and it or a later one closes it.
func (l line) hasSingleQuotes() bool {
	open := slices.IndexFunc(l.cells, func(cell string) bool { return strings.HasPrefix(cell, "'") })
	return open >= 0 && slices.ContainsFunc(l.cells[open:], func(cell string) bool { return len(cell) > 1 && strings.HasSuffix(cell, "'") })
}

func (s *split) countSingleQuoted() (lines int) {
	for _, l := range slices.Concat(s.messages...) {
		if l.hasSingleQuotes() {
			lines++
		}
	}
	return lines
}

// enclosesAny reports whether quotes enclose a field in any line that could be split.
func (s *split) enclosesAny() bool {
	return slices.ContainsFunc(slices.Concat(s.messages...), func(l line) bool {
		return l.cells != nil && bytes.Count(l.raw, []byte(`"`)) > strings.Count(strings.Join(l.cells, ""), `"`)
	})
}

var escapes = regexp.MustCompile(`\\["'\\,;|\t]`)

func hasPlainBackslash(m message) bool {
	return bytes.Contains(escapes.ReplaceAll(m.value, nil), []byte(`\`))
}

func (g *guess) anyMessage(holds string) bool {
	return slices.ContainsFunc(g.sample, func(m message) bool { return bytes.Contains(m.value, []byte(holds)) })
}
