package json

import (
	"bytes"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/names"
)

// audit holds the folded keys of the objects that are still open.
type audit struct {
	text []byte
	keys [][]byte
}

// auditKeys applies reject_on_empty_key and reject_on_duplicate. They concern
// every key of a record, at any depth and whether or not a column takes it.
func (d *decoder) auditKeys(body []byte) error {
	d.audit.text, d.audit.keys = d.audit.text[:0], d.audit.keys[:0]
	_, err := d.auditValue(body, 0)
	return err
}

func (d *decoder) auditValue(b []byte, i int) (end int, err error) {
	var more bool
	switch b[i] {
	case '[':
		for i, more = enter(b, i, ']'); more && err == nil; i, more = advance(b, i, ']') {
			i, err = d.auditValue(b, i)
		}
		return i, err
	case '{':
		return d.auditObject(b, i)
	default:
		return skipValue(b, i, 0), nil
	}
}

func (d *decoder) auditObject(b []byte, i int) (end int, err error) {
	a, outer := &d.audit, len(d.audit.keys)
	var more bool
	for i, more = enter(b, i, '}'); more; i, more = advance(b, i, '}') {
		quoted, escaped, value := scanKey(b, i)
		name := d.unquoteKey(quoted, escaped)
		if d.rejectEmpty && b[value] == 'n' {
			return broken, fault.MissingValue.Errorf("key %.64q is null, and reject_on_empty_key is set", name)
		}
		if d.rejectDuplicates {
			start := len(a.text)
			a.text = names.AppendFolded(a.text, name)
			a.keys = append(a.keys, a.text[start:])
		}
		if i, err = d.auditValue(b, value); err != nil {
			return broken, err
		}
	}
	own := a.keys[outer:]
	slices.SortFunc(own, bytes.Compare)
	for n := 1; n < len(own); n++ {
		if bytes.Equal(own[n-1], own[n]) {
			return broken, fault.DuplicateField.Errorf("key %.64q is repeated, ignoring letter case, and reject_on_duplicate is set", own[n])
		}
	}
	a.keys = a.keys[:outer]
	return i, nil
}
