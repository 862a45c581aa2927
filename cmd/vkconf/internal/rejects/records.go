package rejects

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// takeRecords keeps the order of the ctids, and leaves out those that another replay has taken meanwhile.
const takeRecords = `
WITH taken AS (DELETE FROM %s WHERE ctid = ANY ($2::text[]::tid[]) AND record_ordinal >= 0 AND %s RETURNING ctid AS tid, *)
SELECT kafka_topic, kafka_partition, kafka_offset, coalesce((extract(epoch FROM kafka_timestamp) * 1000)::bigint, -1),
       kafka_key, rejected_bytes, record_ordinal, rejected_at,
       ARRAY(SELECT unnest(ARRAY[key, item #>> '{}'])
             FROM jsonb_each(kafka_headers), jsonb_path_query(value, 'lax $[*]') AS item)
FROM taken JOIN unnest($2::text[]::tid[]) WITH ORDINALITY AS page (tid, place) USING (tid) ORDER BY place`

// take removes a page's records from the table, and turns each back into a message, which it adds to rejections.
func (p *replayer) take(ctx context.Context, tx pgx.Tx, page page, rejections map[*record.Message]sink.Rejection) ([]*record.Run, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(takeRecords, p.owner.table.Name, p.owner.table.OwnBefore()), p.Before, page.ctids())
	runs, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*record.Run, error) {
		run := &record.Run{Messages: make([]record.Message, 1), Release: func() {}}
		m := &run.Messages[0]
		var rejection sink.Rejection
		var keysAndValues []*string
		err := row.Scan(&run.Topic, &run.Partition, &m.Offset, &m.Timestamp, &m.Key, &m.Value, &rejection.Ordinal, &rejection.Time, &keysAndValues)
		for i, text := range keysAndValues {
			if i%2 == 1 && text != nil {
				*text = headerValue(*keysAndValues[i-1], *text)
			}
			if text == nil {
				m.Headers = binary.AppendVarint(m.Headers, -1)
			} else {
				m.Headers = append(binary.AppendVarint(m.Headers, int64(len(*text))), *text...)
			}
		}
		rejections[m] = rejection
		return run, err
	})
	return runs, p.owner.explain(err)
}

// headerValue gives a schema id its bytes back. Any other header is only stored again, and its \x may be the producer's own.
func headerValue(name, stored string) string {
	if digits, isHex := strings.CutPrefix(stored, `\x`); isHex && (name == parser.OfValue.Header() || name == parser.OfKey.Header()) {
		if value, err := hex.DecodeString(digits); err == nil {
			return string(value)
		}
	}
	return stored
}
