// Package source is KafkaSource: partitions in, committed messages out.
//
// A [Cluster] answers questions about topics and offsets, and opens a [Reader]
// on ranges of partitions. A Reader yields what a read_committed consumer would
// be served, and never skips a message silently: damage is an error,
// and messages that are gone are a [LostError]. It joins no consumer group,
// since where to read is its caller's to remember.
package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/source/internal/batch"
)

// Config says how to reach a Kafka cluster.
type Config struct {
	// Brokers are the first to be asked, as host[:port]. The port defaults to 9092.
	Brokers []string
	// Settings are client settings, under librdkafka's names or Java's. Those for
	// TLS and SASL have an effect, and an unknown one of that kind is an error.
	Settings map[string]string
	// Reread, unless nil, gives the settings as they are now. Each new connection takes its credentials from it.
	Reread func() (map[string]string, error)
	// Warn, unless nil, is told of each setting that has no effect or weakens TLS.
	Warn func(message string)
}

// Cluster is safe for concurrent use, and meant to be shared by all its readers.
type Cluster struct {
	client *kafka.Client
	codecs *batch.Codecs
	// retryTimeout is how long a transient error is retried before it is returned.
	retryTimeout time.Duration
	settings     conf.Settings
}

// Connect checks the configuration. Connections are made when they are needed.
func Connect(config Config) (*Cluster, error) {
	settings, err := conf.Read(config.Settings)
	if err != nil {
		return nil, err
	}
	warnings, err := settings.Check()
	if err != nil {
		return nil, err
	}
	if config.Warn != nil {
		for _, warning := range warnings {
			config.Warn(warning)
		}
	}
	codecs, err := batch.NewCodecs()
	if err != nil {
		return nil, err
	}
	client, err := kafka.New(config.Brokers, settings)
	if err != nil {
		return nil, err
	}
	if config.Reread != nil {
		client.Reread(func() (conf.Settings, error) {
			given, err := config.Reread()
			if err != nil {
				return nil, err
			}
			settings, err := conf.Read(given)
			if err == nil {
				_, err = settings.Check()
			}
			return settings, err
		})
	}
	return &Cluster{client: client, codecs: codecs, retryTimeout: 5 * time.Second, settings: settings}, nil
}

// FirstOffset is where a reader that has no position should begin: at the
// oldest message, unless auto.offset.reset is latest. See also [Cluster.FirstTime].
func (c *Cluster) FirstOffset(bounds Bounds) int64 {
	if c.settings.StartsAtEnd() {
		return bounds.HighWatermark
	}
	return bounds.Oldest
}

// FirstTime is when a reader that has no position should begin, if
// auto.offset.reset is by_duration. Otherwise it is zero.
func (c *Cluster) FirstTime(now time.Time) time.Time {
	if age, given := c.settings.StartAge(); given {
		return now.Add(-age)
	}
	return time.Time{}
}

// Close closes every connection. Readers that are still open fail.
func (c *Cluster) Close() { c.client.Close() }

// Throttle is a delay that a broker has imposed, because the client is over a quota.
type Throttle struct {
	// Broker is its address.
	Broker string
	Delay  time.Duration
}

func (t Throttle) String() string {
	return fmt.Sprintf("broker %s throttles fetches by %v: raise the client's quota (consumer_byte_rate or request_percentage) to read faster", t.Broker, t.Delay)
}

// Throttled returns the longest delay on fetches that is in force, or has only
// just ended. A quota counts all of a client's readers together. It uses no network.
func (c *Cluster) Throttled() (Throttle, bool) {
	broker, delay := c.client.FetchThrottle()
	return Throttle{Broker: broker, Delay: delay}, delay > 0
}

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// String gives the partition as a stream parameter spells it: "topic|3".
func (p Partition) String() string { return p.Topic + "|" + strconv.Itoa(int(p.Number)) }

// newTopicTimeout is how long a topic or partition that was just created may take to reach a broker's metadata.
const newTopicTimeout = 3 * time.Second

// retry repeats a look-up through elections and restarts, and briefly for a
// topic that is missing. A cluster in which no broker answers fails at once.
func (c *Cluster) retry(ctx context.Context, attempt func() error) error {
	for start := time.Now(); ; {
		err := attempt()
		mayBeNew := isMissing(err) && time.Since(start) < newTopicTimeout
		if !mayBeNew && !isRetriable(err) || errors.Is(err, kafka.ErrUnreachable) {
			return err
		}
		if time.Since(start) >= c.retryTimeout {
			c.client.PreferAnotherBroker()
			return err
		}
		if kafka.Pause(ctx, backOff(time.Since(start))); ctx.Err() != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// isRetriable is true of transient errors, and of a leader that does not know a
// partition which the metadata gave it: one of the two is behind.
func isRetriable(err error) bool {
	return fault.Of(err) == fault.Transient || errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

// isMissing is true of a topic or partition that may be new to the broker, or about to be created again.
func isMissing(err error) bool { return errors.Is(err, ErrNoTopic) || errors.Is(err, errNoPartition) }

// backOff is the pause before the next try, after failing for so long.
func backOff(failing time.Duration) time.Duration {
	pause := min(10*time.Millisecond+failing/2, 500*time.Millisecond)
	return pause/2 + rand.N(pause/2)
}
