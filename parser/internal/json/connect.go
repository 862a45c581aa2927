package json

import (
	"encoding/base64"
	"strconv"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

var errNoEnvelope = fault.InvalidEnvelope.New(`the record is not Kafka Connect's envelope, which has the keys "schema" and "payload" ` +
	`and no others; if the converter has schemas.enable=false, drop envelope='connect'`)

// payload reads the record in Connect's wrapper. A null one is a tombstone.
func (d *decoder) payload(i int) (tombstone bool, end int) {
	payload, schema, end := d.unwrap(i)
	switch {
	case at(d.message, i) != '{':
		end = d.body(i, nil)
	case schema == nil:
		d.fail(errNoEnvelope)
		end = skipValue(d.message, i, 0)
	case d.message[payload] == 'n':
		tombstone = true
	case schema.err != nil:
		d.fail(schema.err)
	default:
		d.body(payload, schema.shape)
	}
	return tombstone, end
}

// unwrap finds the parts of {"schema": ..., "payload": ...}. For anything else the schema is nil.
func (d *decoder) unwrap(i int) (payload int, s *schema, end int) {
	b, payload := d.message, broken
	if at(b, i) != '{' {
		return broken, nil, broken
	}
	var more bool
	for i, more = enter(b, i, '}'); more; i, more = advance(b, i, '}') {
		switch quoted, _, value := scanKey(b, i); {
		case string(quoted) == `"schema"` && s == nil:
			s, i = d.schemas.read(b, value)
		case string(quoted) == `"payload"` && payload == broken:
			payload, i = value, skipValue(b, value, 0)
		default:
			return broken, nil, broken
		}
	}
	if i == broken || payload == broken {
		return broken, nil, broken
	}
	return payload, s, i
}

// convert turns a scalar as JSON has it into the value that its schema says it is.
func (d *decoder) convert(v *record.Value, key *names.Key, s *shape) {
	written := *v
	var ok bool
	switch s.means.Kind {
	case record.Absent:
		return
	case record.Decimal:
		if v.Kind == record.Number { // the converter has decimal.format=NUMERIC
			return
		}
		if s.means.Scaleless {
			d.fail(fault.InvalidEnvelope.Errorf("the decimal under key %q has no scale, so its value is unknown", fault.Public(key.Name)))
			return
		}
		*v = s.means.Value
		v.Bytes, ok = d.decodeBase64(written)
		ok = ok && len(v.Bytes) > 0 && len(v.Bytes) <= format.LongestDecimal
	case record.Text, record.String:
		v.Kind, ok = s.means.Kind, v.Kind == record.String
	case record.Bytes, record.Bits:
		*v = s.means.Value
		v.Bytes, ok = d.decodeBase64(written)
	default:
		*v = s.means.Value
		v.Int, ok = integer(written, s.bits)
	}
	if !ok {
		d.fail(fault.InvalidValue.Errorf("the value %.40q under key %q is not a valid %s", written.AppendText(nil), fault.Public(key.Name), fault.Public(s.name)))
	} else if s.means.Repair != 0 {
		d.scratch = s.means.Repair.Apply(v, d.scratch)
	}
}

func (d *decoder) decodeBase64(v record.Value) (decoded []byte, ok bool) {
	start := len(d.scratch)
	var err error
	d.scratch, err = base64.StdEncoding.AppendDecode(d.scratch, v.Bytes)
	return d.scratch[start:], err == nil && v.Kind == record.String
}

func integer(v record.Value, bits int) (n int64, ok bool) {
	n, err := strconv.ParseInt(string(v.Bytes), 10, bits)
	return n, err == nil && v.Kind == record.Number
}

// logical reads the well-formed value at i, which is not null, as its logical type.
func (d *decoder) logical(i int, key *names.Key, s *shape, v *record.Value) (end int) {
	b := d.message
	if b[i] != '{' && b[i] != '[' {
		end = d.scalar(i, key, v)
		d.convert(v, key, s)
		return end
	}
	end = skipValue(b, i, 0)
	if b[i] != '{' || s.name != envelope.VariableDecimal {
		d.fail(fault.InvalidValue.Errorf("the value %.40q under key %q is not a valid %s", b[i:end], fault.Public(key.Name), fault.Public(s.name)))
		return end
	}
	var scale record.Value
	for i, more := enter(b, i, '}'); more; i, more = advance(b, i, '}') {
		quoted, _, value := scanKey(b, i)
		switch i = skipValue(b, value, 0); string(quoted) {
		case `"scale"`:
			d.scalar(value, key, &scale)
		case `"value"`:
			d.scalar(value, key, v)
		}
	}
	n, known := integer(scale, 32)
	d.convert(v, key, &shape{name: s.name, means: envelope.Meaning{Value: record.Value{Kind: record.Decimal, Scale: int32(n)}, Scaleless: !known}})
	return end
}

func (d *decoder) render(i int, key *names.Key, s *shape) (end int) {
	b, opening := d.message, d.message[i]
	if s != nil && s.means.Kind != record.Absent && opening != 'n' {
		var v record.Value
		if end = d.logical(i, key, s, &v); d.problem == nil {
			d.rendered = envelope.AppendInner(d.rendered, &v)
		}
		return end
	}
	if s == nil || opening != '{' && opening != '[' {
		end = skipValue(b, i, 0)
		d.rendered = append(d.rendered, b[i:end]...)
		return end
	}
	closing := opening + ']' - '['
	d.rendered = append(d.rendered, opening)
	i, more := enter(b, i, closing)
	for n := 0; more; n++ {
		inner := s.element(n)
		if opening == '{' {
			quoted, escaped, value := scanKey(b, i)
			d.rendered = append(append(d.rendered, quoted...), ':')
			i, inner = value, memberOf(s, d.unquoteKey(quoted, escaped))
		}
		i, more = advance(b, d.render(i, key, inner), closing)
		d.rendered = append(d.rendered, ',')
	}
	d.rendered = format.Close(d.rendered, closing)
	return i
}
