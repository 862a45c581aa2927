package json_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/internal/formattest"
	scanner "github.com/vkconf/vkconf/parser/internal/json"
	"github.com/vkconf/vkconf/parser/record"
)

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// wellFormed is the library's judgement of one value, within our limit on depth.
func wellFormed(text []byte) bool {
	tokens := jsontext.NewDecoder(bytes.NewReader(text), lenient...)
	for tokens.StackDepth() <= record.MaxDepth {
		if _, err := tokens.ReadToken(); err != nil {
			return errors.Is(err, io.EOF) && jsontext.Value(text).IsValid(lenient...)
		}
	}
	return false
}

// libraryRow is what the fields "1", "2" and "2.3" should get from a well-formed
// object, found with the library alone. Digits have no letter case to allow for.
func libraryRow(t *testing.T, object []byte, prefix string, found map[string]string) (ok bool) {
	tokens := jsontext.NewDecoder(bytes.NewReader(object), lenient...)
	_, err := tokens.ReadToken()
	for ok = true; err == nil && tokens.PeekKind() != '}'; {
		var key jsontext.Token
		if key, err = tokens.ReadToken(); err != nil {
			break
		}
		name := prefix + key.String()
		var value jsontext.Value
		if _, repeated := found[name]; repeated && name == "2" {
			delete(found, "2.3")
			delete(found, "null 2")
		}
		if value, err = tokens.ReadValue(); name == "2" && value.Kind() == '{' {
			ok = libraryRow(t, value, "2.", found) && ok
		}
		if name == "2" && value.Kind() == 'n' {
			found["null 2"] = "null"
		}
		if name != "1" && name != "2" && name != "2.3" {
			continue
		}
		kinds := map[jsontext.Kind]string{'0': "number:", 't': "bool:", 'f': "bool:", '{': "nested:", '[': "nested:"}
		found[name] = kinds[value.Kind()] + string(value)
		if value.Kind() == '"' && !bytes.Contains(value, []byte(`\`)) {
			found[name] = "string:" + string(value[1:len(value)-1])
		} else if value.Kind() == '"' {
			text, notUnicode := jsontext.AppendUnquote(nil, value)
			found[name], ok = "string:"+string(text), ok && notUnicode == nil
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return ok
}

// agree checks the scanner and the decoder against the library, on any text.
func agree(t *testing.T, b *formattest.Bound, text []byte) (valid bool) {
	valid = wellFormed(text)
	if ours := scanner.WellFormed(text); ours != valid {
		t.Fatalf("%q: the scanner says %v, the library %v", text, ours, valid)
	}
	got, object := b.Decode(t, text), bytes.Trim(text, " \t\r\n")
	for _, o := range got {
		if !o.Rejected && !wellFormed([]byte(o.Raw)) {
			t.Fatalf("%q was loaded", o.Raw)
		}
	}
	if !valid || object[0] != '{' {
		return valid
	}
	found := map[string]string{}
	ok := libraryRow(t, object, "", found)
	want := fmt.Sprintf("%s %s %s nested:%s",
		cmp.Or(found["1"], "-"), cmp.Or(found["2"], "-"), cmp.Or(found["2.3"], found["null 2"], "-"), object)
	if len(got) != 1 || got[0].Rejected == ok || ok && got[0].Shown != want {
		t.Fatalf("%q gave %+v, want %q (loaded: %v)", text, got, want, ok)
	}
	return valid
}

const comparedFields = "1 2 2.3 __raw__"

var lastKeyWins = ps{"reject_on_duplicate": "false"}

var seeds = []string{
	`{"1":"a long enough string, with \"escapes\" \u00e9\ud83d\ude00 é","2":{"3":[1,{"x":null}],"4":-0.5E+10},"5":true}`,
	`{ "2" : null , "\u0031" : 10.25e-3, "2.3" : false, "1" : {} }`,
	`{"1":10250,"2":"a string of some words","2.3":true,"5":"to leave room after"}`,
	`{"1": false, "2": -12.5e3, "2.3": 7,"1": "again", "a key of over sixteen bytes": 0}`,
	`[{"1":"\\\/\b\f\n\r\t"},{"2":[]},0]`,
}

func TestAgreesWithTheLibrary(t *testing.T) {
	const alphabet = "{}[]\",:\\ \n\t\x00\x1f\x7f\x80\xa2\xdc0123456789.eE+-utfnadg"
	random, b := rand.New(rand.NewPCG(1, 2)), bound(t, lastKeyWins, comparedFields)
	results := map[bool]int{}
	for n := range 20_000 {
		text := []byte(seeds[n%len(seeds)])
		for range random.IntN(3) {
			i, with := random.IntN(len(text)), random.IntN(len(alphabet))
			text = slices.Replace(text, i, i+random.IntN(2), []byte(alphabet[with:with+random.IntN(2)])...)
		}
		results[agree(t, b, text)]++
	}
	if results[true] < 2000 || results[false] < 2000 {
		t.Errorf("the texts were too one-sided: %v", results)
	}
}

// A decoder's first record is read the general way, and becomes its template.
func TestATemplateChangesNoOutcome(t *testing.T) {
	const fields, alphabet = "id name o.a o.p.b l.0 whole whole.k ID2", "{}[]\",:\\ \x00\x80019.e-nt"
	records := []string{
		`{"id":10250,"name":"a string of some words","o":{"a":true,"x":1,"p":{"b":-2.5}},"l":[1,2],"whole":{"k":null},"id2":7}`,
		`{ "id": 1, "a key of over sixteen bytes": "\u00e9", "o": {}, "o": {"a": null}, "n\u0061me": "x", "o.p.b": 1, "id": 1 }`,
		`{"whole.k":5,"whole":-1,"whole":-1,"o":{"a":true},"name":"the key whole fills a column, and is the start of another"}`,
	}
	random, rejected := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for n := range 6000 {
		params, text := ps{"flatten_arrays": "true", "omit_empty_keys": fmt.Sprint(n%2 == 0)}, []byte(records[n%len(records)])
		primed := bound(t, params, fields)
		primed.Decode(t, text)
		for range 1 + random.IntN(2) {
			i, with := random.IntN(len(text)), random.IntN(len(alphabet))
			text = slices.Replace(text, i, i+random.IntN(2), []byte(alphabet[with:with+random.IntN(2)])...)
		}
		got, want := primed.Decode(t, text), bound(t, params, fields).Decode(t, text)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gave %+v by the template, and %+v without", text, got, want)
		}
		rejected[got[0].Rejected]++
	}
	if rejected[true] < 1000 || rejected[false] < 1000 {
		t.Errorf("the texts were too one-sided: %v", rejected)
	}
}

func FuzzAgreesWithTheLibrary(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed), []byte(seed))
	}
	f.Fuzz(func(t *testing.T, earlier, text []byte) {
		b := bound(t, lastKeyWins, comparedFields)
		agree(t, b, earlier) // leaves a template and guesses behind
		agree(t, b, text)
	})
}

// FuzzOptions checks that each record replays alone and that nested values are
// well formed, under the parameters that change how a message is walked.
func FuzzOptions(f *testing.F) {
	variants := []ps{
		{"envelope": "connect", "flatten_arrays": "true"},
		{"start_point": "p", "start_point_occurrence": "1"},
		{"record_terminator": "\n", "reject_on_duplicate": "true", "reject_on_empty_key": "true"},
		{"omit_empty_keys": "true", "suppress_nonalphanumeric_key_chars": "true", "key_separator": "_"},
	}
	for i := range variants {
		f.Add(uint8(i), []byte(enveloped(composite, `{"d":1,"l":["B88="],"v":{"scale":4,"value":"erc="}}`)+"\n"+`{"p":[{"P":1}]}`))
	}
	f.Fuzz(func(t *testing.T, variant uint8, message []byte) {
		b := bound(t, variants[int(variant)%len(variants)], "p.d p.l.0 p p_d __raw__")
		b.Decode(t, message)
		if err := b.Begin(t.Context(), message); err != nil {
			t.Fatal(err)
		}
		for b.Next(&b.Row) {
			for _, v := range b.Row.Values {
				if v.Kind == record.Nested && !wellFormed(v.Bytes) {
					t.Fatalf("%q is not JSON", v.Bytes)
				}
			}
		}
	})
}

func BenchmarkOrders(b *testing.B) {
	members := strings.Split(order[1:len(order)-1], ",")
	random := rand.New(rand.NewPCG(1, 2))
	var shuffled [][]byte
	for range 64 {
		random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		shuffled = append(shuffled, []byte("{"+strings.Join(members, ",")+"}"))
	}
	for name, messages := range map[string][][]byte{"same order": {[]byte(order)}, "shuffled": shuffled} {
		b.Run(name, func(b *testing.B) {
			decoder := bound(b, nil, formattest.OrderFields)
			for n := 0; b.Loop(); n++ {
				decoder.Load(b, messages[n&(len(messages)-1)])
			}
		})
	}
}

// BenchmarkLibrary is why the scanner is our own: this only splits the same
// record into keys and values, and matches and stores nothing.
func BenchmarkLibrary(b *testing.B) {
	var source bytes.Buffer
	var tokens jsontext.Decoder
	message := []byte(order)
	for b.Loop() {
		source = *bytes.NewBuffer(message)
		tokens.Reset(&source, lenient...)
		_, err := tokens.ReadToken()
		for err == nil && tokens.PeekKind() != '}' {
			_, err = tokens.ReadValue()
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
