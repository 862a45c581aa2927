package sqlscan

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// MaxStatement is the most bytes that one statement may have.
const MaxStatement = 1 << 20

// ByteOrderMark is what some editors put first in a UTF-8 file.
const ByteOrderMark = "\ufeff"

// ErrTooLong refuses a statement of more than [MaxStatement] bytes.
var ErrTooLong = errors.New("the statement is longer than 1 MiB; split it, or look for a quote that is never closed")

// Statement is one statement of a script, from its first token to its last.
type Statement struct {
	Text  string
	Start Position
}

// ErrorAt returns an error that points at an offset in the statement's text.
func (s Statement) ErrorAt(offset int, err error) *Error {
	return &Error{Position: s.Start.After(s.Text[:offset]), Err: err, Excerpt: Excerpt(s.Text, offset)}
}

// Error is an error at a place in a script.
type Error struct {
	Position
	Err error
	// Excerpt shows the place. It is empty when a whole statement is at fault.
	Excerpt string
}

func (e *Error) Error() string {
	if e.Excerpt == "" {
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprintf("line %d, column %d: %v\n%s", e.Line, e.Column, e.Err, e.Excerpt)
}

func (e *Error) Unwrap() error { return e.Err }

// Script splits a stream into statements where psql does.
type Script struct {
	in      *bufio.Reader
	scanner scanner
	// buffer is the scanner's text, which begins at start.
	buffer strings.Builder
	start  Position
	err    error
}

// NewScript starts on a stream of UTF-8.
func NewScript(in io.Reader) *Script {
	s := &Script{in: bufio.NewReader(in), start: Position{1, 1}}
	s.scanner.more = s.readByte
	return s
}

func (s *Script) readByte() bool {
	if s.err != nil {
		return false
	}
	var c byte
	switch c, s.err = s.in.ReadByte(); {
	case s.err != nil:
	case s.buffer.Len() > MaxStatement:
		s.err = ErrTooLong
	case c == 0:
		s.err = errors.New("the script holds a NUL byte; save it as UTF-8")
	default:
		s.buffer.WriteByte(c)
		s.scanner.text = s.buffer.String()
	}
	return s.err == nil
}

// discard forgets what was scanned.
func (s *Script) discard() {
	text, at := s.scanner.text, s.scanner.at
	s.start = s.start.After(text[:at])
	s.buffer.Reset()
	s.buffer.WriteString(text[at:])
	s.scanner.text, s.scanner.at = s.buffer.String(), 0
}

// Next returns the next statement as soon as its semicolon has been read, or
// io.EOF. Any other error is an [*Error], and the last thing that it returns.
func (s *Script) Next() (Statement, error) {
	var nest nesting
	for end := 0; ; {
		if end == 0 {
			s.discard()
			if s.scanner.sees(ByteOrderMark) {
				s.scanner.at = len(ByteOrderMark)
				s.start.Column--
				continue
			}
		}
		token := s.scanner.scan()
		soFar := Statement{s.scanner.text, s.start}
		if token.Kind == Unended || token.Is(`\`) {
			if quote, found := UnclosedQuote(soFar.Text, token.Start); found {
				return Statement{}, soFar.ErrorAt(quote, errors.New(Unclosed))
			}
		}
		switch {
		case s.err != nil && !errors.Is(s.err, io.EOF):
			return Statement{}, &Error{Position: s.start, Err: s.err}
		case token.Kind == Unended:
			return Statement{}, soFar.ErrorAt(token.Start, errors.New(token.Problem))
		case token.Is(`\`):
			return Statement{}, soFar.ErrorAt(token.Start, errors.New("the backslash commands of psql and vsql are not supported; write SQL only"))
		case token.Kind == End, token.Is(";") && nest.parentheses == 0 && nest.blocks == 0:
			if end > 0 {
				return Statement{soFar.Text[:end], s.start}, nil
			}
			if token.Kind == End {
				return Statement{}, io.EOF
			}
		case token.Kind != blank:
			end = token.End
			nest.step(token)
		}
	}
}

// nesting knows whether a semicolon is inside parentheses, as in CREATE RULE,
// or inside the BEGIN ATOMIC body of a routine.
type nesting struct {
	parentheses, blocks int
	// head holds the first two words, leaving out OR REPLACE.
	head     []string
	previous Token
}

func (n *nesting) step(token Token) {
	if len(n.head) < 2 && !token.Is("or") && !token.Is("replace") {
		n.head = append(n.head, token.Value)
	}
	switch {
	case token.Is("("):
		n.parentheses++
	case token.Is(")"):
		n.parentheses = max(0, n.parentheses-1)
	case n.parentheses > 0, n.previous.Is("."), n.previous.Is("as"): // where a keyword is only a name
	case token.Is("atomic") && n.previous.Is("begin") && n.inRoutine(), token.Is("case") && n.blocks > 0:
		n.blocks++
	case token.Is("end"):
		n.blocks = max(0, n.blocks-1)
	}
	n.previous = token
}

func (n *nesting) inRoutine() bool {
	return slices.Equal(n.head, []string{"create", "function"}) || slices.Equal(n.head, []string{"create", "procedure"})
}
