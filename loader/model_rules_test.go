package loader_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
)

// apply states what one record does to the table.
func (w *modelTwin) apply(s *modelStep) (modelOutcome, error) {
	switch s.op {
	case opTruncate:
		if _, err := w.query("DELETE FROM t"); err != nil {
			return "", err
		}
		w.remember(s, truncatedKey, "NULL")
		return isLoaded, nil
	case opDelete, opTombstone:
		return w.remove(s, s.key)
	default:
		if s.changesKey() {
			if _, err := w.remove(s, *s.before); err != nil {
				return "", err
			}
		}
		return w.upsert(s)
	}
}

// where is the condition that finds a key's row.
func (k modelRowKey) where() string {
	var conditions []string
	for _, name := range k.fields.names() {
		conditions = append(conditions, strings.Replace(name+" = "+k.fields.sql(name), "= NULL", "IS NULL", 1))
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}

func (w *modelTwin) remove(s *modelStep, key modelRowKey) (modelOutcome, error) {
	version := w.db.Query("SELECT v FROM t" + key.where())
	deleted, err := w.query("DELETE FROM t" + key.where() + " RETURNING 1")
	if err != nil || version != "" && deleted == "" {
		return isSkipped, err
	}
	w.remember(s, key.number, cmp.Or(version, "NULL"))
	return isLoaded, nil
}

// remember notes a key's last deletion, and the version of its last row.
func (w *modelTwin) remember(s *modelStep, number int, version string) {
	if w.remembers {
		w.db.Exec(fmt.Sprintf(`INSERT INTO deleted VALUES (%d, %s, %d, %d) ON CONFLICT (number) DO UPDATE
			SET v = coalesce(excluded.v, deleted.v), kafka_partition = excluded.kafka_partition, kafka_offset = excluded.kafka_offset`,
			number, version, s.position.partition, s.position.offset))
	}
}

func (w *modelTwin) upsert(s *modelStep) (modelOutcome, error) {
	stored := w.db.Query("SELECT v FROM t" + s.key.where())
	switch {
	case s.filtered:
		return isSkipped, nil
	case stored != "" && w.write.Mode == loadspec.Ignore, w.write.Version != "" && w.isOutdated(s, stored):
		return w.whenOutdated, nil
	case (stored == "" || s.changesKey()) && slices.Contains(slices.Collect(maps.Values(s.fields)), modelPlaceholder):
		return "", isInvalid
	case stored == "":
		row := s.key.fields.with(w.columns(s, true))
		var values []string
		for _, name := range row.names() {
			values = append(values, row.sql(name))
		}
		_, err := w.query("INSERT INTO t (" + strings.Join(row.names(), ", ") + ") VALUES (" + strings.Join(values, ", ") + ")")
		return isLoaded, err
	}
	row := w.columns(s, false)
	var assignments []string
	for _, name := range row.names() {
		assignments = append(assignments, name+" = "+row.sql(name))
	}
	updated, err := w.query("UPDATE t SET " + strings.Join(assignments, ", ") + s.key.where() + " RETURNING 1")
	if updated == "" {
		return isSkipped, err
	}
	return isLoaded, err
}

// isOutdated compares a record's version with the stored one, or with that of its key's deleted row.
func (w *modelTwin) isOutdated(s *modelStep, stored string) bool {
	known := cmp.Or(stored, fmt.Sprintf("(SELECT v FROM deleted WHERE number = %d)", s.key.number))
	return w.db.Query("SELECT "+s.fields["v"]+" < "+known) == "t"
}

// columns returns the values that a record writes, other than its key.
func (w *modelTwin) columns(s *modelStep, inserts bool) modelFields {
	row := maps.Clone(s.fields)
	maps.DeleteFunc(row, func(name, value string) bool { return name == "x" || name == "y" || value == modelPlaceholder })
	if w.storesOffsets {
		row["kafka_partition"], row["kafka_offset"] = fmt.Sprint(s.position.partition), fmt.Sprint(s.position.offset)
	}
	x, hasX := s.fields["x"]
	_, hasY := s.fields["y"]
	keepsStored := x == modelPlaceholder || !hasX && !hasY || (!hasX || !hasY) && s.computed == "null"
	if w.expression != "" && (inserts || !keepsStored) {
		row["e"] = s.computed
	}
	return row
}

// replay applies the rejects again in Kafka's order, and returns the positions of those that it took.
func (w *modelTwin) replay() (chosen []modelPosition, result modelResult) {
	// The rules do not say what becomes of a key change whose old key alone is superseded, or whose new row is filtered.
	steps := slices.DeleteFunc(w.rejects, func(s *modelStep) bool {
		return !s.unreadable && s.changesKey() && (s.filtered || w.isSuperseded(s, *s.before, "NULL") && !w.isSuperseded(s, s.key, s.fields.sql("v")))
	})
	slices.SortStableFunc(steps, func(a, b *modelStep) int { return a.position.partition - b.position.partition })
	var pending []*modelStep
	for _, s := range steps {
		chosen = append(chosen, s.position)
		version := "NULL"
		if s.op == opUpsert {
			version = s.fields.sql("v")
		}
		switch {
		case !w.read(s):
		case s.op == opTruncate || w.isSuperseded(s, s.key, version):
			s.outcome = isSuperseded
		default:
			pending = append(pending, s)
		}
	}
	w.whenOutdated = isSuperseded
	for _, s := range pending {
		w.attempt(s)
	}
	return chosen, w.result(len(steps), steps)
}

// isSuperseded reports whether a key has a row or a deletion that is not known to be older than a reject.
func (w *modelTwin) isSuperseded(s *modelStep, key modelRowKey, version string) bool {
	earlier := fmt.Sprintf("kafka_partition = %d AND kafka_offset < %d", s.position.partition, s.position.offset)
	older := "true"
	if w.write.Version != "" {
		older = "v < " + version
	} else if w.storesOffsets {
		older = earlier
	}
	return w.db.Query(fmt.Sprintf("SELECT EXISTS (SELECT FROM t%s AND (%s) IS NOT TRUE) OR EXISTS (SELECT FROM deleted WHERE number IN (%d, %d) AND NOT (%s))",
		key.where(), older, key.number, truncatedKey, earlier)) == "t"
}
