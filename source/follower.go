package source

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

// followerTerm is how long a cursor reads from a follower before it asks the leader
// again, since a follower that has fallen behind does not say so. It is also
// how long a cursor stays with the leader after a follower has failed it.
const followerTerm = 30 * time.Second

// errRerouted sends a cursor to another replica, and is no failure.
var errRerouted = errors.New("the partition is to be read from another replica")

// follower is a cursor's use of a replica in the client's rack (KIP-392). A
// follower is trusted only for the messages that it sends. Whether any are lost,
// damaged or compacted away is for the leader to say.
type follower struct {
	id int32
	// since is zero while the cursor reads from the leader.
	since  time.Time
	failed time.Time
	// silences counts the fetches in a row that lacked messages which are known to exist.
	silences int
}

func (f *follower) inUse() bool { return !f.since.IsZero() }

func (f *follower) abandon() { *f = follower{failed: time.Now()} }

func (f *follower) failedLately() bool { return time.Since(f.failed) < followerTerm }

// address returns the broker to fetch from.
func (c *cursor) address(l *layout) string {
	if c.follower.inUse() {
		if address, alive := l.addresses[c.follower.id]; alive {
			return address
		}
		c.follower.abandon()
	}
	return c.lead.address
}

// rack is empty while a leader must serve a cursor itself.
func (f *fetcher) rack() string {
	rack := f.router.cluster.settings[conf.Rack]
	if rack != "" && slices.ContainsFunc(f.cursors, func(c *cursor) bool { return c.follower.failedLately() }) {
		return ""
	}
	return rack
}

// chooseReplica returns errRerouted if the leader names a follower, or if the follower's term is over.
func (f *fetcher) chooseReplica(c *cursor, p *kmsg.FetchResponseTopicPartition) error {
	switch {
	case f.router.cluster.settings[conf.Rack] == "":
		return nil
	case p.PreferredReadReplica >= 0 && c.follower.failedLately():
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("broker %s refers to broker %d, which has failed to serve it", f.address, p.PreferredReadReplica))
	case p.PreferredReadReplica >= 0:
		c.follower = follower{id: p.PreferredReadReplica, since: time.Now()}
	case c.follower.inUse() && time.Since(c.follower.since) > followerTerm:
		c.follower = follower{}
	default:
		return nil
	}
	return errRerouted
}

// noteSilence allows for a follower's high watermark, which is a little behind the leader's.
func (f *follower) noteSilence() error {
	if f.silences++; f.silences < emptyFetches {
		return nil
	}
	f.abandon()
	return errRerouted
}
