package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vkconf/vkconf/test/faultproxy"
)

// moment is a point in a mode's work at which the test holds back what vkconf sends, and injects a fault.
type moment string

const (
	beforeWrite moment = "before a write"
	// insideWrite has sent a part of the rows, in a COPY or as a statement's parameters.
	insideWrite moment = "inside a write"
	atCommit    moment = "at a COMMIT"
	// betweenCommits is an export's COMMIT, which follows Kafka's.
	betweenCommits moment = "between Kafka's commit and PostgreSQL's"
	atStep         moment = "at the COMMIT of any step"
	insideSwap     moment = "inside the swap"
	atSwap         moment = "at the swap's COMMIT"

	atRequest     moment = "at a fetch or a produce"
	atKafkaCommit moment = "at Kafka's commit"
)

var (
	commits       = []moment{atCommit, betweenCommits, atSwap, atStep}
	inTransaction = slices.Concat([]moment{beforeWrite, insideWrite, insideSwap}, commits)
	inKafka       = []moment{atRequest, atKafkaCommit}
	allMoments    = slices.Concat(inTransaction, inKafka)
)

// commit is how pgx's COMMIT ends, and no other text.
const commit = "commit\x00"

// rebuildSteps is about how many transactions a rebuild has, with the dropping of its old table.
const rebuildSteps = 20

// held is a connection on which a mode's request is held back.
type held struct {
	*faultproxy.Link
	// client is known on the way to the database. The broker and the topic are known on the way to Kafka.
	client *process
	broker *broker
	topic  string
}

// errMissed means that the connection ended before the fault came, which then does not count.
var errMissed = errors.New("the fault missed")

// catch waits until a mode comes to a moment. That shows it to be at work when the fault comes.
func (w *world) catch(ctx context.Context, m *mode, at moment) (*held, error) {
	return w.catchWithin(ctx, awaitTimeout, m, at)
}

func (w *world) catchWithin(ctx context.Context, timeout time.Duration, m *mode, at moment) (*held, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	topic, texts := m.textsAt(at, w)
	trap := faultproxy.NewTrap(texts...).StartOverAt("begin isolation level")
	if at == atStep {
		trap.Skip(w.random.IntN(rebuildSteps))
	}
	ways := w.waysOf(m, at)
	for proxy := range ways {
		proxy.Set(trap)
	}
	defer m.pace.hurry()()
	if m.job != nil {
		defer m.job.keepRunning(ctx)()
	}
	link, err := trap.Await(ctx)
	if err != nil {
		trap.Disarm()
		return nil, err
	}
	caught := ways[link.Proxy]
	caught.Link, caught.topic = link, topic
	return &caught, nil
}

func (w *world) waysOf(m *mode, at moment) map[*faultproxy.Proxy]held {
	ways := map[*faultproxy.Proxy]held{}
	if slices.Contains(inKafka, at) {
		for id := range w.kafka.brokers {
			b := &w.kafka.brokers[id]
			ways[b.proxy] = held{broker: b}
		}
		return ways
	}
	clients := w.instances
	if m.job != nil {
		clients = []*process{m.job.usual.process}
	}
	for _, client := range clients {
		for _, proxy := range client.route.proxies {
			ways[proxy] = held{client: client}
		}
	}
	return ways
}

// loseReply lets the server answer the request, and leaves the connection a black hole.
func (h *held) loseReply(ctx context.Context) error {
	open, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	go func() {
		select {
		case <-h.Closed():
			cancel()
		case <-open.Done():
		}
	}()
	err := h.LoseReply(open)
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return errMissed
	}
	return err
}
