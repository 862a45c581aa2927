package envelope

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/parser/record"
)

// unavailable is what Debezium sends for a large value that an update left as it was.
const unavailable = "__debezium_unavailable_value"

// placeholders are the forms that unavailable takes in columns of each type,
// with no white space: text, bytes, hstore, and arrays of text, bytes, integers and uuids.
var placeholders = func() map[string]bool {
	raw := []byte(unavailable)
	id := md5.Sum(raw) // as Java makes a uuid of a name
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	forms := map[string]bool{
		fmt.Sprintf(`{%[1]q:%[1]q}`, unavailable):                                      true,
		fmt.Sprintf(`["\\x%x"]`, raw):                                                  true,
		strings.ReplaceAll(fmt.Sprintf("%d", raw), " ", ","):                           true,
		fmt.Sprintf(`["%x-%x-%x-%x-%x"]`, id[:4], id[4:6], id[6:8], id[8:10], id[10:]): true,
	}
	for _, text := range []string{unavailable, base64.StdEncoding.EncodeToString(raw), hex.EncodeToString(raw)} {
		forms[text], forms[`["`+text+`"]`] = true, true
	}
	return forms
}()

// longestPlaceholder leaves room for the indentation of an array.
const longestPlaceholder = 1024

// DropPlaceholders makes each of Debezium's placeholders an unavailable value. It is
// for every row, with or without an envelope, since a flattened row shows no sign of one.
func DropPlaceholders(values []record.Value) {
	for i := range values {
		if v := &values[i]; len(v.Bytes) >= len(unavailable) && isPlaceholder(v.Bytes) {
			*v = record.Value{Unavailable: true}
		}
	}
}

func isPlaceholder(text []byte) bool {
	start := 0
	for start < len(text) && (text[start] <= '"' || text[start] == '[' || text[start] == '{') {
		start++
	}
	switch string(text[start:min(start+2, len(text))]) {
	case "__", "X1", "5f", "95", "b6", `\\`: // how the forms begin
		return len(text) <= longestPlaceholder && isForm(text)
	default:
		return false
	}
}

func isForm(text []byte) bool {
	if text[0] != '[' && text[0] != '{' {
		return placeholders[string(text)]
	}
	var room [longestPlaceholder]byte
	compact, quoted := room[:0], false
	for _, c := range text {
		if quoted = quoted != (c == '"'); quoted || c > ' ' {
			compact = append(compact, c)
		}
	}
	return placeholders[string(compact)]
}
