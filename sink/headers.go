package sink

import "github.com/vkconf/vkconf/parser/record"

// AppendHeaders is [record.Headers.AppendJSON], until its callers have moved.
func AppendHeaders(buf []byte, headers record.Headers, asciiOnly bool) []byte {
	return headers.AppendJSON(buf, asciiOnly)
}
