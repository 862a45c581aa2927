package consume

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

// commitInterval is the time between commits, and between looks for new partitions.
const commitInterval = 2 * time.Second

// readAssignment reads the partitions until they change. It always returns an error, if only errDone or errReassigned.
func (c *consumer) readAssignment(ctx context.Context) error {
	partitions, revoked, err := c.assignment(ctx)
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
			ranges[i] = *c.positions[p]
		}
		// A reader does not look at a range that starts past its end, as a group's may.
		if err = c.Cluster.Check(ctx, ranges); err == nil {
			err = c.read(ctx, owning, ranges)
		}
		if !c.skipLoss(err) {
			return err
		}
	}
}

// read prints ranges for as long as they are owned.
func (c *consumer) read(ctx, owning context.Context, ranges []source.Range) error {
	reader := c.Cluster.Read(ranges, source.Options{OnEmptyTail: func(tail source.EmptyTail) { c.Warn(tail.String()) }})
	defer reader.Close()
	for nextCommit := time.Now().Add(commitInterval); owning.Err() == nil; {
		wait := time.Until(nextCommit)
		if c.IdleTimeout > 0 {
			wait = min(wait, c.IdleTimeout-time.Since(c.lastMessage))
		}
		waiting, cancel := context.WithTimeout(owning, wait)
		run, err := reader.Next(waiting)
		switch {
		case err == nil:
			err = c.printRun(ctx, run)
		case errors.Is(err, io.EOF) && c.StopOnEOF:
			err = errDone
		case errors.Is(err, io.EOF), errors.Is(err, waiting.Err()): // EOF at once, for a member with no partitions
			kafka.Pause(waiting, wait)
			if err = nil; c.isIdle() {
				err = errDone
			}
		}
		if cancel(); err != nil {
			return err
		}
		if time.Now().After(nextCommit) {
			// A commit that fails is tried again, at the latest before a rebalance.
			if _ = c.commit(ctx); c.grow(ctx) {
				break
			}
			nextCommit = time.Now().Add(commitInterval)
		}
	}
	return errReassigned
}

func (c *consumer) printRun(ctx context.Context, run *record.Run) error {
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
			return fmt.Errorf("partition %s, offset %d: %w; --skip-message-on-error skips it", p, m.Offset, err)
		default:
			c.Warn(fmt.Sprintf("skipped partition %s, offset %d: %v", p, m.Offset, err))
		}
		if c.advance(p, m.Offset+1); c.printed == c.MaxMessages && c.MaxMessages > 0 {
			return errDone
		}
	}
	c.advance(p, run.Next)
	c.positions[p].LeaderEpoch, c.positions[p].EpochKnown = run.LeaderEpoch, true
	err := c.printer.out.Flush()
	if len(run.Messages) > 0 {
		c.lastMessage = time.Now() // after the flush, which a slow reader holds up
	}
	return err
}
