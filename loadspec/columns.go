package loadspec

import (
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// columnOptionWords begin the options of a column, and so end a FILLER's type.
var columnOptionWords = []string{"delimiter", "enclosed", "enforcelength", "escape", "no", "format", "null", "trim"}

// columnReader returns a function that adds one item to a column list. The
// items of COLUMN OPTION have only options.
func (c *cursor) columnReader(columns *[]Column, onlyOptions bool) func() {
	listed := map[string][]Column{}
	return func() {
		start := c.token.Start
		path := c.path("a column name")
		column := Column{Name: path.String()}
		switch {
		case onlyOptions:
			c.columnOptions(&column)
		case c.accept("as"):
			c.expression(&column)
		default:
			c.field(&column, path)
		}
		// A filler may share its name with the column that is computed from it.
		for _, other := range listed[column.Name] {
			if (other.FillerType == "" || column.Expression == "") && (other.Expression == "" || column.FillerType == "") {
				c.failAt(start, "this column is listed twice")
			}
		}
		listed[column.Name], *columns = append(listed[column.Name], column), append(*columns, column)
	}
}

// expression reads what follows AS. A path alone is as after FROM, which gives it the column's type.
func (c *cursor) expression(column *Column) {
	sql := c.sql("an expression", func(sqlscan.Token) bool { return true })
	if operands := Operands(sql); len(operands) == 1 && len(operands[0].Path) > 1 && operands[0].End-operands[0].Start == len(sql) {
		column.From = []Path{operands[0].Path}
	} else {
		column.Expression = sql
	}
}

// field reads the rest of an item that takes a field.
func (c *cursor) field(column *Column, name Path) {
	if c.accept("filler") {
		column.FillerType = c.sql("the FILLER's type", continuesType)
	}
	source := func() { column.From = append(column.From, c.path("a field's name")) }
	switch hasFrom := c.accept("from"); {
	case hasFrom && c.token.Is("("):
		c.enclosedList(source)
	case hasFrom:
		source()
	case len(name) > 1:
		column.From = []Path{name}
	}
	c.columnOptions(column)
}

func (c *cursor) columnOptions(column *Column) {
	given := settings{}
	for c.token.Kind == sqlscan.Word {
		start := c.token.Start
		switch {
		case c.accept("format"):
			column.Format = c.quoted()
			given.set(c, start, "format", column.Format)
		case c.accept("enforcelength"):
			column.EnforceLength = true
		default:
			param, found := c.fieldOption()
			if !found {
				c.expected("a comma or a column option, such as FORMAT, NULL or DELIMITER")
			} else if given.set(c, start, param.Name, param.Value) {
				column.Params = append(column.Params, param)
			}
		}
	}
}

// fieldOption reads an option that both a column and the statement may have.
func (c *cursor) fieldOption() (_ Param, found bool) {
	name := c.token.Value
	switch {
	case c.token.Is("no") && c.peek().Is("escape"):
		c.expect("no", "escape")
		return Param{Name: "escape"}, true
	case c.accept("enclosed"):
		c.accept("by")
		name = "enclosed_by"
	case c.accept("delimiter"), c.accept("null"), c.accept("escape"), c.accept("trim"):
	default:
		return Param{}, false
	}
	c.accept("as")
	return Param{Name: name, Value: c.quoted()}, true
}

func continuesType(token sqlscan.Token) bool {
	if token.Kind == sqlscan.Word {
		return !token.Is("as") && !token.Is("from") && !slices.Contains(columnOptionWords, token.Value)
	}
	return token.Kind == sqlscan.Name || token.Is(".") || token.Is("(") || token.Is("[")
}

// sql returns PostgreSQL's SQL up to a comma or ) outside brackets, or up to a
// token there that does not continue it. The text is fit to paste into another
// statement: it is balanced, and holds no semicolon and no comment.
func (c *cursor) sql(what string, continues func(sqlscan.Token) bool) string {
	var text strings.Builder
	var closers []string
	for !c.done() && (len(closers) > 0 || !c.token.Is(",") && !c.token.Is(")") && continues(c.token)) {
		switch token := c.token; {
		case token.Is("("):
			closers = append(closers, ")")
		case token.Is("["):
			closers = append(closers, "]")
		case len(closers) > 0 && token.Is(closers[len(closers)-1]):
			closers = closers[:len(closers)-1]
		case token.Is(")"), token.Is("]"):
			c.fail("this bracket matches no opening one")
		case token.Is(";"):
			c.fail("a semicolon cannot be part of " + what)
		}
		if text.Len() > 0 && c.token.Start > c.previousEnd {
			text.WriteByte(' ')
		}
		text.WriteString(c.text[c.token.Start:c.token.End])
		c.take()
	}
	if len(closers) > 0 {
		c.expected(closers[len(closers)-1])
	}
	if text.Len() == 0 {
		c.expected(what)
	}
	return text.String()
}
