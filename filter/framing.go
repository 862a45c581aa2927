package filter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/params"
)

// Vertica's parsers read one long stream, so it needs these two filters to mark
// where each message ends. Here the end of a message always ends a record.

func insertLengths(*params.Reader, setting) step { return nil }

// insertDelimiters keeps only the part of the delimiter that is data: whatever
// comes before the terminator.
func insertDelimiters(p *params.Reader, s setting) step {
	delimiter := p.String("delimiter", "\n")
	if s.terminator == "" {
		return nil
	}
	data := delimiter
	for strings.HasSuffix(data, s.terminator) {
		data = strings.TrimSuffix(data, s.terminator)
	}
	if strings.Trim(data, "\r\n") == "" {
		return nil
	}
	if data == delimiter {
		hint := "give the same text as RECORD TERMINATOR, or drop the filter"
		if strings.HasPrefix(delimiter, `\`) {
			hint = fmt.Sprintf("for an escape sequence write E'%s'; otherwise %s", delimiter, hint)
		}
		p.Refuse("delimiter", fmt.Sprintf("%q does not end in the record terminator %q, "+
			"so it would corrupt each message's last field; %s", delimiter, s.terminator, hint))
	}
	suffix := []byte(data)
	return func(message []byte) ([]byte, error) {
		return slices.Concat(message, suffix), nil
	}
}
