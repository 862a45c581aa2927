package scheduler

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/pipeline"
)

// surveyOwn also keeps the stored partition counts true, and finds the partitions' bounds if asked to.
func (s *session) surveyOwn(ctx context.Context, withBounds bool) (*pipeline.Metadata, error) {
	found, err := s.Input.Metadata(ctx, s.cluster)
	if err != nil {
		return nil, kafkaError{err}
	}
	for _, src := range s.Sources {
		switch inKafka := len(found.Topics[src.Name].Partitions); {
		case src.Pattern != "" || src.Partitions == inKafka:
		case s.AutoSync:
			s.chore(ctx, "store a partition count", "UPDATE "+s.qualify("stream_sources")+" SET partitions = $2 WHERE id = $1 AND partitions <> $2", src.ID, inKafka)
		case src.Partitions < inKafka:
			s.warnOnce(ctx, fmt.Sprintf("only %d of the %d partitions of %s are loaded, as auto_sync is off; run: vkconf sync", src.Partitions, inKafka, src.Name))
		}
	}
	if !withBounds {
		return found, nil
	}
	if err := found.AddBounds(ctx, s.cluster); err != nil {
		return nil, kafkaError{err}
	}
	return found, nil
}
