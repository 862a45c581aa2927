package loader_test

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/loadspec"
)

// modelCase is a table, a way to write it, and messages.
type modelCase struct {
	key          modelKey
	partitioning modelFeature
	features     []modelFeature
	// keys is how many the messages choose from.
	keys int
	// split is true if every unique index must include the column id.
	split bool

	write    loadspec.Write
	debezium bool
	// listsColumns gives the load a column list, which leaves some columns out.
	listsColumns bool
	// expression fills the column e from the fillers x and y, unless it is empty.
	expression string
	// storesOffsets gives the table kafka_partition and kafka_offset.
	storesOffsets bool
	// remembers gives the load a table for its deletions.
	remembers, replays bool

	partitions   int
	batchRecords int64
	// padding lengthens the column doc, so that a batch is large.
	padding  string
	messages []modelMessage
}

// dice makes a case's choices.
type dice struct{ *rand.Rand }

// oneIn is never true for 0.
func (d dice) oneIn(n int) bool { return n > 0 && d.IntN(n) == 0 }

func oneOf[T string | int | int64 | modelKey | modelFeature](d dice, choices ...T) T {
	return choices[d.IntN(len(choices))]
}

func (m *model) newCase(seed uint64) modelCase {
	d := dice{rand.New(rand.NewPCG(seed, 7))}
	c := modelCase{keys: oneOf(d, 12, 60, 240), partitions: oneOf(d, 1, 1, 2, 4), batchRecords: oneOf[int64](d, 0, 0, 100, 30, 7)}
	count := 150
	// A batch is sent in another way above 512 KiB of rows, and in several chunks above about 12 MiB.
	switch {
	case seed%96 == 47:
		count, c.padding, c.batchRecords = 300, strings.Repeat(".", 80_000), 0
	case seed%24 == 11:
		count, c.padding, c.batchRecords, c.keys = 2500, strings.Repeat(".", 600), 0, 1200
	case seed%4 == 3:
		count, c.padding, c.batchRecords = 300, strings.Repeat(".", 5000), oneOf[int64](d, 0, 0, 250)
	case seed%16 == 0:
		count, c.batchRecords = 40, 1
	}
	c.chooseTable(d, m.modelServer)
	c.chooseWriting(d)
	c.messages = newModelSource(d, &c).messages(count)
	return c
}

func (c *modelCase) chooseTable(d dice, server modelServer) {
	for c.key = oneOf(d, modelKeys...); slices.Contains(server.refuses, c.key.name); {
		c.key = oneOf(d, modelKeys...)
	}
	allows := func(f modelFeature) bool {
		return !slices.Contains(server.refuses, f.name) && !slices.Contains(server.lacks, f.name) && (f.fits == nil || f.fits(c))
	}
	if f := oneOf(d, modelPartitionings...); d.oneIn(4) && allows(f) {
		c.partitioning = f
	}
	c.split = c.partitioning.name != "" || server.convert != ""
	odds := oneOf(d, 3, 5, 10)
	for _, alternatives := range modelFeatures {
		if f := oneOf(d, alternatives...); d.oneIn(odds) && allows(f) {
			c.features = append(c.features, f)
		}
	}
}

func (c *modelCase) chooseWriting(d dice) {
	c.debezium = d.oneIn(2)
	c.write = loadspec.Write{Mode: loadspec.Upsert, DeleteOnTombstone: new(c.debezium || !d.oneIn(5))}
	if d.oneIn(7) {
		c.write.Mode = loadspec.Ignore
	} else if d.oneIn(3) {
		c.write.Version = "v"
	}
	if c.key.name == nullableKey || c.has(surrogateKey) {
		c.write.Key = c.key.columns()
	}
	if d.oneIn(6) {
		c.write.Where = oneOf(d, "a IS DISTINCT FROM 2", "a <> 2")
	}
	if d.oneIn(4) {
		c.expression = oneOf(d, "100 / x + y", "coalesce(100 / x, y)", "coalesce(100 / x, 0) + coalesce(y, 0)")
	}
	c.listsColumns = c.expression != "" || !d.oneIn(3)
	c.replays = d.oneIn(2)
	c.remembers = *c.write.DeleteOnTombstone && (c.replays || d.oneIn(2))
	c.storesOffsets = c.replays && c.write.Mode == loadspec.Upsert && c.write.Version == ""
}

// has reports whether the table has one of the named features.
func (c *modelCase) has(names ...string) bool {
	return slices.ContainsFunc(c.features, func(f modelFeature) bool { return slices.Contains(names, f.name) })
}

// statement is the load's COPY, as [startWriting] takes it.
func (c *modelCase) statement() string {
	var list, parameters string
	if c.listsColumns {
		columns := append(c.key.columns(), "a, b, d, ref, up, u, s, v, doc")
		if c.storesOffsets {
			columns = append(columns, "kafka_partition, kafka_offset")
		}
		if c.expression != "" {
			columns = append(columns, "x FILLER int, y FILLER int, e AS "+c.expression)
		}
		list = " (" + strings.Join(columns, ", ") + ")"
	}
	if c.debezium {
		parameters = "envelope='debezium'"
	}
	return "t" + list + " | PARSER KafkaJSONParser(" + parameters + ")"
}

// placed returns the messages with their offsets.
func (c *modelCase) placed() []modelMessage {
	placed, next := slices.Clone(c.messages), make([]int, c.partitions)
	for i := range placed {
		placed[i].offset = next[placed[i].partition]
		next[placed[i].partition]++
	}
	return placed
}
