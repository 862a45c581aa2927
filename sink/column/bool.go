package column

import "github.com/vkconf/vkconf/parser/record"

//go:noinline
func newBool(rules record.Rules) Encoder {
	general := viaText(rules, encodeBool)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		switch {
		case v.Kind == record.Bool:
			return append(buf, byte(v.Int)), Binary, nil
		case !isFreeText(v.Kind):
		case string(v.Bytes) == "true":
			return append(buf, 1), Binary, nil
		case string(v.Bytes) == "false":
			return append(buf, 0), Binary, nil
		}
		return general(buf, v)
	}
}

func encodeBool(buf, text []byte, _ record.Kind) ([]byte, Outcome, error) {
	word := trimSpace(text)
	starts := func(whole string) bool { return len(word) <= len(whole) && hasWord(word, whole[:len(word)]) }
	switch {
	case len(word) == 0:
		return buf, 0, invalid("boolean", text, "")
	case starts("true"), starts("yes"), starts("1"), isWord(word, "on"):
		return append(buf, 1), Binary, nil
	case starts("false"), starts("no"), starts("0"), len(word) > 1 && starts("off"):
		return append(buf, 0), Binary, nil
	default:
		return buf, 0, invalid("boolean", text, "write true or false, yes or no, on or off, 1 or 0")
	}
}
