package column

import (
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// ranges encodes a range or a multirange. The literal shows which it is, and
// the server refuses the wrong one.
type ranges struct {
	bound *item
	out   literal
}

func newRange(t *Type, rules record.Rules, format string, leftOut keyReporter) (Encoder, error) {
	bound, err := newItem(t.Bound, rules, format, leftOut)
	if err != nil {
		return nil, err
	}
	e := &ranges{bound: bound}
	return viaText(rules, func(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
		// The JSON array [1,5] looks like a range, but does not say whether 5 is in it.
		if !isFreeText(kind) {
			return buf, 0, invalid(fault.Public(t.Name), text, `send a range as a string, such as "[1,5)"`)
		}
		e.out = literal{text: buf}
		c := cursor(trimSpace(text))
		ok, err := e.write(&c)
		if err == nil && (!ok || len(c) > 0) {
			err = invalid(fault.Public(t.Name), text, "write a range as [1,5) or empty, and a multirange as {[1,5),[7,9)}")
		}
		return e.out.finish(buf, err)
	}), nil
}

func (e *ranges) write(c *cursor) (ok bool, err error) {
	if !e.pass(c, '{') {
		return e.writeRange(c)
	}
	for n := 0; ; n++ {
		if *c = skipSpace(*c); e.pass(c, '}') {
			return true, nil
		}
		if n > 0 && !e.pass(c, ',') {
			return false, nil
		}
		*c = skipSpace(*c)
		if ok, err := e.writeRange(c); !ok || err != nil {
			return ok, err
		}
	}
}

func (e *ranges) writeRange(c *cursor) (ok bool, err error) {
	if c.word("empty") {
		e.out.text = append(e.out.text, "empty"...)
		return true, nil
	}
	if !e.pass(c, '[') && !e.pass(c, '(') {
		return false, nil
	}
	if ok, err = e.bound.writeField(&e.out, c, ")]"); err != nil {
		return false, fault.Errorf("lower bound: %w", err)
	}
	if !ok || !e.pass(c, ',') {
		return false, nil
	}
	if ok, err = e.bound.writeField(&e.out, c, ")]"); err != nil {
		return false, fault.Errorf("upper bound: %w", err)
	}
	return ok && (e.pass(c, ']') || e.pass(c, ')')), nil
}

// pass copies a mark, if it comes next.
func (e *ranges) pass(c *cursor, mark byte) bool {
	if !c.take(mark) {
		return false
	}
	e.out.put(mark)
	return true
}
