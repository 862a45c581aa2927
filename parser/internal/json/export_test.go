package json

// WellFormed is the scanner's judgement of a whole text.
func WellFormed(text []byte) bool {
	return skipSpace(text, skipValue(text, skipSpace(text, 0), 0)) == len(text)
}
