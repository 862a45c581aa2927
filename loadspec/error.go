package loadspec

import (
	"fmt"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// SyntaxError is a mistake at one place in a text. Its message shows that
// line with a caret, and with *** for the value of any secret.
type SyntaxError struct {
	// Part names the text when it is not a whole statement, as in "filters".
	Part string
	// Offset counts bytes from 0. Line and Column count from 1, in characters.
	Offset, Line, Column int
	// Problem says what is wrong there.
	Problem string

	excerpt string
}

func (e *SyntaxError) Error() string {
	in := ""
	if e.Part != "" {
		in = " in " + e.Part
	}
	return fmt.Sprintf("syntax error%s at line %d, column %d: %s\n%s", in, e.Line, e.Column, e.Problem, e.excerpt)
}

func newSyntaxError(part, text string, offset int, problem string) *SyntaxError {
	at := sqlscan.Position{Line: 1, Column: 1}.After(text[:offset])
	return &SyntaxError{
		Part: part, Offset: offset, Line: at.Line, Column: at.Column,
		Problem: problem, excerpt: sqlscan.Excerpt(text, offset),
	}
}
