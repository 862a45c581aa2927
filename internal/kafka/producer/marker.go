package producer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
)

// markerPrefix tells a marker from an offset that somebody has reset.
const markerPrefix = "vkconf "

// Marker shows that a transaction has committed. It is stored as the offset of
// a topic's partition 0, in the consumer group that is named like the
// transactional id. Kafka drops it with the topic, or when offsets expire.
type Marker struct {
	Topic  string
	Number int64
	Note   string
}

// Markers returns the last marker of each topic that has one. They are final only after a Fence.
func (t *Transactional) Markers(ctx context.Context) (markers []Marker, _ error) {
	if _, err := t.producer.cluster.Metadata(ctx, []string{}); err != nil { // it is quick to say why no broker answers
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	if t.producer.client != nil {
		ctx = kadm.RequireStable(ctx)
	}
	var offsets kadm.OffsetResponses
	err := whileNotReady(ctx, func() (err error) {
		if offsets, err = kadm.NewClient(t.control.Client).FetchOffsets(ctx, t.id); err != nil {
			return err
		}
		return offsets.Error()
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, t.explain(err)
	}
	offsets.Each(func(o kadm.OffsetResponse) {
		if note, isMarker := strings.CutPrefix(o.Metadata, markerPrefix); isMarker && o.Partition == 0 {
			markers = append(markers, Marker{o.Topic, o.At, note})
		}
	})
	return markers, nil
}

// PlaceMarker returns the topic under which Commit will put its marker. Unless it has
// done so since the Fence, it chooses one of the messages' topics, and commits a marker
// there. So a reader who finds none knows that it was lost, and not that a transaction aborted.
//
// If no topic will do, it returns "", and Send gives each message the reason.
func (t *Transactional) PlaceMarker(ctx context.Context, number int64, topics []string) (string, error) {
	if t.markerTopic != "" {
		return t.markerTopic, nil
	}
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	clear(t.producer.topics) // the client is new, so no change to a topic can make it stale
	if err := t.producer.lookUp(ctx, topics); err != nil && !errors.Is(err, errTopicNotReady) {
		return "", err
	}
	t.unmarkable = map[string]error{}
	for _, name := range topics {
		if t.producer.topics[name].err != nil {
			continue
		}
		t.isOpen = true
		err := t.mark(ctx, Marker{Topic: name, Number: number})
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			t.unmarkable[name] = fault.KafkaAccessDenied.Wrap(fmt.Errorf("%w (%s): they need the ACL Read on topic %q, as well as Write",
				ErrNoTransactions, kerr.TopicAuthorizationFailed.Message, name))
			continue
		} else if err == nil {
			err = t.end(ctx, true)
		}
		if err != nil {
			return "", t.explain(err)
		}
		t.isOpen, t.markerTopic = false, name
		break
	}
	return t.markerTopic, nil
}

// mark adds a marker to the transaction. kgo would do that only for a member of the group.
func (t *Transactional) mark(ctx context.Context, m Marker) error {
	err := whileNotReady(ctx, func() error {
		request := kmsg.AddOffsetsToTxnRequest{TransactionalID: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch, Group: t.id}
		response, err := request.RequestWith(ctx, t.control)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return err
	}
	request := kmsg.TxnOffsetCommitRequest{
		TransactionalID: t.id, Group: t.id, ProducerID: t.producerID, ProducerEpoch: t.epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic:      m.Topic,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: m.Number, LeaderEpoch: -1, Metadata: new(markerPrefix + m.Note)}},
		}},
	}
	return whileNotReady(ctx, func() error {
		response, err := request.RequestWith(ctx, t.control)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return errors.New("the group's coordinator did not confirm the marker")
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}
