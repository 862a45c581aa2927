package sqlscan

import "regexp"

// Unclosed is the problem of a quote that has no partner.
const Unclosed = "this quote is never closed"

var (
	// opening is what stands before a quote that opens a string.
	opening = regexp.MustCompile(`[\s=(,][eE]?'$`)
	// closing is what stands after one that ends a string. One character and a quote is rather a delimiter, as in ','.
	closing = regexp.MustCompile(`^(?:[\s,);\]](?:[^']|$)|\|\||::|$)`)
)

// UnclosedQuote looks in a malformed text, before an offset, for a string whose
// closing quote was left out. It then ends at the quote that was to open the next
// string, and the mistake shows only later, as something else.
func UnclosedQuote(text string, before int) (offset int, found bool) {
	for token := At(text, 0); token.Kind != End && token.Start < before; token = At(text, token.End) {
		// A string of one character, such as ',', always looks as if it ended with an opening quote.
		if token.Kind == String && len(token.Value) > 1 && opening.MatchString(text[token.Start:token.End]) && !closing.MatchString(text[token.End:]) {
			return token.Start, true
		}
	}
	return 0, false
}
