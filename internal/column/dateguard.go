package column

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

var (
	monthNames = []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}
	dayNames = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
	// wholeDates are the words that need no digits beside them.
	wholeDates = []string{"now", "today", "tomorrow", "yesterday", "epoch", "infinity", "allballs"}
	// fillers are the other words of a date that name no zone.
	fillers = []string{"t", "j", "am", "pm", "ad", "bc", "at", "on", "tues", "weds", "thur", "thurs"}

	// clockTime matches a time of day with its offset, and leaves the date.
	clockTime = regexp.MustCompile(`[0-9]+:[0-9:.]*(\s*[aApP][mM])?(\s*[+-][0-9:]+)?`)
	// dashedDate matches a date whose hyphens cannot be the sign of an offset.
	dashedDate = regexp.MustCompile(`(^|[\s,])\w+-\w+-[0-9]+`)
	// posixZone matches GMT+2, which Java writes for two hours east and PostgreSQL reads as two hours west.
	posixZone = regexp.MustCompile(`(?i)(^|[^/a-z])(GMT|UTC?)\s*[+-]\s*0*:?0*[1-9]`)
)

// longestDate is more than PostgreSQL reads as a date or time.
const longestDate = 256

// dateWords is what the words of a date say about it.
type dateWords struct {
	month, whole bool
	other        bool // such as the name of a zone
}

func wordsOf(text []byte) (w dateWords) {
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r >= 0x80 || !isLetter(byte(r)) }) {
		exactly := func(name string) bool { return isWord(word, name) }
		orShort := func(name string) bool { return isWord(word, name) || isWord(word, name[:3]) }
		switch {
		case slices.ContainsFunc(monthNames, orShort) || exactly("sept"):
			w.month = true
		case slices.ContainsFunc(wholeDates, exactly):
			w.whole = true
		case !slices.ContainsFunc(dayNames, orShort) && !slices.ContainsFunc(fillers, exactly):
			w.other = true
		}
	}
	return w
}

// guard refuses text that the server would refuse for sure, or would read by a guess.
func (e *temporal) guard(text []byte) error {
	if len(text) > longestDate {
		return invalid(e.what, text, "")
	}
	words := wordsOf(text)
	if !words.whole && !bytes.ContainsAny(text, "0123456789") {
		return invalid(e.what, text, "")
	}
	if words.other && posixZone.Match(text) {
		return invalid(e.what, text, "programs disagree on which way GMT+n or UTC+n points; write the offset alone, as in +02:00, or use a FORMAT with '\"GMT\"OF'")
	}
	if e.isClock() {
		return nil
	}
	if e.mustConvert && (words.other || bytes.ContainsAny(dashedDate.ReplaceAll(text, nil), "+-")) {
		return invalid(e.what, text, "inside an array, composite or range, write a time with a zone as in 2024-03-04T10:00:00+01:00")
	}
	if words.month || words.whole {
		return nil
	}
	date := cursor(bytes.TrimLeftFunc(clockTime.ReplaceAll(text, []byte{' '}), func(r rune) bool { return r < '0' || r > '9' }))
	switch _, digits := date.number(7); {
	case digits == 0:
		return invalid(e.what, text, "it has no date")
	case digits == 6:
		return invalid(e.what, text, "six digits leave the order of year, month and day open; give the column a FORMAT such as 'YYMMDD'")
	case digits <= 2 && e.scanner.order == record.NoDateOrder:
		return invalid(e.what, text, "the order of day and month is not known; set date_order='dmy' or date_order='mdy'")
	default:
		return nil
	}
}
