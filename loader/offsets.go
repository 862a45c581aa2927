package loader

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/sink"
)

// StoredOffsets returns the highest offsets in the table, if a unique key or the
// version column compares rows by their offsets. Otherwise it returns none.
func (p *Plan) StoredOffsets(ctx context.Context, tx pgx.Tx) ([]sink.StoredOffset, error) {
	return p.layout.StoredOffsets(ctx, tx, "kafka_topic", "kafka_partition", offsetColumn)
}
