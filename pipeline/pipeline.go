// Package pipeline is the only way from a pipeline's definition to a running load.
//
// The config tools and ingest make definitions and save them. The scheduler,
// test, replay, doctor and verify parse a stored microbatch into a [Pipeline],
// and so all read the same topics and run the same SQL.
package pipeline

import (
	"fmt"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// Pipeline is a stored microbatch whose config has been parsed and checked.
type Pipeline struct {
	// Microbatch has the group and the message limit that KafkaSource's parameters give.
	*schema.Microbatch
	Settings
	Input *Input
	Spec  *loadspec.Spec
	// Schedule is nil without a cron.
	Schedule *Schedule
}

// Parse finds what is wrong with a microbatch, as far as that shows without a database or a broker.
func Parse(m *schema.Microbatch) (_ *Pipeline, err error) {
	p := &Pipeline{Microbatch: new(*m)}
	if p.Settings, err = readSettings(m); err != nil {
		return nil, err
	}
	if p.Spec, err = m.Stored.Spec(); err != nil {
		return nil, err
	}
	if p.Spec.Write, err = readWrite(m.Columns); err != nil {
		return nil, err
	}
	p.shareRetention()
	if p.Input, err = ParseInput(m); err != nil {
		return nil, err
	}
	p.Group, p.MessageMaxBytes = p.Input.Group, p.Input.MessageMaxBytes
	if p.Cron != "" {
		if p.Schedule, err = parseSchedule(p.Cron); err != nil {
			return nil, fmt.Errorf("cron %q: %w", p.Cron, err)
		}
	}
	if p.IsMirror() {
		err = p.checkMirror()
	} else {
		err = loader.Check(p.Spec)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// StartsAfter is true until the start time has come, when its offsets can be looked up.
func (p *Pipeline) StartsAfter(now time.Time) bool {
	return p.StartTime != nil && p.StartTime.After(now)
}

// HasEndedBy is true once the end timestamp has passed.
func (p *Pipeline) HasEndedBy(now time.Time) bool {
	return p.EndTimestamp != nil && now.After(*p.EndTimestamp)
}
