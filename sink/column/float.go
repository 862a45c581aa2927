package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/vkconf/vkconf/parser/record"
)

// maxFloatDigits is well within the digits that strconv reads exactly.
const maxFloatDigits = 500

// exactDigits is how many digits a real and a double precision always keep.
var exactDigits = [...]int{6, 15}

type float struct {
	t                *Type
	rules            record.Rules
	bits             int
	number           decimal
	pointed, spelled []byte
}

// newFloat takes a float of the other width by its shortest spelling, so that
// a float32 of 1.1 is 1.1 in a double precision column too.
func newFloat(t *Type, rules record.Rules, bits int) Encoder {
	e := &float{t: t, rules: rules, bits: bits}
	own := record.Float64
	if bits == 32 {
		own = record.Float32
	}
	general := numberViaText(rules, e.encodeText)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		if v.Kind == own {
			return e.put(buf, v.Float()), Binary, nil
		}
		return general(buf, v)
	}
}

func (e *float) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	number, point := trimSpace(text), pointOf(&e.rules, kind)
	if !e.number.scan(number, point) {
		if s := specialOf(number); s != finite {
			values := [...]float64{notANumber: math.NaN(), plusInfinity: math.Inf(1), minusInfinity: math.Inf(-1)}
			return e.put(buf, values[s]), Binary, nil
		}
		return unusualNumber(buf, "float", text, kind, point)
	}
	if comma := bytes.IndexByte(number, ','); comma >= 0 {
		e.pointed = append(e.pointed[:0], number...)
		e.pointed[comma], number = '.', e.pointed
	}
	if len(number) > maxFloatDigits {
		if len(e.number.significant()) > exactDigits[e.bits/64] {
			out, outcome, err := inexact(buf, append(buf, number...), text, e.t, &e.rules)
			return out, outcome | ForServer, err
		}
		return append(buf, number...), ForServer, nil
	}
	f, err := strconv.ParseFloat(string(number), e.bits)
	if err != nil || f == 0 && !e.number.isZero() {
		return buf, 0, outOfRange(text, e.t)
	}
	if len(e.number.digits) > exactDigits[e.bits/64] && !e.keepsDigits(f) {
		return inexact(buf, e.put(buf, f), text, e.t, &e.rules)
	}
	return e.put(buf, f), Binary, nil
}

// keepsDigits reports whether f gives the number's digits back, when it is spelt with
// as many or with the fewest that tell it apart. At some powers of two these differ.
func (e *float) keepsDigits(f float64) bool {
	digits := e.number.significant()
	return e.spells(f, len(digits)-1, digits) || e.spells(f, -1, digits)
}

func (e *float) spells(f float64, precision int, digits []byte) bool {
	e.spelled = strconv.AppendFloat(e.spelled[:0], math.Abs(f), 'e', precision, e.bits)
	for i, digit := range digits {
		if e.spelled[i+min(i, 1)] != '0'+digit { // a point follows the first, and an exponent the last
			return false
		}
	}
	return true
}

func (e *float) put(buf []byte, f float64) []byte {
	if e.bits == 32 {
		return binary.BigEndian.AppendUint32(buf, math.Float32bits(float32(f)))
	}
	return binary.BigEndian.AppendUint64(buf, math.Float64bits(f))
}
