package batch

import (
	"encoding/binary"

	"github.com/vkconf/vkconf/parser/record"
)

// minRecordBytes is a record's size when each of its seven fields takes one byte.
const minRecordBytes = 7

// readRecord fills m from the record that data begins with, and returns the
// bytes after it. Offset and Timestamp are left relative to the batch.
func readRecord(data []byte, m *record.Message) (rest []byte, ok bool) {
	body, end := sized(data, 0)
	if len(body) == 0 {
		return nil, false
	}
	var at int
	var headers int64
	m.Timestamp, at = varint(body, 1) // after the unused attributes
	m.Offset, at = varint(body, at)
	m.Key, at = sized(body, at)
	m.Value, at = sized(body, at)
	headers, at = varint(body, at)
	if at < 0 || headers < 0 {
		return nil, false
	}
	m.Headers = nil
	if headers > 0 {
		m.Headers = body[at:]
	}
	for ; headers > 0 && at >= 0; headers-- {
		_, at = sized(body, at)
		_, at = sized(body, at)
	}
	return data[end:], at == len(body)
}

// varint reads the number at data[at:], and returns where it ends. As with
// sized, a failure gives -1, and so does a start at -1.
func varint(data []byte, at int) (value int64, end int) {
	if uint(at) >= uint(len(data)) {
		return 0, -1
	}
	zigzag := int64(data[at])
	if zigzag < 0x80 {
		return zigzag>>1 ^ -(zigzag & 1), at + 1
	}
	if at+1 < len(data) && data[at+1] < 0x80 {
		zigzag = zigzag&0x7f | int64(data[at+1])<<7
		return zigzag>>1 ^ -(zigzag & 1), at + 2
	}
	value, n := binary.Varint(data[at:])
	if n <= 0 {
		return 0, -1
	}
	return value, at + n
}

// sized reads bytes that stand behind their length. A length of -1 is null.
func sized(data []byte, at int) (item []byte, end int) {
	size, at := varint(data, at)
	switch {
	case at < 0 || size < -1 || size > int64(len(data)-at):
		return nil, -1
	case size == -1:
		return nil, at
	}
	end = at + int(size)
	return data[at:end:end], end
}
