package column

import (
	"bytes"
	"slices"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// No date is left to the server, whose reading would depend on its TimeZone,
// DateStyle and timezone_abbreviations, and on the time of the load.

var (
	monthNames = []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}
	dayNames = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
	// fillers are the words of a date that add nothing to it.
	fillers       = []string{"ad", "at", "on", "tues", "weds", "thur", "thurs"}
	relativeDates = []string{"now", "today", "tomorrow", "yesterday"}
)

const (
	unknownSpelling fault.Public = "its spelling is not known; write dates as in 2024-03-04 and times as in 10:00:00+01:00, or give the column a FORMAT"
	unknownOrder    fault.Public = "the order of day, month and year is not known; set date_order='dmy' or date_order='mdy', or give the column a FORMAT"
	noSuchTime      fault.Public = "there is no such date or time"
)

// datePart is one of a date's numbers.
type datePart struct{ n, digits int }

// dateWords reads a date or time in any spelling that needs no FORMAT.
// Its methods return why the text is refused, or "".
type dateWords struct {
	rest         cursor
	decimalComma bool
	moment

	parts             [3]datePart
	partCount         int
	month             int // if it is named
	hour              int // a leap second may carry the moment into the next
	hasClock          bool
	afterClock        bool // the last thing read was the time of day
	afterT, afterWord bool
	isOrdinal         bool // the parts are a year and a day of it
	bc                bool
	weekday           int  // from 1 for Sunday, if the text begins with one
	dayFirst          bool // one number came before the month's name
	zoneName          []byte
}

// hasDate reports whether all of the date has been read.
func (w *dateWords) hasDate() bool {
	return w.partCount+min(w.month, 1) == len(w.parts)
}

// readWords sets m to what text says.
func (e *temporal) readWords(text []byte, m *moment) fault.Public {
	switch {
	case isWord(text, "epoch") && !e.isClock():
		*m = moment{zoned: e.t.OID == pgtype.TimestamptzOID}
		return ""
	case isWord(text, "allballs") && e.isClock():
		*m = moment{zoned: e.t.OID == pgtype.TimetzOID}
		return ""
	}
	w := dateWords{rest: text, decimalComma: e.rules.DecimalComma}
	for len(w.rest) > 0 {
		if refusal := w.next(e.isClock()); refusal == noSuchTime && e.isClock() {
			return "there is no such time of day"
		} else if refusal != "" {
			return refusal
		}
	}
	hasDate := w.hasDate()
	switch {
	case e.isClock() && !w.hasClock:
		return "it has no time of day"
	case hasDate:
		if refusal := w.resolveDate(e.rules.DateOrder); refusal != "" {
			return refusal
		}
	case w.partCount > 0 || w.month > 0:
		return unknownSpelling
	case !e.isClock():
		return "it has no date"
	}
	*m = w.moment
	m.dateOnly = !w.hasClock
	switch name := w.zoneName; {
	case name == nil:
		return ""
	case e.t.OID == pgtype.DateOID && slices.Contains(ambiguousAbbreviations, string(name)):
		return "" // a date is stored as written, whatever the zone
	case !m.zoned:
		return e.zones.apply(name, m, hasDate)
	case len(name) > 2 && !bytes.ContainsFunc(name, unicode.IsLower), e.zones.load(name) != nil:
		return "" // an offset says more than a name
	default:
		return unknownSpelling
	}
}

func (w *dateWords) next(clockFirst bool) fault.Public {
	c, afterWord := w.rest[0], w.afterWord
	w.afterWord = isLetter(c)
	var following byte
	if len(w.rest) > 1 {
		following = w.rest[1]
	}
	switch {
	case isDigit(c):
		return w.number(clockFirst)
	case isLetter(c):
		return w.word()
	case (c == '+' || c == '-') && (w.afterClock || w.hasDate()):
		return w.readOffset()
	case isSpace(c), c == '(', c == ')', c == '[', c == ']':
	case c == ',' && (!w.afterClock || !isDigit(following)): // else it may be a decimal comma
	case isDateSeparator(c) && (w.month > 0 || isLetter(following)) && (isDigit(following) || isLetter(following) || afterWord) && !w.hasDate():
	case (c == ':' || c == '_') && w.hasDate() && !w.hasClock && isDigit(following): // as in a web server's log
	default:
		return unknownSpelling
	}
	w.rest = w.rest[1:]
	return ""
}

func isDateSeparator(c byte) bool { return c == '-' || c == '/' || c == '.' }

