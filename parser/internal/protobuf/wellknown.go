package protobuf

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// meaning is what a message type stands for.
type meaning uint8

const (
	asObject    meaning = iota
	asMember            // its only field, or the one that is set
	asTimestamp         // this and those after it are scalars
	asDuration
	asDate
	asTimeOfDay
	asDecimal
)

// meaningOf recognises a type's name, if it has that type's numbered fields too.
func meaningOf(m protoreflect.MessageDescriptor) meaning {
	meaning, fields := asObject, 0
	switch m.FullName() {
	case "google.protobuf.DoubleValue", "google.protobuf.FloatValue", "google.protobuf.Int64Value", "google.protobuf.UInt64Value",
		"google.protobuf.Int32Value", "google.protobuf.UInt32Value", "google.protobuf.BoolValue", "google.protobuf.StringValue",
		"google.protobuf.BytesValue", "google.protobuf.Struct", "google.protobuf.ListValue", "google.protobuf.FieldMask",
		"google.type.Decimal":
		meaning, fields = asMember, 1
	case "google.protobuf.Value":
		meaning, fields = asMember, 6
	case "google.protobuf.Timestamp":
		meaning, fields = asTimestamp, 2
	case "google.protobuf.Duration":
		meaning, fields = asDuration, 2
	case "google.type.Date":
		meaning, fields = asDate, 3
	case "google.type.TimeOfDay":
		meaning, fields = asTimeOfDay, 4
	case "confluent.type.Decimal":
		meaning, fields = asDecimal, 3
	}
	for i := range fields {
		if m.Fields().Len() != fields || int(m.Fields().Get(i).Number()) != i+1 {
			return asObject
		}
	}
	return meaning
}

// unwrap replaces a message that only stands for one of its members by that member.
func (r *reader) unwrap(it *item, depth int) {
	for ; it.message != nil && it.message.meaning == asMember && r.err == nil; depth++ {
		members, isDecimal := r.open(it.message, it.data, depth), it.message.name == "google.type.Decimal"
		*it = members[max(0, slices.IndexFunc(members, func(member item) bool { return member.set }))]
		if r.close(members); isDecimal && len(it.data) == 0 {
			it.data = zero
		}
	}
}

var zero = []byte("0")

// isNested reports whether an unwrapped item is an object or an array.
func (it *item) isNested() bool {
	return it.element != nil || it.message != nil && it.message.meaning < asTimestamp
}

// The bounds that Protobuf sets, in seconds: the years 1 to 9999, and 10,000 years.
const (
	firstTimestamp  = -62135596800
	lastTimestamp   = 253402300799
	longestDuration = 315576000000
)

// simple returns the value of an unwrapped item that is not nested.
func (r *reader) simple(it *item) record.Value {
	if it.message == nil {
		return r.scalar(it)
	}
	parts := r.open(it.message, it.data, 0)
	r.close(parts)
	first, part := int64(parts[0].bits), func(i int) int64 { return int64(int32(parts[i].bits)) }
	var v record.Value
	var valid bool
	switch it.message.meaning {
	case asTimestamp:
		if valid = first >= firstTimestamp && first <= lastTimestamp && within(part(1), 1e9); valid {
			v = r.timestamp(first, part(1))
		}
	case asDuration:
		seconds, nanos, negative := first, part(1), first < 0 || part(1) < 0
		if negative {
			seconds, nanos = -seconds, -nanos
		}
		if valid = within(seconds, longestDuration+1) && within(nanos, 1e9); valid {
			v = r.duration(negative, seconds, nanos)
		}
	case asDate:
		v, valid = r.date(int(part(0)), time.Month(part(1)), int(part(2)))
		it.partial = it.partial || v.Kind == record.String
	case asTimeOfDay:
		v = record.Value{Kind: record.Time, Unit: record.Nanos, Int: (part(0)*3600+part(1)*60+part(2))*1e9 + part(3)}
		valid = within(part(0), 25) && within(part(1), 60) && within(part(2), 61) && within(part(3), 1e9)
	default:
		v = record.Value{Kind: record.Decimal, Bytes: parts[0].data, Scale: int32(part(2))}
		valid = len(v.Bytes) <= format.LongestDecimal
	}
	if !valid {
		r.fail(fault.InvalidProtobuf.Errorf("field %s holds a %s that is out of range or incomplete", fault.Public(it.name), fault.Public(it.message.name)))
		return record.Value{Kind: record.Null}
	}
	return v
}

func within(n, end int64) bool { return n >= 0 && n < end }

// date gives a year, a year and a month, or a day of any year as ISO 8601 writes them. With nothing set, it is null.
func (r *reader) date(year int, month time.Month, day int) (v record.Value, valid bool) {
	const leapYear = 2000
	t := time.Date(cmp.Or(year, leapYear), cmp.Or(month, 1), cmp.Or(day, 1), 0, 0, 0, 0, time.UTC)
	valid = within(int64(year), 10000) && t.Month() == cmp.Or(month, 1) && t.Day() == cmp.Or(day, 1)
	var layout string
	switch has := [3]bool{year != 0, month != 0, day != 0}; has {
	case [3]bool{true, true, true}:
		return record.Value{Kind: record.Date, Int: t.Unix() / (24 * 60 * 60)}, valid
	case [3]bool{}:
		return record.Value{Kind: record.Null}, true
	case [3]bool{true, false, false}:
		layout = "2006"
	case [3]bool{true, true, false}:
		layout = "2006-01"
	case [3]bool{false, true, true}:
		layout = "--01-02"
	default:
		return v, false
	}
	start := len(r.scratch)
	r.scratch = t.AppendFormat(r.scratch, layout)
	return record.Value{Kind: record.String, Bytes: r.scratch[start:]}, valid
}

func (r *reader) timestamp(seconds, nanos int64) record.Value {
	const countable = 9e9 // seconds whose nanoseconds fit 64 bits
	switch start := len(r.scratch); {
	case nanos%1e3 == 0:
		return record.Value{Kind: record.Timestamp, Unit: record.Micros, Int: seconds*1e6 + nanos/1e3}
	case seconds > -countable && seconds < countable:
		return record.Value{Kind: record.Timestamp, Unit: record.Nanos, Int: seconds*1e9 + nanos}
	default:
		r.scratch = time.Unix(seconds, nanos).UTC().AppendFormat(r.scratch, time.RFC3339Nano)
		return record.Value{Kind: record.String, Bytes: r.scratch[start:]}
	}
}

// duration writes hours, minutes and seconds, which every version's interval reads at any length.
func (r *reader) duration(negative bool, seconds, nanos int64) record.Value {
	start := len(r.scratch)
	if negative {
		r.scratch = append(r.scratch, '-')
	}
	r.scratch = time.Unix(seconds%3600, nanos).UTC().AppendFormat(strconv.AppendInt(r.scratch, seconds/3600, 10), ":04:05.999999999")
	return record.Value{Kind: record.String, Bytes: r.scratch[start:]}
}
