package loadspec

import (
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// ReplaceValues gives each name=value of a stored list of parameters the value that replace
// returns. It writes only the changed ones anew, and keeps all other text as it is.
func ReplaceValues(text string, replace func(Param) string) (string, error) {
	var out strings.Builder
	err := parse("the parameters", text, func(c *cursor) {
		b, copied := newBuilder(), 0
		for ; !c.done(); c.accept(",") {
			if next := c.peek(); c.token.Kind != sqlscan.Word || !next.Is("=") && !next.Is("-") {
				b.storedOption(c, "name=value or a COPY option")
				continue
			}
			start := c.token.Start
			param := c.storedParam()
			if value := replace(param); value != param.Value && c.err == nil {
				out.WriteString(c.text[copied:start] + param.Name + "=" + QuoteString(value))
				copied = c.previousEnd
			}
		}
		out.WriteString(c.text[copied:])
	})
	return out.String(), err
}

// QuoteString writes text as a string in single quotes.
func QuoteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// QuoteName writes a name as [ParseName] reads it. It leaves SQL's keywords bare, so it is not for expressions.
func QuoteName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Quoted writes the name as [ParseTable] reads it.
func (t Table) Quoted() string {
	if t.Schema == "" {
		return QuoteName(t.Name)
	}
	return QuoteName(t.Schema) + "." + QuoteName(t.Name)
}
