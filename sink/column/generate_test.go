package column

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// generator makes spellings, the same ones in every run.
type generator struct{ *rand.Rand }

func newGenerator() generator { return generator{rand.New(rand.NewPCG(1, 2))} }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// run returns up to most characters of an alphabet.
func (g generator) run(alphabet string, minDigits, most int) string {
	letters := []rune(alphabet)
	var out strings.Builder
	for range minDigits + g.IntN(most-minDigits+1) {
		out.WriteRune(letters[g.IntN(len(letters))])
	}
	return out.String()
}

func (g generator) digits(minDigits, most int) string {
	return g.run(g.pick("0123456789", "0123456789", "09", "9", "045"), minDigits, most)
}

// damage adds, drops or replaces one character.
func (g generator) damage(s, alphabet string) string {
	letters := []rune(s)
	at := g.IntN(len(letters) + 1)
	return string(letters[:at]) + g.run(alphabet, 0, 1) + string(letters[min(at+g.IntN(2), len(letters)):])
}

func (g generator) spaced(s string) string {
	return g.pick("", "", "", " ", "\t") + s + g.pick("", "", "", " ", "\r\n")
}

func (g generator) boolean() string {
	return g.spaced(g.pick("true", "false", "TRUE", "False", "t", "F", "yes", "No", "y", "n", "on", "OFF", "of", "1", "0", "tru"))
}

func (g generator) integer() string {
	if g.IntN(4) == 0 {
		return g.pick("", "-") + g.pick("3276", "214748364", "922337203685477580") + g.pick("6", "7", "8", "9")
	}
	return g.spaced(g.pick("", "", "-", "+") + g.digits(1, 1+g.IntN(21)))
}

func (g generator) decimal() string {
	switch g.IntN(12) {
	case 0:
		return g.spaced(g.pick("NaN", "nan", "Infinity", "-Infinity", "+inf", "-INF", "0", "-0", "-0.000", ".5", "5."))
	case 1:
		return g.digits(1, 3) + "e" + g.pick("", "-") + g.pick("37", "38", "39", "44", "45", "46", "307", "308", "323", "324", "16383", "16384", "131072")
	default:
		size := 1 + g.IntN(24)
		return g.spaced(g.pick("", "", "-", "+") + g.digits(1, size) + g.pick("", "."+g.digits(1, size), "."+g.digits(1, 4)) +
			g.pick("", "", "", g.pick("e", "E+", "e-")+g.digits(1, 1)))
	}
}

func (g generator) text() string { return g.run(g.pick("ab ", "aé€😀 \\\"\n"), 0, 1+g.IntN(20)) }

func (g generator) bytea() string {
	if g.IntN(2) == 0 {
		return `\x` + g.run("09afAF", 0, 8) + g.pick("", " ", "\n") + g.run("09af", 0, 2)
	}
	return g.run("aé", 0, 3) + g.pick("", `\\`, `\000`, `\377`, `\101`, `\400`) + g.run("a1", 0, 2)
}

func (g generator) uuid() string {
	layout := g.pick("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx",
		"{xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx}", strings.Repeat("x", 32), strings.Repeat("xxxx-", 7)+"xxxx")
	return strings.Map(func(r rune) rune {
		if r == 'x' {
			return rune(g.run("0123456789abcdefABCDEF", 1, 1)[0])
		}
		return r
	}, layout)
}

func (g generator) json() string { return g.jsonWithin(3) }

func (g generator) jsonWithin(depth int) string {
	quoted := func() string {
		part := func() string {
			return g.pick("", "a", "b", "é", `\n`, `\\`, `\"`, `\u00e9`, `\ud83d\ude00`, `\\u0000`, "1e999999", "[", g.pick(`\u0000`, `\ud83d`, `\uDE00`, ""))
		}
		return `"` + part() + part() + `"`
	}
	switch n := g.IntN(5); {
	case n == 0 && depth > 0:
		return g.spaced("[" + g.jsonWithin(depth-1) + "," + g.jsonWithin(depth-1) + "]")
	case n == 1 && depth > 0:
		return g.spaced("{" + quoted() + ":" + g.jsonWithin(depth-1) + ", " + quoted() + ": " + g.jsonWithin(depth-1) + "}")
	case n == 2:
		return quoted()
	default:
		return g.pick("true", "false", "null", "[]", "{}", "0", "-1.50", "1E+3", "12345678901234567890123", g.pick("1e131072", "1e-16384", "0e999999", "2"))
	}
}