func (w *dateWords) number(clockFirst bool) fault.Public {
	n, digits := w.rest.number(9)
	started := w.partCount+w.month > 0
	w.afterClock = false
	switch compact := digits == 4 || digits == 6; {
	case digits <= 2 && w.rest.take(':'):
		return w.clock(n)
	case !started && !w.afterT && digits < 8 && w.takeJoinedDate(datePart{n, digits}):
	case compact && (w.afterT || w.hasDate() || clockFirst && !started):
		if digits == 4 {
			return w.setClock(n/100, n%100, 0)
		}
		if w.rest.take('.') && !w.rest.fraction(&w.moment) {
			return unknownSpelling
		}
		return w.setClock(n/1e4, n/100%100, n%100)
	case digits == 8 && !started:
		w.parts, w.partCount = [3]datePart{{n / 1e4, 4}, {n / 100 % 100, 2}, {n % 100, 2}}, 3
	case digits == 6 && !started:
		return "six digits leave the order of year, month and day open; give the column a FORMAT such as 'YYMMDD'"
	case w.hasDate() || w.afterT || digits > 4:
		return unknownSpelling
	default:
		w.parts[w.partCount] = datePart{n, digits}
		w.partCount++
	}
	return ""
}

// takeJoinedDate reads the rest of a date such as 3.4.24, or of a year and its day such as 2024-064.
func (w *dateWords) takeJoinedDate(first datePart) bool {
	if len(w.rest) == 0 || !isDateSeparator(w.rest[0]) {
		return false
	}
	separator, rest := w.rest[0], w.rest[1:]
	var second, third datePart
	second.n, second.digits = rest.number(4)
	goesOn := rest.take(separator)
	if goesOn {
		third.n, third.digits = rest.number(7)
	}
	isOrdinal := !goesOn && first.digits == 4 && second.digits == 3
	if !isOrdinal && (second.digits == 0 || second.digits > 2 || third.digits == 0) {
		return false
	}
	w.rest, w.parts, w.partCount, w.isOrdinal = rest, [3]datePart{first, second, third}, len(w.parts), isOrdinal
	return true
}

// clock reads what follows the hour and its colon.
func (w *dateWords) clock(hour int) fault.Public {
	minute, digits := w.rest.number(2)
	second := 0
	if digits > 0 && w.rest.take(':') {
		second, digits = w.rest.number(2)
		comma := len(w.rest) > 1 && isDigit(w.rest[1]) && w.rest.take(',')
		if comma && !w.decimalComma {
			return "set decimal_separator=',' if the comma marks a fraction of a second"
		}
		if comma || w.rest.take('.') {
			w.rest.fraction(&w.moment) // it may be empty, as in PostgreSQL
		}
	}
	if digits == 0 || startsWithDigit(w.rest) {
		return unknownSpelling
	}
	return w.setClock(hour, minute, second)
}

func (w *dateWords) setClock(hour, minute, second int) fault.Public {
	if w.hasClock || w.zoneName != nil || w.zoned {
		return unknownSpelling
	}
	w.hour, w.seconds = hour, int32(hour*3600+minute*60+second)
	w.hasClock, w.afterClock, w.afterT = true, true, false
	if minute > 59 || second > 60 || w.sinceMidnight() > microsPerDay {
		return noSuchTime
	}
	return ""
}

// readOffset takes +5, +530, +0530, +05:30 or +05:30:15.
func (w *dateWords) readOffset() fault.Public {
	west := w.rest[0] == '-'
	w.rest = skipSpace(w.rest[1:])
	hours, digits := w.rest.number(4)
	var minutes, seconds int
	if digits > 2 {
		hours, minutes = hours/100, hours%100
	} else if digits > 0 && w.rest.take(':') {
		if minutes, digits = w.rest.number(2); digits > 0 && w.rest.take(':') {
			seconds, digits = w.rest.number(2)
		}
	}
	if digits == 0 || w.zoned || hours > 15 || minutes > 59 || seconds > 59 || startsWithDigit(w.rest) {
		return unknownSpelling
	}
	if w.offset, w.zoned = int32(hours*3600+minutes*60+seconds), true; west {
		w.offset = -w.offset
	}
	// Java's GMT+2 is two hours east, and PostgreSQL's two hours west.
	if w.zoneName != nil && w.offset != 0 {
		return "programs disagree on which way GMT+n or UTC+n points; write the offset alone, as in +02:00, or use a FORMAT with '\"GMT\"OF'"
	}
	return ""
}

