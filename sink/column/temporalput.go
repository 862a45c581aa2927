package column

import (
	"encoding/binary"
	"errors"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
)

// errOutOfRange is what put returns for a moment that the type cannot hold.
var errOutOfRange = errors.New("out of range")

// put appends a moment. Its error lacks the value, which [temporal.refuse] adds.
func (e *temporal) put(buf []byte, m *moment) ([]byte, Outcome, error) {
	outcome := Binary
	if m.rounded || e.step > 1 && m.micros%e.step != 0 {
		outcome = Altered
	}
	seconds := m.wall()
	switch {
	case e.t.OID == pgtype.TimestamptzOID && m.zoned:
		seconds -= int64(m.offset)
	case e.t.OID == pgtype.TimestamptzOID:
		offset, err := e.localOffset(m)
		if err != nil {
			return buf, 0, err
		}
		seconds -= offset
	case e.t.OID == pgtype.DateOID:
		return e.putDate(buf, m)
	case e.isClock():
		return e.putClock(buf, m, outcome)
	case !m.zoned:
	case e.needsZone != nil:
		return buf, 0, e.needsZone
	case e.rules.Inferred && !e.rules.ZoneGiven:
		return buf, 0, changesMeaning(e.t, "drop its zone", "timestamptz")
	default:
		seconds -= int64(m.offset)
		seconds += offsetAt(e.zones.own, seconds+int64(m.micros/microsPerSecond))
	}
	seconds -= postgresEpoch * secondsPerDay
	micros := seconds*microsPerSecond + int64(m.micros)
	if seconds < firstDay*secondsPerDay || seconds >= endOfTimestamps*secondsPerDay || micros >= endOfTimestamps*microsPerDay {
		return buf, 0, errOutOfRange
	}
	return binary.BigEndian.AppendUint64(buf, uint64(micros)), outcome, nil
}

// localOffset returns the offset of a date and time that came with none.
func (e *temporal) localOffset(m *moment) (int64, error) {
	switch {
	case e.rules.Inferred && m.dateOnly:
		return 0, changesMeaning(e.t, "turn a date into an instant", "text")
	case e.needsZone != nil:
		return 0, e.needsZone
	}
	offset, refusal := m.offsetIn(e.zones.own)
	if refusal != "" {
		return 0, fault.New(refusal)
	}
	return offset, nil
}

func (e *temporal) putDate(buf []byte, m *moment) ([]byte, Outcome, error) {
	days, outcome := m.days-postgresEpoch, Binary
	if m.sinceMidnight() != 0 {
		outcome = Altered
	}
	switch {
	case m.converted && e.needsZone != nil:
		return buf, 0, e.needsZone
	case e.rules.Inferred && (outcome == Altered || m.zoned):
		return buf, 0, changesMeaning(e.t, "drop its time of day", "timestamptz or text")
	case days < firstDay || days >= endOfDates:
		return buf, 0, errOutOfRange
	}
	return binary.BigEndian.AppendUint32(buf, uint32(days)), outcome, nil
}

func (e *temporal) putClock(buf []byte, m *moment, outcome Outcome) ([]byte, Outcome, error) {
	keepsZone := e.t.OID == pgtype.TimetzOID
	if m.days != 0 || m.zoned && !keepsZone {
		if outcome = Altered; e.rules.Inferred {
			return buf, 0, changesMeaning(e.t, "drop its date or zone", "text")
		}
	}
	if e.needsZone != nil && (keepsZone && !m.zoned || !keepsZone && m.converted) {
		return buf, 0, e.needsZone
	}
	if !keepsZone {
		return binary.BigEndian.AppendUint64(buf, uint64(m.sinceMidnight())), outcome, nil
	}

	offset, refusal := int64(m.offset), fault.Public("")
	if !m.zoned && m.days != 0 {
		offset, refusal = m.offsetIn(e.zones.own)
	} else if !m.zoned {
		offset, refusal = fixedOffset(e.zones.own)
	}
	if refusal != "" {
		return buf, 0, fault.New(refusal)
	}
	if buf = appendClock(buf, m.sinceMidnight()); offset >= 0 {
		buf = append(buf, '+')
	}
	return appendClock(buf, offset*microsPerSecond), ForServer | outcome, nil
}

// refuse adds the value to an error from put.
func (e *temporal) refuse(text []byte, cause error) error {
	if errors.Is(cause, errOutOfRange) {
		return outOfRange(text, e.t)
	}
	return cannotLoad(text, cause)
}
