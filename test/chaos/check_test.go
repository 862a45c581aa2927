package main

import (
	"maps"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestEachKindOfMismatchIsCounted(t *testing.T) {
	a, b, rejected := row{"1", "a"}, row{"2", "b"}, row{"2", "rejected"}
	for name, c := range map[string]struct {
		stored []row
		want   tally
	}{
		"none":                {[]row{b, a}, tally{}},
		"either outcome":      {[]row{a, rejected}, tally{}},
		"all lost":            {nil, tally{lost: 2}},
		"lost and doubled":    {[]row{a, a, a}, tally{lost: 1, doubled: 2}},
		"loaded and rejected": {[]row{a, b, rejected}, tally{doubled: 1}},
		"other contents":      {[]row{{"1", "b"}, b}, tally{changed: 1}},
		"aborted":             {[]row{a, b, {"3", "c"}}, tally{stray: 1}},
	} {
		var got tally
		got.compare(expected{"1": {"a"}, "2": {"b", "rejected"}}, c.stored)
		if got.examples = nil; !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if err := got.mismatch(name); (err == nil) != (name == "none" || name == "either outcome") {
			t.Errorf("%s: the result is %v", name, err)
		}
	}
}

func TestModels(t *testing.T) {
	avro := string(encodeAvro(order{N: 1 << 40, Quantity: 7, Note: "x"}, 1))
	for _, c := range []struct {
		load *load
		// An empty message is a tombstone for the key 2.
		messages []string
		want     map[string]string
	}{
		{jsonAppends("orders", ""), []string{`{"n":1,"quantity":2,"note":"x"}`, `{}`, `{`},
			map[string]string{"0/0": "1 2 x", "0/1": "rejected 23514 7b7d", "0/2": "rejected  7b"}},
		{avroAppends(), []string{avro}, map[string]string{"0/0": "1099511627776 7 x"}},
		{upserts(), []string{`{"n":1,"quantity":2,"note":"x"}`, `{"n":2,"quantity":2}`, `{"n":1,"quantity":3}`, ""},
			map[string]string{"key 1": "1 3 x"}},
		{changeCapture(), []string{
			`{"op":"c","after":{"n":1,"quantity":2,"note":"x"}}`, `{"op":"u","before":{"n":1},"after":{"n":4,"quantity":2,"note":"y"}}`,
			`{"op":"u","after":{"n":4,"quantity":3,"note":"` + unchanged + `"}}`, `{"op":"c","after":{"n":2,"quantity":2}}`, `{"op":"d","before":{"n":2}}`,
		}, map[string]string{"key 4": "4 3 y"}},
		{transforms(), []string{`{"n":51,"quantity":2,"note":"xy"}`, `{"n":1,"quantity":1,"note":"z"}`, `{}`},
			map[string]string{"customer 1": "2 26 3", "0/2": "rejected 22012 7b7d"}},
	} {
		var messages []*kgo.Record
		for offset, value := range c.messages {
			messages = append(messages, &kgo.Record{Offset: int64(offset), Key: []byte("2"), Value: append([]byte(nil), value...)})
		}
		o := outcome{rows: expected{}}
		c.load.model(&o, messages)
		if !maps.EqualFunc(o.rows, c.want, func(got []string, want string) bool { return len(got) == 1 && got[0] == want }) {
			t.Errorf("%s: got %q, want %q", c.load.name, o.rows, c.want)
		}
	}
}

func TestAnExportOutOfOrderIsNoticed(t *testing.T) {
	message := func(key, id string) *kgo.Record {
		return &kgo.Record{Key: []byte(key), Headers: []kgo.RecordHeader{{Key: "vkconf-outbox-id", Value: []byte(id)}}}
	}
	var got tally
	got.listExported([]*kgo.Record{message("a", "3"), message("b", "1"), message("a", "2")})
	if got.changed != 1 {
		t.Errorf("got %+v, want one message changed", got)
	}
}
