package main

import (
	"context"
	"time"
)

// mode is one way of using vkconf.
type mode struct {
	name string
	workload
	// job is the tool that the faults are aimed at. If it is nil, they are aimed at the scheduler.
	job   *job
	guard guard
	pace  pace
}

// workload is a mode's input, its tables and its model.
type workload interface {
	// start makes the topics, the tables and the config, and begins to give the mode work.
	start(context.Context, *world, *pace) error
	// moments are those at which a fault can be aimed.
	moments() []moment
	// textsAt picks one of the mode's topics, and returns what vkconf sends for it at a moment, in order.
	textsAt(moment, *world) (topic string, texts []string)
	// loadedAt returns the time since which the scheduler has committed in each of the partitions.
	loadedAt(context.Context, *world) (time.Time, error)
	// drain ends the input, and waits until all of it is through.
	drain(context.Context, *world) error
	// check compares what is stored with the model. It works before drain too.
	check(context.Context, *world) (tally, error)
}

func allModes() []*mode {
	replayed, rebuilt, copied := newReplay(), newRebuild(), newGatewayCopy()
	return []*mode{
		{name: "append", workload: loads{jsonAppends("json_orders", "max_parallelism => 2"), avroAppends()}, guard: offsetsGuard},
		{name: "upsert", workload: loads{upserts()}, guard: offsetsGuard},
		{name: "replay", workload: replayed, job: &replayed.job, guard: replayGuard},
		{name: "changes", workload: loads{changeCapture()}, guard: offsetsGuard},
		{name: "transform", workload: loads{transforms()}, guard: offsetsGuard},
		{name: "rebuild", workload: rebuilt, job: &rebuilt.job, guard: rebuildGuard},
		{name: "mirror", workload: new(mirror), guard: mirrorGuard},
		{name: "export", workload: new(export), guard: exportGuard},
		{name: "gateway", workload: copied, job: &copied.job, guard: copyGuard},
	}
}
