package main

import (
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func row(offset int64) outcome { return outcome{offset: offset, order: order{N: offset}} }

func listed(list ...outcome) outcomes {
	return func() (*outcome, error) {
		if len(list) == 0 {
			return nil, nil
		}
		next := &list[0]
		list = list[1:]
		return next, nil
	}
}

func TestEachKindOfMismatchIsCounted(t *testing.T) {
	reject := outcome{offset: 5, rejected: "bad"}
	for name, c := range map[string]struct {
		stored []outcome
		want   tally
	}{
		"none":                {[]outcome{row(1), row(2), reject}, tally{}},
		"all lost":            {nil, tally{lost: 3}},
		"one lost":            {[]outcome{row(1), reject}, tally{lost: 1}},
		"doubled":             {[]outcome{row(1), row(1), row(1), row(2), reject, reject}, tally{doubled: 3}},
		"lost and doubled":    {[]outcome{row(1), row(1), reject}, tally{lost: 1, doubled: 1}},
		"loaded and rejected": {[]outcome{row(1), row(2), reject, row(5)}, tally{doubled: 1}},
		"other contents":      {[]outcome{row(1), {offset: 2, order: order{N: 2, Note: "x"}}, reject}, tally{wrong: 1}},
		"another fate":        {[]outcome{row(1), row(2), row(5)}, tally{wrong: 1}},
		"aborted":             {[]outcome{row(0), row(1), row(2), row(3), reject, row(6)}, tally{stray: 3}},
	} {
		var got tally
		c.want.checked, c.want.rejects = 3, 1
		if err := got.compare(name, listed(row(1), row(2), reject), listed(c.stored...)); err != nil || got != c.want {
			t.Errorf("%s: got %+v (%v), want %+v", name, got, err, c.want)
		}
		if err := (&report{tally: got}).result(); (err == nil) != (name == "none") {
			t.Errorf("%s: the result is %v", name, err)
		}
	}
}

func TestAMessageTellsItsFate(t *testing.T) {
	for _, topic := range topics {
		good := order{N: 1 << 40, Quantity: 7, Note: "a note"}
		whole, refused := topic.encode(good, 1), topic.encode(order{N: 1, Note: "a note"}, 1)
		cut := whole[:len(whole)-3]
		for message, want := range map[string]outcome{
			string(whole):   {order: good},
			string(refused): {rejected: string(refused), sqlstate: checkViolation},
			string(cut):     {rejected: string(cut)},
		} {
			if got := *expectedOutcome(topic, &kgo.Record{Value: []byte(message)}); got != want {
				t.Errorf("%s: %q gives %+v, want %+v", topic.name, message, got, want)
			}
		}
	}
}

func TestARunFailsUnlessEveryKindWasInjected(t *testing.T) {
	kinds, err := chooseKinds("")
	if err != nil {
		t.Fatal(err)
	}
	r := newReport(kinds)
	for m, hand := range deal(kinds, 0, rand.New(rand.NewPCG(1, 0))) {
		for _, k := range hand {
			if r.result() == nil {
				t.Fatalf("the run passes without a %s", k.name)
			}
			r.noteFault(k, mode(m))
		}
	}
	if err := r.result(); err != nil {
		t.Error(err)
	}
}
