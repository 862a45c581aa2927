package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/schema"
)

func parseOffset(text string) (string, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < schema.GroupOffset {
		return "", fmt.Errorf("%q is not an offset, nor -2 (the oldest), -1 (the end) or -3 (the group's)", text)
	}
	return strconv.FormatInt(n, 10), nil
}

func parsePartition(text string) (string, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return "", fmt.Errorf("%q is not a partition's number", text)
	}
	return strconv.FormatUint(n, 10), nil
}

// resetOffsets does what the options offset and partition say, for the definition's topic if it names one.
func (d *Definition) resetOffsets(ctx context.Context, tx pgx.Tx, id int64) error {
	offsets, partitions := flagvalue.Split(d.Options.Get("offset")), flagvalue.Split(d.Options.Get("partition"))
	if len(offsets) == 0 {
		return nil
	}
	topic := d.Source
	if d.IsPattern {
		topic = ""
	}
	if len(offsets) == 1 && len(partitions) == 0 && strings.HasPrefix(offsets[0], "-") {
		moved, err := schema.ResetOffsets(ctx, tx, d.Name, offsets[0], "", topic)
		if err == nil && moved == 0 {
			return fmt.Errorf("microbatch %s knows no partition of topic %s yet; name them with --partition", d.Name, topic)
		}
		return err
	}

	counts, err := schema.KnownTopics(ctx, tx, id)
	if err == nil && topic == "" {
		topic, err = d.onlyTopic(slices.Sorted(maps.Keys(counts)))
	}
	if err != nil {
		return err
	}
	if partitions, err = pairPartitions(offsets, partitions, topic, counts[topic]); err != nil {
		return err
	}
	for i, partition := range partitions {
		if _, err := schema.ResetOffsets(ctx, tx, d.Name, offsets[min(i, len(offsets)-1)], partition, topic); err != nil {
			return err
		}
	}
	return nil
}

// pairPartitions returns the partitions that the offsets are for. Count is 0 if unknown.
func pairPartitions(offsets, partitions []string, topic string, count int) ([]string, error) {
	if len(partitions) == 0 {
		if len(offsets) != count && count > 0 {
			return nil, invalidf("topic %s has %d partitions, and --offset lists %d; give one for each, or name them with --partition", topic, count, len(offsets))
		}
		for number := range offsets {
			partitions = append(partitions, strconv.Itoa(number))
		}
	}
	if len(offsets) != 1 && len(offsets) != len(partitions) {
		return nil, invalidf("--partition lists %d, and --offset lists %d; give one offset for each, or one for all", len(partitions), len(offsets))
	}
	for i, text := range partitions {
		if slices.Contains(partitions[:i], text) {
			return nil, invalidf("--partition lists %s twice", text)
		}
		if number, _ := strconv.Atoi(text); number >= count && count > 0 {
			return nil, fmt.Errorf("topic %s has partitions 0 to %d, and no %d; if it has grown, run vkconf sync first", topic, count-1, number)
		}
	}
	return partitions, nil
}

func (d *Definition) onlyTopic(topics []string) (string, error) {
	switch len(topics) {
	case 0:
		return "", fmt.Errorf("microbatch %s reads no topic yet; add a source, or name a topic of its pattern with --source", d.Name)
	case 1:
		return topics[0], nil
	}
	return "", invalidf("microbatch %s reads several topics; name one with --source: %s", d.Name, strings.Join(topics, ", "))
}

// resolveLatest asks Kafka which offsets a start of latest, or an offset of -1, stands for at this moment.
func (e Editor) resolveLatest(ctx context.Context, tx pgx.Tx, id int64, values Values) error {
	if e.Connect == nil || values.Get("start") != "latest" && !slices.Contains(flagvalue.Split(values.Get("offset")), strconv.Itoa(schema.Latest)) {
		return nil
	}
	var now time.Time
	if err := tx.QueryRow(ctx, "SELECT now()").Scan(&now); err != nil {
		return err
	}
	m, err := schema.ReadMicrobatch(ctx, tx, id)
	if err != nil || m.Hosts == "" {
		return err
	}
	stored, err := schema.ReadPositions(ctx, tx, id)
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

func (e Editor) askLatest(ctx context.Context, m *schema.Microbatch, stored []schema.Position, now time.Time) ([]schema.Placement, error) {
	p, err := Parse(m)
	if err != nil {
		return nil, err
	}
	cluster, err := p.Input.Connect(e.Connect)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	return p.PlaceLatest(ctx, cluster, stored, now)
}
