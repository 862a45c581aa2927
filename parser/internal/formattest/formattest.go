// Package formattest runs a format in tests, and holds it to the promises that
// every decoder makes.
package formattest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Params are a call's parameters.
type Params map[string]string

// Call returns the call of a parser with the parameters.
func (ps Params) Call(name string) loadspec.Call {
	call := loadspec.Call{Name: name}
	for name, value := range ps {
		call.Params = append(call.Params, loadspec.Param{Name: name, Value: value})
	}
	return call
}

// Fields makes fields of the names in a list with spaces. __raw__ is a whole one.
func Fields(names string) []record.Field {
	var fields []record.Field
	for name := range strings.FieldsSeq(names) {
		fields = append(fields, record.Field{Name: name, Whole: name == "__raw__"})
	}
	return fields
}

// Bound is a decoder under test.
type Bound struct {
	record.Decoder
	Row      record.Row
	explodes bool
}

// Bind configures the named parser and binds it.
func Bind(t testing.TB, name string, open parser.OpenRegistry, ps Params, fields []record.Field) *Bound {
	t.Helper()
	p, err := parser.New(ps.Call(name), open)
	if err != nil {
		t.Fatal(err)
	}
	decoder, err := p.Bind(fields)
	if err != nil {
		t.Fatal(err)
	}
	return &Bound{decoder, record.Row{Values: make([]record.Value, len(fields))}, p.Exploded() != ""}
}

// Outcome is what became of one record.
type Outcome struct {
	// Shown is the values, each as kind:text, or "reject: " and the reason.
	Shown    string
	Rejected bool
	Code     fault.Code
	Raw      string
	Alone    []byte
}

// Decode returns a message's outcomes. Each record must fare the same when it
// is replayed alone, and the message must stay as it was.
func (b *Bound) Decode(t testing.TB, message []byte) []Outcome {
	t.Helper()
	before := bytes.Clone(message)
	outcomes := b.decode(t, message, false)
	if !bytes.Equal(message, before) {
		t.Fatalf("the message %q became %q", before, message)
	}
	for _, o := range outcomes {
		again := b.decode(t, o.Alone, b.explodes)
		if len(again) == 2 && strings.HasPrefix(again[0].Shown, "supersede") { // one record, as two rows
			if again[0].Shown == o.Shown {
				continue
			}
			again = again[1:]
		}
		if len(again) != 1 || again[0].Rejected != o.Rejected || !o.Rejected && again[0].Shown != o.Shown {
			t.Fatalf("a record of %q gave %s\nbut alone, as %q, it gives %+v", message, o.Shown, o.Alone, again)
		}
	}
	return outcomes
}

func (b *Bound) decode(t testing.TB, message []byte, labelled bool) []Outcome {
	t.Helper()
	if b.explodes {
		b.Decoder.(record.MetadataReader).SetMetadata(record.Metadata{Replayed: labelled})
	}
	if err := b.Begin(t.Context(), message); err != nil {
		t.Fatal(err)
	}
	var outcomes []Outcome
	var rows []record.Row
	for b.soil(); b.Next(&b.Row); b.soil() {
		o := Outcome{Shown: show(&b.Row), Rejected: b.Row.Err != nil, Code: fault.CodeOf(b.Row.Err)}
		if o.Rejected && (fault.Of(b.Row.Err) != fault.Record || !utf8.ValidString(o.Shown) || strings.Contains(o.Shown, "\x00")) {
			t.Fatalf("%q is not the row's fault, or cannot be stored as text", o.Shown)
		}
		if o.Rejected && fault.Redacted(b.Row.Err) == fault.Redacted(nil) {
			t.Fatalf("%q has no form for the log", o.Shown)
		}
		if o.Code == fault.InvalidRecord {
			t.Fatalf("%q has no specific code", o.Shown)
		}
		outcomes, rows = append(outcomes, o), append(rows, b.Row)
	}
	// Raw is read last, since it must outlive the calls that follow it.
	for i, row := range rows {
		outcomes[i].Raw, outcomes[i].Alone = string(row.Raw), row.Raw
		if row.Framing != nil {
			outcomes[i].Alone = row.Framing.Wrap(row.Raw)
		}
	}
	return outcomes
}

