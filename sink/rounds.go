package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// A statement for a round pays only while the rounds are few and large.
const (
	maxRounds    = 8
	minRoundSize = 32
)

// traits say how freely a table's changes may be rearranged.
type traits struct {
	// OrderSensitive is true if a trigger, or a reference within the table, sees the order of all changes.
	OrderSensitive bool
	// OtherUnique are the columns of other unique indexes, whose values one key may take over from another.
	OtherUnique []string
	// HasChecks is true if anything but NOT NULL can refuse a row.
	HasChecks bool
	NotNull   []string
	// NoOnConflict is true of a table with inheritance children, which ON CONFLICT would overlook,
	// or with a deferrable index, which it would check only after all rows.
	NoOnConflict bool
}

const describeTraits = `
WITH family (oid) AS (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid)),
columns AS (
    SELECT a.*, t.typtype FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = atttypid
    WHERE attrelid IN (TABLE family) AND attnum > 0 AND NOT attisdropped),
other_unique AS (
    SELECT names, indexprs IS NOT NULL OR indpred IS NOT NULL OR generated AS opaque
    FROM pg_catalog.pg_index,
    LATERAL (SELECT coalesce(array_agg(attname::text), '{}') AS names, bool_or(attgenerated <> '') AS generated FROM columns
             WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])) AS listed
    WHERE indrelid IN (TABLE family) AND (indisexclusion OR indisunique AND NOT names @> $2::text[]))
SELECT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid IN (TABLE family) AND NOT tgisinternal)
       OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid IN (TABLE family) AND confrelid IN (TABLE family))
       OR EXISTS (SELECT FROM other_unique WHERE opaque)
       OR EXISTS (SELECT FROM columns JOIN pg_catalog.pg_collation c ON c.oid = attcollation WHERE NOT collisdeterministic),
       ARRAY(SELECT unnest(names) FROM other_unique),
       row_security_active($1::oid)
       OR EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid IN (TABLE family) AND contype IN ('c', 'f'))
       OR EXISTS (SELECT FROM columns WHERE typtype = 'd' OR attgenerated <> ''),
       ARRAY(SELECT attname::text FROM columns WHERE attnotnull),
       EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = $1 AND relkind <> 'p' AND relhassubclass)
       OR EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid IN (TABLE family) AND NOT indimmediate)`

func (w *Writer) readTraits(ctx context.Context) (err error) {
	if w.traits == nil {
		found, _ := w.tx.Query(ctx, describeTraits, w.table.oid, w.method.Key)
		w.traits, err = pgx.CollectOneRow(found, pgx.RowToAddrOfStructByPos[traits])
	}
	return err
}

// history is the rows of one key, if it has several.
type history struct {
	Rows []int
	// Foldable is true if none has a NULL that the table refuses, and their versions never fall.
	Foldable bool
}

// order arranges changes into rounds, in each of which a key comes at most once,
// and a rest that is applied row by row. Changes that make no difference are left out.
func (w *Writer) order(ctx context.Context, c *Chunk, rows []int) (rounds [][]int, rest []int, err error) {
	if err := w.readTraits(ctx); err != nil {
		return nil, nil, err
	}
	if len(rows) <= 1 {
		return [][]int{rows}, nil, nil
	}
	hasOtherUnique := slices.ContainsFunc(w.stored(c), func(s computed) bool { return slices.Contains(w.traits.OtherUnique, s.column.Name) })
	if w.traits.OrderSensitive || hasOtherUnique || len(c.withOp(rows, record.Truncate)) > 0 {
		return nil, rows, nil
	}

	found, _ := w.tx.Query(ctx, w.historiesQuery())
	histories, err := pgx.CollectRows(found, pgx.RowToStructByPos[history])
	if err != nil {
		return nil, nil, err
	}
	var later []int
	rounds = make([][]int, maxRounds)
	for _, h := range histories {
		later = append(later, h.Rows[1:]...)
		if h.Foldable && !w.traits.HasChecks && !w.method.KeepStored && !w.method.Replay {
			h.Rows = w.fold(c, h.Rows)
		}
		for round, row := range h.Rows {
			if round < maxRounds {
				rounds[round] = append(rounds[round], row)
			} else {
				rest = append(rest, row)
			}
		}
	}
	slices.Sort(later)
	rounds[0] = without(rows, later)
	for len(rounds) > 1 && len(rounds[len(rounds)-1]) < minRoundSize {
		rounds, rest = rounds[:len(rounds)-1], append(rest, rounds[len(rounds)-1]...)
	}
	return rounds, rest, nil
}

func (w *Writer) historiesQuery() string {
	acceptable := []string{"true"}
	for _, v := range w.namedValues() {
		if slices.Contains(w.traits.NotNull, v.name) {
			acceptable = append(acceptable, fmt.Sprintf("(%s IS NOT NULL OR %s)", pg.Name(v.name), w.isAbsent(v.name)))
		}
	}
	foldable := fmt.Sprintf("bool_and(vkconf_op <> %d OR %s)", record.Insert, strings.Join(acceptable, " AND "))
	if version := pg.Name(w.method.Version); w.method.Version != "" {
		foldable += fmt.Sprintf(` AND array_agg(vkconf_row ORDER BY vkconf_row) FILTER (WHERE %[1]s IS NOT NULL)
			IS NOT DISTINCT FROM array_agg(vkconf_row ORDER BY %[1]s, vkconf_row) FILTER (WHERE %[1]s IS NOT NULL)`, version)
	}
	// Most keys come once, and finding the others first avoids sorting them all.
	return fmt.Sprintf(`
		SELECT array_agg(vkconf_row ORDER BY vkconf_row), %s FROM %[2]s AS change
		WHERE (%[3]s) IN (SELECT %[3]s FROM %[2]s AS change GROUP BY %[3]s HAVING count(*) > 1) GROUP BY %[3]s`,
		foldable, w.named.name, w.keyOf("change"))
}

// fold drops those of a key's updates whose every value a later one overwrites.
// Each update of a row lengthens the chain that the next must walk, so a hot
// key would otherwise take quadratic time. An update that may be the insert stays.
func (l *Layout) fold(c *Chunk, rows []int) []int {
	var kept []int
	overwritten, followed := make([]bool, len(l.slots)), false
	for i, row := range slices.Backward(rows) {
		if c.Rows[row].Op != record.Insert {
			clear(overwritten)
			kept, followed = append(kept, row), false
			continue
		}
		needed := !followed || i == 0 || c.Rows[rows[i-1]].Op != record.Insert
		fields := c.fields(row)
		for slot := range l.slots {
			var length int
			if length, _, fields = cutField(fields); length != defaultField && !overwritten[slot] {
				overwritten[slot], needed = true, true
			}
		}
		if followed = true; needed {
			kept = append(kept, row)
		}
	}
	slices.Reverse(kept)
	return kept
}
