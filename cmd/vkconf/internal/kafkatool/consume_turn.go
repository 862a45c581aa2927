package kafkatool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// upkeepInterval is the time between commits, and between looks for new partitions.
const upkeepInterval = 2 * time.Second

// turn reads one share of the partitions. It always returns an error, if only errDone or errNewTurn.
func (c *consuming) turn(ctx context.Context) error {
	partitions, revoked, err := c.share(ctx)
	if c.lastMessage.IsZero() {
		c.lastMessage = time.Now()
	}
	if err != nil {
		return err
	}
	owning, end := context.WithCancel(ctx)
	defer end()
	go func() {
		select {
		case <-revoked:
			end()
		case <-owning.Done():
		}
	}()
	for {
		ranges := make([]source.Range, len(partitions))
		for i, p := range partitions {
			ranges[i] = *c.places[p]
		}
		// A reader does not look at a range that starts past its end, as a group's may.
		if err = c.Cluster.Check(ctx, ranges); err == nil {
			err = c.read(ctx, owning, ranges)
		}
		if !c.passLoss(err) {
			return err
		}
	}
}

// read prints ranges for as long as they are owned.
func (c *consuming) read(ctx, owning context.Context, ranges []source.Range) error {
	reader := c.Cluster.Read(ranges, source.Options{OnEmptyTail: func(tail source.EmptyTail) { c.Warn(tail.String()) }})
	defer reader.Close()
	for upkeep := time.Now().Add(upkeepInterval); owning.Err() == nil; {
		wait := time.Until(upkeep)
		if c.IdleTimeout > 0 {
			wait = min(wait, c.IdleTimeout-time.Since(c.lastMessage))
		}
		timely, cancel := context.WithTimeout(owning, wait)
		run, err := reader.Next(timely)
		switch {
		case err == nil:
			err = c.printRun(ctx, run)
		case errors.Is(err, io.EOF) && c.StopOnEOF:
			err = errDone
		case errors.Is(err, io.EOF), errors.Is(err, timely.Err()): // the first is a member's with no share
			kafka.Pause(timely, wait)
			if err = nil; c.isIdle() {
				err = errDone
			}
		}
		if cancel(); err != nil {
			return err
		}
		if time.Now().After(upkeep) {
			// A commit that fails is tried again, at the latest when the turn is over.
			if _ = c.commit(ctx); c.grow(ctx) {
				break
			}
			upkeep = time.Now().Add(upkeepInterval)
		}
	}
	return errNewTurn
}

func (c *consuming) printRun(ctx context.Context, run *record.Run) error {
	defer run.Release()
	p := source.Partition{Topic: run.Topic, Number: run.Partition}
	for i := range run.Messages {
		m, err := &run.Messages[i], fault.Mark(fault.Record, run.Unreadable)
		if run.Unreadable == nil {
			err = c.printer.print(ctx, p, m)
		}
		switch {
		case err == nil:
			c.printed++
		case fault.Of(err) != fault.Record:
			return err
		case !c.SkipErrors:
			return fmt.Errorf("partition %s, offset %d: %w; --skip-message-on-error passes over it", p, m.Offset, err)
		default:
			c.Warn(fmt.Sprintf("passed over partition %s, offset %d: %v", p, m.Offset, err))
		}
		if c.advance(p, m.Offset+1); c.printed == c.MaxMessages && c.MaxMessages > 0 {
			return errDone
		}
	}
	c.advance(p, run.Next)
	c.places[p].LeaderEpoch, c.places[p].EpochKnown = run.LeaderEpoch, true
	err := c.printer.out.Flush()
	if len(run.Messages) > 0 {
		c.lastMessage = time.Now() // after the flush, which a slow reader holds up
	}
	return err
}
