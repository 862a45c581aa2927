package verify

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// selectUnexpected is given, for each known partition, the offset where its rows should end, or NULL to leave it alone.
// With no column for the topic, every topic is the empty string.
const selectUnexpected = `
SELECT t.topic, t.part, bool_or(known.part IS NOT NULL), count(*), count(*) FILTER (WHERE at < 0),
       coalesce(min(at) FILTER (WHERE at >= 0), 0), coalesce(max(at) FILTER (WHERE at >= 0), -1)
FROM (SELECT (%[2]s)::text, (%[3]s)::bigint, (%[4]s)::bigint FROM %[1]s) AS t (topic, part, at)
LEFT JOIN (SELECT topic, part, max(beyond) FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS u (topic, part, beyond) GROUP BY 1, 2)
     AS known (topic, part, beyond) USING (topic, part)
WHERE t.topic IS NOT NULL AND t.part IS NOT NULL AND (known.part IS NULL OR at >= beyond OR at < 0 AND beyond IS NOT NULL)
GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT cardinality($1::text[]) + %[5]d`

// findUnexpected finds the rows that lie outside every range. It returns a report
// for each of the first few partitions that only such rows name.
func (t *table) findUnexpected(ctx context.Context, tx pgx.Tx, partitions []*partition) (unknown []*Report, err error) {
	if t.untraceable != nil {
		return nil, nil //nolint:nilerr // the counts can still be checked
	}
	topicColumn, label := t.topic, func(topic string) string { return topic }
	if t.topic == "" {
		topicColumn, label = "''", func(string) string { return "" }
	}
	var topics []string
	var numbers []int64
	var ends []*int64
	for _, p := range partitions {
		topics, numbers, ends = append(topics, label(p.Topic)), append(numbers, p.Partition), append(ends, p.rowsEnd())
	}
	for number, origins := range t.origins {
		for _, f := range origins {
			topics, numbers, ends = append(topics, label(f.Topic)), append(numbers, int64(number)), append(ends, nil)
		}
	}

	name := t.microbatch.Stored.Table
	query := fmt.Sprintf(selectUnexpected, pg.Name(name.Schema, name.Name), topicColumn, t.partition, t.offset, maxRanges)
	rows, _ := tx.Query(ctx, query, topics, numbers, ends)
	var topic string
	var known bool
	var number, count, negative, first, last int64
	_, err = pgx.ForEachRow(rows, []any{&topic, &number, &known, &count, &negative, &first, &last}, func() error {
		at := between(first, min(last, math.MaxInt64-1)+1)
		if !known {
			r := &Report{Topic: topic, Partition: number}
			if t.topic == "" {
				r.Topic = partitions[0].Topic
			}
			r.find(noSuchSource, at, count)
			r.setStatus(0)
			unknown = append(unknown, r)
			return nil
		}
		p := partitions[slices.IndexFunc(partitions, func(p *partition) bool { return p.traceable && label(p.Topic) == topic && p.Partition == number })]
		if negative > 0 {
			p.find(noSuchOffset, Offsets{}, negative)
		}
		if count > negative {
			p.find(ahead, at, count-negative)
		}
		return nil
	})
	return unknown, err
}

// rowsEnd is the offset from which a row is one that the checker has not seen, and
// that the microbatch cannot have loaded. It is nil if that cannot be told.
func (p *partition) rowsEnd() *int64 {
	if !p.traceable {
		return nil
	}
	end := p.next
	if end < 0 {
		end = p.bounds.End
	}
	for _, s := range p.ranges {
		end = max(end, s.end, s.rowsTo)
	}
	return &end
}
