package verify

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/source"
)

// partition is what the bookkeeping and Kafka say of one.
type partition struct {
	*Report
	key source.Partition

	next        int64 // negative until the scheduler has looked it up
	topicID     [16]byte
	leaderEpoch int32
	// totals are those of stream_offsets, and history is what they should be the sum of.
	totals, history loader.Counts
	ranges          []*loadedRange

	// inKafka is nil if the partition is gone.
	inKafka *source.Topic
	bounds  source.Bounds
	// validEnd is where the log stops being the one that was loaded.
	validEnd int64
	// traceable is true if its rows can be told from others in the table.
	traceable bool
}

func newPartition(key source.Partition) *partition {
	return &partition{Report: &Report{Topic: key.Topic, Partition: int64(key.Number), Findings: []*Finding{}}, key: key, next: -1}
}

// loadedRange is a row of stream_stints: offsets that were loaded in one unbroken run. All ranges here exclude their ends.
type loadedRange struct {
	*partition
	id         int64
	start, end int64
	// pruned stands for the frames that are no longer in history.
	pruned  frame
	topicID [16]byte
	began   time.Time
	endedBy string
	// sameParsing and sameWriting are true where the current spec is the range's.
	sameParsing, sameWriting bool

	// resumes is where loading went on, if nothing allowed it to jump; else -1.
	resumes int64
	// from and to are the offsets that can be compared with Kafka.
	from, to int64
	// repeatsUntil is the end of the offsets that earlier ranges may have left rows at.
	repeatsUntil int64
	// rowsTo is the end of the rows to read, or 0 if they cannot be checked.
	rowsTo int64
}

// frame is a row of history.
type frame struct {
	start, end int64
	loader.Counts
}

func countFields(c *loader.Counts) []any {
	return []any{&c.Messages, &c.Bytes, &c.Loaded, &c.Rejected, &c.Skipped, &c.Altered}
}

const (
	totalColumns   = "messages, bytes, rows_loaded, rows_rejected, rows_skipped, values_altered"
	historyColumns = "partition_messages, partition_bytes, rows_loaded, rows_rejected, rows_skipped, values_altered"
	noTopicID      = "'00000000-0000-0000-0000-000000000000'"
)

// The totals begin again when a partition's row is deleted, which its next batch marks as a restart.
const selectPartitions = `
WITH living AS (
    SELECT s.* FROM stream_stints s JOIN stream_offsets o USING (microbatch, source_name, source_partition)
    WHERE microbatch = $1 AND committed_at IS NOT NULL AND ended_by IS DISTINCT FROM 'restart'),
parts AS (
    SELECT source_name, source_partition, ` + totalColumns + ` FROM living
    UNION ALL
    SELECT source_name, source_partition, ` + historyColumns + ` FROM stream_microbatch_history
    WHERE microbatch_id = $1 AND (stint IS NULL OR stint IN (SELECT id FROM living)))
SELECT source_name, source_partition, next_offset, coalesce(topic_id, ` + noTopicID + `), leader_epoch, ` + totalColumns + `,
       coalesce(m, 0), coalesce(b, 0), coalesce(l, 0), coalesce(r, 0), coalesce(s, 0), coalesce(a, 0)
FROM stream_offsets
LEFT JOIN (SELECT source_name, source_partition, sum(messages) AS m, sum(bytes) AS b, sum(rows_loaded) AS l,
                  sum(rows_rejected) AS r, sum(rows_skipped) AS s, sum(values_altered) AS a
           FROM parts GROUP BY 1, 2) AS sums USING (source_name, source_partition)
WHERE microbatch = $1`

const selectRanges = `
SELECT source_name, source_partition, id, start_offset, greatest(history_offset, last_offset + 1), history_offset,
       coalesce(topic_id, ` + noTopicID + `), began_at,
       CASE WHEN committed_at IS NULL THEN 'restart' ELSE coalesce(ended_by, '') END,
       s.parsing = today.parsing, s.writing = today.writing, ` + totalColumns + `
FROM stream_stints s
JOIN (SELECT microbatch, source_name, source_partition, committed_at FROM stream_offsets) AS o USING (microbatch, source_name, source_partition)
LEFT JOIN (SELECT stint, max(end_offset) FROM stream_microbatch_history WHERE microbatch_id = $1 GROUP BY 1) AS h (id, last_offset) USING (id),
_spec_hashes($1) AS today
WHERE microbatch = $1 ORDER BY id`

func readHistory(ctx context.Context, tx pgx.Tx, microbatch int64) (map[source.Partition]*partition, error) {
	partitions := map[source.Partition]*partition{}
	var key source.Partition
	var row partition
	rows, _ := tx.Query(ctx, selectPartitions, microbatch)
	fields := append([]any{&key.Topic, &key.Number, &row.next, &row.topicID, &row.leaderEpoch}, countFields(&row.totals)...)
	_, err := pgx.ForEachRow(rows, append(fields, countFields(&row.history)...), func() error {
		row.Report, row.key = newPartition(key).Report, key
		partitions[key] = new(row)
		return nil
	})
	if err != nil {
		return nil, err
	}

	var s loadedRange
	rows, _ = tx.Query(ctx, selectRanges, microbatch)
	fields = []any{&key.Topic, &key.Number, &s.id, &s.start, &s.end, &s.pruned.end, &s.topicID, &s.began, &s.endedBy, &s.sameParsing, &s.sameWriting}
	_, err = pgx.ForEachRow(rows, append(fields, countFields(&s.pruned.Counts)...), func() error {
		s.partition, s.pruned.start = partitions[key], s.start
		s.ranges = append(s.ranges, new(s))
		return nil
	})
	return partitions, err
}

func openFrames(ctx context.Context, tx pgx.Tx, ranges []*loadedRange) (*cursor[frame], error) {
	ids := make([]int64, len(ranges))
	for i, s := range ranges {
		ids[i] = s.id
	}
	fields := func(f *frame) []any { return append([]any{&f.start, &f.end}, countFields(&f.Counts)...) }
	return declare(ctx, tx, "frames", fields, `
		SELECT stint, start_offset, end_offset + 1, `+historyColumns+`
		FROM stream_microbatch_history JOIN unnest($1::bigint[]) WITH ORDINALITY AS wanted (stint, place) USING (stint)
		ORDER BY place, start_offset, id`, ids)
}

func (p *partition) checkTotals() {
	var differences []string
	totals, history := countFields(&p.totals), countFields(&p.history)
	for i, name := range strings.Split(totalColumns, ", ") {
		if total, sum := *totals[i].(*int64), *history[i].(*int64); total != sum {
			differences = append(differences, fmt.Sprintf("%s is %d, and history adds up to %d", name, total, sum))
		}
	}
	if len(differences) > 0 {
		p.find(wrongTotals, Offsets{}, 0, strings.Join(differences, "; "))
	}
}
