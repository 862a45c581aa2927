package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// escapeOutput keeps whatever a tool quotes from driving the terminal. Only data
// that goes to a file or to another program is left as it is.
func escapeOutput(root *cobra.Command) {
	root.SetErr(&escaper{out: os.Stderr})
	prepare := root.PersistentPreRunE
	root.PersistentPreRunE = func(tool *cobra.Command, args []string) error {
		if isTerminal(os.Stdout) || !printsData(tool) {
			root.SetOut(&escaper{out: os.Stdout})
		}
		return prepare(tool, args)
	}
}

// printsData is true if standard output is messages, query results or a script, which must stay exact.
func printsData(tool *cobra.Command) bool {
	return slices.Contains([]string{"consume", "sql"}, tool.Name()) || slices.ContainsFunc([]string{"dump", "dry-run"}, tool.Flags().Changed)
}

// escaper spells out bytes that are not UTF-8, and control characters other than tab and
// line feed. It writes those as JSON does, so that JSON lines keep their meaning.
type escaper struct {
	mu  sync.Mutex
	out io.Writer
	// partial is the start of a character that the last write cut off.
	partial []byte
}

func (e *escaper) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	text, escaped := slices.Concat(e.partial, p), make([]byte, 0, len(p))
	for utf8.FullRune(text) {
		char, size := utf8.DecodeRune(text)
		switch {
		case char == utf8.RuneError && size == 1:
			escaped = fmt.Appendf(escaped, `\x%02x`, text[0])
		case unicode.IsControl(char) && char != '\n' && char != '\t':
			escaped = fmt.Appendf(escaped, `\u%04x`, char)
		default:
			escaped = append(escaped, text[:size]...)
		}
		text = text[size:]
	}
	e.partial = text
	if _, err := e.out.Write(escaped); err != nil {
		return 0, err
	}
	return len(p), nil
}