// day favours the ends of months and the days on which clocks change.
func (g generator) day() (year, month, day int) {
	switch g.IntN(4) {
	case 0:
		return 1 + g.IntN(9999), 1 + g.IntN(12), 27 + g.IntN(5)
	case 1:
		return 1880 + g.IntN(200), 1 + g.IntN(12), 1 + g.IntN(28)
	default:
		change, _ := time.Parse(time.DateOnly, g.pick("2024-03-10", "2024-11-03", "2024-03-31", "2024-10-27", "2024-04-07", "2024-10-06",
			"2011-12-30", "2011-12-29", "1883-11-18", "2100-03-14", "2040-11-04", "1999-12-31"))
		return change.Year(), int(change.Month()), change.Day()
	}
}

func (g generator) date() string {
	year, month, day := g.day()
	const iso = "%04d-%02d-%02d"
	return fmt.Sprintf(g.pick(iso, iso, iso, iso, "%04d/%d/%d", "%04d.%02d.%02d", "%04d%02d%02d"), year, month, day)
}

func (g generator) orderedDate() string {
	year, month, day := g.day()
	return fmt.Sprintf(g.pick("%[2]d/%[3]d/%04[1]d", "%02[3]d.%02[2]d.%04[1]d", "%02[3]d-%02[2]d-%04[1]d"), year, month, day)
}

func (g generator) clock() string {
	hour := g.IntN(4)
	if g.IntN(2) == 0 {
		hour = g.IntN(25)
	}
	minute, second := g.IntN(5)*15-g.IntN(2), g.IntN(3)*30-g.IntN(2)
	minute, second = max(minute, 0), max(second, 0)
	if hour == 23 && second == 60 {
		second = 59 // versions differ on a leap second with a fraction
	}
	fraction := g.pick("", "."+g.digits(1, 12), "."+g.digits(3, 3), "."+g.digits(6, 6)+"5")
	switch g.IntN(6) {
	case 0:
		return fmt.Sprintf("%d:%02d", hour%24, minute) + g.pick("", " PM", " am", "pm")
	default:
		return fmt.Sprintf("%02d:%02d:%02d", hour%24, minute, second) + fraction
	}
}

func (g generator) offset() string {
	return g.pick(" Z", " UTC", " +01", " -0800", " +05:30", " -15:59", " +00:00")[g.IntN(2):]
}

func (g generator) localTimestamp() string {
	return g.spaced(g.date() + g.pick("T", " ") + g.clock())
}

func (g generator) zonedTimestamp() string {
	clock, offset := g.clock(), g.offset()
	if !isDigit(clock[len(clock)-1]) {
		offset = " " + offset[strings.LastIndexByte(offset, ' ')+1:]
	}
	return g.date() + g.pick("T", " ") + clock + offset
}

func (g generator) timestamp() string {
	return g.pick(g.date(), g.localTimestamp(), g.localTimestamp(), g.zonedTimestamp(), g.pick("infinity", "-Infinity", g.date()+" 24:00:00"))
}

func (g generator) orderedTimestamp() string {
	return g.orderedDate() + g.pick("", " "+g.clock(), "T"+g.clock())
}

func (g generator) array() string {
	element := func() string {
		return g.spaced(g.pick("a", "b c", `"d,e"`, `""`, "NULL", `"NULL"`, `nu\ll`, `f\,g`, `"h\"\\"`, `i\ `, "é"))
	}
	row := func() string { return g.spaced("{" + element() + "," + element() + "}") }
	return g.pick(row(), row(), "{"+row()+","+row()+"}", "{}", "[0:1]="+row())
}

func (g generator) field() string {
	return g.pick("", "a", " b ", `"c,d"`, `""`, `"e""f"`, `g\)`, `h"i"j`, `"\\"`)
}

func (g generator) composite() string { return g.spaced("(" + g.field() + "," + g.field() + ")") }

func (g generator) textRange() string {
	return g.spaced(g.pick("EMPTY", g.pick("[", "(")+g.field()+","+g.field()+g.pick("]", ")"), "[a,"+g.field()+")"))
}

func (g generator) multirange() string {
	return "{" + g.pick("", g.textRange(), g.textRange()+","+g.textRange()) + "}"
}
