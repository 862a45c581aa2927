package output

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Escape makes text safe for one line of a terminal. It spells out bytes that are not UTF-8,
// and writes control characters as JSON does, so that a line of JSON keeps its meaning.
func Escape(text string) string { return string(appendEscaped(nil, []byte(text), "")) }

// EscapeLines is [Escape] for text whose tabs and line feeds are to stay.
func EscapeLines(text []byte) []byte { return appendEscaped(make([]byte, 0, len(text)), text, "\t\n") }

func appendEscaped(buf, text []byte, keep string) []byte {
	for len(text) > 0 {
		char, size := utf8.DecodeRune(text)
		switch {
		case char == utf8.RuneError && size == 1:
			buf = fmt.Appendf(buf, `\x%02x`, text[0])
		case !unicode.IsControl(char) || strings.ContainsRune(keep, char):
			buf = append(buf, text[:size]...)
		case char == '\t':
			buf = append(buf, `\t`...)
		case char == '\n':
			buf = append(buf, `\n`...)
		default:
			buf = fmt.Appendf(buf, `\u%04x`, char)
		}
		text = text[size:]
	}
	return buf
}

// Escaping returns a writer that applies [EscapeLines]. It is safe for concurrent use.
func Escaping(out io.Writer) io.Writer { return &escaper{out: out} }

type escaper struct {
	mu  sync.Mutex
	out io.Writer
	// partial is the start of a character that the last write cut off.
	partial []byte
}

func (e *escaper) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	text := slices.Concat(e.partial, p)
	whole := max(0, len(text)-utf8.UTFMax)
	for utf8.FullRune(text[whole:]) {
		_, size := utf8.DecodeRune(text[whole:])
		whole += size
	}
	e.partial = text[whole:]
	if _, err := e.out.Write(EscapeLines(text[:whole])); err != nil {
		return 0, err
	}
	return len(p), nil
}
