package loadspec

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/sqlscan"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		everyClause, `a, b AS f(E'\'', $$)$$) /* c */, c FILLER int[]`, `FILTER F(d=E'\x41\u00e9') DELIMITER ','`,
		`url=http://u:p@h,s={"a":[1]},password='x'`, `"S".t`, "1 day 00:00:01.5",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := ParseCopy(text)
		checkOutcome(t, spec, err)
		for _, stored := range []Stored{{Columns: text}, {Filters: text}, {Parser: text}, {ParserParameters: text}, {SourceParameters: text}} {
			spec, err := stored.Spec()
			checkOutcome(t, spec, err)
			if err == nil && (spec.NoCommit || spec.Skip > 0 || spec.Rejects.Name != "" || spec.Source.Name != "KafkaSource") {
				t.Errorf("%+v added a clause: %+v", stored, spec)
			}
		}
		if name, err := ParseName(text); err == nil {
			again, _ := ParseName(`"` + strings.ReplaceAll(name, `"`, `""`) + `"`)
			equal(t, again, name)
		}
		if length, _ := ParseInterval(text); length < 0 {
			t.Errorf("got %v", length)
		}
	})
}

// checkOutcome checks that a mistake has a place, and that SQL kept as text
// stays inside the parentheses that it is pasted into.
func checkOutcome(t *testing.T, spec *Spec, err error) {
	if err != nil {
		if _, ok := errors.AsType[*SyntaxError](err); !ok && !errors.Is(err, sqlscan.ErrTooLong) {
			t.Errorf("an error with no place: %v", err)
		}
		return
	}
	for _, column := range spec.Columns {
		pasted := "(" + column.Expression + column.FillerType + ")"
		depth := 0
		for token := sqlscan.At(pasted, 0); token.Kind != sqlscan.End; token = sqlscan.At(pasted, token.End) {
			if token.Is("(") {
				depth++
			} else if token.Is(")") {
				depth--
			}
			if token.Is(";") || (depth == 0) != (token.End == len(pasted)) {
				t.Fatalf("%q escapes its parentheses", pasted)
			}
		}
		equal(t, depth, 0)
	}
}

// BenchmarkLongPieces shows that the time for a byte does not grow with the text.
func BenchmarkLongPieces(b *testing.B) {
	for name, item := range map[string]string{"bare": "a=/*,", "json": `a={"b":1},`, "quoted": "a='b' ", "options": "NULL '' "} {
		for _, size := range []int{10_000, 1_000_000} {
			stored := Stored{ParserParameters: strings.Repeat(item, size/len(item))}
			b.Run(fmt.Sprint(name, size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					if _, err := stored.Spec(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
