package delimited_test

import (
	"encoding/csv"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/delimited"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

func boundCSV(t testing.TB, params ps, names string) *formattest.Bound {
	return formattest.Bind(t, "FCSVPARSER", nil, params, formattest.Fields(names))
}

var headed = ps{"header": "true"}

func TestCSV(t *testing.T) {
	ab, cd := "text:a text:b", "text:c text:d"
	for _, tt := range []struct {
		name    string
		params  ps
		message string
		want    []string
	}{
		{"quotes", nil, `"a""\,",""` + "\r\n\"c\r\nd\",", []string{`text:a"\, text:`, "text:c\r\nd null"}},
		{"spaces", nil, ` a , " b " `, []string{"text:a text: b "}},
		{"spaces kept", ps{"trim": "false"}, " a ,b ", []string{"text: a  text:b "}},
		{"empty rows", nil, "\ufeff,\r\na,b\n , ,\n\nc,d\n,", []string{ab, cd}},
		{"traditional", ps{"type": "traditional"}, `"a\"",b\,`, []string{`text:a" text:b,`}},
		{"an open quote", nil, "a,b\nc,\"d\ne,f", []string{ab, "reject: never closed"}},
		{"a backslash before a quote", nil, `"a\"b",c`, []string{"reject: type='traditional'"}},
		{"a last delimiter is a field", nil, "a,b,", []string{"reject: it ends in a delimiter"}},
		{"semicolons", nil, "a;b\n\"c\";\"d\"", []string{"reject: delimiter=';'", "reject: delimiter=';'"}},
		{"an undeclared header", nil, "X,y\na,b", []string{"reject: header=true", ab}},
		{"a null string", ps{"null": "NA"}, `na,"NA"`, []string{"null text:NA"}},
		{"empty keys omitted", ps{"omit_empty_keys": "true", "header": "true"}, "x,Y,z\n,,c", []string{"- -"}},
		{"empty keys rejected", ps{"reject_on_empty_key": "true"}, "a,", []string{`reject: field "y" is empty`}},

		{"a header", headed, "\ufeff\n Y ,z,\"x\"\r\nb,,a\r\nd,,c\r\n", []string{ab, cd}},
		{"a header alone", headed, "x,y", nil},
		{"a column that it lacks", headed, "y\nb", []string{"- text:b"}},
		{"empty names at its end", headed, "x,y,,\na,b,,\nc,d", []string{ab, cd}},
		{"a short record", headed, "x,y\na\nc,d", []string{"reject: trailing_nullcols=true", cd}},
		{"a second header", headed, "x,y\na,b\nx,y", []string{ab, "reject: is a header"}},
		{"a second header with a gap", headed, "x,,y\na,,b\nx,,y", []string{ab, "reject: is a header"}},
		{"a second header in another order", headed, "x,y\n1,b\nY,x\nd,3", []string{"text:1 text:b", "text:3 text:d"}},
		{"a second header with other names", headed, "x,y\n1,2\nx,z,w\n3,4,5", []string{"text:1 text:2", "text:3 -"}},
		{"a second header among words", headed, "x,y\na,b\ny,x\nd,c", []string{ab, "reject: may be a row or a second header"}},
		{"a value that is a name", headed, "x,y\nx,b\nc,d", []string{"text:x text:b", cd}},
		{"other names given for a header", ps{"header_names": "x,y", "header": "true"}, "y,x\nb,a", []string{"reject: leave header_names out"}},
		{"a path, in the traditional type", ps{"type": "traditional"}, `C:\new,"a\"b"`, []string{`text:C:\new text:a"b`}},
		{"or not", ps{"header": "true", "reject_on_duplicate": "true"}, "x,X\na,b\nc,d", []string{`reject: repeats "X"`}},
		{"a row with a name in it", headed, "a3,y,7\n4,b,8", []string{"reject: may be a row"}},
		{"a header of years", headed, "y,2022,2023\nb,1,2", []string{"- text:b"}},
		{"no header", headed, "a,b\nc,d", []string{"reject: the first line of every message"}},
		{"a header with semicolons", headed, "x;y\na;b\nc;d", []string{"reject: delimiter=';'"}},
		{"a quoted one with tabs", headed, "\"x\"\t\"y\"\na\tb\nc\td", []string{`reject: delimiter=E'\t'`}},
		{"CR alone", headed, "x,y\ra,b\r", []string{`reject: record_terminator=E'\r'`}},
		{"UTF-16", headed, "\xff\xfex\x00,\x00", []string{"reject: Iconverter"}},
		{"a long header", headed, "x" + strings.Repeat(",", delimited.LongestHeader) + "\na", []string{"reject: over the limit of 64 KiB"}},
		{"names given", ps{"header_names": "y, x", "delimiter": ";"}, "b;a\nd;c", []string{ab, cd}},
		{"names given for a header", ps{"header_names": "y,x", "header": "true"}, "1,2\nb,a", []string{ab}},
	} {
		t.Run(tt.name, func(t *testing.T) { boundCSV(t, tt.params, "x y").Expect(t, tt.message, tt.want...) })
	}
}

func TestEachMessageHasItsOwnHeader(t *testing.T) {
	b := boundCSV(t, headed, "x __raw__")
	told := b.Unmatched()
	b.Expect(t, "x,y\na,", `text:a nested:{"x":"a","y":null}`)
	b.Expect(t, "y,z,x\nb,,a", `text:a nested:{"y":"b","z":null,"x":"a"}`)
	b.Expect(t, "1,b", "reject: names no column")
	b.Expect(t, "x;y\na;b", "reject: delimiter=';'")
	if want := []string{"y text:b"}; !slices.Equal(*told, want) {
		t.Errorf("told of %q, want %q", *told, want)
	}
	b.ExpectNoAllocation(t, []byte("x,y\n\"a\"\"\",b"), []byte("Y,X\r\na,b"))
}

func TestNoValueUnderARepeatedNameIsDropped(t *testing.T) {
	boundCSV(t, headed, "c1 x x_3").Expect(t, ",x,x\n0,a,b", "text:0 text:a text:b")
	boundCSV(t, headed, "__raw__").Expect(t, "x,x,x_2\na,b,c", `nested:{"x":"a","x_2_":"b","x_2":"c"}`)
}

func TestANewHeaderHalts(t *testing.T) {
	const fields = "id price qty"
	old := boundCSV(t, ps{"header_names": "id,price,qty"}, fields)
	for _, line := range []string{"id,qty,price", `"ID","Qty","Price"`, "id,price,qty,note", "price,qty", "id,cost,qty", "note,id,price,qty"} {
		names := strings.ReplaceAll(line, `"`, "")
		if err := old.Begin(t.Context(), []byte("\ufeff"+line+"\r\n")); !errors.Is(err, record.ErrNewHeader) || !strings.Contains(err.Error(), "header_names='"+names+"' in") {
			t.Errorf("%s: %v", line, err)
		}
	}
	old.Expect(t, "ID,Price,QTY\n1,700,30\nprice,7,8\nqty,b,c", "reject: is a header", "text:1 text:700 text:30", "text:price text:7 text:8", "text:qty text:b text:c")
	old.ExpectNoAllocation(t, []byte("1,2,3"), []byte("a,\"b\"\"\",qty2\nid,2,3"))
	boundCSV(t, ps{"header_names": "id,price,qty", "header": "false"}, fields).Expect(t, "id,b,c", "text:id text:b text:c")
}

func TestALineThatMayBeARowHaltsUnquoted(t *testing.T) {
	fields := []record.Field{{Name: "id"}, {Name: "price", Numeric: true}, {Name: "qty", Numeric: true}}
	b := formattest.Bind(t, "FCSVPARSER", nil, ps{"header_names": "id,price,qty"}, fields)
	for _, line := range []string{"id,cost,amount", "order_id,quantity,amount"} {
		if err := b.Begin(t.Context(), []byte(line)); !errors.Is(err, record.ErrNewHeader) || strings.Contains(err.Error(), "amount") {
			t.Errorf("%s: %v", line, err)
		}
	}
	b.Expect(t, "a,NaN,n/a\nb,oops,3\nc,oops,", "text:a text:NaN text:n/a", "text:b text:oops text:3", "text:c text:oops null")
	b.ExpectNoAllocation(t, []byte("a,2,3"))
}

func TestARowWithAnEmptyFieldIsNoHeader(t *testing.T) {
	boundCSV(t, ps{"header_names": "first,last,age"}, "first last age").Expect(t, "James,Last,", "text:James text:Last null")
}

func TestReorderedNamesHaltALoadByPosition(t *testing.T) {
	const fields = "id price qty"
	b := boundCSV(t, nil, fields)
	for message, fix := range map[string]string{
		"id,qty,price":                      "header_names='id,qty,price' in",
		"1,2,3\n\"QTY\", price,id\r\n4,5,6": "header_names='QTY,price,id',previous_header_names='id,price,qty' in",
	} {
		if err := b.Begin(t.Context(), []byte(message)); !errors.Is(err, record.ErrNewHeader) || !strings.Contains(err.Error(), fix) {
			t.Errorf("%q: %v", message, err)
		}
	}
	b.Expect(t, "id,price,qty\nqty,id,3", "reject: is a header", "text:qty text:id text:3")
	b.ExpectNoAllocation(t, []byte("1,2,3"), []byte("qty,\"a\"\"\",3\n4,5,6"))
	boundCSV(t, ps{"header": "false"}, fields).Expect(t, "id,qty,price", "text:id text:qty text:price")
}

func TestRejectsKeepTheirLayout(t *testing.T) {
	const fields = "id price qty"
	replayable := func(params ps, message string) string {
		return string(boundCSV(t, params, fields).Decode(t, []byte(message))[0].Alone)
	}
	changed := boundCSV(t, ps{"header_names": "id,qty,price"}, fields)
	changed.Expect(t, replayable(ps{"header_names": "id,price,qty"}, "1,700,30"), "text:1 text:700 text:30")
	changed.Expect(t, replayable(ps{"header_names": "id,price,qty"}, "id,price,qty"), "reject: is a header")
	// Names that were simply wrong give way to the new ones.
	changed.Expect(t, replayable(ps{"header_names": "id,qty"}, "1,30,700"), "text:1 text:700 text:30")
	changed.Expect(t, replayable(ps{"header_names": "id,qty,pirce"}, "1,30,700"), "text:1 text:700 text:30")
}

func TestFlexDelimited(t *testing.T) {
	bind := func(params ps) *formattest.Bound {
		return formattest.Bind(t, "FDELIMITEDPARSER", nil, params, formattest.Fields("x y"))
	}
	bind(nil).Expect(t, ` C:\ |"b"`+"\na|", `text:C:\ text:"b"`, "text:a null")
	bind(nil).Expect(t, `"a|b"|c`, "reject: use FCSVPARSER")
	bind(ps{"header": "true", "treat_empty_val_as_null": "false"}).Expect(t, "y|x\n|a", "text:a text:")
}

func BenchmarkCSVOrders(b *testing.B) {
	decoder, message := boundCSV(b, nil, formattest.OrderFields), []byte(strings.ReplaceAll(order, "|", ","))
	for b.Loop() {
		decoder.Load(b, message)
	}
}

// FuzzCSV checks that each record replays alone, that the fast split agrees
// with the general one, and that what encoding/csv writes is read back.
func FuzzCSV(f *testing.F) {
	f.Add("\ufeffx,Y,\r\n\"a\"\"\n\", b\n,,\nc,\"d", "a\"\r\n")
	f.Fuzz(func(t *testing.T, message, value string) {
		for _, params := range []ps{headed, {"header_names": "x,y", "header": "false"}, {"header": "true", "type": "traditional", "record_terminator": ";;", "omit_empty_keys": "true"}} {
			boundCSV(t, params, "x y __raw__").Decode(t, []byte(message))
		}
		fast, general := boundCSV(t, ps{"header": "false"}, "x y"), boundCSV(t, ps{"header": "false"}, "x y")
		delimited.DisableFastSplit(general.Decoder)
		if got, want := fast.Decode(t, []byte(message)), general.Decode(t, []byte(message)); !reflect.DeepEqual(got, want) {
			t.Fatalf("the fast split gave %+v, the general one %+v", got, want)
		}

		var written strings.Builder
		if err := csv.NewWriter(&written).WriteAll([][]string{{"y", "x"}, {"b" + message, value + "a"}}); err != nil {
			t.Fatal(err)
		}
		boundCSV(t, ps{"header": "true", "trim": "false"}, "x y").Expect(t, written.String(), "text:"+value+"a text:b"+message)
	})
}
