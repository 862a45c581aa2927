package json

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
)

// appendExtended appends the plain form of the well-formed value at i, if it is a scalar in any version of
// MongoDB's Extended JSON. The types that have no such form, such as $timestamp and $regex, stay objects.
func appendExtended(buf, b []byte, i int) (appended []byte, ok bool) {
	if name, _ := firstMember(b, i); at(name, 0) != '$' {
		return buf, false
	}
	object := b[i:skipValue(b, i, 0)]
	if coded := memberNamed(object, `"$binary"`); coded != nil {
		if coded[0] == '{' {
			return appendBinary(buf, memberNamed(coded, `"base64"`), memberNamed(coded, `"subType"`))
		}
		return appendBinary(buf, coded, memberNamed(object, `"$type"`))
	}
	name, inner := soleMember(object, 0)
	if inner == broken {
		return buf, false
	}
	v := object[inner:skipValue(object, inner, 0)]
	switch string(name) {
	case "$oid", "$symbol", "$uuid":
		return append(buf, v...), v[0] == '"'
	case "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal":
		if digits := inQuotes(v); scanNumber(digits, 0) == len(digits) {
			return append(buf, digits...), true
		}
		return append(buf, v...), v[0] != '{' && v[0] != '[' // such as "NaN"
	case "$date":
		return appendDate(buf, v)
	case "$undefined":
		return append(buf, "null"...), true
	default:
		return buf, false
	}
}

// memberNamed returns the value of a key, given with its quotes, in a well-formed object. It is nil if there is none.
func memberNamed(object []byte, name string) []byte {
	for i, more := enter(object, 0, '}'); more; i, more = advance(object, i, '}') {
		quoted, _, value := scanKey(object, i)
		if i = skipValue(object, value, 0); string(quoted) == name {
			return object[value:i]
		}
	}
	return nil
}

// inQuotes returns a string's text with any escapes left in, or nil for another value.
func inQuotes(v []byte) []byte {
	if at(v, 0) != '"' {
		return nil
	}
	return v[1 : len(v)-1]
}

// appendDate spells a date in one way, since a message's key and its value may differ.
func appendDate(buf, v []byte) (appended []byte, ok bool) {
	var millis int64
	var err error
	switch v[0] {
	case '"':
		t, err := time.Parse(time.RFC3339, string(inQuotes(v)))
		if err != nil {
			return append(buf, v...), true
		}
		millis = t.UnixMilli()
	case '{':
		millis, err = strconv.ParseInt(string(inQuotes(memberNamed(v, `"$numberLong"`))), 10, 64)
	case 't', 'f', 'n', '[':
		return buf, false
	default:
		millis, err = strconv.ParseInt(string(v), 10, 64)
	}
	date := record.Value{Kind: record.Timestamp, Unit: record.Millis, Int: millis}
	return date.AppendJSON(buf), err == nil
}

// appendBinary spells a UUID as one, and other bytes as PostgreSQL does.
func appendBinary(buf, coded, subtype []byte) (appended []byte, ok bool) {
	start := len(buf)
	buf, err := jsontext.AppendUnquote(buf, coded)
	if err != nil {
		return buf[:start], false
	}
	text := buf[start:]
	if buf, err = base64.StdEncoding.AppendDecode(buf, text); err != nil {
		return buf[:start], false
	}
	raw, spelt := buf[start+len(text):], len(buf)
	if len(raw) == 16 && string(bytes.TrimLeft(inQuotes(subtype), "0")) == "4" {
		buf = hex.AppendEncode(append(buf, '"'), raw[:4])
		for _, group := range [][]byte{raw[4:6], raw[6:8], raw[8:10], raw[10:]} {
			buf = hex.AppendEncode(append(buf, '-'), group)
		}
	} else {
		buf = hex.AppendEncode(append(buf, `"\\x`...), raw)
	}
	return append(append(buf[:start], buf[spelt:]...), '"'), true
}
