package column

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// groupedAmount matches an amount whose commas can only separate thousands.
var groupedAmount = regexp.MustCompile(`^[0-9]{1,3}((,[0-9]{3})+\.[0-9]*|(,[0-9]{3}){2,})$`)

// currency is what the database's lc_monetary makes of the type money, whose
// binary form counts the smallest units.
type currency struct {
	symbol []byte
	point  byte
	scale  int
}

// currencyOf reads how the database prints one unit, as in $1.00, 1,00 € or ￥1.
func currencyOf(database record.Database) currency {
	before, after, _ := strings.Cut(cmp.Or(database.Money, "$1.00"), "1")
	var c currency
	if len(after) > 1 && after[1] == '0' {
		rest := strings.TrimLeft(after[1:], "0")
		c.point, c.scale, after = after[0], len(after)-1-len(rest), rest
	}
	c.symbol = bytes.TrimSpace([]byte(before + after))
	return c
}

// spell is money's [formatter]. Brackets are the one minus sign that every locale reads.
func (c currency) spell(buf, form []byte) []byte {
	coins, unit := Signed(form), powersOfTen[c.scale]
	whole, fraction := coins/unit, coins%unit
	if coins < 0 {
		buf, whole, fraction = append(buf, '('), -whole, -fraction
	}
	if buf = strconv.AppendUint(buf, uint64(whole), 10); c.scale > 0 {
		buf = appendPadded(append(buf, c.point), fraction, c.scale)
	}
	if coins < 0 {
		buf = append(buf, ')')
	}
	return buf
}

// money reads an amount by the load's rules. The type's own input function
// would read it by lc_monetary, and take 12.5 for 125 in much of the world.
type money struct {
	currency
	t         *Type
	rules     record.Rules
	number    decimal
	ungrouped []byte
}

func newMoney(t *Type, rules record.Rules) Encoder {
	e := &money{currency: currencyOf(rules.Database), t: t, rules: rules}
	return numberViaText(rules, e.encodeText)
}

func (e *money) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	d, point := &e.number, pointOf(&e.rules, kind)
	if !d.scan(trimSpace(text), point) {
		if !isFreeText(kind) || !bytes.ContainsAny(text, "0123456789") {
			return buf, 0, wrongKind("money", text, kind)
		}
		if refusal := e.scanDecorated(text, point); refusal != "" {
			return buf, 0, invalid("money", text, refusal)
		}
	}
	rounded := d.round(e.scale)
	coins, fits := d.scaled(e.scale, math.MaxInt64)
	if !fits {
		return buf, 0, outOfRange(text, e.t)
	}
	out := binary.BigEndian.AppendUint64(buf, uint64(coins))
	if rounded {
		return inexact(buf, out, text, e.t, &e.rules)
	}
	return out, Binary, nil
}

// scanDecorated reads an amount with the currency's symbol, brackets or commas between thousands.
func (e *money) scanDecorated(text []byte, point byte) (refusal fault.Public) {
	amount, negative := bytes.TrimSpace(text), false
	if len(amount) > 1 && amount[0] == '(' && amount[len(amount)-1] == ')' {
		amount, negative = bytes.TrimSpace(amount[1:len(amount)-1]), true
	}
	// The sign may stand on either side of the symbol.
	for range 2 {
		amount = bytes.TrimSpace(bytes.TrimSuffix(bytes.TrimPrefix(amount, e.symbol), e.symbol))
		if !negative {
			if negative, amount = cutSign(amount); !negative {
				amount, negative = bytes.CutSuffix(amount, []byte{'-'})
			}
		}
		amount = bytes.TrimSpace(amount)
	}
	if point == '.' && groupedAmount.Match(amount) {
		e.ungrouped = copyWithout(e.ungrouped, amount, ',')
		amount = e.ungrouped
	}
	switch {
	case e.number.scan(amount, point) && !e.number.negative:
		e.number.negative = negative
		return ""
	case punctuatedNumber.Match(amount):
		return cmp.Or(separatorAdvice(amount, point), "write a plain number")
	default:
		return "write a plain number, or one with the symbol of the database's currency, " + fault.Public(e.symbol)
	}
}
