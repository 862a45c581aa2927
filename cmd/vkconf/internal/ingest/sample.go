package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	sampling "github.com/vkconf/vkconf/cmd/vkconf/internal/sample"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// A sample has so many of the oldest messages, and as many of the newest.
const (
	sampleMessages = 1000
	sampleBytes    = 4 << 20
)

func (p *planner) newGuess(ctx context.Context, wanted draft, state tableState) (g *guess, err error) {
	g = &guess{given: p.values.Stored(), registryURL: p.RegistryURL, open: registry.Opener(p.Registries)}
	if state.exists {
		g.columns, g.identities = append([]string{}, state.columns...), state.identities
		g.defaulted = state.defaulted
	}
	g.keepsAll = !state.exists || strings.Contains(state.comment, sink.TableMark) && !slices.Contains(state.columns, rawColumn)
	g.parserGiven = p.values.Has("parser")
	switch spec := p.catalog.LoadSpec(p.LoadSpec); {
	case spec != nil:
		if err := p.checkLoadSpec(ctx, "load spec", spec); err != nil {
			return nil, err
		}
		g.given.Filters, g.given.Parser, g.given.ParserParameters = spec.Filters, spec.Parser, spec.ParserParameters
		g.parserGiven, g.fixed = true, true
	case p.LoadSpec != "" && p.Pattern != "" && p.Table == "":
		return nil, output.Usagef("there is no load spec %s; create it first, or leave --load-spec out for each topic to get its own", p.LoadSpec)
	}
	if g.spec, err = g.given.Spec(); err == nil {
		g.spec.Write, err = p.values.Write()
	}
	if err != nil {
		return nil, output.Usagef("%w", err)
	}
	if g.inference.Extensions, err = sink.ExtensionTypes(ctx, p.DB); err != nil {
		return nil, err
	}
	// What will not be loaded need not fit a parser and a table that are both given.
	if !state.exists || !g.parserGiven || p.values.Get("start") != "latest" {
		g.sample, err = p.sample(ctx, wanted.topics)
	}
	return g, err
}

// sample reads both ends of every partition, or only the newer if the load is to start later.
func (p *planner) sample(ctx context.Context, topics []string) (sample []message, err error) {
	if len(topics) == 0 {
		return nil, nil
	}
	described, err := p.cluster.Topics(ctx, topics...)
	if err != nil {
		return nil, err
	}
	var partitions []source.Partition
	for _, topic := range described {
		for _, placed := range topic.Partitions {
			partitions = append(partitions, source.Partition{Topic: topic.Name, Number: placed.Number})
		}
	}
	bounds, err := p.cluster.Bounds(ctx, partitions)
	if err != nil {
		return nil, err
	}
	next := map[source.Partition]int64{}
	for _, newest := range []bool{false, true} {
		if !newest && cmp.Or(p.values.Get("start"), "earliest") != "earliest" {
			continue
		}
		var ranges []source.Range
		for _, each := range partitions {
			ranges = append(ranges, source.Range{Partition: each, Start: max(bounds[each].Oldest, next[each]), End: bounds[each].End, LeaderEpoch: -1})
		}
		runs, err := sampling.Fetch(ctx, p.cluster, ranges, sampling.Quota{Messages: sampleMessages, Bytes: sampleBytes, Newest: newest})
		if err != nil {
			return nil, err
		}
		for _, run := range runs {
			from, m := source.Partition{Topic: run.Topic, Number: run.Partition}, run.Messages[0]
			if run.Unreadable == nil {
				_, begun := next[from]
				sample = append(sample, message{
					key: m.Key, value: m.Value, metadata: record.Metadata{Topic: run.Topic, Headers: m.Headers},
					opens: !begun && !newest || m.Offset == bounds[from].Oldest,
				})
			}
			next[from] = run.Next
		}
	}
	return sample, nil
}

// study works out the load spec, and the table unless that exists.
func (p *planner) study(ctx context.Context, g *guess, wanted draft, state tableState) (d *design, err error) {
	d = &design{}
	switch err = g.runOrLoadWhole(ctx, state); {
	case errors.Is(err, errEmpty) && state.exists:
		if g.filters, err = cmp.Or(g.filters, g.given.Filters), nil; g.parserGiven {
			g.parser = g.given.Parser
		} else if g.parser == "" {
			g.parser = "KafkaJSONParser"
			g.note("The topic has no message yet, so it is taken to be JSON. For another format, give --parser at the first run.")
		}
		if len(g.params) == 0 {
			g.useRegistry()
		}
	case err != nil:
	case state.exists:
		if err = g.checkFit(wanted.Table); err == nil {
			err = g.checkZone(ctx, p.zone, state.columns, state.types)
		}
	default:
		if d, err = g.design(ctx); err == nil {
			err = d.partitionBy(g, p.PartitionBy)
		}
		if err == nil {
			names, types := d.types()
			err = g.checkZone(ctx, p.zone, names, types)
		}
	}
	if err != nil {
		if fault.Of(err) == fault.Transient || ctx.Err() != nil {
			return nil, err
		}
		return nil, unreadable{err}
	}
	return d, nil
}
