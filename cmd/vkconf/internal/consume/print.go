package consume

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// layout says how a message is a line, as Kafka's console consumer has it.
type layout struct {
	timestamp, partition, offset, headers, key, value bool
	separator, lineEnd, headersSeparator, null        string
}

func readLayout(p *params.Reader) layout {
	return layout{
		timestamp: p.Bool("print.timestamp", false), partition: p.Bool("print.partition", false), offset: p.Bool("print.offset", false),
		headers: p.Bool("print.headers", false), key: p.Bool("print.key", false), value: p.Bool("print.value", true),
		separator: p.String("key.separator", "\t"), lineEnd: p.String("line.separator", "\n"),
		headersSeparator: p.String("headers.separator", ","), null: p.String("null.literal", "null"),
	}
}

// printer prints messages.
type printer struct {
	layout
	out              *bufio.Writer
	asJSON, terminal bool
	// timestampType is the topic's: CreateTime or LogAppendTime.
	timestampType string
	// schemas is nil if messages are printed as they are.
	schemas *parser.RegistryDecoder
	// onBadKey is called for a key that cannot be decoded.
	onBadKey func(error)

	line []byte
}

// datum is a key or a value.
type datum struct {
	raw     []byte
	decoded json.RawMessage
}

// print leaves any error of the output to the next flush.
func (p *printer) print(ctx context.Context, from source.Partition, m *record.Message) (err error) {
	key, value := datum{raw: m.Key}, datum{raw: m.Value}
	of := record.Metadata{Topic: from.Topic, Headers: m.Headers}
	if p.schemas != nil && (p.key || p.asJSON) {
		// A binary number looks like a schema id too.
		if key.decoded, err = p.schemas.JSON(ctx, parser.OfKey, m.Key, of); fault.Of(err) == fault.Record {
			p.onBadKey(err)
		} else if err != nil {
			return err
		}
	}
	if p.schemas != nil && (p.value || p.asJSON) {
		if value.decoded, err = p.schemas.JSON(ctx, parser.OfValue, m.Value, of); err != nil {
			return err
		}
	}
	if p.asJSON {
		p.line = appendJSON(p.line[:0], from, m, key, value)
	} else {
		p.line = p.appendText(p.line[:0], from, m, key, value)
	}
	if p.terminal {
		p.line = output.EscapeLines(p.line)
	}
	_, _ = p.out.Write(p.line)
	return nil
}

func (p *printer) appendText(line []byte, from source.Partition, m *record.Message, key, value datum) []byte {
	if p.timestamp && m.Timestamp < 0 {
		line = append(append(line, "NO_TIMESTAMP"...), p.separator...)
	} else if p.timestamp {
		line = p.appendNumber(line, p.timestampType, m.Timestamp)
	}
	if p.partition {
		line = p.appendNumber(line, "Partition", int64(from.Number))
	}
	if p.offset {
		line = p.appendNumber(line, "Offset", m.Offset)
	}
	if p.headers {
		line = append(p.appendHeaders(line, m.Headers), p.separator...)
	}
	if p.key {
		line = append(p.appendDatum(line, key), p.separator...)
	}
	if p.value {
		line = append(p.appendDatum(line, value), p.separator...)
	}
	return append(bytes.TrimSuffix(line, []byte(p.separator)), p.lineEnd...)
}

func (p *printer) appendNumber(line []byte, label string, n int64) []byte {
	return append(strconv.AppendInt(append(append(line, label...), ':'), n, 10), p.separator...)
}

func (p *printer) appendHeaders(line []byte, headers record.Headers) []byte {
	if len(headers) == 0 {
		return append(line, "NO_HEADERS"...)
	}
	for name, value := range headers.All() {
		line = append(p.appendDatum(append(append(line, name...), ':'), datum{raw: value}), p.headersSeparator...)
	}
	return line[:len(line)-len(p.headersSeparator)]
}

func (p *printer) appendDatum(line []byte, d datum) []byte {
	switch {
	case d.decoded != nil:
		return append(line, d.decoded...)
	case d.raw == nil:
		return append(line, p.null...)
	}
	return append(line, d.raw...)
}

// appendJSON gives the headers as a load's kafka_headers has them.
func appendJSON(line []byte, from source.Partition, m *record.Message, key, value datum) []byte {
	line = fmt.Appendf(line, `{"topic":%q,"partition":%d,"offset":%d,"timestamp":`, from.Topic, from.Number, m.Offset)
	timestamp := record.Value{Kind: record.Timestamp, Unit: record.Millis, Int: m.Timestamp}
	if m.Timestamp < 0 {
		timestamp.Kind = record.Null
	}
	line = m.Headers.AppendJSON(append(timestamp.AppendJSON(line), `,"headers":`...), false)
	return append(value.appendMember(key.appendMember(line, "key"), "value"), "}\n"...)
}

// appendMember gives bytes that are not text another name, so that no text is mistaken for them.
func (d datum) appendMember(line []byte, name string) []byte {
	line = append(append(line, `,"`...), name...)
	text := record.Value{Kind: record.String, Bytes: d.raw}
	switch {
	case d.decoded != nil && utf8.Valid(d.decoded):
		text = record.Value{Kind: record.Nested, Bytes: d.decoded}
	case d.raw == nil:
		text.Kind = record.Null
	case !utf8.Valid(d.raw):
		return append(base64.StdEncoding.AppendEncode(append(line, `_base64":"`...), d.raw), '"')
	}
	return text.AppendJSON(append(line, `":`...))
}
