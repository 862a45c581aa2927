package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

func offset(text string) (string, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < schema.GroupOffset {
		return "", fmt.Errorf("%q is not an offset, nor -2 (the oldest), -1 (the end) or -3 (the group's)", text)
	}
	return strconv.FormatInt(n, 10), nil
}

func partition(text string) (string, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return "", fmt.Errorf("%q is not a partition's number", text)
	}
	return strconv.FormatUint(n, 10), nil
}

// resetOffsets does what --offset says.
func resetOffsets(ctx context.Context, tx pgx.Tx, e *edit) error {
	offsets, partitions := items(e.values["offset"]), items(e.values["partition"])
	if len(offsets) == 0 {
		return nil
	}
	reset := func(offset, partition, topic string) (moved int, err error) {
		err = tx.QueryRow(ctx, "SELECT reset_offsets($1, $2::bigint, nullif($3, '')::integer, nullif($4, ''))",
			e.name(), offset, partition, topic).Scan(&moved)
		return moved, err
	}
	if err := checkOffsetCluster(ctx, tx, e); err != nil {
		return err
	}
	if len(offsets) == 1 && len(partitions) == 0 && strings.HasPrefix(offsets[0], "-") {
		moved, err := reset(offsets[0], "", e.values["source"])
		if err == nil && moved == 0 {
			return fmt.Errorf("microbatch %s knows no partition of topic %s yet; name them with --partition", e.name(), e.values["source"])
		}
		return err
	}

	topic, count, err := offsetTopic(ctx, tx, e)
	if err != nil {
		return err
	}
	if partitions, err = pairPartitions(offsets, partitions, topic, count); err != nil {
		return err
	}
	for i, partition := range partitions {
		if _, err := reset(offsets[min(i, len(offsets)-1)], partition, topic); err != nil {
			return err
		}
	}
	return nil
}

// pairPartitions returns the partitions that the offsets are for. Count is 0 if unknown.
func pairPartitions(offsets, partitions []string, topic string, count int) ([]string, error) {
	if len(partitions) == 0 {
		if len(offsets) != count && count > 0 {
			return nil, Usagef("topic %s has %d partitions, and --offset lists %d; give one for each, or name them with --partition", topic, count, len(offsets))
		}
		for number := range offsets {
			partitions = append(partitions, strconv.Itoa(number))
		}
	}
	if len(offsets) != 1 && len(offsets) != len(partitions) {
		return nil, Usagef("--partition lists %d, and --offset lists %d; give one offset for each, or one for all", len(partitions), len(offsets))
	}
	for i, text := range partitions {
		if slices.Contains(partitions[:i], text) {
			return nil, Usagef("--partition lists %s twice", text)
		}
		if number, _ := strconv.Atoi(text); number >= count && count > 0 {
			return nil, fmt.Errorf("topic %s has partitions 0 to %d, and no %d; if it has grown, run vkconf sync first", topic, count-1, number)
		}
	}
	return partitions, nil
}

func checkOffsetCluster(ctx context.Context, tx pgx.Tx, e *edit) error {
	name, given := e.values["cluster"]
	if !given {
		return nil
	}
	cluster, err := findCluster(ctx, tx, name)
	if err != nil {
		return err
	}
	var reads bool
	if err := tx.QueryRow(ctx, "SELECT $1::bigint IN (SELECT cluster FROM _sources_of($2))", cluster, e.id).Scan(&reads); err != nil || reads {
		return err
	}
	return fmt.Errorf("--cluster: microbatch %s reads nothing from cluster %s", e.name(), name)
}

// offsetTopic returns the topic that --offset is for, and how many partitions it is known to have.
func offsetTopic(ctx context.Context, tx pgx.Tx, e *edit) (topic string, count int, err error) {
	var topics []string
	var counts []int
	err = tx.QueryRow(ctx, `
		SELECT array_agg(topic ORDER BY topic), array_agg(partitions ORDER BY topic)
		FROM (SELECT topic, max(partitions) AS partitions
		      FROM (SELECT source, partitions FROM _sources_of($1) WHERE topic_pattern IS NULL
		            UNION ALL
		            SELECT source_name, source_partition + 1 FROM stream_lag WHERE lower(microbatch) = lower($2)) AS known (topic, partitions)
		      GROUP BY topic) AS counted`, e.id, e.name()).Scan(&topics, &counts)
	topic = e.values["source"]
	switch i := slices.Index(topics, topic); {
	case err != nil:
		return "", 0, err
	case i >= 0:
		return topic, counts[i], nil
	case topic != "": // a pattern may match it; if there is none, reset_offsets says so
		return topic, 0, nil
	case len(topics) == 1:
		return topics[0], counts[0], nil
	case len(topics) == 0:
		return "", 0, fmt.Errorf("microbatch %s reads no topic yet; add a source, or name a topic of its pattern with --source", e.name())
	}
	return "", 0, Usagef("microbatch %s reads several topics; name one with --source: %s", e.name(), strings.Join(topics, ", "))
}

// placeLatest asks Kafka where a start of latest, or an offset of -1, lies at this moment.
func placeLatest(ctx context.Context, tx pgx.Tx, e *edit) error {
	if e.validation == skip || e.values["start"] != "latest" && !slices.Contains(items(e.values["offset"]), strconv.Itoa(schema.Latest)) {
		return nil
	}
	var now time.Time
	if err := tx.QueryRow(ctx, "SELECT now()").Scan(&now); err != nil {
		return err
	}
	m, err := schema.ReadMicrobatch(ctx, tx, e.id)
	if err != nil || m.Hosts == "" {
		return err
	}
	stored, err := schema.ReadPositions(ctx, tx, e.id)
	if err != nil {
		return err
	}
	placed, err := e.askLatest(ctx, m, stored, now)
	if err != nil && ctx.Err() == nil {
		e.Warn(fmt.Sprintf("Kafka could not be asked where the partitions end, so microbatch %s will start at their first messages with a time from now on: %v", m.Name, err))
		return nil
	}
	return e.Schema.Place(ctx, tx, m, placed)
}

func (e *edit) askLatest(ctx context.Context, m *schema.Microbatch, stored []schema.Position, now time.Time) ([]schema.Placement, error) {
	p, err := pipeline.Parse(m)
	if err != nil {
		return nil, err
	}
	cluster, err := p.Input.Connect(e.Kafka.Connect)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	return p.PlaceLatest(ctx, cluster, stored, now)
}
