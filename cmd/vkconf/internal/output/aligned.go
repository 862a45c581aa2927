package output

import (
	"bufio"
	"fmt"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
)

// aligned prints psql's aligned format, which needs every row before the first.
type aligned struct {
	Style
	out     *bufio.Writer
	columns []Column
	// Unlike the package's default, ruler does not follow the locale; nor does psql.
	ruler runewidth.Condition

	names  []cell
	rows   [][]cell
	widths []int // of each column's values
}

// cell is a value as the lines that show it.
type cell []line

type line struct {
	text  string
	width int
}

// at returns a line of the cell, and the mark that follows it: + if more lines do.
func (c cell) at(i int) (line, string) {
	switch {
	case i >= len(c):
		return line{}, " "
	case i == len(c)-1:
		return c[i], " "
	}
	return c[i], "+"
}

func (c cell) width() (width int) {
	for _, l := range c {
		width = max(width, l.width)
	}
	return width
}

func height(cells ...cell) (lines int) {
	for _, c := range cells {
		lines = max(lines, len(c))
	}
	return lines
}

func spaces(n int) string { return strings.Repeat(" ", n) }

func newAligned(out *bufio.Writer, columns []Column, style Style) *aligned {
	t := &aligned{Style: style, out: out, columns: columns, widths: make([]int, len(columns))}
	for _, c := range columns {
		t.names = append(t.names, t.newCell(c.Name))
	}
	return t
}

func (t *aligned) newCell(value string) (c cell) {
	for text := range strings.SplitSeq(value, "\n") {
		var shown strings.Builder
		width := 0
		for _, r := range text {
			if !unicode.IsControl(r) {
				shown.WriteRune(r)
				width += t.ruler.RuneWidth(r)
				continue
			}
			escape := showControl(r, width)
			shown.WriteString(escape)
			width += len(escape)
		}
		c = append(c, line{shown.String(), width})
	}
	return c
}

// showControl follows psql, not [Escape].
func showControl(r rune, column int) string {
	switch {
	case r == '\t':
		return spaces(8 - column%8)
	case r == '\r':
		return `\r`
	case r <= unicode.MaxASCII:
		return fmt.Sprintf(`\x%02X`, r)
	}
	return fmt.Sprintf(`\u%04X`, r)
}

func (t *aligned) Row(values [][]byte) {
	cells := make([]cell, len(values))
	for i, value := range values {
		cells[i] = t.newCell(string(value))
		t.widths[i] = max(t.widths[i], cells[i].width())
	}
	t.rows = append(t.rows, cells)
}

func (t *aligned) End() {
	empty := len(t.rows) == 0 || len(t.columns) == 0
	if !t.Expanded {
		t.printGrid()
	} else if !empty {
		t.printRecords()
	}
	if !t.TuplesOnly && (!t.Expanded || empty) {
		fmt.Fprint(t.out, rowCount(len(t.rows)))
	}
	fmt.Fprintln(t.out)
}

func (t *aligned) printGrid() {
	for i, name := range t.names {
		t.widths[i] = max(t.widths[i], name.width())
	}
	if !t.TuplesOnly {
		t.printHeader()
	}
	parts := make([]string, len(t.columns))
	for _, cells := range t.rows {
		for n := range height(cells...) {
			for i, c := range cells {
				l, mark := c.at(n)
				padding := spaces(t.widths[i] - l.width)
				if t.columns[i].isNumber() && n < len(c) {
					l.text, padding = padding+l.text, ""
				}
				if parts[i] = " " + l.text; i < len(cells)-1 || mark == "+" {
					parts[i] += padding + mark
				}
			}
			fmt.Fprintln(t.out, strings.Join(parts, "|"))
		}
	}
}

func (t *aligned) printHeader() {
	parts := make([]string, len(t.columns))
	for n := range height(t.names...) {
		for i, name := range t.names {
			l, mark := name.at(n)
			room := t.widths[i] - l.width
			parts[i] = " " + spaces(room/2) + l.text + spaces((room+1)/2) + mark
		}
		fmt.Fprintln(t.out, strings.Join(parts, "|"))
	}
	for i, width := range t.widths {
		parts[i] = strings.Repeat("-", width)
	}
	fmt.Fprintln(t.out, "-"+strings.Join(parts, "-+-")+"-")
}

func (t *aligned) printRecords() {
	nameWidth, valueWidth := 0, 0
	for i, name := range t.names {
		nameWidth, valueWidth = max(nameWidth, name.width()), max(valueWidth, t.widths[i])
	}
	rule := strings.Repeat("-", nameWidth) + "-+-" + strings.Repeat("-", valueWidth)
	for number, cells := range t.rows {
		if !t.TuplesOnly {
			title := fmt.Sprintf("-[ RECORD %d ]", number+1)
			fmt.Fprintln(t.out, title+rule[min(len(title), len(rule)):])
		} else if number > 0 {
			fmt.Fprintln(t.out, rule)
		}
		for i, c := range cells {
			for n := range height(t.names[i], c) {
				name, mark := t.names[i].at(n)
				text := name.text + spaces(nameWidth-name.width) + mark + "|"
				if value, mark := c.at(n); mark == "+" {
					text += " " + value.text + spaces(valueWidth-value.width) + mark
				} else if n < len(c) {
					text += " " + value.text
				}
				fmt.Fprintln(t.out, text)
			}
		}
	}
}
