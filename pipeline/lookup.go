package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// LookUpTime finds a time in each of the input's partitions.
func (in *Input) LookUpTime(ctx context.Context, cluster *source.Cluster, at time.Time) (offsets []schema.TimeOffset, _ error) {
	var atTime map[source.Partition]int64
	found, err := in.Metadata(ctx, cluster)
	if err == nil {
		atTime, err = cluster.OffsetsAt(ctx, found.Partitions, at)
	}
	if err == nil {
		err = found.AddBounds(ctx, cluster)
	}
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", in.Cluster, err)
	}
	for _, key := range found.Partitions {
		oldest := found.Bounds[key].Oldest
		offsets = append(offsets, schema.TimeOffset{
			Topic: key.Topic, Partition: key.Number, AtTime: max(atTime[key], oldest), Oldest: oldest,
			TopicID: found.Topics[key.Topic].ID, ClusterID: found.ClusterID,
		})
	}
	return offsets, nil
}
