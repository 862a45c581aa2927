package kafkatool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"
)

// printRows prints a table, or each row as a line of JSON. With no header, it is a plain list.
func printRows[R any](k *Kafka, header string, rows []R, cells func(R) []string) error {
	if k.JSON {
		for _, row := range rows {
			if err := newEncoder(k.Out).Encode(row); err != nil {
				return err
			}
		}
		return nil
	}
	table := tabwriter.NewWriter(k.Out, 0, 0, 2, ' ', 0)
	if header != "" && len(rows) > 0 {
		fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	}
	for _, row := range rows {
		texts := cells(row)
		for i, text := range texts {
			texts[i] = cmp.Or(harmless(text), "-")
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	return table.Flush()
}

func newEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// optional spells a number that may be unknown.
func optional(n *int64) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(*n, 10)
}

func joinNumbers(numbers []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",")
}

// harmless keeps a name from driving the terminal, or breaking a table.
func harmless(text string) string { return string(appendHarmless(nil, []byte(text), "")) }

// appendHarmless spells out what is not UTF-8 and, as JSON would, each control character but those to keep.
func appendHarmless(buf, text []byte, keep string) []byte {
	for len(text) > 0 {
		char, size := utf8.DecodeRune(text)
		switch {
		case char == utf8.RuneError && size == 1:
			buf = fmt.Appendf(buf, `\x%02x`, text[0])
		case unicode.IsControl(char) && !strings.ContainsRune(keep, char):
			buf = fmt.Appendf(buf, `\u%04x`, char)
		default:
			buf = append(buf, text[:size]...)
		}
		text = text[size:]
	}
	return buf
}
