package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// loadReport is what the functions tell of the latest load.
type loadReport struct {
	accepted, rejected int64
	duration           time.Duration
	partitions         []partitionReport
	rejects            loadspec.Table
}

type partitionReport struct {
	source.Partition
	start, next, messages, bytes int64
	epoch                        int32
	ending                       string
}

// isKafkaCopy reports whether a statement is a COPY and not PostgreSQL's, which
// has FROM or TO. One that only tries to be Kafka's counts too: it gets a better
// error here, and its secrets stay out of the server's log.
func isKafkaCopy(tokens []sqlscan.Token) bool {
	if !tokens[0].Is("copy") {
		return false
	}
	depth, plain := 0, false
	for i, token := range tokens {
		switch {
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		case token.Is("kafkasource") && i > 1 && !tokens[i-1].Is(".") && tokens[i+1].Is("("):
			return true
		case depth == 0 && (token.Is("from") || token.Is("to")):
			plain = true
		}
	}
	return !plain
}

func (s *session) copyFromKafka(ctx context.Context, statement sqlscan.Statement) error {
	spec, err := loadspec.ParseCopy(statement.Text)
	if mistake, ok := errors.AsType[*loadspec.SyntaxError](err); ok {
		return statement.ErrorAt(mistake.Offset, errors.New("syntax error: "+mistake.Problem))
	} else if err != nil {
		return err
	}
	database, err := s.currentDatabase(ctx)
	if err != nil {
		return err
	}
	if spec.Database != "" && spec.Database != database {
		return fmt.Errorf("the COPY names database %s, but the connection is to %s", spec.Database, database)
	}
	k, err := s.readKafkaSource(spec.Source, database)
	if err != nil {
		return err
	}
	if err := s.refuseAmbiguousTimes(ctx, k); err != nil {
		return err
	}
	result, err := s.load(ctx, spec, k)
	if err != nil {
		return err
	}
	if !spec.NoCommit {
		if err := s.sendSilently(ctx, "COMMIT"); err != nil {
			return err
		}
		s.moveGroups(ctx)
	}
	s.tell(spec, result)
	p := s.newPrinter([]column{{"Rows Loaded", pgtype.Int8OID}})
	p.row([][]byte{fmt.Append(nil, result.Loaded)})
	p.end()
	return nil
}

// gatherFor is how long messages that trickle in wait to be written together.
// Nobody sees them before the commit, and each write costs a savepoint.
const gatherFor = time.Second

// load writes a COPY's rows, and leaves the transaction open with the group's move held.
func (s *session) load(ctx context.Context, spec *loadspec.Spec, k *kafkaSource) (*loader.Result, error) {
	tx, err := s.join(ctx)
	if err != nil {
		return nil, err
	}
	s.lastLoad = loadReport{rejects: spec.Rejects}
	t := &tracker{session: s, k: k, tx: tx, extent: &extent{}}
	plan, err := t.prepare(ctx, spec)
	if err != nil {
		return nil, err
	}
	if t.cluster, err = s.Connect(k.brokers, k.conf); err != nil {
		return nil, err
	}
	held := false
	defer func() {
		if !held {
			t.cluster.Close()
		}
	}()
	if err := t.locate(ctx); err != nil {
		return nil, err
	}
	result, err := t.drain(ctx, plan)
	if err != nil || k.group == "" {
		return result, err
	}
	move, err := t.finish(ctx, s.lastLoad.partitions)
	if held = err == nil; held {
		s.held.moves = append(s.held.moves, move)
	}
	return result, err
}

// prepare compiles the COPY. If it names no rejects table, its first reject gives it one.
func (t *tracker) prepare(ctx context.Context, spec *loadspec.Spec) (*loader.Plan, error) {
	registries, err := registry.AdoptFiles(&spec.Parser, t.Registries)
	if err != nil {
		return nil, err
	}
	ownsPosition := t.k.resumes() && !t.k.namesGroup
	if ownsPosition {
		if err := refuseUnlogged(ctx, t.tx, spec.Table); err != nil {
			return nil, err
		}
	}
	plan, err := loader.Prepare(ctx, t.tx, spec, loader.Options{
		Name: spec.StreamName, MessageMaxBytes: int(t.k.messageMaxBytes), BatchDuration: gatherFor, Registries: registries,
		AllowUnlogged: !ownsPosition, ShowValues: true,
		Resumed: func(topic string, number int32) bool {
			return t.extent.resumed[source.Partition{Topic: topic, Number: number}]
		},
		OpenRejects: func(ctx context.Context, tx pgx.Tx) (_ *sink.Rejects, err error) {
			if t.lastLoad.rejects, err = t.into.defaultRejects(ctx, tx); err != nil {
				return nil, err
			}
			return sink.OpenRejects(ctx, tx, t.lastLoad.rejects, spec.StreamName)
		},
	})
	if err == nil { // under the load's lock, so that it is the same table
		t.into, err = findDestination(ctx, t.tx, spec.Table)
	}
	return plan, err
}

func (t *tracker) drain(ctx context.Context, plan *loader.Plan) (*loader.Result, error) {
	input := newTimedInput(t.k, t.extent)
	reader := t.cluster.Read(t.extent.ranges, source.Options{OnEmptyTail: input.giveUp})
	defer reader.Close()
	input.reader = reader
	bar := t.newProgressBar(t.extent, t.k.duration)
	stream := plan.Start(ctx, input)
	result, err := stream.Drain(ctx, t.tx, bar.update)
	stream.Close()
	if bar.erase(); err != nil {
		return nil, err
	}
	for _, tail := range input.tails {
		t.notice("%s", tail)
	}
	t.lastLoad.fill(result, t.extent, input)
	return result, nil
}

func (report *loadReport) fill(result *loader.Result, e *extent, input *timedInput) {
	report.accepted, report.rejected, report.duration = result.Loaded, result.Rejected, time.Since(input.began)
	moved := progressByPartition(result)
	for _, r := range e.ranges {
		p := partitionReport{Partition: r.Partition, start: r.Start, next: r.Start, epoch: r.LeaderEpoch, ending: atEndOffset}
		if progress := moved[r.Partition]; progress != nil {
			p.next, p.epoch, p.messages, p.bytes = progress.Next, progress.LeaderEpoch, progress.Messages, progress.Bytes
		}
		if p.next < r.End {
			p.ending = cmp.Or(input.ending, atEndOfStream)
		} else if e.endsAtEOF[r.Partition] {
			p.ending = atEndOfStream
		}
		report.partitions = append(report.partitions, p)
	}
}

func progressByPartition(result *loader.Result) map[source.Partition]*loader.Progress {
	moved := make(map[source.Partition]*loader.Progress, len(result.Partitions))
	for _, progress := range result.Partitions {
		moved[source.Partition{Topic: progress.Topic, Number: progress.Partition}] = progress
	}
	return moved
}

// tell accounts for the records that Rows Loaded does not count.
func (s *session) tell(spec *loadspec.Spec, result *loader.Result) {
	for _, field := range result.Unmatched {
		s.notice("field %q has no column in %s, and was left out", field, spec.Table)
	}
	count := func(n int64, what string) {
		if n > 0 {
			s.notice("%s: %d", what, n)
		}
	}
	count(result.Skipped, "records skipped")
	count(result.Altered, "values rounded, cut, stripped or made NULL")
	count(result.Diverted, "loaded rows that a trigger or rule kept out of the table")
	count(result.Rejected, "records rejected, and kept in "+s.lastLoad.rejects.String())
}
