package output

import (
	"cmp"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
)

// Table writes rows for people, as [Align] lays them out, with every column to the left.
func Table(out io.Writer, rows [][]string) error {
	var text strings.Builder
	for _, line := range Align(rows, func(int) bool { return false }) {
		text.WriteString(line + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// Align returns a line for each row, with its columns two spaces apart.
// It escapes the cells, and shows an empty one as a dash.
func Align(rows [][]string, toRight func(column int) bool) (lines []string) {
	show := func(cell string) string { return cmp.Or(Escape(cell), "-") }
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(show(cell)))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = show(cell); toRight(i) {
				cells[i] = runewidth.FillLeft(cells[i], widths[i])
			} else if i < len(row)-1 {
				cells[i] = runewidth.FillRight(cells[i], widths[i])
			}
		}
		lines = append(lines, strings.Join(cells, "  "))
	}
	return lines
}
