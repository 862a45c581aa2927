// Package sqlscan reads SQL as PostgreSQL's lexer does: into tokens, and a
// script into statements. It also shows a place in SQL without its secrets.
package sqlscan

import "strings"

// Kind is the sort of a token.
type Kind uint8

// The kinds of token.
const (
	End     Kind = iota
	Word         // a keyword, or a name without quotes
	Name         // a name in double quotes
	String       // in any kind of quotes
	Number       // without its sign
	Symbol       // any other one byte
	Unended      // a string, name or comment that runs to the end of the text
	blank        // white space or a comment
)

// Token is one word, name, literal or symbol of SQL.
type Token struct {
	Kind       Kind
	Start, End int
	// Value is what the token means: a word folded to lower case, a name or
	// string with its quotes and escapes undone, or else its text.
	Value string
	// Problem says why a token is malformed. It never quotes the token.
	Problem string
}

// Is reports whether the token is a symbol, or a word given in lower case.
func (t Token) Is(text string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && t.Value == text
}

// At returns the first token that starts at offset or later.
func At(text string, offset int) Token {
	s := scanner{text: text, at: offset}
	for {
		if token := s.scan(); token.Kind != blank {
			return token
		}
	}
}

// All returns the tokens of text, the last of which is of kind [End].
func All(text string) []Token {
	tokens := []Token{At(text, 0)}
	for last := tokens[0]; last.Kind != End; {
		last = At(text, last.End)
		tokens = append(tokens, last)
	}
	return tokens
}

// scanner never looks past a semicolon that is a token, so a statement typed
// on a terminal is whole as soon as its semicolon has come.
type scanner struct {
	text string
	at   int
	// more, if set, lengthens text and reports whether it could.
	more func() bool
}

const eof = -1

func (s *scanner) peek(ahead int) int {
	for s.at+ahead >= len(s.text) {
		if s.more == nil || !s.more() {
			return eof
		}
	}
	return int(s.text[s.at+ahead])
}

func (s *scanner) skipWhile(wanted func(c int) bool) {
	for wanted(s.peek(0)) {
		s.at++
	}
}

func (s *scanner) sees(prefix string) bool {
	for i := range len(prefix) {
		if s.peek(i) != int(prefix[i]) {
			return false
		}
	}
	return true
}

func (s *scanner) scan() Token {
	start := s.at
	token := s.classify()
	token.Start, token.End = start, s.at
	switch token.Kind {
	case Word:
		token.Value = fold(s.text[start:s.at])
	case Number, Symbol:
		token.Value = s.text[start:s.at]
	default:
	}
	return token
}

func (s *scanner) classify() Token {
	switch c := s.peek(0); {
	case c == eof:
		return Token{Kind: End}
	case isSpace(c):
		s.at++
		return Token{Kind: blank}
	case s.sees("--"):
		s.skipWhile(isInLine)
		return Token{Kind: blank}
	case s.sees("/*"):
		return s.comment()
	case c == '\'' || c == '"':
		return s.quoted(false)
	case s.sees("e'") || s.sees("E'"):
		s.at++
		return s.quoted(true)
	case c == '$':
		return s.dollar()
	case isLetter(c):
		s.skipWhile(func(c int) bool { return isLetter(c) || isDigit(c) || c == '$' })
		return Token{Kind: Word}
	case isDigit(c) || c == '.' && isDigit(s.peek(1)):
		s.number()
		return Token{Kind: Number}
	}
	s.at++
	return Token{Kind: Symbol}
}

func (s *scanner) comment() Token {
	for depth := 0; s.peek(0) != eof; {
		switch {
		case s.sees("/*"):
			s.at += 2
			depth++
		case s.sees("*/"):
			s.at += 2
			if depth--; depth == 0 {
				return Token{Kind: blank}
			}
		default:
			s.at++
		}
	}
	return Token{Kind: Unended, Problem: "this comment has no closing */"}
}

func (s *scanner) number() {
	s.skipWhile(isDigit)
	if s.sees(".") {
		s.at++
		s.skipWhile(isDigit)
	}
	if s.sees("e") || s.sees("E") {
		digits := 1
		if sign := s.peek(1); sign == '+' || sign == '-' {
			digits++
		}
		if isDigit(s.peek(digits)) {
			s.at += digits
			s.skipWhile(isDigit)
		}
	}
}

// fold lowers ASCII letters only, as PostgreSQL does in a UTF-8 database.
func fold(word string) string {
	if strings.ToLower(word) == word {
		return word
	}
	folded := []byte(word)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

func isSpace(c int) bool  { return c == ' ' || '\t' <= c && c <= '\r' }
func isDigit(c int) bool  { return '0' <= c && c <= '9' }
func isInLine(c int) bool { return c != eof && c != '\n' && c != '\r' }
func isLetter(c int) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || c >= 0x80
}
