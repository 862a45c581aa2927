package loadspec

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// cursor walks the tokens of one text. It keeps the first mistake and then
// stands at the end, so the grammar needs no error check at each step.
type cursor struct {
	part, text string
	token      sqlscan.Token
	// previousEnd is where the token before this one ended.
	previousEnd int
	err         error
}

// parse runs a grammar over text, which must hold nothing more.
func parse(part, text string, grammar func(*cursor)) error {
	if len(text) > sqlscan.MaxStatement {
		return fmt.Errorf("%s: %w", cmp.Or(part, "COPY"), sqlscan.ErrTooLong)
	}
	c := &cursor{part: part, text: strings.TrimPrefix(text, sqlscan.ByteOrderMark)}
	c.seek(0)
	if nul := strings.IndexByte(c.text, 0); nul >= 0 {
		c.failAt(nul, `SQL cannot hold a NUL byte; in a string, write E'\000'`)
	}
	grammar(c)
	if !c.done() {
		c.expected("nothing more")
	}
	return c.err
}

func (c *cursor) done() bool { return c.token.Kind == sqlscan.End }

func (c *cursor) seek(offset int) {
	if c.err != nil {
		return
	}
	c.previousEnd, c.token = offset, sqlscan.At(c.text, offset)
	if c.token.Problem != "" {
		c.fail(c.token.Problem)
	}
}

func (c *cursor) take() sqlscan.Token {
	token := c.token
	c.seek(token.End)
	return token
}

func (c *cursor) peek() sqlscan.Token { return sqlscan.At(c.text, c.token.End) }

// failAt records a mistake. The problem must not quote the text, which may be a secret.
func (c *cursor) failAt(offset int, problem string) {
	if c.err == nil {
		if quote, found := sqlscan.UnclosedQuote(c.text, offset); found {
			offset, problem = quote, sqlscan.Unclosed
		}
		c.err = newSyntaxError(c.part, c.text, offset, problem)
		c.token = sqlscan.At(c.text, len(c.text))
	}
}

func (c *cursor) fail(problem string) {
	if c.done() {
		c.failAt(c.previousEnd, problem)
	} else {
		c.failAt(c.token.Start, problem)
	}
}

func (c *cursor) expected(what string) { c.fail("expected " + what) }

func (c *cursor) accept(word string) bool {
	found := c.token.Is(word)
	if found {
		c.take()
	}
	return found
}

func (c *cursor) expect(words ...string) {
	for _, word := range words {
		if !c.accept(word) {
			c.expected(strings.ToUpper(word))
		}
	}
}

// list reads one or more items with commas between them.
func (c *cursor) list(item func()) {
	for item(); c.accept(","); {
		item()
	}
}

// enclosedList is list within parentheses.
func (c *cursor) enclosedList(item func()) {
	c.expect("(")
	c.list(item)
	if !c.accept(")") {
		c.expected("a comma or )")
	}
}

func (c *cursor) quoted() string {
	if c.token.Kind != sqlscan.String {
		c.expected("a string in single quotes")
	}
	return c.take().Value
}

func (c *cursor) count() int64 {
	n, err := strconv.ParseInt(c.token.Value, 10, 64)
	if err != nil || c.token.Kind != sqlscan.Number {
		c.expected("a whole number, zero or more")
	}
	c.take()
	return n
}
