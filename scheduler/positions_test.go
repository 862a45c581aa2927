package scheduler_test

import (
	"strings"
	"testing"
)

func TestALoadByPositionRemembersItsColumns(t *testing.T) {
	const retype = "ADD qty2 bigint; DROP qty; RENAME qty2 TO qty"
	for name, c := range map[string]struct {
		// The scheduler starts after each step.
		steps         []string
		message       string
		query, want   string
		wantedFailure string
	}{
		"retyped at once":    {steps: []string{retype}, message: "3|30|700", query: "id, qty, price", want: "3|30|700"},
		"retyped in steps":   {steps: []string{"ADD qty2 bigint", "DROP qty", "RENAME qty2 TO qty"}, message: "3|30|700", query: "id, qty, price", want: "3|30|700"},
		"retyped, then more": {steps: []string{retype, "ADD note text"}, message: "3|30|700|x", query: "id, qty, price, note", want: "3|30|700|x"},
		"renamed":            {steps: []string{"RENAME qty TO n; RENAME price TO cost"}, message: "3|30|700", query: "id, n, cost", want: "3|30|700"},
		"last one dropped":   {steps: []string{"DROP price"}, message: "3|30", query: "id, qty", want: "3|30"},
		"replaced":           {steps: []string{"DROP qty; ADD note text"}, message: "3|30|700", wantedFailure: "has no column qty"},
		"last one replaced":  {steps: []string{"DROP price; ADD note text"}, message: "3|30|700", wantedFailure: "has no column price"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec("ALTER TABLE t ADD qty int, ADD price int, ADD kafka_offset bigint")
			topic := r.pipeline("t", 1)
			topic.Send(0, "1|10|500")
			must(t, r.loadToEnd())
			for _, step := range c.steps {
				r.Exec("ALTER TABLE t " + strings.ReplaceAll(step, ";", "; ALTER TABLE t"))
				_ = r.loadToEnd() // it halts while a column is missing
			}
			topic.Send(0, c.message)
			if c.wantedFailure != "" {
				expectError(t, r.loadToEnd(), c.wantedFailure)
				r.Exec("UPDATE stream_microbatches SET target_columns = 'id, second FILLER text, third FILLER text'")
				c.query, c.want = "id, note", "3|NULL"
			}
			must(t, r.loadToEnd())
			r.Expect("SELECT "+c.query+" FROM t WHERE id = 3", c.want)
		})
	}
}
