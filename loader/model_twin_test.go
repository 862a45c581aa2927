package loader_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// modelOutcome is one of these, or else the SQLSTATE with which the server refused a record.
type modelOutcome string

const (
	isLoaded     modelOutcome = "loaded"
	isSkipped    modelOutcome = "skipped"
	isInvalid    modelOutcome = "no SQLSTATE"
	isSuperseded modelOutcome = "superseded"
)

func (o modelOutcome) Error() string { return string(o) }

// modelStep is a record on its way into the twin.
type modelStep struct {
	modelRecord
	position modelPosition
	// filtered is true if it fails --where.
	filtered bool
	// computed is the value of the case's expression, as JSON.
	computed string
	outcome  modelOutcome
}

func (s *modelStep) rejected() bool { return s.outcome != isLoaded && s.outcome != isSkipped }

// modelTwin applies messages one at a time, each in a transaction of its own. It shares no code with the loader.
type modelTwin struct {
	modelCase
	t       *testing.T
	db      *sandboxtest.Database
	rejects []*modelStep
	// whenOutdated is the outcome of a record that loses to the stored row.
	whenOutdated modelOutcome
}

// truncatedKey stands for a truncate among the numbers of the deleted keys.
const truncatedKey = -1

func newModelTwin(t *testing.T, db *sandboxtest.Database, c modelCase) *modelTwin {
	db.Exec("CREATE TABLE deleted (number int PRIMARY KEY, v int, kafka_partition int, kafka_offset int)")
	return &modelTwin{modelCase: c, t: t, db: db, whenOutdated: isSkipped}
}

func (w *modelTwin) run(messages []modelMessage) modelResult {
	var all []*modelStep
	for _, m := range messages {
		var steps []*modelStep
		for i, r := range m.records {
			steps = append(steps, &modelStep{modelRecord: r, position: modelPosition{m.partition, m.offset, i + 1}})
		}
		all = append(all, steps...)
		if steps = slices.DeleteFunc(steps, func(s *modelStep) bool { return !w.read(s) }); len(steps) > 1 && w.attempt(steps...) {
			continue
		}
		for _, s := range steps {
			w.attempt(s)
		}
	}
	return w.result(len(messages), all)
}

func (w *modelTwin) result(messages int, steps []*modelStep) (r modelResult) {
	counts := map[modelOutcome]int64{}
	w.rejects = nil
	for _, s := range steps {
		if counts[s.outcome]++; s.rejected() {
			w.rejects, r.rejects = append(w.rejects, s), append(r.rejects, fmt.Sprint(s.position, ": ", s.outcome))
		}
	}
	r.counts, r.rows = modelCounts(int64(messages), counts[isLoaded], int64(len(w.rejects)), counts[isSkipped]), modelRows(w.db)
	return r
}

// read does the work that depends on no stored row. It returns false if that settles the record's outcome.
func (w *modelTwin) read(s *modelStep) bool {
	switch {
	case s.op == opTombstone && !*w.write.DeleteOnTombstone:
		s.outcome = isSkipped
	case s.unreadable:
		s.outcome = isInvalid
	case s.op == opUpsert:
		s.outcome = w.outcomeOf(w.evaluate(s))
	default:
		s.outcome = ""
	}
	return s.outcome == ""
}

func (w *modelTwin) evaluate(s *modelStep) error {
	if w.write.Where == "" && w.expression == "" {
		return nil
	}
	f := s.fields
	computed, err := w.query(fmt.Sprintf("SELECT coalesce((%s)::text, 'null') FROM (SELECT %s::int, %s::int, %s::int OFFSET 0) AS r (a, x, y) WHERE %s",
		cmp.Or(w.expression, "0"), f.sql("a"), f.sql("x"), f.sql("y"), cmp.Or(w.write.Where, "true")))
	s.computed, s.filtered = computed, computed == ""
	return err
}

// attempt applies records in one transaction. If it fails, they all get its error.
func (w *modelTwin) attempt(steps ...*modelStep) bool {
	w.db.Exec("BEGIN; SET CONSTRAINTS ALL DEFERRED")
	var err error
	for i := 0; i < len(steps) && err == nil; i++ {
		steps[i].outcome, err = w.apply(steps[i])
	}
	if err == nil {
		_, err = w.query("COMMIT")
	} else {
		w.db.Exec("ROLLBACK")
	}
	for _, s := range steps {
		s.outcome = cmp.Or(w.outcomeOf(err), s.outcome)
	}
	return err == nil
}

// outcomeOf returns why a record is rejected, or "" for no error.
func (w *modelTwin) outcomeOf(err error) (outcome modelOutcome) {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && slices.Contains([]string{"22", "23", "P0"}, refusal.Code[:2]) {
		return modelOutcome(refusal.Code)
	}
	if err != nil && !errors.As(err, &outcome) {
		w.t.Fatal("in the twin: ", err)
	}
	return outcome
}

// query returns the first value of a statement's first row, or "" if there is none.
func (w *modelTwin) query(sql string) (string, error) {
	result := w.db.Conn.PgConn().ExecParams(w.t.Context(), sql, nil, nil, nil, nil).Read()
	if len(result.Rows) == 0 {
		return "", result.Err
	}
	return string(result.Rows[0][0]), result.Err
}
