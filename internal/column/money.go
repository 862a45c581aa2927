package column

import (
	"bytes"
	"regexp"

	"github.com/vkconf/vkconf/parser/record"
)

// groupedAmount matches an amount whose commas can only separate thousands.
var groupedAmount = regexp.MustCompile(`^[^0-9.,]*[0-9]{1,3}((,[0-9]{3})+\.[0-9]*|(,[0-9]{3}){2,})[^0-9.,]*$`)

// newMoney guards an input function that skips commas wherever they stand,
// reads the empty string as zero, and knows no exponents.
func newMoney(rules record.Rules) Encoder {
	var number decimal
	return viaText(rules, func(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
		amount, point := trimSpace(text), pointOf(&rules, kind)
		commas := bytes.Count(amount, []byte{','})
		switch {
		case number.scan(amount, point):
			return appendAmount(buf, &number, text)
		case !isFreeText(kind) || !bytes.ContainsAny(amount, "0123456789"):
			return buf, 0, misplaced("money", text, kind)
		case point == ',' && commas <= 1 && bytes.IndexByte(amount, '.') < 0:
			return appendPointed(buf, amount), ForServer, nil
		case point == '.' && (commas == 0 || groupedAmount.Match(amount)):
			return append(buf, amount...), ForServer, nil
		default:
			return buf, 0, invalid("money", text, separatorAdvice(amount, point))
		}
	})
}

// appendAmount writes a number without an exponent, and with more decimals than any currency has.
func appendAmount(buf []byte, d *decimal, text []byte) ([]byte, Outcome, error) {
	const mostDigits, mostDecimals = 19, 12
	if !d.isZero() && d.magnitude() > mostDigits {
		return buf, 0, outOfRange(text, &Type{Name: "money"})
	}
	if d.negative {
		buf = append(buf, '-')
	}
	for place := min(max(d.magnitude(), 1), mostDigits) - 1; place >= -min(max(d.scale, 0), mostDecimals); place-- {
		if place == -1 {
			buf = append(buf, '.')
		}
		buf = append(buf, '0'+byte(d.span(place, 1)))
	}
	return buf, ForServer, nil
}
