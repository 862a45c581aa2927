package sink

import (
	"bytes"
	"context"
	"fmt"
	"slices"
)

// Replay says that the rows are rejects, and so older than some that were loaded already.
// One serves all the transactions of a replay.
type Replay struct {
	// Force lets a replayed row win where it cannot be compared with the stored one.
	Force bool
	// before has the version of each key's row before the replay, or nil if there was none.
	before map[string][]byte
	// own has the keys and versions that it has let through. A stored row that has them is its own work.
	own map[string]bool
}

// dropSuperseded leaves the changes that are known to be newer than what is stored, and than any deletion of their keys.
func (s *changeSet) dropSuperseded(ctx context.Context) error {
	if err := s.markDeletedSince(ctx); err != nil {
		return err
	}
	if s.version >= 0 && !s.w.ignoresVersion {
		if err := s.markNotNewer(ctx); err != nil {
			return err
		}
	}
	s.changes = slices.DeleteFunc(s.changes, func(ch change) bool {
		if ch.outdated {
			s.result.outdated = append(s.result.outdated, int(ch.row))
		}
		return ch.outdated
	})
	return nil
}

// markDeletedSince compares keys by the table's present types. Offsets of different partitions say nothing about the order.
func (s *changeSet) markDeletedSince(ctx context.Context) error {
	d := s.w.method.Deletions
	if d == nil {
		return nil
	}
	staged, err := s.stageOrigins(s.changes).send(ctx)
	if err != nil {
		return err
	}
	const since = "NOT ((deletion.source_name, deletion.source_partition) = (vkconf_topic, vkconf_partition) AND deletion.source_offset < vkconf_offset)"
	found, err := s.w.numbers(ctx, fmt.Sprintf(`
		WITH deleted AS MATERIALIZED (SELECT deletion.source_name, deletion.source_partition, deletion.source_offset, %[1]s
			FROM (SELECT * FROM %[2]s WHERE %[3]s AND jsonb_typeof(key) = 'object' OFFSET 0) AS deletion, %[4]s)
		SELECT vkconf_row FROM %[5]s, deleted AS deletion WHERE %[6]s AND %[7]s
		UNION SELECT vkconf_row FROM %[5]s, %[2]s WHERE %[3]s AND deletion.key = %[8]s AND %[7]s`,
		s.storedKey(), d.table(), d.own(), s.asStored("deletion.key", s.key), staged.sql, s.sameKeyAs("deletion"), since, everyKey), staged)
	if rowError(err) != nil {
		return fatalError{fmt.Errorf("a key in stream_deletions does not fit the table's key any more; delete it there: %w", err)}
	}
	for _, n := range found {
		s.changes[n].outdated = true
	}
	return err
}

// storedKey lists the stored row's key under the names that a change has for it.
func (s *changeSet) storedKey() string {
	var values []string
	for _, i := range s.key {
		values = append(values, fmt.Sprintf("%s AS v%d", s.storedValue(i), i))
	}
	return commaList(values)
}

func (s *changeSet) sameKeyAs(relation string) string {
	return s.compareKeys(func(i int) string { return fmt.Sprintf("%s.v%d", relation, i) }, s.value)
}

// markNotNewer compares each change with the row that was stored before the replay.
func (s *changeSet) markNotNewer(ctx context.Context) error {
	replay, compared := s.w.method.Replay, append([]int{s.version}, s.versionScope()...)
	columns := make([]*Column, len(compared))
	for place, i := range compared {
		columns[place] = s.columns[i].column
	}
	histories, fields, stored := s.histories(), s.newFields(), make([]field, len(columns))
	if err := s.lookUp(ctx, histories, columns); err != nil {
		return err
	}
	keys := make([]string, len(histories))
	for n := range histories {
		keys[n] = encodeSome(decodeFields(fields, histories[n].changes[0].fields), s.key)
		replay.rewind(keys[n], &histories[n])
	}
	if err := s.rankVersions(ctx, histories, 0); err != nil {
		return err
	}
	for n, h := range histories {
		for i := range h.changes {
			ch := &h.changes[i]
			if decodeFields(fields, ch.fields); h.exists {
				decodeFields(stored, h.stored)
				compares := ch.version != 0 && h.version != 0
				for place := 1; place < len(compared); place++ {
					compares = compares && stored[place].equals(fields[compared[place]])
				}
				ch.outdated = ch.outdated || compares && ch.version <= h.version || !compares && !replay.Force
			}
			if !ch.outdated {
				replay.own[keys[n]+encodeSome(fields, compared)] = true
			}
		}
	}
	return nil
}

// rewind gives a history the row that its key had before the replay.
func (r *Replay) rewind(key string, h *history) {
	if r.own == nil {
		r.own, r.before = map[string]bool{}, map[string][]byte{}
	}
	if h.exists && r.own[key+string(h.stored)] {
		h.stored, h.exists = r.before[key], r.before[key] != nil
	} else {
		r.before[key] = bytes.Clone(h.stored)
	}
}

func encodeSome(fields []field, columns []int) string {
	var encoded []byte
	for _, i := range columns {
		encoded = appendFields(encoded, fields[i:i+1])
	}
	return string(encoded)
}
