package console

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/load"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

// loadReport is what the functions tell of the latest load.
type loadReport struct {
	accepted, rejected int64
	duration           time.Duration
	partitions         []partitionReport
}

type partitionReport struct {
	source.Partition
	start, next, messages, bytes int64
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
	result, err := s.load(ctx, spec, k)
	if err != nil {
		return err
	}
	if !spec.NoCommit {
		if err := s.sendSilently(ctx, "COMMIT"); err != nil {
			return err
		}
		err = s.moveGroups(ctx)
	}
	s.tell(spec, result)
	p := s.newPrinter([]column{{"Rows Loaded", pgtype.Int8OID}})
	p.row([][]byte{fmt.Append(nil, result.Loaded)})
	p.end()
	return err
}

// gatherFor is how long messages that trickle in wait to be written together.
// Nobody sees them before the commit, and each write costs a savepoint.
const gatherFor = time.Second

// load writes a COPY's rows, and leaves the transaction open with the group's move held.
func (s *session) load(ctx context.Context, spec *loadspec.Spec, k *kafkaSource) (*load.Result, error) {
	tx, err := s.join(ctx)
	if err != nil {
		return nil, err
	}
	registries, err := registry.AdoptFiles(&spec.Parser, s.Registries)
	if err != nil {
		return nil, err
	}
	plan, err := load.Prepare(ctx, tx, spec, load.Options{Name: spec.StreamName, MessageMaxBytes: int(k.messageMaxBytes), BatchDuration: gatherFor, Registries: registries})
	if err != nil {
		return nil, err
	}
	cluster, err := s.Connect(k.brokers, k.conf)
	if err != nil {
		return nil, err
	}
	held := false
	defer func() {
		if !held {
			cluster.Close()
		}
	}()
	e, err := k.locate(ctx, cluster, &s.held)
	if err != nil {
		return nil, err
	}

	reader := cluster.Read(e.ranges, source.Options{})
	defer reader.Close()
	input := newTimedInput(reader, k, e)
	bar := s.newProgressBar(e, k.duration)
	defer bar.erase()
	stream := plan.Start(ctx, input)
	result, err := stream.Drain(ctx, tx, bar.update)
	stream.Close()
	if err != nil {
		return nil, err
	}

	s.lastLoad = newLoadReport(result, e, input)
	if held = k.group != ""; held {
		move := groupMove{cluster: cluster, group: k.group, offsets: map[source.Partition]int64{}, topicIDs: e.topicIDs, resumed: k.resumes()}
		for _, p := range s.lastLoad.partitions {
			move.offsets[p.Partition] = p.next
		}
		s.held.moves = append(s.held.moves, move)
	}
	return result, nil
}

func newLoadReport(result *load.Result, e *extent, input *timedInput) loadReport {
	report := loadReport{accepted: result.Loaded, rejected: result.Rejected, duration: time.Since(input.began)}
	moved := progressByPartition(result)
	for _, r := range e.ranges {
		p := partitionReport{Partition: r.Partition, start: r.Start, next: r.Start, ending: atEndOffset}
		if progress := moved[r.Partition]; progress != nil {
			p.next, p.messages, p.bytes = progress.Next, progress.Messages, progress.Bytes
		}
		if p.next < r.End {
			p.ending = input.ending
		} else if e.endsAtEOF[r.Partition] {
			p.ending = atEndOfStream
		}
		report.partitions = append(report.partitions, p)
	}
	return report
}

func progressByPartition(result *load.Result) map[source.Partition]*load.Progress {
	moved := make(map[source.Partition]*load.Progress, len(result.Partitions))
	for _, progress := range result.Partitions {
		moved[source.Partition{Topic: progress.Topic, Number: progress.Partition}] = progress
	}
	return moved
}

// tell accounts for the records that Rows Loaded does not count.
func (s *session) tell(spec *loadspec.Spec, result *load.Result) {
	notice := func(count int64, what string) {
		if count > 0 {
			fmt.Fprintf(s.Stderr, "NOTICE:  %s: %d\n", what, count)
		}
	}
	notice(result.Skipped, "records skipped")
	notice(result.Altered, "values cut, stripped or made NULL")
	notice(result.Diverted, "loaded rows that a trigger or rule kept out of the table")
	if spec.Rejects.Name != "" {
		notice(result.Rejected, "records rejected, and kept in "+spec.Rejects.String())
	} else if result.Rejected > 0 {
		s.warn("records rejected: %d; REJECTED DATA AS TABLE would keep them all", result.Rejected)
		for _, reject := range result.Rejects {
			fmt.Fprintf(s.Stderr, "  %s\n", reject)
		}
	}
}
