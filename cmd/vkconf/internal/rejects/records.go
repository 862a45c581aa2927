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
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// storedColumns are what scanReject reads.
const storedColumns = `
kafka_topic, kafka_partition, kafka_offset, coalesce(transaction_id, 0), coalesce(row_number, 0),
coalesce((extract(epoch FROM kafka_timestamp) * 1000)::bigint, -1), kafka_key, rejected_bytes, record_ordinal, rejected_at,
ARRAY(SELECT unnest(ARRAY[key, item #>> '{}']) FROM jsonb_each(kafka_headers), jsonb_path_query(value, 'lax $[*]') AS item),
CASE jsonb_typeof(kafka_headers -> 'same_as_row_number') WHEN 'number' THEN kafka_headers END`

// takeRecords keeps the order of the ids, and leaves out those that another replay has taken meanwhile.
const takeRecords = `
WITH taken AS (
    DELETE FROM %s AS r USING unnest($1::text[]) WITH ORDINALITY AS page (vkconf_id, vkconf_place) WHERE ` + schema.IsListedReject + ` RETURNING *)
SELECT vkconf_id, ` + storedColumns + ` FROM taken ORDER BY vkconf_place`

// storedReject is a row of a rejects table, as a message.
type storedReject struct {
	rowID     string
	id        rejectID
	message   record.Message
	rejection sink.Rejection
	// sameAs is nil unless another reject of the message has its headers.
	sameAs *sameAs
}

type rejectID struct {
	topic                       string
	partition                   int32
	offset, transaction, number int64
}

// take removes a page's records from the table, and turns each back into a message, which it adds to rejections.
func (p *replayer) take(ctx context.Context, tx pgx.Tx, page page, payloads map[string]payload, rejections map[*record.Message]sink.Rejection) ([]*record.Run, error) {
	var ids []string
	for _, r := range page {
		if payloads[r.id].missing == "" {
			ids = append(ids, r.id)
		}
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf(takeRecords, p.owner.table.Name), ids)
	taken, err := pgx.CollectRows(rows, scanReject)
	if err != nil {
		return nil, p.owner.explain(err)
	}
	if err := p.restoreShared(ctx, tx, taken); err != nil {
		return nil, err
	}
	runs := make([]*record.Run, len(taken))
	for i, r := range taken {
		if fetched := payloads[r.rowID]; fetched.message != nil {
			r.message, r.rejection.Fetched = *fetched.message, fetched.message
			r.message.Value = fetched.record
		}
		runs[i] = &record.Run{Topic: r.id.topic, Partition: r.id.partition, Messages: []record.Message{r.message}, Release: func() {}}
		rejections[&runs[i].Messages[0]] = r.rejection
	}
	return runs, nil
}

func scanReject(row pgx.CollectableRow) (*storedReject, error) {
	r := new(storedReject)
	id, m := &r.id, &r.message
	var keysAndValues []*string
	err := row.Scan(&r.rowID, &id.topic, &id.partition, &id.offset, &id.transaction, &id.number,
		&m.Timestamp, &m.Key, &m.Value, &r.rejection.Ordinal, &r.rejection.Time, &keysAndValues, &r.sameAs)
	m.Offset = id.offset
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
	return r, err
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
