// Package produce sends lines of input to a topic.
package produce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/producer"
)

const (
	// deliveryTimeout is that of Java's producer.
	deliveryTimeout = 2 * time.Minute
	// A batch is sent once it has so many bytes or messages, or no more input is ready.
	batchBytes, batchMessages = 4 << 20, 50_000
	// largeBytes is the size from which a topic may well refuse a message.
	largeBytes = 512 << 10
	// maxSpans bounds the lines that an error lists.
	maxSpans    = 20
	onlyEarlier = "delivered: all lines before it, and no others"
)

// Options says where lines go, and how.
type Options struct {
	Topic string
	// Partition may be [producer.AnyPartition].
	Partition   int32
	Properties  []string
	Compression string
	Acks        producer.Acks
	// Ready is called before the first line is read.
	Ready func()
}

// sender gathers messages into batches.
type sender struct {
	producer  *producer.Producer
	batch     []producer.Message
	lines     []int64 // of the batch's messages
	bytes     int
	delivered int64
}

// Run sends a message for each line. It stops at the first that fails, and says which lines were delivered.
func Run(ctx context.Context, env *kafkatool.Env, in io.Reader, p Options) error {
	format, err := readLineFormat(p.Properties)
	if err != nil {
		return output.Usagef("%w", err)
	}
	s, outcome := &sender{}, "Delivered"
	if p.Acks == producer.AcksNone {
		outcome = "Sent"
	}
	s.producer, err = producer.New(env.Cluster, producer.Options{Compression: p.Compression, Acks: p.Acks, Timeout: deliveryTimeout})
	if err != nil {
		return output.Usagef("--compression-codec: %w", err)
	}
	defer s.producer.Close()
	topics, err := env.Cluster.Topics(ctx, p.Topic)
	if err == nil && p.Partition != producer.AnyPartition {
		_, err = kafkatool.Partitions(topics[0], p.Partition)
	}
	if err != nil {
		return err
	}
	p.Ready()

	err = s.sendAll(ctx, in, format, producer.Message{Topic: p.Topic, Partition: p.Partition})
	env.Note(fmt.Sprintf("%s %s to %s.", outcome, kafkatool.Plural(s.delivered, "message"), p.Topic))
	return err
}

func (s *sender) sendAll(ctx context.Context, in io.Reader, format *lineFormat, blank producer.Message) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error
	flush := func() error {
		if failure == nil {
			failure = s.flush(context.WithoutCancel(ctx)) // so that the count is true after an interruption
		}
		return failure
	}
	scanner := newScanner(ctx, in, func() {
		if flush() != nil {
			stop()
		}
	})
	for number := int64(1); ; number++ {
		line, err := nextLine(ctx, scanner, number)
		if err == nil && len(line) == 0 && (format.hasKey || format.hasHeaders) {
			continue
		}
		m := blank
		if err == nil {
			err = format.parse(line, &m)
		}
		// The first line and large ones are the likeliest to be refused. They go alone, so that no later line overtakes them.
		alone := s.delivered == 0 || len(line) >= largeBytes
		switch {
		case (err != nil || alone) && flush() != nil:
			return failure
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("line %d: %w\n  %s", number, err, onlyEarlier)
		}
		s.batch, s.lines, s.bytes = append(s.batch, m), append(s.lines, number), s.bytes+len(line)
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

// spans formats rising numbers as 3, 7-9.
func spans(numbers []int64) string {
	var texts []string
	for len(numbers) > 0 && len(texts) < maxSpans {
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
