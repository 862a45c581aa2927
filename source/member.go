package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

const (
	heartbeatInterval = 500 * time.Millisecond
	// sessionTimeout is a little over the least that brokers allow by default.
	sessionTimeout = 7 * time.Second
	// javaSessionTimeout is the default of Java's consumer, which any broker is set up to allow.
	javaSessionTimeout = 45 * time.Second
	rebalanceTimeout   = 20 * time.Second

	// Kafka's tools show members and lag only for groups of this type.
	protocolType = "consumer"
)

var errBrokerAssigned = errors.New("it belongs to consumers that run with group.protocol=consumer, who would miss what vkconf reads: " +
	"use another group, or delete this one if they are gone for good")

// Member shares partitions with the other members of a consumer group. The
// group only says who reads what; where to read is still the caller's to know.
// Join and Leave are for one goroutine, and must not overlap Commit.
//
// kafka-go's ConsumerGroup would do this, but it asks for metadata in a way that
// creates a missing topic, and cannot be closed while it waits to join.
type Member struct {
	cluster        *Cluster
	group, purpose string
	// Together makes this member, when it leads the group, give all the partitions to one member.
	Together bool

	session       time.Duration
	id            string
	generation    int32
	endHeartbeats func()
}

// Member returns a member of a group that has not joined yet. Only members of
// one purpose can be in the group at once, since each reads what the others do not.
func (c *Cluster) Member(group, purpose string) *Member {
	return &Member{cluster: c, group: group, purpose: purpose, session: c.SessionTimeout(), endHeartbeats: func() {}}
}

// SessionTimeout is how long a group's coordinator waits for a member's heartbeat.
func (c *Cluster) SessionTimeout() time.Duration {
	return max(c.settings.Millis(conf.SessionTimeout, sessionTimeout), 2*heartbeatInterval)
}

// ErrSessionTimeout is the error of a member whose session timeout the brokers do not allow.
var ErrSessionTimeout = fault.KafkaError.Wrap(errors.New("the brokers refuse its session timeout: set the Kafka setting " +
	conf.SessionTimeout + " between their group.min.session.timeout.ms and group.max.session.timeout.ms"))

// Join gives up the member's share and waits for a new one among partitions.
// Once revoked is closed, the caller should finish its work and join again.
func (m *Member) Join(ctx context.Context, partitions []Partition) (share []Partition, revoked <-chan struct{}, err error) {
	m.endHeartbeats()
	for {
		if err = m.checkGroupType(ctx); err == nil {
			share, err = m.rebalance(ctx, partitions)
		}
		if !m.shouldRejoin(err) {
			break
		}
	}
	switch {
	case errors.Is(err, errBrokerAssigned):
		m.Leave(ctx)
		err = fault.KafkaError.Wrap(err)
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = fault.KafkaError.Wrap(errGroupInUse)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		err = ErrSessionTimeout
	}
	if err != nil {
		return nil, nil, fmt.Errorf("joining group %q: %w", m.group, err)
	}
	return share, m.startHeartbeats(), nil
}

// shouldRejoin also prepares the next try.
func (m *Member) shouldRejoin(err error) bool {
	switch {
	case errors.Is(err, kerr.UnknownMemberID):
		m.id = ""
	case errors.Is(err, kerr.InvalidSessionTimeout) && m.cluster.settings[conf.SessionTimeout] == "" && m.session < javaSessionTimeout:
		m.session = javaSessionTimeout
	default:
		return errors.Is(err, kerr.MemberIDRequired) || errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration)
	}
	return true
}

// checkGroupType refuses a group in which the broker assigns the partitions.
// Kafka 4 lets a member of any purpose into those, and gives it a share.
func (m *Member) checkGroupType(ctx context.Context) error {
	request := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{m.group}}
	err := m.cluster.askCoordinator(ctx, m.group, request, func(response kmsg.Response) error {
		if groups := response.(*kmsg.ConsumerGroupDescribeResponse).Groups; len(groups) > 0 {
			return cmp.Or(kafka.Code(groups[0].ErrorCode), errBrokerAssigned)
		}
		return nil
	})
	if errors.Is(err, errBrokerAssigned) || fault.Of(err) == fault.Transient {
		return err
	}
	return nil // it is a classic group or a new one, or the broker cannot say: the join then shows it
}

func (m *Member) rebalance(ctx context.Context, partitions []Partition) (share []Partition, err error) {
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.MemberID, join.ProtocolType = m.group, m.id, protocolType
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = int32(m.session.Milliseconds()), int32(rebalanceTimeout.Milliseconds())
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: m.purpose, Metadata: subscription(partitions)}}

	sync := kmsg.NewPtrSyncGroupRequest()
	err = m.cluster.askCoordinator(ctx, m.group, join, func(response kmsg.Response) error {
		joined := response.(*kmsg.JoinGroupResponse)
		if joined.MemberID != "" {
			m.id = joined.MemberID
		}
		m.generation = joined.Generation
		if joined.ErrorCode == 0 && joined.LeaderID == "" { // such consumers have come since the check
			return errBrokerAssigned
		}
		if joined.LeaderID == m.id {
			sync.GroupAssignment = assign(m.group, joined.Members, m.Together)
		}
		return kafka.Code(joined.ErrorCode)
	})
	if err != nil {
		return nil, err
	}

	sync.Group, sync.Generation, sync.MemberID = m.group, m.generation, m.id
	sync.ProtocolType, sync.Protocol = new(protocolType), &m.purpose
	err = m.cluster.askCoordinator(ctx, m.group, sync, func(response kmsg.Response) error {
		synced := response.(*kmsg.SyncGroupResponse)
		share = decodePartitions(synced.MemberAssignment)
		return kafka.Code(synced.ErrorCode)
	})
	return slices.DeleteFunc(share, func(p Partition) bool { return !slices.Contains(partitions, p) }), err
}

// startHeartbeats goes on through a rebalance, so that a member keeps its place while it finishes its work.
func (m *Member) startHeartbeats() (revoked <-chan struct{}) {
	beating, end := context.WithCancel(context.Background())
	owning, revoke := context.WithCancel(beating)
	ended := make(chan struct{})
	m.endHeartbeats = func() {
		end()
		<-ended
	}
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.Generation, request.MemberID = m.group, m.generation, m.id
	go func() {
		defer close(ended)
		defer revoke()
		for kafka.Pause(beating, heartbeatInterval); beating.Err() == nil; kafka.Pause(beating, heartbeatInterval) {
			timely, cancel := context.WithTimeout(beating, m.session)
			err := m.cluster.askCoordinator(timely, m.group, request, func(response kmsg.Response) error {
				return kafka.Code(response.(*kmsg.HeartbeatResponse).ErrorCode)
			})
			if cancel(); err != nil {
				revoke()
			}
		}
	}()
	return owning.Done()
}

// Commit stores offsets for the group, with a note as in [Cluster.CommitGroup].
func (m *Member) Commit(ctx context.Context, offsets map[Partition]int64, note string) error {
	return m.cluster.commit(ctx, m.group, m.id, m.generation, offsets, note)
}

// Leave hands the member's share to the others. If that fails, they get it
// when the coordinator misses the heartbeats.
func (m *Member) Leave(ctx context.Context) {
	m.endHeartbeats()
	if m.id == "" {
		return
	}
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID, request.Members = m.group, m.id, []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}
	m.id = ""
	_ = m.cluster.askCoordinator(ctx, m.group, request, func(kmsg.Response) error { return nil })
}
