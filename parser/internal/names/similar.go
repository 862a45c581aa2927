package names

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// longestName is where PostgreSQL cuts a name.
const longestName = 63

// Similar reports whether a key could fill a field by [record.Field.TakesSimilar].
func Similar(key, field string) bool {
	words := appendWords(nil, []byte(field))
	return bytes.Equal(appendWords(nil, []byte(key)), words) ||
		len(key) > longestName && bytes.Equal(AppendFolded(nil, cut([]byte(key))), AppendFolded(nil, []byte(field)))
}

// addSimilar lets similar keys fill a field, also from within a nested value.
func (m *Matcher) addSimilar(slot int) {
	name, separator := []byte(m.fields[slot].Name), []byte(m.options.Separator)
	words := string(appendWords(nil, name))
	m.similar[words] = append(m.similar[words], slot)
	for i := range name {
		if len(separator) > 0 && bytes.HasPrefix(name[i:], separator) {
			outer := string(appendWords(nil, name[:i]))
			m.similarPrefixes[outer] = append(m.similarPrefixes[outer], slot)
		}
	}
}

// findSimilar returns the one field that the current path is similar to, and those that go on from such a path.
func (m *Matcher) findSimilar() (slots, within []int) {
	m.fold = appendWords(m.fold[:0], m.path)
	slots, within = m.similar[string(m.fold)], m.similarPrefixes[string(m.fold)]
	if slots == nil && len(m.path) > longestName {
		m.fold = AppendFolded(m.fold[:0], cut(m.path))
		slots = m.folded[string(m.fold)]
	}
	if len(slots) != 1 || !m.fields[slots[0]].TakesSimilar {
		return nil, within
	}
	return slots, within
}

func cut(name []byte) []byte {
	end := longestName
	for end > 0 && !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end]
}

// appendWords appends a name in lower case, with _ between its words. It keeps all other
// punctuation, and any at the ends, since _id, __op and price% are not id, op and price.
func appendWords(buf, name []byte) []byte {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var before rune
	for len(name) > 0 {
		r, size := utf8.DecodeRune(name)
		after, _ := utf8.DecodeRune(name[size:])
		switch {
		case (r == ' ' || r == '-') && inWord(before) && inWord(after):
			buf, before, name = append(buf, '_'), r, name[size:]
			continue
		case !inWord(before) || !inWord(r):
		case unicode.IsDigit(before) != unicode.IsDigit(r), // line1
			unicode.IsUpper(r) && (unicode.IsLower(before) || unicode.IsUpper(before) && unicode.IsLower(after)): // unitPrice, HTTPStatus
			buf = append(buf, '_')
		}
		buf, before, name = AppendFolded(buf, name[:size]), r, name[size:]
	}
	return buf
}
