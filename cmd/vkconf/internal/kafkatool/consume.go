package kafkatool

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/admin"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/source"
)

// Start is where to read a partition from, in place of an offset.
const (
	FromLatest   = -1
	FromEarliest = -2
)

// farewell bounds the last commit, and leaving the group.
const farewell = 10 * time.Second

// Consumption says what to read, and how to print it.
type Consumption struct {
	Topic string
	// Partitions are all of the topic's if there are none.
	Partitions []int32
	// Group, unless empty, shares the partitions out and keeps their offsets.
	Group string

	// Start is an offset, FromLatest or FromEarliest. StartTime wins over it, and a group's offset over both.
	Start     int64
	StartTime *time.Time
	// StopOnEOF ends where the partitions ended at the start, or before EndOffset or EndTime.
	StopOnEOF bool
	EndOffset *int64
	EndTime   *time.Time
	// MaxMessages and IdleTimeout end it too, unless they are 0.
	MaxMessages int64
	IdleTimeout time.Duration

	Properties []string
	// RegistryURL, unless empty, has messages decoded. Registries are the process's logins.
	RegistryURL string
	Registries  []map[string]string
	// SkipErrors passes over a message that cannot be decoded.
	SkipErrors bool
	// Terminal has control characters spelt out.
	Terminal bool
}

// consuming is one run of Consume.
type consuming struct {
	*Kafka
	Consumption
	printer *printer
	// member is nil without a group.
	member *source.Member

	// places say how far each partition has been printed, and where it is to end.
	places map[source.Partition]*source.Range
	// uncommitted holds the offsets that the group has yet to hear of.
	uncommitted map[source.Partition]int64
	printed     int64
	lastMessage time.Time
	// lost is the first loss that was passed.
	lost error
}

// The ways in which a turn ends without a fault.
var (
	errDone    = errors.New("all is printed")
	errNewTurn = errors.New("the partitions have changed")
)

// Consume prints committed messages until it reaches an end, or ctx does.
func (k *Kafka) Consume(ctx context.Context, wanted Consumption) (err error) {
	c := &consuming{Kafka: k, Consumption: wanted, places: map[source.Partition]*source.Range{}, uncommitted: map[source.Partition]int64{}}
	if c.printer, err = c.newPrinter(ctx); err != nil {
		return err
	}
	if c.Group != "" {
		g, err := k.readGroup(ctx, c.Group)
		if err != nil {
			return err
		}
		if g.isCopy() {
			return fmt.Errorf("group %q holds a copy of a microbatch's offsets, which reading in it would spoil; use another group, or none", c.Group)
		}
		c.member = k.Cluster.Member(c.Group, "vkconf-consume")
	}
	if err := c.locate(ctx); err != nil {
		return err
	}
	err = c.takeTurns(ctx)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if c.member != nil {
		defer c.member.Leave(last)
	}
	if failure := c.commit(last); !errors.Is(err, failure) {
		err = errors.Join(err, failure)
	}
	k.Note(fmt.Sprintf("Read %s.", counted(c.printed, "message")))
	if err == nil && c.lost != nil {
		return fmt.Errorf("the output is not complete: %w", c.lost)
	}
	return err
}

// takeTurns reads through rebalances, new partitions and, unless it is to end, outages.
func (c *consuming) takeTurns(ctx context.Context) error {
	for warned := ""; ; {
		switch err := c.turn(ctx); {
		case errors.Is(err, errDone), ctx.Err() != nil && !c.StopOnEOF:
			return nil // with no end, an interruption is how it is meant to stop
		case ctx.Err() != nil:
			return errors.New("interrupted before the end, so the output is not complete")
		case errors.Is(err, errNewTurn):
			c.lastMessage = time.Time{} // a rebalance is not idleness
		case fault.Of(err) != fault.Transient || c.StopOnEOF || c.isIdle():
			return err
		default:
			if err.Error() != warned {
				warned = err.Error()
				c.Warn(warned + "; trying again")
			}
			kafka.Pause(ctx, time.Second)
		}
	}
}

func (c *consuming) isIdle() bool {
	return c.IdleTimeout > 0 && time.Since(c.lastMessage) >= c.IdleTimeout
}

// commit flushes the output first, so that the group never gets ahead of it.
func (c *consuming) commit(ctx context.Context) error {
	if err := c.printer.out.Flush(); err != nil || c.member == nil {
		return err
	}
	if err := c.member.Commit(ctx, c.uncommitted, ""); err != nil {
		return fmt.Errorf("the last messages will be printed again: %w", err)
	}
	clear(c.uncommitted)
	return nil
}

func (c *consuming) newPrinter(ctx context.Context) (*printer, error) {
	properties, err := readProperties(c.Properties)
	if err != nil {
		return nil, admin.Usagef("%w", err)
	}
	p := &printer{layout: readLayout(properties), out: bufio.NewWriterSize(c.Out, readBytes), asJSON: c.JSON, terminal: c.Terminal}
	url := properties.String("schema.registry.url", c.RegistryURL)
	if err := properties.Finish(); err != nil {
		return nil, admin.Usagef("%w", err)
	}
	p.oddKey = func(err error) {
		c.Warn("keys that cannot be decoded are printed as they are: " + err.Error())
		p.oddKey = func(error) {}
	}
	if url != "" {
		schemas, err := registry.Opener(c.Registries)(map[string]string{"schema_registry_url": url})
		if err != nil {
			return nil, admin.Usagef("%w", err)
		}
		if p.schemas, err = newSchemaDecoder(schemas); err != nil {
			return nil, err
		}
	}
	if p.timestamp {
		// A reader may lack the right to ask.
		const name = "message.timestamp.type"
		configs, _ := c.topicConfigs(ctx, []source.Topic{{Name: c.Topic}}, func(config kmsg.DescribeConfigsResponseResourceConfig) bool { return config.Name == name })
		p.timestampType = cmp.Or(configs[c.Topic][name], "CreateTime")
	}
	return p, nil
}
