package rejects

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// Group is a microbatch's rejected records that have the same reason, but for the values in it.
type Group struct {
	Microbatch string    `json:"microbatch"`
	Reason     string    `json:"reason"`
	Count      int64     `json:"count"`
	First      time.Time `json:"first_rejected_at"`
	Last       time.Time `json:"last_rejected_at"`
	Examples   []Example `json:"examples"`
}

// Example is one of a group's newest records.
type Example struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
	Data      string `json:"data"`
}

// selectGroups blanks, in turn: the server's details, the values that we quote, the
// mend that follows them, the values that the server quotes, and numbers other than a column's.
const selectGroups = `
SELECT $1::text, kind, count(*), min(rejected_at), max(rejected_at),
       json_agg(json_build_object('topic', kafka_topic, 'partition', kafka_partition, 'offset', kafka_offset,
                                  'reason', reason, 'data', data) ORDER BY age) FILTER (WHERE age <= 3)
FROM (SELECT kind, rejected_at, kafka_topic, kafka_partition, kafka_offset, reason, left(rejected_data, 200) AS data,
             row_number() OVER (PARTITION BY kind ORDER BY rejected_at DESC, kafka_offset DESC) AS age
      FROM %s, left(rejected_reason, 500) AS reason,
           regexp_replace(regexp_replace(regexp_replace(regexp_replace(regexp_replace(reason,
               $$: (Failing row contains|Key \(|Partition key of).*$$, ''),
               $$(?<![=\w])'([^'\\]|\\.)*'$$, $$'...'$$, 'g'),
               $$('\.\.\.'[^:]*): .*$$, $$\1$$),
               $$(: |after |keys are )".*"$$, $$\1"..."$$),
               $$(?<!column )(?<![\w-])\d+$$, 'N', 'g') AS kind
      WHERE %s AND (rejected_at < $2::timestamptz) IS NOT FALSE) AS rejects
GROUP BY kind ORDER BY count(*) DESC, kind`

// Groups sorts the selected records by their reasons.
func (r *Rejects) Groups(ctx context.Context) (groups []Group, err error) {
	err = r.each(ctx, func(o *owner) (err error) {
		rows, _ := r.DB.Query(ctx, fmt.Sprintf(selectGroups, o.table, o.own), o.Name, r.Before)
		groups, err = pgx.AppendRows(groups, rows, pgx.RowToStructByPos[Group])
		return err
	})
	return groups, err
}

// selectTail bounds the work on a table that has no index: it reads only the
// last 1,024 pages, where new rows go. A partitioned table has none, and gives its first rows.
const selectTail = `(
SELECT * FROM (SELECT ctid, * FROM %[1]s
               WHERE ctid >= (SELECT format('(%%s,0)', greatest(pg_relation_size(%[2]s) / current_setting('block_size')::int - 1024, 0))::tid)
               LIMIT 100000) AS pages
WHERE %[4]s ORDER BY ctid DESC LIMIT %[3]d) AS tail`

// TailGroups sorts at most limit of a microbatch's records, from the end of its rejects table.
// That table, and the condition that picks the microbatch's own rows, are given as SQL.
func TailGroups(ctx context.Context, tx pgx.Tx, microbatch, table, own string, limit int) ([]Group, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(selectGroups, fmt.Sprintf(selectTail, table, pg.Literal(table), limit, own), "true"), microbatch, nil)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Group])
}

// PrintGroups writes groups for people, or as JSON lines.
func PrintGroups(out io.Writer, groups []Group, asJSON bool) error {
	var text strings.Builder
	for _, g := range groups {
		if asJSON {
			if err := json.NewEncoder(&text).Encode(g); err != nil {
				return err
			}
			continue
		}
		fmt.Fprintf(&text, "%s: %d rejected, last at %s: %s\n", g.Microbatch, g.Count, g.Last.UTC().Format(time.RFC3339), Harmless(g.Reason))
		for _, e := range g.Examples {
			fmt.Fprintf(&text, "    %s|%d, offset %d: %s\n        %s\n", e.Topic, e.Partition, e.Offset, Harmless(e.Reason), Harmless(e.Data))
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// Harmless makes text fit one line of a table or a list, with a dot for each control character.
func Harmless(text string) string {
	return strings.Map(func(char rune) rune {
		if unicode.IsControl(char) {
			return '·'
		}
		return char
	}, text)
}
