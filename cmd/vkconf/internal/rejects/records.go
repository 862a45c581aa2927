package rejects

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// records are rejected records, each turned back into a message.
type records struct {
	runs       []*record.Run
	rejections map[*record.Message]sink.Rejection
}

// takeRecords leaves out those that another replay has taken meanwhile.
const takeRecords = `
WITH taken AS (DELETE FROM %s WHERE ctid = ANY ($2::text[]::tid[]) AND record_ordinal >= 0 AND %s RETURNING *)
SELECT kafka_topic, kafka_partition, kafka_offset, coalesce((extract(epoch FROM kafka_timestamp) * 1000)::bigint, -1),
       kafka_key, rejected_bytes, record_ordinal, rejected_at,
       ARRAY(SELECT unnest(ARRAY[key, item #>> '{}'])
             FROM jsonb_each(kafka_headers), jsonb_path_query(value, 'lax $[*]') AS item)
FROM taken ORDER BY kafka_topic, kafka_partition, kafka_offset, record_ordinal`

// take removes the records with these ctids from the table.
func (r *records) take(ctx context.Context, tx pgx.Tx, o *owner, before *time.Time, ctids []string) error {
	r.rejections = map[*record.Message]sink.Rejection{}
	rows, _ := tx.Query(ctx, fmt.Sprintf(takeRecords, o.table.Name, o.table.OwnBefore()), before, ctids)
	var err error
	r.runs, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*record.Run, error) {
		run := &record.Run{Messages: make([]record.Message, 1), Release: func() {}}
		m := &run.Messages[0]
		var rejection sink.Rejection
		var keysAndValues []*string
		err := row.Scan(&run.Topic, &run.Partition, &m.Offset, &m.Timestamp, &m.Key, &m.Value, &rejection.Ordinal, &rejection.Time, &keysAndValues)
		for _, text := range keysAndValues {
			if text == nil {
				m.Headers = binary.AppendVarint(m.Headers, -1)
			} else {
				m.Headers = append(binary.AppendVarint(m.Headers, int64(len(*text))), *text...)
			}
		}
		r.rejections[m] = rejection
		return run, err
	})
	return o.explain(err)
}

func (r *records) rejection(m *record.Message) sink.Rejection {
	return r.rejections[m]
}
