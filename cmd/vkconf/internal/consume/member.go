package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// member is a membership of a consumer group, which kgo maintains. kgo fetches
// nothing: the messages come from a [source.Reader], which reports any that are lost.
type member struct {
	client       *kgo.Client
	abort        context.CancelFunc
	group, topic string

	// reading is held from the return of awaitAssignment to its next call. A
	// rebalance waits for it, so that what was printed is committed first.
	reading sync.Mutex
	release func()

	mu      sync.Mutex
	owned   map[int32]bool
	stable  bool          // false during a rebalance
	err     error         // why the last session ended
	changed chan struct{} // closed, and replaced, when any of these changes
}

func join(cluster *source.Cluster, group, topic string) (m *member, err error) {
	m = &member{group: group, topic: topic, release: func() {}, owned: map[int32]bool{}, changed: make(chan struct{})}
	lifetime, abort := context.WithCancel(context.Background())
	m.abort = abort
	m.client, err = kgo.NewClient(append(cluster.ClientOptions(), kgo.WithContext(lifetime),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(),
		kgo.Balancers(kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(cluster.SessionTimeout()), kgo.HeartbeatInterval(500*time.Millisecond), kgo.RebalanceTimeout(20*time.Second),
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.revoked), kgo.WithHooks(m),
	)...)
	if err != nil {
		abort()
		return nil, err
	}
	m.client.PauseFetchTopics(topic)
	return m, nil
}

func (m *member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *member) assigned(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	m.update(func() {
		m.stable, m.err = true, nil
		for _, number := range partitions[m.topic] {
			m.owned[number] = true
		}
	})
}

func (m *member) revoked(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	m.update(func() {
		m.stable = false
		for _, number := range partitions[m.topic] {
			delete(m.owned, number)
		}
	})
	m.reading.Lock()
	defer m.reading.Unlock()
}

// OnGroupManageError implements [kgo.HookGroupManageError].
func (m *member) OnGroupManageError(err error) {
	switch err = kafka.Classify(err); {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
		return // kgo joins again
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = errors.New("its members use another protocol or assignor: stop them, or use another group")
	case errors.Is(err, kerr.InvalidSessionTimeout):
		err = source.ErrSessionTimeout
	}
	m.update(func() { m.err = fmt.Errorf("joining group %q: %w", m.group, err) })
}

// awaitAssignment lets any rebalance finish, and returns the partitions to read until changed is closed.
func (m *member) awaitAssignment(ctx context.Context) (owned map[int32]bool, changed <-chan struct{}, err error) {
	for {
		m.release()
		m.reading.Lock()
		m.release = sync.OnceFunc(m.reading.Unlock)
		m.mu.Lock()
		stable := m.stable
		owned, changed, err, m.err = maps.Clone(m.owned), m.changed, m.err, nil
		m.mu.Unlock()
		if stable || err != nil {
			return owned, changed, err
		}
		m.release()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

func (m *member) commit(ctx context.Context, offsets map[source.Partition]int64) (err error) {
	if len(offsets) == 0 {
		return nil
	}
	byNumber := map[int32]kgo.EpochOffset{}
	for p, offset := range offsets {
		byNumber[p.Number] = kgo.EpochOffset{Epoch: -1, Offset: offset}
	}
	m.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{m.topic: byNumber},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failure error) {
			if err = kafka.Classify(failure); err != nil {
				return
			}
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					err = cmp.Or(err, kafka.Code(p.ErrorCode))
				}
			}
		})
	if err != nil {
		return fmt.Errorf("committing the offsets of group %q: %w", m.group, err)
	}
	return nil
}

// leave hands the partitions to the other members. If that fails, they get them when the session times out.
func (m *member) leave(ctx context.Context) {
	m.release()
	_ = m.client.LeaveGroupContext(ctx)
	m.abort() // or Close would wait for a coordinator that is down
	m.client.Close()
}
