package main

import (
	"crypto/md5"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// firstTouched is the time of a workload's first rows. Each change is a second later than the last.
var firstTouched = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func touchedBy(change int64) string {
	return firstTouched.Add(time.Duration(change+1) * time.Second).Format(time.RFC3339)
}

// accounts describes a history of 20% inserts, 10% deletes, and 70% updates that favour
// the low ids. The first quarter of the rows is never deleted.
type accounts struct {
	rows, changes int64
	// hot gives half of the changes to one row.
	hot bool
	// partial leaves out of an update most of the fields that it does not change.
	partial bool
	// spoilt makes one upsert in a hundred break all of accountRules.
	spoilt bool
}

// accountRules are constraints that only a spoilt change breaks.
var accountRules = struct{ check, unique, foreignKey string }{
	"CHECK (balance >= 0)", "UNIQUE (login)", "FOREIGN KEY (status) REFERENCES statuses",
}

func (a accounts) workload(name string) workload {
	return workload{
		name: name, key: "id", index: "touched", history: a.history,
		columns: "id bigint, login text NOT NULL, status text NOT NULL, balance numeric(12,2), touched timestamptz, note text",
	}
}

type account struct {
	id, cents              int64
	login, status, touched string
}

func newAccount(id int64, touched string) account {
	return account{id: id, login: fmt.Sprint("user", id), status: "open", touched: touched}
}

func (r account) change(op byte) change {
	return change{op: op, key: fmt.Sprintf(`{"id":%d}`, r.id), row: fmt.Sprintf(`{"id":%d,"login":%q,"status":%q,"balance":%.2f,"touched":%q,"note":"%x"}`,
		r.id, r.login, r.status, float64(r.cents)/100, r.touched, md5.Sum(strconv.AppendInt(nil, r.id, 10)))}
}

func (a accounts) history(yield func(change) bool) {
	stored := map[int64]account{}
	for id := int64(1); id <= a.rows; id++ {
		if stored[id] = newAccount(id, touchedBy(-1)); !yield(stored[id].change('r')) {
			return
		}
	}
	random := rand.New(rand.NewPCG(1, 3))
	for n := int64(0); n < a.changes; {
		op, id := a.draw(random, n)
		r, exists := stored[id]
		if op == 'c' {
			r = newAccount(id, touchedBy(n))
		} else if !exists {
			continue
		}
		var c change
		switch {
		case op == 'd':
			c = r.change(op)
			delete(stored, id)
		case a.spoilt && random.IntN(100) == 0:
			c = a.spoil(random, r, op)
		case op == 'u':
			r.cents, r.touched = r.cents+125, touchedBy(n)
			stored[id], c = r, a.update(r, n)
		default:
			c = r.change(op)
		}
		if n++; !yield(c) {
			return
		}
	}
}

// draw chooses change number n. Its row may have been deleted.
func (a accounts) draw(random *rand.Rand, n int64) (op byte, id int64) {
	switch tenth := random.IntN(10); {
	case a.hot && n%2 == 0:
		return 'u', 1
	case tenth < 2:
		return 'c', a.rows + 1 + n
	case tenth == 2:
		return 'd', a.rows - random.Int64N(a.rows*3/4)
	default:
		return 'u', 1 + int64(math.Pow(random.Float64(), 3)*float64(a.rows))
	}
}

func (a accounts) update(r account, n int64) change {
	c := r.change('u')
	if a.partial {
		status := []string{"", `,"status":"open"`}[n%2] // so that the updates have more than one shape
		c.partial = fmt.Sprintf(`{"id":%d,"balance":%.2f,"touched":%q%s}`, r.id, float64(r.cents)/100, r.touched, status)
	}
	return c
}

func (a accounts) spoil(random *rand.Rand, r account, op byte) change {
	other := 1 + random.Int64N(a.rows/4-1)
	if other == r.id {
		other++
	}
	r.cents, r.login, r.status = -100, fmt.Sprint("user", other), "unknown"
	c := r.change(op)
	c.refused = true
	return c
}
