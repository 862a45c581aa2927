package kafkasql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/producer"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/settings"
)

const (
	exportTimeout = 30 * time.Second
	// An export holds this many bytes of messages at a time, counting perMessage more for each.
	exportBytes, perMessage = 8 << 20, 200
	// failureBytes bounds the failed messages, which are held until the end.
	failureBytes = 64 << 20
)

var errRefused = errors.New("the brokers refused")

// export is one call of KafkaExport.
type export struct {
	producer *producer.Producer
	topic    string

	messages                  []producer.Message
	failures                  *rowSet
	firstFailure              error
	sent, heldBytes, badBytes int
}

// kafkaExport sends a query's rows as they come, and returns those that Kafka refused.
// If strict, those come with [errRefused], and the transaction is left to be rolled back.
func (s *Session) kafkaExport(ctx context.Context, c *call, query *rewrite, strict bool) (*rowSet, error) {
	r := params.Read(c.Call)
	brokers, conf := settings.ReadBrokers(r), settings.ReadClientConf(r)
	x := &export{topic: r.String("topic", ""), failures: newRowSet("partition integer", "key text", "message text", "failure_reason text")}
	if x.topic == "" {
		r.Refuse("topic", "must be given")
	}
	r.Count("message_max_bytes", 0) // the topic's own limit is the one that counts
	if err := cmp.Or(r.Finish(), pg.RequireUTF8(s.conn)); err != nil {
		return nil, err
	}
	if err := s.authorize(ctx); err != nil {
		return nil, err
	}
	options := producer.Options{Timeout: exportTimeout}
	for _, name := range []string{"compression.codec", "compression.type"} {
		options.Compression = cmp.Or(conf[name], options.Compression)
		delete(conf, name)
	}
	cluster, err := s.connector()(brokers, conf)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	if x.producer, err = producer.New(cluster, options); err != nil {
		return nil, fmt.Errorf("%s: %w", c.Name, err)
	}
	defer x.producer.Close()
	if _, err := cluster.Topics(ctx, x.topic); err != nil {
		return nil, err
	}

	// In a transaction, so that what the query changes is undone if the export fails.
	err = s.atomically(ctx, func(pgx.Tx) error {
		err := x.run(ctx, s.conn.PgConn(), query.sql(), query.parameters)
		if refused := len(x.failures.values[0]); err == nil && strict && refused > 0 {
			err = fmt.Errorf("%w %d of %d messages (the first: %s); to continue despite them, keep them with CREATE TABLE ... AS or INSERT INTO",
				errRefused, refused, refused+x.sent, x.firstFailure.Error())
		}
		return err
	})
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = query.locate(serverError{pgErr})
	}
	if err != nil && x.sent > 0 {
		err = outcomeError{fmt.Errorf("%w\nKafka had acknowledged %d messages by then, and they stay in topic %s", err, x.sent, x.topic)}
	}
	return x.failures, err
}

func (x *export) run(ctx context.Context, conn *pgconn.PgConn, sql string, bound *parameters) error {
	described, err := conn.Prepare(ctx, "", sql, bound.types)
	if err != nil {
		return err
	}
	formats := make([]int16, len(described.Fields))
	for i, field := range described.Fields {
		if field.DataTypeOID == pgtype.ByteaOID {
			formats[i] = pgx.BinaryFormatCode
		}
	}
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	result := conn.ExecParams(running, sql, bound.valuesFor(sql), bound.types, bound.formats, formats)
	for err == nil && result.NextRow() {
		if err = x.add(ctx, result.Values()); err != nil {
			cancel()
		}
	}
	if _, closing := result.Close(); err != nil || closing != nil {
		return cmp.Or(err, closing)
	}
	return x.flush(ctx)
}

func (x *export) add(ctx context.Context, values [][]byte) error {
	m := producer.Message{Topic: x.topic, Partition: producer.AnyPartition, Key: bytes.Clone(values[1]), Value: bytes.Clone(values[2])}
	if values[0] != nil {
		number, err := strconv.ParseInt(string(values[0]), 10, 32)
		if err != nil {
			return err
		}
		m.Partition = int32(number)
	}
	x.messages = append(x.messages, m)
	if x.heldBytes += m.Size() + perMessage; x.heldBytes < exportBytes {
		return nil
	}
	return x.flush(ctx)
}

// flush fails on an error that is not about one message, since the rest would get it too.
func (x *export) flush(ctx context.Context) error {
	if len(x.messages) == 0 {
		return nil
	}
	err := x.producer.Send(ctx, x.messages)
	for _, m := range x.messages {
		switch {
		case m.Err == nil:
			x.sent++
		case fault.Of(m.Err) != fault.Record:
			err = cmp.Or(err, m.Err)
		case x.badBytes > failureBytes:
			err = cmp.Or(err, fmt.Errorf("more than %d MiB of messages have failed; the latest: %w", failureBytes>>20, m.Err))
		default:
			x.badBytes += m.Size() + perMessage
			x.noteFailure(&m)
		}
	}
	x.messages, x.heldBytes = x.messages[:0], 0
	return err
}

func (x *export) noteFailure(m *producer.Message) {
	x.firstFailure = cmp.Or(x.firstFailure, m.Err)
	x.failures.add(m.Partition, asText(m.Key), asText(m.Value), m.Err)
	for column, isNull := range []bool{m.Partition == producer.AnyPartition, m.Key == nil, m.Value == nil} {
		if literals := x.failures.values[column]; isNull {
			literals[len(literals)-1] = "NULL"
		}
	}
}

// asText spells what is not text as bytea does.
func asText(value []byte) string {
	if !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0 {
		return fmt.Sprintf(`\x%x`, value)
	}
	return string(value)
}
