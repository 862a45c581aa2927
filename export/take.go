package export

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// A round takes rows until it has this many, or this many bytes.
const (
	roundRows  = 10_000
	roundBytes = 8 << 20
)

// row is one row of the outbox.
type row struct {
	id int64
	producer.Message
}

// keyHash must agree with the SQL in [round.unheld].
func (r *round) keyHash(m *producer.Message) []byte {
	if m.Key == nil {
		return nil
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s\x00%s", r.options.ID, m.Topic, m.Key))
	return sum[:]
}

// unheld is true of a row o unless an earlier one of its topic and key has
// failed. OFFSET 0 keeps it to one probe of the index, whatever the statistics say.
func (r *round) unheld() string {
	return fmt.Sprintf(`NOT EXISTS (SELECT FROM %s f WHERE f.row_id < %s
		AND f.key_hash = sha256(convert_to('%d ' || %s, 'UTF8') || decode('00', 'hex') || %s) OFFSET 0)`,
		r.failures(), r.outbox.id, r.options.ID, r.outbox.topic, r.outbox.key)
}

// fresh is true of a row o that has not failed, and waits for none that has.
func (r *round) fresh() string {
	if !r.holding {
		return "true"
	}
	own := fmt.Sprintf("%s f WHERE f.export = %d", r.failures(), r.options.ID)
	return fmt.Sprintf(`CASE WHEN %[2]s IN (SELECT f.topic FROM %[1]s AND f.holds_topic) THEN false
		ELSE NOT EXISTS (SELECT FROM %[1]s AND f.row_id = %[3]s OFFSET 0) AND %[4]s END`, own, r.outbox.topic, r.outbox.id, r.unheld())
}

// take deletes the lowest rows that meet a condition, and returns them in order.
// Deleting first shows, before anything is sent, that they can be deleted.
func (r *round) take(ctx context.Context, tx pgx.Tx, condition string) ([]row, error) {
	o := r.outbox
	size := fmt.Sprintf("coalesce(octet_length(%s), 0)::bigint + coalesce(octet_length(%s), 0) + coalesce(octet_length(%s), 0)", o.key, o.value, o.headers)
	// A value past the limit is cut just past it, which is enough to have it refused.
	query := fmt.Sprintf(`
		WITH picked AS (
			SELECT id FROM (
				SELECT id, sum(size) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
				FROM (SELECT %[2]s AS id, %[3]s AS size FROM %[1]s o WHERE %[4]s ORDER BY 1 LIMIT %[5]d) AS lowest) AS summed
			WHERE coalesce(before, 0) < %[6]d),
		taken AS (
			DELETE FROM %[1]s o WHERE %[2]s = ANY (ARRAY(TABLE picked))
			RETURNING %[2]s::bigint AS id, %[7]s, %[8]s, %[9]s, substring(%[10]s FOR %[11]d), %[12]s)
		TABLE taken UNION ALL
		SELECT id, NULL, NULL, NULL, NULL, NULL FROM (TABLE picked EXCEPT SELECT id FROM taken) AS kept`,
		o.table, o.id, size, condition, r.rowLimit, roundBytes, o.topic, o.partition, o.key, o.value, producer.MaxMessageBytes+1, o.headers)

	var rows []row
	var kept error
	taken := 0
	result := tx.Conn().PgConn().ExecParams(ctx, query, nil, nil, nil, []int16{pgx.BinaryFormatCode})
	for result.NextRow() {
		next := readRow(result.Values())
		if rows, taken = append(rows, next), taken+next.Size(); result.Values()[1] == nil {
			kept = fmt.Errorf("row %d could not be deleted; unless it has just gone, a trigger or a row-level policy of %s keeps it", next.id, o.table)
		}
	}
	if _, err := result.Close(); err != nil || kept != nil {
		return nil, cmp.Or(err, fault.Mark(fault.Transient, kept))
	}
	// Sizing a row may cost as much as reading it, so look at few more than will fit.
	if r.rowLimit = min(2*r.rowLimit, roundRows); taken >= roundBytes {
		r.rowLimit = min(2*len(rows), roundRows)
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	return rows, nil
}

func readRow(values [][]byte) row {
	r := row{id: int64(binary.BigEndian.Uint64(values[0]))}
	r.Message = producer.Message{Topic: string(values[1]), Partition: producer.AnyPartition, Key: bytes.Clone(values[3]), Value: bytes.Clone(values[4])}
	var err error
	r.Headers, err = parseHeaders(values[5])
	r.Headers = append(r.Headers, producer.Header{Key: idHeader, Value: strconv.AppendInt(nil, r.id, 10)})
	if values[2] != nil {
		number := int64(binary.BigEndian.Uint64(values[2]))
		if r.Partition = int32(number); number < math.MinInt32 || number > math.MaxInt32 {
			err = fmt.Errorf("no topic has a partition %d", number)
		}
	}
	r.Err = fault.InvalidRecord.Wrap(err)
	return r
}
