package avro_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// Only a field of exactly a column's name takes the faster loop, so the same names in capitals take the general one.
func TestTheFasterLoopAgreesWithTheGeneralOne(t *testing.T) {
	const names = "a b c d e f g h"
	params := ps{"external_schema": recordOf("R",
		"a", `"long"`, "b", `["null","string","int"]`, "c", `"double"`, "d", `"boolean"`, "e", `"int"`,
		"f", `{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}`, "g", logical("long", "timestamp-millis"), "h", `["null","long"]`)}
	fast, general := bound(t, params, names), bound(t, params, strings.ToUpper(names))
	random, rejected := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	number := func(bits int) string { return long(int64(random.Uint64()) >> (64 - bits + random.IntN(bits))) }
	sized := func(most int) string {
		size := random.IntN(most)
		return long(int64(size)) + strings.Repeat("\xff", size)
	}
	for range 10_000 {
		datum := []byte(number(64) + []string{long(0), long(1) + sized(80), long(2) + number(33)}[random.IntN(3)] +
			"\x9a\x99\x99\x99\x99\x99\xb9\x3f" + "\x00\x01"[random.IntN(2):][:1] + number(32) + sized(12) + number(48) + long(1) + number(64))
		for range random.IntN(2) {
			i := random.IntN(len(datum))
			datum = slices.Replace(datum, i, i+random.IntN(2), []byte{byte(random.Uint32())}[:random.IntN(2)]...)
		}
		got, want := fast.Decode(t, datum), general.Decode(t, datum)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%x: the faster loop gave %+v, the general one %+v", datum, got, want)
		}
		rejected[got[0].Rejected]++
	}
	if rejected[true] < 1000 || rejected[false] < 1000 {
		t.Errorf("the data were too one-sided: %v", rejected)
	}
}
