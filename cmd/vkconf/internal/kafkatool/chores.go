// Package kafkatool does the work of the tools that stand in for Kafka's own:
// topic, produce, consume and group. It needs no database.
package kafkatool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

const (
	// patience is how long a request is repeated through elections and restarts.
	patience   = 15 * time.Second
	retryPause = 100 * time.Millisecond
)

// Kafka works on one cluster.
type Kafka struct {
	Cluster *source.Cluster
	// Out takes data, as JSON lines if JSON is set. Note and Warn take all else.
	Out        io.Writer
	JSON       bool
	Note, Warn func(message string)
}

func (k *Kafka) client() *kafka.Client { return kafka.Borrow(k.Cluster) }

// persist repeats an attempt through transient faults. A cluster in which no broker answers fails at once.
func persist(ctx context.Context, attempt func() error) error {
	for began := time.Now(); ; kafka.Pause(ctx, retryPause) {
		err := attempt()
		if fault.Of(err) != fault.Transient || errors.Is(err, kafka.ErrUnreachable) || time.Since(began) > patience || ctx.Err() != nil {
			return err
		}
	}
}

// refusal is the error of a code in a response, with the broker's own words for it.
func refusal(code int16, words *string) error {
	err := kafka.Code(code)
	if err == nil || words == nil || *words == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, harmless(*words))
}

// askCoordinator sends a request to a group's coordinator until accept takes the response.
func askCoordinator[R kmsg.Response](ctx context.Context, k *Kafka, group string, request kmsg.Request, accept func(R) error) error {
	return persist(ctx, func() error {
		response, err := k.client().SendCoordinator(ctx, group, request)
		if err != nil {
			return err
		}
		return accept(response.(R))
	})
}

// readProperties starts on the NAME=VALUE pairs of --property.
func readProperties(pairs []string) (*params.Reader, error) {
	call := loadspec.Call{Name: "--property"}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, errors.New("--property takes NAME=VALUE")
		}
		call.Params = append(call.Params, loadspec.Param{Name: strings.ToLower(strings.TrimSpace(name)), Value: value})
	}
	return params.Read(call), nil
}

// partitionsOf lists the numbered partitions of a topic or, given none, all of them.
func partitionsOf(topic source.Topic, numbers ...int32) (partitions []source.Partition, _ error) {
	if len(numbers) == 0 {
		for _, p := range topic.Partitions {
			numbers = append(numbers, p.Number)
		}
	}
	for _, number := range numbers {
		if number < 0 || int(number) >= len(topic.Partitions) {
			return nil, fmt.Errorf("topic %s has partitions 0 to %d, and no %d", topic.Name, len(topic.Partitions)-1, number)
		}
		partitions = append(partitions, source.Partition{Topic: topic.Name, Number: number})
	}
	return partitions, nil
}

// led lists the partitions that have a leader to ask about their offsets.
func led(topics []source.Topic) (partitions []source.Partition) {
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			if p.Leader >= 0 {
				partitions = append(partitions, source.Partition{Topic: topic.Name, Number: p.Number})
			}
		}
	}
	return partitions
}

func comparePartitions(a, b source.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
