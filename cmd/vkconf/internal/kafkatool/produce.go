package kafkatool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/produce"
)

const (
	// deliveryPatience is that of Java's producer.
	deliveryPatience = 2 * time.Minute
	// A batch is sent once it has so many bytes or messages, or the input runs dry.
	batchBytes, batchMessages = 4 << 20, 50_000
	// loneBytes is the size from which a topic may well refuse a message.
	loneBytes = 512 << 10
	// mostSpans bounds the lines that an error lists.
	mostSpans   = 20
	onlyEarlier = "delivered: all lines before it, and no others"
)

// Production says where lines go, and how.
type Production struct {
	Topic string
	// Partition may be [produce.AnyPartition].
	Partition   int32
	Properties  []string
	Compression string
	Acks        produce.Acks
	// Ready is called before the first line is read.
	Ready func()
}

// sender gathers messages into batches.
type sender struct {
	producer  *produce.Producer
	batch     []produce.Message
	lines     []int64 // of the batch's messages
	bytes     int
	delivered int64
}

// Produce sends a message for each line. It stops at the first that fails, and says how far it came.
func (k *Kafka) Produce(ctx context.Context, in io.Reader, p Production) error {
	format, err := readLineFormat(p.Properties)
	if err != nil {
		return admin.Usagef("%w", err)
	}
	options, outcome := produce.Options{Compression: p.Compression, Acks: p.Acks, Patience: deliveryPatience}, "Delivered"
	if p.Acks == produce.AcksNone {
		options.Patience, outcome = patience, "Sent" // a refusal looks like a broken connection, so it is retried in vain
	}
	producer, err := produce.New(k.client(), options)
	if err != nil {
		return admin.Usagef("--compression-codec: %w", err)
	}
	topics, err := k.Cluster.Topics(ctx, p.Topic)
	if err == nil && p.Partition != produce.AnyPartition {
		_, err = partitionsOf(topics[0], p.Partition)
	}
	if err != nil {
		return err
	}
	p.Ready()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &sender{producer: producer}
	err = s.sendAll(ctx, readLines(ctx, in), format, produce.Message{Topic: p.Topic, Partition: p.Partition})
	k.Note(fmt.Sprintf("%s %s to %s.", outcome, counted(s.delivered, "message"), p.Topic))
	return err
}

func (s *sender) sendAll(ctx context.Context, lines *lineReader, format *lineFormat, blank produce.Message) error {
	var failure error
	flush := func() error {
		if failure == nil {
			failure = s.flush(context.WithoutCancel(ctx)) // so that the count is true after an interruption
		}
		return failure
	}
	for {
		line, err := lines.next(ctx, flush)
		if err == nil && len(line) == 0 && (format.hasKey || format.hasHeaders) {
			continue
		}
		m := blank
		if err == nil {
			err = format.parse(line, &m)
		}
		// What is likeliest to be refused goes alone, so that nothing gets past it.
		alone := s.delivered == 0 || len(line) >= loneBytes
		switch {
		case (err != nil || alone) && flush() != nil:
			return failure
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("line %d: %w\n  %s", lines.number, err, onlyEarlier)
		}
		s.batch, s.lines, s.bytes = append(s.batch, m), append(s.lines, lines.number), s.bytes+len(line)
		if (alone || s.bytes >= batchBytes || len(s.batch) >= batchMessages) && flush() != nil {
			return failure
		}
	}
}

// flush sends the batch. Its error accounts for every line.
func (s *sender) flush(ctx context.Context) error {
	if len(s.batch) == 0 {
		return nil
	}
	_ = s.producer.Send(ctx, s.batch) // each message has the error too
	var first error
	var failed []int64
	doubt := ""
	for i, m := range s.batch {
		if m.Err == nil {
			s.delivered++
			continue
		}
		if failed = append(failed, s.lines[i]); first == nil {
			first = fmt.Errorf("line %d: %w", s.lines[i], m.Err)
		}
		if fault.Of(m.Err) == fault.Transient {
			doubt = ", which may or may not have arrived"
		}
	}
	if len(failed) == len(s.batch) && doubt == "" {
		return fmt.Errorf("%w\n  %s", first, onlyEarlier)
	} else if first != nil {
		return fmt.Errorf("%w\n  delivered: lines 1 to %d, except %s%s", first, s.lines[len(s.lines)-1], spans(failed), doubt)
	}
	clear(s.batch)
	s.batch, s.lines, s.bytes = s.batch[:0], s.lines[:0], 0
	return nil
}

// spans spells rising numbers as 3, 7-9.
func spans(numbers []int64) string {
	var texts []string
	for len(numbers) > 0 && len(texts) < mostSpans {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[n-1]+1 {
			n++
		}
		text := fmt.Sprint(numbers[0])
		if n > 1 {
			text += fmt.Sprint("-", numbers[n-1])
		}
		texts, numbers = append(texts, text), numbers[n:]
	}
	if len(numbers) > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", len(numbers)))
	}
	return strings.Join(texts, ", ")
}
