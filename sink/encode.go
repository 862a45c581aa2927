package sink

import (
	"encoding/binary"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// Append encodes one record's values as the chunk's next row. A value that is
// refused makes it a rejected row.
func (l *Layout) Append(c *Chunk, origin *Origin, values []record.Value) {
	start, slots := len(c.data), len(l.slots)
	data := binary.BigEndian.AppendUint16(c.data, uint16(slots))
	var altered int32
	for i := 0; i < slots; i++ {
		var count int
		data, count = column.AppendBinary(data, l.encoders[i:], values[i:slots])
		if !c.allHaveValues {
			c.noteValues(i, i+count)
		}
		if i += count; i == slots {
			break
		}
		var err error
		if data, err = l.appendOther(c, data, i, &values[i], origin.Op, &altered); err != nil {
			l.reject(c, origin, values, i, err)
			return
		}
	}
	c.data, c.Rows = data, append(c.Rows, Row{})
	row := &c.Rows[len(c.Rows)-1]
	row.Origin, row.Altered, row.start, row.end = *origin, altered, int32(start), int32(len(data))
}

func (c *Chunk) noteValues(from, to int) {
	for i := from; i < to; i++ {
		c.forms[i] |= someValue
	}
	c.allHaveValues = to-from == len(c.forms)
}

// appendOther appends a value that [column.AppendBinary] has stopped at.
func (l *Layout) appendOther(c *Chunk, data []byte, slot int, v *record.Value, op record.Op, altered *int32) ([]byte, error) {
	s, forms := &l.slots[slot], &c.forms[slot]
	switch {
	case v.Kind == record.Null:
		*forms |= someValue
		return appendLength(data, nullField), nil
	case v.Kind != record.Absent:
	case s.role.whenAbsent(op) != nil:
		return data, s.role.whenAbsent(op)
	case v.Unavailable && l.method.Keyed:
		*forms |= someUnavailable
		return appendLength(data, unavailableField), nil
	default:
		*forms |= s.whenAbsentForm
		return append(data, s.whenAbsent...), nil
	}

	at := len(data)
	data, outcome, err := s.encode(appendLength(data, nullField), v)
	if err != nil {
		return data, err
	}
	if outcome&column.Altered != 0 {
		*altered++
	}
	switch size := len(data) - at - lengthSize; outcome &^ column.Altered {
	case column.Binary:
		binary.BigEndian.PutUint32(data[at:], uint32(size))
		*forms |= someValue
	case column.ForServer:
		binary.BigEndian.PutUint32(data[at:], uint32(textField(size)))
		*forms |= someText
	default:
		*forms |= someValue
	}
	return data, nil
}

func inSlot(number int, name string, cause error) error {
	return fault.InColumn(name, fault.Errorf("column %d (%s): %w", number+1, fault.Public(name), fault.InvalidValue.Default(cause)))
}

func (l *Layout) reject(c *Chunk, origin *Origin, values []record.Value, number int, cause error) {
	c.Reject(Filtered, origin, inSlot(number, l.slots[number].name, cause))
	c.Rows[len(c.Rows)-1].Refusal.Key = l.rejectedKey(func(slot int) []byte {
		if kind := values[slot].Kind; kind == record.Absent || kind == record.Null {
			return nil
		}
		encoded, outcome, err := l.slots[slot].encode(nil, &values[slot])
		if err != nil || outcome != column.Binary && l.slots[slot].binary {
			return nil
		}
		return encoded
	})
}
