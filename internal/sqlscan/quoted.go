package sqlscan

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// quoted reads a string or a name from its opening quote.
func (s *scanner) quoted(escapes bool) Token {
	quote := s.peek(0)
	s.at++
	token := Token{Kind: String}
	if quote == '"' {
		token.Kind = Name
	}
	var value []byte
	for {
		c := s.peek(0)
		if c == eof {
			return Token{Kind: Unended, Problem: Unclosed}
		}
		s.at++
		switch {
		case c == '\\' && escapes:
			var ok bool
			if value, ok = s.escape(value); !ok {
				token.Problem = `this string has an escape that names no character; write \ooo, \xhh, \uXXXX or \UXXXXXXXX`
			}
		case c != quote:
			value = append(value, byte(c))
		case s.peek(0) == quote:
			s.at++
			value = append(value, byte(c))
		case token.Kind == Name || !s.continues():
			token.Value = string(value)
			return token
		}
	}
}

// continues steps into the next part of a string: SQL joins two strings that
// have a line break between them.
func (s *scanner) continues() bool {
	end := s.at
	for s.skipWhile(isSpace); s.sees("--"); s.skipWhile(isSpace) {
		s.skipWhile(isInLine)
	}
	if s.sees("'") && strings.ContainsAny(s.text[end:s.at], "\r\n") {
		s.at++
		return true
	}
	s.at = end
	return false
}

// escape appends what follows a backslash. Unlike PostgreSQL it allows NUL,
// which is a usual delimiter.
func (s *scanner) escape(value []byte) (_ []byte, ok bool) {
	if code, n := s.digits(8, 3); n > 0 {
		return append(value, byte(code)), code <= 0xff
	}
	c := s.peek(0)
	if c == eof {
		return value, true
	}
	s.at++
	switch c {
	case 'x':
		if code, n := s.digits(16, 2); n > 0 {
			return append(value, byte(code)), true
		}
	case 'u':
		code, n := s.digits(16, 4)
		if utf16.IsSurrogate(code) && s.sees(`\u`) {
			s.at += 2
			low, _ := s.digits(16, 4)
			code = utf16.DecodeRune(code, low)
			return utf8.AppendRune(value, code), code != utf8.RuneError
		}
		return utf8.AppendRune(value, code), n == 4 && utf8.ValidRune(code)
	case 'U':
		code, n := s.digits(16, 8)
		return utf8.AppendRune(value, code), n == 8 && utf8.ValidRune(code)
	case 'b', 'f', 'n', 'r', 't':
		c = int("\b\f\n\r\t"[strings.IndexByte("bfnrt", byte(c))])
	}
	return append(value, byte(c)), true
}

func (s *scanner) digits(base, most int) (code rune, n int) {
	for ; n < most; n++ {
		digit, err := strconv.ParseUint(string(rune(s.peek(0))), base, 8)
		if err != nil {
			break
		}
		code = code*rune(base) + rune(digit)
		s.at++
	}
	return code, n
}

// dollar reads $tag$...$tag$, or else the one symbol.
func (s *scanner) dollar() Token {
	size := 1
	for isLetter(s.peek(size)) || size > 1 && isDigit(s.peek(size)) {
		size++
	}
	if s.peek(size) != '$' {
		s.at++
		return Token{Kind: Symbol}
	}
	tag := s.text[s.at : s.at+size+1]
	s.at += len(tag)
	for start := s.at; s.peek(0) != eof; s.at++ {
		if s.sees(tag) {
			value := s.text[start:s.at]
			s.at += len(tag)
			return Token{Kind: String, Value: value}
		}
	}
	return Token{Kind: Unended, Problem: "this dollar quote is never closed"}
}
