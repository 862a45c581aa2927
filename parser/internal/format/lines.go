package format

import "bytes"

// Lines cuts a message into records, for a format in which nothing hides a terminator.
type Lines struct {
	Terminator []byte
	Rest       []byte
}

// Next returns the next record that is not empty. Its text is its raw form
// without a BOM, and without the CR of a CRLF.
func (l *Lines) Next() (text, raw []byte, found bool) {
	for len(l.Rest) > 0 {
		raw, l.Rest, _ = bytes.Cut(l.Rest, l.Terminator)
		if text = bytes.TrimPrefix(raw, []byte(BOM)); string(l.Terminator) == "\n" {
			text = bytes.TrimSuffix(text, []byte("\r"))
		}
		if len(text) > 0 && string(text) != "\n" && string(text) != "\r\n" {
			return text, raw, true
		}
	}
	return nil, nil, false
}
