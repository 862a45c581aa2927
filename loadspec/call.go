package loadspec

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

const space = " \t\n\v\f\r"

// call reads name(k=v, ...). With no parameters, the parentheses may be left out.
func (c *cursor) call(what string) Call {
	if c.token.Kind != sqlscan.Word {
		c.expected("the name of " + what)
	}
	name := c.take()
	if name.Is("public") && c.token.Is(".") && c.peek().Kind == sqlscan.Word {
		c.take() // the schema that Vertica keeps its Kafka functions in
		name = c.take()
	}
	call := Call{Name: c.text[name.Start:name.End]}
	switch {
	case !c.token.Is("("):
	case c.peek().Is(")"):
		c.expect("(", ")")
	default:
		c.enclosedList(func() {
			name := c.paramName()
			c.take()
			call.Params = append(call.Params, c.literal(name))
		})
	}
	return call
}

// paramName reads a name and stops at the = after it. Hyphens stand for
// underscores, as in some of Vertica's manuals.
func (c *cursor) paramName() string {
	var words []string
	for more := true; more; more = c.accept("-") {
		if c.token.Kind != sqlscan.Word {
			c.expected("a parameter, written name=value")
		}
		words = append(words, c.take().Value)
	}
	if !c.token.Is("=") {
		c.expected("= after the parameter's name")
	}
	return strings.Join(words, "_")
}

func (c *cursor) literal(name string) Param {
	param := Param{Name: name}
	switch token := c.token; {
	case c.accept("null"):
	case c.atTypedString():
		c.take()
		param.Value = c.quoted()
		if _, isUnit := unit(c.token.Value); token.Is("interval") && c.token.Kind == sqlscan.Word && isUnit {
			param.Value += " " + c.take().Value
		}
	case token.Kind == sqlscan.String:
		param.Value = c.quoted()
		if c.accept(":") {
			c.expect(":")
			c.name("a type")
		}
	case token.Kind == sqlscan.Number, token.Is("true"), token.Is("false"):
		param.Value = c.take().Value
	case (token.Is("-") || token.Is("+")) && c.peek().Kind == sqlscan.Number:
		param.Value = c.take().Value + c.take().Value
	default:
		c.expected("a value: a string in single quotes, a number, true, false or an INTERVAL")
	}
	return param
}

func (c *cursor) atTypedString() bool {
	typed := c.token.Is("interval") || c.token.Is("timestamp") || c.token.Is("timestamptz") || c.token.Is("date")
	return typed && c.peek().Kind == sqlscan.String
}

var (
	opensLiteral = regexp.MustCompile(`^(?i:e?'|\$\w*\$|(?:interval|timestamp|timestamptz|date)\s*e?')`)
	opensJSON    = regexp.MustCompile(`^(?:\{\s*["}]|\[\s*["{\[\]])`)
	// A value with no quotes ends at white space, or at a comma before the next name=.
	endsBareValue = regexp.MustCompile(`\s|,\s*[A-Za-z_][\w-]*\s*=|$`)
)

// storedParam reads name=value as people write it in a shell: the value may
// also be JSON, in double quotes, or in none.
func (c *cursor) storedParam() Param {
	name := c.paramName()
	rest := strings.TrimLeft(c.text[c.token.End:], space)
	start := len(c.text) - len(rest)
	switch {
	case opensLiteral.MatchString(rest):
		c.take()
		return c.literal(name)
	case strings.HasPrefix(rest, `"`):
		c.take()
		return Param{Name: name, Value: c.take().Value}
	case opensJSON.MatchString(rest):
		return Param{Name: name, Value: c.json(start)}
	}
	value := rest[:endsBareValue.FindStringIndex(rest)[0]]
	if value != "," {
		value = strings.TrimSuffix(value, ",")
	}
	c.seek(start + len(value))
	if strings.EqualFold(value, "null") {
		value = ""
	}
	return Param{Name: name, Value: value}
}

// json returns the JSON value at start, and moves past it.
func (c *cursor) json(start int) string {
	var value json.RawMessage
	if json.NewDecoder(strings.NewReader(c.text[start:])).Decode(&value) != nil {
		c.failAt(start, "this is not valid JSON; if it is not meant to be, put it in single quotes")
	}
	c.seek(start + len(value))
	return string(value)
}
