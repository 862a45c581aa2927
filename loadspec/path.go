package loadspec

import (
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

// Path names a field: its key, after those of the objects that it is in.
type Path []string

// String returns the path with dots, which is also its name in SQL.
func (p Path) String() string { return strings.Join(p, ".") }

func (c *cursor) path(what string) Path {
	path := Path{c.name(what)}
	for c.accept(".") {
		path = append(path, c.name("a field's name"))
	}
	return path
}

// ParsePaths reads a comma list of fields, which may be empty.
func ParsePaths(text string) (paths []Path, err error) {
	err = parse("the fields", text, func(c *cursor) {
		if !c.done() {
			c.list(func() { paths = append(paths, c.path("a field")) })
		}
	})
	return paths, err
}

// Operand is a name or a path that an expression reads.
type Operand struct {
	Path Path
	// Start and End are its place in the expression.
	Start, End int
}

// beforeOperand are the keywords that a value may follow.
var beforeOperand = strings.Fields("and or not case when then else like ilike between symmetric from for in zone to placing escape both leading trailing variadic")

// Operands returns what an expression reads outside its subqueries, where a name may
// be a table's. A keyword that stands for a value, such as NULL, is among them.
func Operands(expression string) (operands []Operand) {
	tokens := sqlscan.All(expression)
	for i := 0; i < len(tokens)-1; i++ {
		if next := tokens[i+1]; tokens[i].Is("(") && (next.Is("select") || next.Is("with") || next.Is("values") || next.Is("table")) {
			i = closingOf(tokens, i)
			continue
		}
		if !isName(tokens[i]) || !mayBeginOperand(tokens[:i]) {
			continue
		}
		operand := Operand{Path: Path{tokens[i].Value}, Start: tokens[i].Start}
		for ; tokens[i+1].Is(".") && isName(tokens[i+2]); i += 2 {
			operand.Path = append(operand.Path, tokens[i+2].Value)
		}
		// Otherwise it is a function, a literal's type or an argument's name.
		if next := tokens[i+1]; !next.Is("(") && next.Kind != sqlscan.String && !strings.HasPrefix(expression[next.Start:], "=>") {
			operand.End = tokens[i].End
			operands = append(operands, operand)
		}
	}
	return operands
}

func isName(t sqlscan.Token) bool { return t.Kind == sqlscan.Word || t.Kind == sqlscan.Name }

func mayBeginOperand(before []sqlscan.Token) bool {
	if len(before) == 0 {
		return true
	}
	switch last, earlier := before[len(before)-1], before[max(0, len(before)-2)]; {
	case last.Is("("):
		return !earlier.Is("extract") && !earlier.Is("operator")
	case last.Is(":"):
		return !earlier.Is(":")
	case last.Kind == sqlscan.Symbol:
		return !last.Is(")") && !last.Is("]") && !last.Is(".")
	default:
		return slices.ContainsFunc(beforeOperand, last.Is)
	}
}

func closingOf(tokens []sqlscan.Token, i int) int {
	for depth := 0; tokens[i].Kind != sqlscan.End; i++ {
		if tokens[i].Is("(") {
			depth++
		} else if tokens[i].Is(")") {
			if depth--; depth == 0 {
				break
			}
		}
	}
	return i
}