// word takes the words that belong to a time of day, and leaves the others to name.
func (w *dateWords) word() fault.Public {
	start := w.rest
	switch word := w.rest.takeWhile(isLetter); {
	case isWord(word, "am") || isWord(word, "pm"):
		hour := hourOfDay(w.hour, isWord(word, "pm"))
		if w.seconds += int32(hour-w.hour) * 3600; !w.hasClock || w.hour > 12 || w.sinceMidnight() > microsPerDay {
			return noSuchTime
		}
		w.hour = hour
	case isWord(word, "t") && !w.hasClock && (w.hasDate() || w.partCount == 0) && startsWithDigit(skipSpace(w.rest)):
		w.afterT = true
	case (isWord(word, "z") || isWord(word, "utc") || isWord(word, "gmt")) && len(w.rest) == 0 && w.hasClock && !w.zoned && w.zoneName == nil:
		w.zoned = true
	default:
		return w.name(word, start)
	}
	return ""
}

func startsWithDigit(text []byte) bool { return len(text) > 0 && isDigit(text[0]) }

// name takes the name of a month, a day, an era or a zone. Start is the text from the word on.
func (w *dateWords) name(word []byte, start cursor) fault.Public {
	exactly := func(name string) bool { return isWord(word, name) }
	orShort := func(name string) bool { return isWord(word, name) || isWord(word, name[:3]) }
	month := slices.IndexFunc(monthNames, orShort) + 1
	if exactly("sept") {
		month = int(time.September)
	}
	switch {
	case month > 0 && w.month == 0 && !w.hasDate():
		w.month, w.afterClock, w.dayFirst = month, false, w.partCount == 1
	case exactly("bc"):
		w.bc = true
	case w.partCount+w.month == 0 && slices.ContainsFunc(dayNames, orShort):
		w.weekday = slices.IndexFunc(dayNames, orShort) + 1
	case slices.ContainsFunc(dayNames, orShort), slices.ContainsFunc(fillers, exactly):
	case slices.ContainsFunc(relativeDates, exactly):
		return "it would depend on when it is loaded; send the time itself, or load the column kafka_timestamp"
	case w.zoneName != nil || month > 0 || !w.hasClock && !w.hasDate():
		return unknownSpelling
	case len(w.rest) > 0 && w.rest[0] == '/':
		w.rest = start
		w.zoneName = w.rest.takeWhile(func(c byte) bool { return isLetter(c) || isDigit(c) || c == '/' || c == '_' || c == '-' || c == '+' })
	default:
		w.zoneName = word
	}
	return ""
}

func (w *dateWords) resolveDate(order record.DateOrder) fault.Public {
	first, second, third := w.parts[0], w.parts[1], w.parts[2]
	var year, day datePart
	refusal := noSuchTime
	switch month := w.month; {
	case w.isOrdinal:
		start, ok := civilDays(first.n, 1, 1)
		if w.days = start + int64(second.n) - 1; !ok || w.bc || second.n < 1 || second.n > 365-28+daysInMonth(first.n, 2) {
			return refusal
		}
		return ""
	case month > 0 && first.digits > 2:
		year, day = first, second
	case month > 0 && (second.digits > 2 || order != record.NoDateOrder || w.isRFC822()):
		year, day = second, first
	case first.digits > 2:
		year, w.month, day = first, second.n, third
	case order == record.DayFirst:
		year, w.month, day, refusal = third, second.n, first, noSuchTime+" with date_order='dmy'"
	case order == record.MonthFirst:
		year, w.month, day, refusal = third, first.n, second, noSuchTime+" with date_order='mdy'"
	default:
		return unknownOrder
	}
	switch {
	case year.digits <= 2 && !w.bc:
		year.n = nearestYear(year.n)
	case year.n == 0:
		return refusal
	case w.bc:
		year.n = 1 - year.n
	}
	// The calendar repeats every 400 years, which turns a year BC into one AD.
	const daysPerCycle = 146097
	cycles := max(0, 400-year.n) / 400
	days, ok := civilDays(year.n+400*cycles, w.month, day.n)
	if w.days = days - int64(cycles)*daysPerCycle; !ok || day.digits > 2 {
		return refusal
	}
	return ""
}

// isRFC822 is true of a date such as Mon, 4 Mar 24, whose weekday confirms the order of its numbers.
func (w *dateWords) isRFC822() bool {
	date := time.Date(nearestYear(w.parts[1].n), time.Month(w.month), w.parts[0].n, 0, 0, 0, 0, time.UTC)
	return w.dayFirst && w.weekday == int(date.Weekday())+1
}

// nearestYear returns the year with those last two digits that is nearest to 2020, as PostgreSQL does.
func nearestYear(twoDigits int) int { return 1970 + (twoDigits+30)%100 }
