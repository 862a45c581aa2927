package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

const (
	searchesAtOnce = 4
	retryInterval  = 250 * time.Millisecond
)

// side is a cluster, and what it has of a microbatch's sources.
type side struct {
	*pipeline.Metadata
	cluster *source.Cluster
}

func (s *survey) open(ctx context.Context, input *pipeline.Input) (*side, error) {
	cluster, err := input.Connect(s.Connect)
	if err != nil {
		return nil, err
	}
	found, err := input.Metadata(ctx, cluster)
	if err == nil {
		err = found.AddBounds(ctx, cluster)
	}
	if err != nil {
		cluster.Close()
		return nil, fmt.Errorf("cluster %s: %w", input.Cluster, err)
	}
	return &side{found, cluster}, nil
}

func (d *side) log(key source.Partition) *log {
	return &log{cluster: d.cluster, key: key, topicID: d.Topics[key.Topic].ID}
}

// place finds where a microbatch goes on in each partition of the new cluster.
func (s *survey) place(ctx context.Context, j *job) error {
	moved := *j.Microbatch
	moved.Cluster, moved.Hosts, moved.Sources = s.cluster.Name, s.cluster.Hosts, j.sources
	input, err := pipeline.ParseInput(&moved)
	if err != nil {
		return err
	}
	to, err := s.open(ctx, input)
	if errors.Is(err, source.ErrNoTopic) {
		return fmt.Errorf("%w; if the copy has another name, give --topic-prefix or --rename", err)
	} else if err != nil {
		return err
	}
	defer to.cluster.Close()
	if len(j.stored) == 0 && len(s.Offsets) == 0 && !strings.HasPrefix(strings.ToLower(j.StartFrom), "group:") {
		s.note("Microbatch %s has no offsets yet, so its start applies to the new cluster.", j.Name)
		return nil
	}

	// The old cluster may be gone, and is not asked if every place is given.
	var from *side
	positions := j.storedPositions()
	if slices.ContainsFunc(to.Partitions, func(key source.Partition) bool { _, given := s.Offsets[key]; return !given }) {
		if from, err = s.open(ctx, j.Input); err == nil {
			defer from.cluster.Close()
			err = j.resolve(ctx, from, positions)
		}
		if err != nil {
			return fmt.Errorf("%w; only the old cluster knows the last loaded messages, so without it give every partition's place with --offset TOPIC:PARTITION=OFFSET", err)
		}
	}
	if !s.pair(j, to, positions) {
		return nil
	}

	searches, ctx := errgroup.WithContext(ctx)
	searches.SetLimit(searchesAtOnce)
	for _, p := range j.places {
		searches.Go(func() error { return s.find(ctx, p, from, to) })
	}
	if err := searches.Wait(); err != nil {
		return err
	}
	j.sameOffsets = len(j.names) == 0
	for _, p := range j.places {
		if p.Doubt != "" {
			s.refuse("microbatch %s, partition %s: %s", j.Name, p.newKey(), p.Doubt)
			continue
		}
		j.sameOffsets = j.sameOffsets && (p.Topic == "" || !p.shifted && show(p.Offset) == show(p.NewOffset))
		p.row = storedPlace{p.NewTopic, p.Partition, *p.NewOffset, to.Bounds[p.newKey()].End, to.Topics[p.NewTopic].ID, to.ClusterID}
	}
	return nil
}

// storedPositions leaves out the topics of sources that were removed.
func (j *job) storedPositions() map[source.Partition]int64 {
	positions := map[source.Partition]int64{}
	for _, p := range j.stored {
		if j.reads(p.Topic) {
			positions[pipeline.PartitionOf(p)] = p.Next
		}
	}
	return positions
}

// resolve replaces the positions with those of the partitions that the old cluster has, and checks that they are of its logs.
func (j *job) resolve(ctx context.Context, from *side, positions map[source.Partition]int64) error {
	var ranges []source.Range
	for _, p := range j.stored {
		if _, read := from.Bounds[pipeline.PartitionOf(p)]; !read || p.Next < 0 {
			continue
		}
		sameTopic := p.TopicID != [16]byte{} && p.TopicID == from.Topics[p.Topic].ID
		if !sameTopic && p.ResetAt == nil && p.ClusterID != "" && from.ClusterID != "" && p.ClusterID != from.ClusterID {
			return fmt.Errorf("the hosts of cluster %s are not those of the Kafka cluster that topic %s was loaded from", j.Cluster, p.Topic)
		}
		ranges = append(ranges, pipeline.RangeFrom(p, source.NoEnd))
	}
	if err := from.cluster.Check(ctx, ranges); err != nil {
		return err
	}
	starts, err := j.Input.Starts(ctx, from.cluster, j.Microbatch, from.Metadata, j.stored)
	clear(positions)
	maps.Copy(positions, starts)
	return err
}

// pair makes a place for each partition of the new cluster, and reports whether each of the old has one.
func (s *survey) pair(j *job, to *side, positions map[source.Partition]int64) bool {
	places, refusals := map[source.Partition]*Place{}, map[string]bool{}
	for _, key := range to.Partitions {
		places[key] = &Place{Microbatch: j.Name, NewTopic: key.Topic, Partition: key.Number}
		j.places = append(j.places, places[key])
	}
	for key, next := range positions {
		name := s.renameTopic(key.Topic)
		switch p, count := places[source.Partition{Topic: name, Number: key.Number}], len(to.Topics[name].Partitions); {
		case count == 0:
			refusals[fmt.Sprintf("its sources would take no topic %s of the new cluster; copy that, or give --topic-prefix", name)] = true
		case p == nil:
			refusals[fmt.Sprintf("topic %s has fewer partitions (%d) than the old one; give it as many, and keep each message in the partition that it had", name, count)] = true
		case p.Topic != "":
			refusals[fmt.Sprintf("two of its topics would have the name %s", name)] = true
		default:
			if p.Topic = key.Topic; next >= 0 {
				p.Offset = &next
			}
			if name != key.Topic {
				j.names[key.Topic] = name
			}
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(refusals)) {
		s.refuse("microbatch %s: %s", j.Name, reason)
	}
	return len(refusals) == 0
}

// find sets a place's new offset, or its doubt.
func (s *survey) find(ctx context.Context, p *Place, from, to *side) error {
	if offset, given := s.Offsets[p.newKey()]; given {
		if bounds := to.Bounds[p.newKey()]; offset < bounds.Oldest || offset > bounds.HighWatermark {
			p.Doubt = fmt.Sprintf("--offset gives %d, and it must be from %d to %d", offset, bounds.Oldest, bounds.HighWatermark)
		} else {
			p.NewOffset, p.Remark = &offset, "given"
		}
		return nil
	}
	for {
		look := search{Place: p, copy: to.log(p.newKey()), compare: s.Compare, noCopy: s.NoCopy}
		if p.Topic != "" {
			look.old = from.log(p.oldKey())
		}
		err := look.run(ctx)
		switch d, inDoubt := errors.AsType[*doubt](err); {
		case !inDoubt:
			return err
		case d.mayPass && time.Now().Before(s.deadline):
			kafka.Pause(ctx, retryInterval)
		default:
			p.Doubt = fmt.Sprintf("%s. If you know the place, give --offset %s:%d=OFFSET", d.reason, p.NewTopic, p.Partition)
			return nil
		}
	}
}
