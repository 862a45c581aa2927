package format

import "bytes"

// Look is what a message seems to be. It only ever words the reason for a
// reject: no message is read differently because of how it looks.
type Look uint8

// The looks.
const (
	Unknown Look = iota
	Gzip
	UTF16
	AvroContainer
	SchemaID
	JSON
)

// LookOf judges a message by its first bytes.
func LookOf(message []byte) Look {
	message = message[:min(len(message), 512)] // it is asked again for each rejected record
	begins := func(with string) bool { return bytes.HasPrefix(message, []byte(with)) }
	_, data, prefixed := CutSchemaID(message)
	text := bytes.TrimSpace(bytes.TrimPrefix(data, []byte(BOM)))
	switch {
	case begins("\x1f\x8b"):
		return Gzip
	case begins("\xff\xfe"), begins("\xfe\xff"):
		return UTF16
	case begins("Obj\x01"):
		return AvroContainer
	case bytes.HasPrefix(bytes.TrimLeft(text, "[ \t\r\n"), []byte("{")) && bytes.Contains(text, []byte(`":`)):
		return JSON
	case prefixed:
		return SchemaID
	default:
		return Unknown
	}
}

// Mend returns the advice that ends a reason, or "" for an Unknown look.
func (l Look) Mend() string {
	return [...]string{
		Unknown:       "",
		Gzip:          "; the message looks like gzip: add FILTER GZip()",
		UTF16:         "; the message looks like UTF-16: add FILTER Iconverter(from_encoding='UTF-16')",
		AvroContainer: "; the message looks like an Avro container file: use PARSER KafkaAvroParser()",
		SchemaID:      "; the message looks like Avro behind a schema id: use PARSER KafkaAvroParser(schema_registry_url='...')",
		JSON:          "; the message looks like JSON: use PARSER KafkaJSONParser()",
	}[l]
}