// soil fills the row with what a decoder must overwrite.
func (b *Bound) soil() {
	for i := range b.Row.Values {
		b.Row.Values[i] = record.Value{Kind: record.Text, Bytes: []byte("stale")}
	}
	b.Row.Op, b.Row.Raw, b.Row.Err = record.Delete, []byte("stale"), errors.New("stale")
	b.Row.Framing = &format.Affixes{Before: []byte("stale")}
}

func show(row *record.Row) string {
	if row.Err != nil {
		return "reject: " + row.Err.Error()
	}
	kinds := strings.Fields("- null text string number bool int float32 float64 bytes decimal date time timestamp local nested bits")
	var shown []string
	if row.Op != record.Insert {
		shown = append(shown, [...]string{record.Delete: "delete", record.Supersede: "supersede", record.Truncate: "truncate", record.Skip: "skip"}[row.Op])
	}
	for _, v := range row.Values {
		if v.Kind == record.Absent || v.Kind == record.Null {
			shown = append(shown, kinds[v.Kind])
		} else {
			shown = append(shown, fmt.Sprintf("%s:%s", kinds[v.Kind], v.AppendText(nil)))
		}
	}
	return strings.Join(shown, " ")
}

// Expect checks a message's outcomes. A wanted "reject: x" matches any reason that holds x.
func (b *Bound) Expect(t testing.TB, message string, want ...string) []Outcome {
	t.Helper()
	got := b.Decode(t, []byte(message))
	if !slices.EqualFunc(got, want, func(o Outcome, want string) bool {
		part, reject := strings.CutPrefix(want, "reject: ")
		return o.Shown == want || reject && o.Rejected && strings.Contains(o.Shown, part)
	}) {
		t.Errorf("%.300q", message)
		for _, o := range got {
			t.Errorf("   got %.400q", o.Shown)
		}
		t.Fatalf("  want %.400q", want)
	}
	return got
}

// Unmatched returns the list to which each name that the decoder reports is added, with its sample.
func (b *Bound) Unmatched() *[]string {
	var told []string
	b.Decoder.(record.Noticer).OnUnmatched(func(name string, sample *record.Value) {
		told = append(told, name+" "+show(&record.Row{Values: []record.Value{*sample}}))
	})
	return &told
}

// LeftOut is [Bound.Unmatched] for the keys that call for no column.
func (b *Bound) LeftOut() *[]string {
	var told []string
	b.Decoder.(record.Noticer).OnLeftOut(func(path string) { told = append(told, path) })
	return &told
}

// Load decodes a message that must hold only good records, as a load would.
func (b *Bound) Load(t testing.TB, message []byte) {
	if err := b.Begin(context.Background(), message); err != nil {
		t.Fatal(err)
	}
	rows := 0
	for ; b.Next(&b.Row); rows++ {
		if b.Row.Err != nil {
			t.Fatal(b.Row.Err)
		}
	}
	if rows == 0 {
		t.Fatal("no rows")
	}
}

// ExpectNoAllocation checks that the messages cost no allocation once they have been seen.
func (b *Bound) ExpectNoAllocation(t testing.TB, messages ...[]byte) {
	t.Helper()
	if n := testing.AllocsPerRun(50, func() {
		for _, message := range messages {
			b.Load(t, message)
		}
	}); n != 0 && !hasRaceDetector() {
		t.Errorf("%v allocations for %.200q", n, messages)
	}
}

// hasRaceDetector matters since a [sync.Pool] then drops items at random, and so allocates.
func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// OrderFields are the columns of the workload that the benchmarks share.
const OrderFields = "id ts customer_id sku qty price country paid session note"
