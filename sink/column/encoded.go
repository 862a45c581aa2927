package column

import (
	"encoding/base64"
	"encoding/json"
	"regexp"
	"strconv"

	"github.com/vkconf/vkconf/parser/record"
)

var (
	idName     = regexp.MustCompile(`(?:^|[^A-Za-z])(?i:id)$|[a-z]I[dD]$`)
	timeName   = regexp.MustCompile(`(?i)date|time|birth|(?:^|[^a-z])(?:at|on|ts|dt|day|dob|born|created|updated)$|(?-i:[a-z](?:At|On|Day)$)`)
	amountName = regexp.MustCompile(`(?i)price|amount|total|cost|balance`)
	// readable matches the words, codes and hex digits that happen to be valid base64.
	readable = regexp.MustCompile(`^(?:[A-Z]?[a-z]+\d*|(?:[A-Z][a-z]{2,})+|[A-Z]+\d*|[\da-f]+)$`)
)

// minEncodedTime is less than the days of any date since 1973, and the milliseconds of any time after 00:00:01.
const minEncodedTime = 1000

// MayBeEncoded reports whether a value of a change event with no schema may stand
// for another: a date or a time as a number, or a decimal or bytes in base64.
// No column's type can be inferred from such a value.
func MayBeEncoded(name string, v *record.Value) bool {
	if !v.Untyped {
		return false
	}
	switch v.Kind {
	case record.Number:
		n, err := strconv.ParseInt(string(v.Bytes), 10, 64)
		return err == nil && !idName.MatchString(name) && (n >= minEncodedTime || n <= -minEncodedTime || timeName.MatchString(name))
	case record.String:
		return isBase64(v.Bytes) && (!readable.Match(v.Bytes) || amountName.MatchString(name) && v.Bytes[0] > '9')
	case record.Nested:
		return holdsEncoded(name, v.Bytes)
	default:
		return false
	}
}

// holdsEncoded looks at an array's items, and knows the object that Debezium sends for a numeric with no fixed scale.
func holdsEncoded(name string, nested []byte) bool {
	var decimal struct {
		Scale *int
		Value []byte
	}
	if json.Unmarshal(nested, &decimal) == nil {
		return decimal.Scale != nil && decimal.Value != nil
	}
	var items []json.RawMessage
	_ = json.Unmarshal(nested, &items) // any other object has no items
	for _, item := range items {
		v := record.Value{Kind: record.Number, Untyped: true, Bytes: item}
		switch item[0] {
		case '"':
			v.Kind, v.Bytes = record.String, item[1:len(item)-1]
		case '{', '[':
			v.Kind = record.Nested
		}
		if MayBeEncoded(name, &v) {
			return true
		}
	}
	return false
}

func isBase64(text []byte) bool {
	var room [64]byte
	decoded, err := base64.StdEncoding.AppendDecode(room[:0], text)
	return err == nil && len(decoded) > 0 && specialOf(text) == finite
}
