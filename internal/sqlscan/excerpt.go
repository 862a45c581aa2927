package sqlscan

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// Position is a place in a text. Both count from 1, and Column counts characters.
type Position struct {
	Line, Column int
}

// After returns where text ends if it starts at p.
func (p Position) After(text string) Position {
	if i := strings.LastIndexByte(text, '\n'); i >= 0 {
		p, text = Position{p.Line + strings.Count(text, "\n"), 1}, text[i+1:]
	}
	p.Column += utf8.RuneCountInString(text)
	return p
}

// window is how many characters an excerpt shows on each side of its caret.
const window = 50

// Excerpt returns two indented lines: the line of text that holds offset,
// without its secrets, and a caret under that place.
func Excerpt(text string, offset int) string {
	text, offset = hideSecrets(text, offset)
	before := []rune(text[strings.LastIndexByte(text[:offset], '\n')+1 : offset])
	rest, _, _ := strings.Cut(text[offset:], "\n")
	after := []rune(rest)
	if len(before) > window {
		before = append([]rune("..."), before[len(before)-window:]...)
	}
	if len(after) > window {
		after = append(after[:window], []rune("...")...)
	}
	left := printable(before)
	line := strings.TrimRight(left+printable(after), " ")
	return "  " + line + "\n  " + strings.Repeat(" ", runewidth.StringWidth(left)) + "^"
}

func printable(runes []rune) string {
	for i, r := range runes {
		if unicode.IsControl(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}

var (
	secretName = regexp.MustCompile(`(?i)(?:password|secret|jaas|user[._]info|key[._]pem|keystore[._]key|[._]token)[\w.]*"?\s*[=:,)]?`)
	urlLogin   = regexp.MustCompile(`(?i)(?:registry_url\s*=\s*'?(?:https?://)?|://)(\S*)@`)
)

// WithoutSecrets puts *** for each password, key and token in a list of parameters.
func WithoutSecrets(text string) string {
	text, _ = hideSecrets(text, 0)
	return text
}

// hideSecrets puts *** for each secret, and moves offset along. The text is
// malformed, or it would not be shown, so any doubt hides more.
func hideSecrets(text string, offset int) (string, int) {
	hidden := make([]bool, len(text))
	hide := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	for _, match := range urlLogin.FindAllStringSubmatchIndex(text, -1) {
		hide(match[2], match[3])
	}
	tokens := All(text)
	quotesPair := len(tokens) < 2 || tokens[len(tokens)-2].Kind != Unended
	end := 0
	for _, match := range secretName.FindAllStringIndex(text, -1) {
		from := match[1]
		if last := text[from-1]; from <= end || last == ',' || last == ')' {
			continue // hidden already, or a name with no value
		}
		for len(tokens) > 1 && (!quotesPair || tokens[0].Start <= from || !endsValue(text, tokens)) {
			tokens = tokens[1:]
		}
		end = tokens[0].Start
		hide(from, end)
	}

	var shown []byte
	moved := 0
	for i := range len(text) {
		switch {
		case !hidden[i]:
			if i <= offset {
				moved = len(shown)
			}
			shown = append(shown, text[i])
		case i == 0 || !hidden[i-1]:
			if i <= offset {
				moved = len(shown)
			}
			shown = append(shown, "***"...)
		}
	}
	if offset >= len(text) {
		moved = len(shown)
	}
	return string(shown), moved
}

// endsValue reports whether tokens start with the next parameter or the end of a call.
func endsValue(text string, tokens []Token) bool {
	if first := tokens[0]; first.Is(")") {
		return first.End == len(text) || isSpace(int(text[first.End])) || text[first.End] == ';'
	}
	return len(tokens) > 2 && tokens[0].Is(",") && tokens[1].Kind == Word && tokens[2].Is("=")
}
