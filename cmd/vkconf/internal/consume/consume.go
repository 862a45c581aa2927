// Package consume prints a topic's committed messages.
package consume

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/source"
)

// Start is where to read a partition from, in place of an offset.
const (
	FromLatest   = -1
	FromEarliest = -2
)

// shutdownTimeout bounds the last commit, and leaving the group.
const shutdownTimeout = 10 * time.Second

// Options says what to read, and how to print it.
type Options struct {
	Topic string
	// Partitions are all of the topic's if there are none.
	Partitions []int32
	// Group, unless empty, assigns the partitions and stores their offsets.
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
	// SkipErrors skips a message that cannot be decoded.
	SkipErrors bool
	// Terminal escapes control characters.
	Terminal bool
}

// consumer is one run of Run.
type consumer struct {
	*kafkatool.Env
	Options
	printer *printer
	// member is nil without a group.
	member *member

	// positions say how far each partition has been printed, and where it is to end.
	positions map[source.Partition]*source.Range
	// uncommitted holds the offsets that the group has yet to store.
	uncommitted map[source.Partition]int64
	printed     int64
	lastMessage time.Time
	// lost is the first loss that was skipped.
	lost error
}

// The ways in which reading an assignment ends normally.
var (
	errDone       = errors.New("all is printed")
	errReassigned = errors.New("the partitions have changed")
)

// Run prints committed messages until it reaches an end, or ctx does.
func Run(ctx context.Context, env *kafkatool.Env, wanted Options) (err error) {
	c := &consumer{Env: env, Options: wanted, positions: map[source.Partition]*source.Range{}, uncommitted: map[source.Partition]int64{}}
	if c.printer, err = c.newPrinter(ctx); err != nil {
		return err
	}
	if err := c.checkGroup(ctx); err != nil {
		return err
	}
	if err := c.locate(ctx); err != nil {
		return err
	}
	if c.Group != "" {
		if c.member, err = join(c.Cluster, c.Group, c.Topic); err != nil {
			return err
		}
	}
	err = c.follow(ctx)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if c.member != nil {
		defer c.member.leave(last)
	}
	if failure := c.commit(last); !errors.Is(err, failure) {
		err = errors.Join(err, failure)
	}
	env.Note(fmt.Sprintf("Read %s.", kafkatool.Plural(c.printed, "message")))
	if err == nil && c.lost != nil {
		return fmt.Errorf("the output is not complete: %w", c.lost)
	}
	return err
}

// checkGroup refuses a group that must not be joined.
func (c *consumer) checkGroup(ctx context.Context) error {
	if c.Group == "" {
		return nil
	}
	switch g, err := c.ReadGroup(ctx, c.Group); {
	case err != nil:
		return err
	case g.IsCopy():
		return fmt.Errorf("group %q holds a copy of a microbatch's offsets, which consuming would overwrite; use another group, or none", c.Group)
	case g.BrokerAssigned:
		return fmt.Errorf("group %q belongs to consumers that run with group.protocol=consumer, which would miss what vkconf reads: "+
			"use another group, or delete this one if they are gone for good", c.Group)
	}
	return nil
}

// follow reads through rebalances, new partitions and, unless it has an end, outages.
func (c *consumer) follow(ctx context.Context) error {
	for warned := ""; ; {
		switch err := c.readAssignment(ctx); {
		case errors.Is(err, errDone), ctx.Err() != nil && !c.StopOnEOF:
			return nil // with no end, an interruption is how it is meant to stop
		case ctx.Err() != nil:
			return errors.New("interrupted before the end, so the output is not complete")
		case errors.Is(err, errReassigned):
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

func (c *consumer) isIdle() bool {
	return c.IdleTimeout > 0 && time.Since(c.lastMessage) >= c.IdleTimeout
}

// commit flushes the output first, so that the group never gets ahead of it.
func (c *consumer) commit(ctx context.Context) error {
	if err := c.printer.out.Flush(); err != nil || c.member == nil {
		return err
	}
	if err := c.member.commit(ctx, c.uncommitted); err != nil {
		return fmt.Errorf("the last messages will be printed again: %w", err)
	}
	clear(c.uncommitted)
	return nil
}

func (c *consumer) newPrinter(ctx context.Context) (*printer, error) {
	properties, err := kafkatool.ReadProperties(c.Properties)
	if err != nil {
		return nil, output.Usagef("%w", err)
	}
	p := &printer{layout: readLayout(properties), out: bufio.NewWriterSize(c.Out, 64<<10), asJSON: c.JSON, terminal: c.Terminal}
	url := properties.String("schema.registry.url", c.RegistryURL)
	if err := properties.Finish(); err != nil {
		return nil, output.Usagef("%w", err)
	}
	p.onBadKey = func(err error) {
		c.Warn("keys that cannot be decoded are printed as they are: " + err.Error())
		p.onBadKey = func(error) {}
	}
	if url != "" {
		schemas, err := registry.Opener(c.Registries)(map[string]string{"schema_registry_url": url})
		if err != nil {
			return nil, output.Usagef("%w", err)
		}
		p.schemas = parser.NewRegistryDecoder(schemas)
	} else if c.JSON || c.Terminal {
		p.schemas = parser.NewRegistryDecoder(nil)
	}
	if p.timestamp {
		// A reader may lack the right to ask.
		configs, _ := c.Cluster.TopicConfigs(ctx, c.Topic)
		p.timestampType = cmp.Or(configs[c.Topic]["message.timestamp.type"].Value, "CreateTime")
	}
	return p, nil
}
