package export

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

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
	// version is the xmin.
	version uint32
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

// sizeOf is SQL for the bytes of a message.
func sizeOf(key, value, headers string) string {
	return fmt.Sprintf("coalesce(octet_length(%s), 0)::bigint + coalesce(octet_length(%s), 0) + coalesce(octet_length(%s), 0)", key, value, headers)
}

// messageHash is SQL for a hash of a message. Unlike an xmin, it outlasts a rewrite of the table, or a dump.
func messageHash(topic, partition, key, value, headers string) string {
	return fmt.Sprintf("hash_record_extended(ROW(%s, %s, %s IS NULL, %[3]s, %s IS NULL, %[4]s, %s), 0)", topic, partition, key, value, headers)
}

// lowest is a query for the id and other columns of the lowest rows that meet a condition and fit in a round.
func (r *round) lowest(columns, size, condition string) string {
	return fmt.Sprintf(`
		SELECT * FROM (
			SELECT *, sum(%s) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
			FROM (SELECT %s AS id, %s FROM %s o WHERE %s ORDER BY 1 LIMIT %d) AS lowest) AS summed
		WHERE coalesce(before, 0) < %d`, size, r.outbox.id, columns, r.outbox.table, condition, r.rowLimit, roundBytes)
}

// claimQuery gives the ids, hashes and versions of a round's rows, and their distinct topics.
func (r *round) claimQuery(condition string) string {
	o := r.outbox
	columns := fmt.Sprintf("o.xmin AS version, %s AS topic, %s AS part, %s AS key, %s AS value, %s AS headers", o.topic, o.partition, o.key, o.value, o.headers)
	return fmt.Sprintf(`
		WITH picked AS (SELECT id::bigint, %s AS hash, version, topic FROM (%s) AS fitting ORDER BY fitting.id)
		SELECT array_agg(id), array_agg(hash), array_agg(version), ARRAY(SELECT topic FROM picked GROUP BY 1 ORDER BY min(id)) FROM picked`,
		messageHash("topic", "part", "key", "value", "headers"), r.lowest(columns, sizeOf("key", "value", "headers"), condition))
}

// returning is what [readRow] reads. A value past the limit is cut just past it, which is enough to have it refused.
func (o *outbox) returning() string {
	return fmt.Sprintf("%s::bigint AS id, %s, %s, %s, substring(%s FOR %d), %s, o.xmin AS version",
		o.id, o.topic, o.partition, o.key, o.value, producer.MaxMessageBytes+1, o.headers)
}

// take deletes the lowest rows that meet a condition, and returns them in order.
// Deleting first shows, before anything is sent, that they can be deleted.
func (r *round) take(ctx context.Context, tx pgx.Tx, condition string) (rows []row, _ error) {
	o := r.outbox
	query := fmt.Sprintf(`
		WITH picked AS (SELECT id FROM (%s) AS fitting),
		taken AS (DELETE FROM %s o WHERE %s = ANY (ARRAY(TABLE picked)) RETURNING %s)
		TABLE taken UNION ALL
		SELECT id, NULL, NULL, NULL, NULL, NULL, NULL FROM (TABLE picked EXCEPT SELECT id FROM taken) AS kept`,
		r.lowest(sizeOf(o.key, o.value, o.headers)+" AS size", "size", condition), o.table, o.id, o.returning())

	var kept error
	result := tx.Conn().PgConn().ExecParams(ctx, query, nil, nil, nil, []int16{pgx.BinaryFormatCode})
	for result.NextRow() {
		if values := result.Values(); values[1] == nil {
			kept = o.keeps(int64(binary.BigEndian.Uint64(values[0])))
		} else {
			rows = append(rows, readRow(values))
		}
	}
	if _, err := result.Close(); err != nil || kept != nil {
		return nil, cmp.Or(err, kept)
	}
	return r.taken(rows), nil
}

// takeClaimed is take for the rows of the claim. One that has changed since is held back for the next round.
func (r *round) takeClaimed(ctx context.Context, tx pgx.Tx) ([]row, error) {
	o, ids := r.outbox, r.claim.IDs
	parameter, err := tx.Conn().TypeMap().Encode(pgtype.Int8ArrayOID, pgx.BinaryFormatCode, ids, nil)
	if err != nil {
		return nil, err
	}
	rows, binaryFormat := make([]row, 0, len(ids)), []int16{pgx.BinaryFormatCode}
	query := fmt.Sprintf("DELETE FROM %s o WHERE %s = ANY ($1::bigint[]) RETURNING %s", o.table, o.id, o.returning())
	result := tx.Conn().PgConn().ExecParams(ctx, query, [][]byte{parameter}, nil, binaryFormat, binaryFormat)
	for result.NextRow() {
		next := readRow(result.Values())
		if i, found := slices.BinarySearch(ids, next.id); !found || r.versions[i] != next.version {
			next.Value, next.Headers, next.Err = nil, nil, producer.ErrHeld
		}
		rows = append(rows, next)
	}
	if _, err = result.Close(); err == nil && len(rows) < len(ids) {
		err = o.checkDeleted(ctx, tx, " WHERE "+o.id+" = ANY ($1::bigint[])", ids)
	}
	return r.taken(rows), err
}

// taken sorts a round's rows, and sets the next round's limit.
func (r *round) taken(rows []row) []row {
	size := 0
	for i := range rows {
		size += rows[i].Size()
	}
	// Sizing a row may cost as much as reading it, so look at few more than will fit.
	if r.rowLimit = min(2*r.rowLimit, roundRows); size >= roundBytes {
		r.rowLimit = min(2*len(rows), roundRows)
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	return rows
}

// checkDeleted fails if a query, given from after the outbox's name, still finds a row.
func (o *outbox) checkDeleted(ctx context.Context, tx pgx.Tx, rest string, args ...any) error {
	var id int64
	err := tx.QueryRow(ctx, fmt.Sprintf("SELECT %s::bigint FROM %s o%s LIMIT 1", o.id, o.table, rest), args...).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return cmp.Or(err, o.keeps(id))
}

func (o *outbox) keeps(id int64) error {
	return fault.Mark(fault.Transient, fmt.Errorf("row %d could not be deleted; unless it has just gone, a trigger or a row-level policy of %s keeps it", id, o.table))
}

func readRow(values [][]byte) row {
	r := row{id: int64(binary.BigEndian.Uint64(values[0])), version: binary.BigEndian.Uint32(values[6])}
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
