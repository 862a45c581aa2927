package kafkatool

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// PrintRows prints a table, or each row as a line of JSON. With no header, it is a plain list.
func PrintRows[R any](e *Env, header string, rows []R, cells func(R) []string) error {
	if e.JSON {
		return output.JSONLines(e.Out, rows...)
	}
	var table [][]string
	if header != "" && len(rows) > 0 {
		table = append(table, strings.Fields(header))
	}
	for _, row := range rows {
		table = append(table, cells(row))
	}
	return output.Table(e.Out, table)
}

// Optional formats a number that may be unknown.
func Optional(n *int64) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(*n, 10)
}

// JoinNumbers formats numbers as 0,1,2.
func JoinNumbers(numbers []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",")
}

// Plural formats a count with its noun.
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
