package kafkasql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
)

// isKafkaCopy reports whether a statement is a COPY and not PostgreSQL's, which
// has FROM or TO. A malformed Kafka COPY counts too, as does one after EXPLAIN or
// PREPARE: it gets a better error here, and its secrets stay out of the server's log.
func isKafkaCopy(tokens []sqlscan.Token) bool {
	first := slices.IndexFunc(tokens, func(t sqlscan.Token) bool { return t.Is("copy") })
	if first != 0 {
		return first > 0 && namesKafkaSource(tokens[first:])
	}
	depth, plain := 0, false
	for i, token := range tokens {
		switch {
		case token.Is("("):
			depth++
		case token.Is(")"):
			depth--
		case token.Is("kafkasource") && i > 1 && !tokens[i-1].Is(".") && depth == 0 && tokens[i+1].Is("("):
			return true
		case depth == 0 && (token.Is("from") || token.Is("to")):
			plain = true
		}
	}
	return !plain
}

func namesKafkaSource(tokens []sqlscan.Token) bool {
	for i := range len(tokens) - 2 {
		if tokens[i].Is("source") && tokens[i+1].Is("kafkasource") && tokens[i+2].Is("(") {
			return true
		}
	}
	return false
}

func (s *Session) copyFromKafka(ctx context.Context, r *rewrite) error {
	if !r.token(0).Is("copy") {
		return r.errorInEdited(0, errors.New("syntax error: a Kafka COPY must be a statement of its own, with no EXPLAIN or PREPARE before it"))
	}
	spec, err := loadspec.ParseCopy(r.sql())
	if syntax, ok := errors.AsType[*loadspec.SyntaxError](err); ok {
		return r.errorInEdited(syntax.Offset, errors.New("syntax error: "+syntax.Problem))
	} else if err != nil {
		return err
	}
	if err := s.authorize(ctx); err != nil {
		return err
	}
	tx, err := s.join(ctx)
	if err != nil {
		return err
	}
	result, err := loader.CopySpec(ctx, tx, spec, loader.CopyOptions{
		Connect: s.connector(), Registries: s.options.Registries, Earlier: s.pending,
		Budget: s.options.Budget, RefuseFiles: s.options.Authorize != nil,
		Notice: func(message string) { s.notify("NOTICE", "%s", message) }, Progress: s.results.Progress,
	})
	if err != nil {
		return err
	}
	if err := s.keepNaming(ctx, tx, spec); err != nil {
		return err
	}
	if err := s.addPending(ctx, result); err != nil {
		return err
	}
	if !spec.NoCommit {
		if err := s.commit(ctx); err != nil {
			return err
		}
	} else if s.state == implicit {
		s.state = keptOpen
	}
	s.lastCopy, r.tag = *result, fmt.Sprint("COPY ", result.Loaded)
	s.reportCounts(spec, result)
	return nil
}

const rowsLoaded = "Rows Loaded"

func (s *Session) sendRowsLoaded() error {
	return cmp.Or(
		s.results.Send(&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{
			{Name: []byte(rowsLoaded), DataTypeOID: pgtype.Int8OID, DataTypeSize: 8, TypeModifier: -1},
		}}),
		s.results.Send(&pgproto3.DataRow{Values: [][]byte{fmt.Append(nil, s.lastCopy.Loaded)}}),
	)
}

// reportCounts accounts for the records that Rows Loaded does not count.
func (s *Session) reportCounts(spec *loadspec.Spec, result *loader.CopyResult) {
	for _, field := range result.Unmatched {
		s.notify("NOTICE", "field %q has no column in %s, and was left out", field, spec.Table)
	}
	count := func(n int64, what string) {
		if n > 0 {
			s.notify("NOTICE", "%s: %d", what, n)
		}
	}
	count(result.Skipped, "records skipped")
	count(result.Altered, "values rounded, cut, stripped or made NULL")
	count(result.Diverted, "loaded rows that a trigger or rule kept out of the table")
	count(result.Rejected, "records rejected, and kept in "+result.RejectsTable.String())
}
