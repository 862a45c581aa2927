// Package kafkasql is the engine for Kafka statements. It runs Kafka's COPY,
// Vertica's Kafka and flex functions and UDPARAMETER on a database connection,
// and passes all other SQL to the server. It prints nothing: see [Results].
package kafkasql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/source"
)

// Results receives what statements produce. A Kafka statement produces the same
// protocol messages as one that the server runs.
type Results interface {
	// Send takes rows, command tags, COPY data, notices and notifications, but no
	// error. The message is valid only during the call. An error cancels the statement.
	Send(message pgproto3.BackendMessage) error
	// CopyIn writes the rows of a COPY FROM STDIN, and must return once ctx is done.
	// It runs concurrently with Send.
	CopyIn(ctx context.Context, server io.Writer, binary bool) error
	// Progress is as in [loader.CopyOptions].
	Progress(done float64, counts loader.Counts)
}

// Options say how statements reach Kafka.
type Options struct {
	// Connect opens a cluster, which the session closes. The conf holds the
	// client settings of the statement and of UDPARAMETER.
	Connect func(brokers []string, conf map[string]string) (*source.Cluster, error)
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

// Session runs statements on one connection.
type Session struct {
	conn    *pgx.Conn
	results Results
	options Options

	// lastCopy is what KafkaOffsets and the row counts report.
	lastCopy loader.CopyResult
	pending  pendingCopies
	// tls holds the Kafka settings from ALTER SESSION.
	tls map[string]string
}

// Open starts a session. The connection should not cache statements, since a statement may DISCARD them.
func Open(ctx context.Context, conn *pgx.Conn, results Results, options Options) (s *Session, err error) {
	if conn.PgConn().ParameterStatus("client_encoding") != "UTF8" {
		_, err = conn.Exec(ctx, "SET client_encoding = 'UTF8'")
	}
	return &Session{conn: conn, results: results, options: options, tls: map[string]string{}}, err
}

// Run runs one statement. If ctx ends, the statement is cancelled and the connection may be closed.
func (s *Session) Run(ctx context.Context, statement sqlscan.Statement) error {
	tokens := sqlscan.All(statement.Text)
	if isKafkaCopy(tokens) {
		return s.copyFromKafka(ctx, statement)
	}
	if isAlterSession(tokens) {
		return s.alterSession(tokens)
	}
	if s.conn.PgConn().ParameterStatus("standard_conforming_strings") == "off" && hasPlainBackslash(statement.Text, tokens) {
		return errors.New("standard_conforming_strings is off, so a backslash in '...' is ambiguous; turn it on, or write E'...'")
	}
	rewritten := &rewrite{Statement: statement, tokens: tokens}
	if err := s.expandCalls(ctx, rewritten); err != nil {
		return err
	}
	if err := rewritten.expandFlexTable(); err != nil {
		return err
	}
	tag, err := s.send(ctx, rewritten.sql())
	if err != nil {
		return rewritten.locate(err)
	}
	return cmp.Or(s.trackTransaction(ctx, tag, statement.Text, tokens), rewritten.failure)
}

func hasPlainBackslash(text string, tokens []sqlscan.Token) bool {
	for _, token := range tokens {
		if token.Kind == sqlscan.String && text[token.Start] == '\'' && strings.Contains(token.Value, `\`) {
			return true
		}
	}
	return false
}

// cleanupTimeout is how long cleaning up may take after an interruption.
const cleanupTimeout = 5 * time.Second

// Close rolls back any open transaction. It takes the error that ended the
// session, and returns it with what became of the work. The caller closes the connection.
func (s *Session) Close(ctx context.Context, err error) error {
	_, hasOutcome := errors.AsType[outcomeError](err)
	if err != nil && ctx.Err() != nil && !hasOutcome {
		err = fmt.Errorf("interrupted: %w", context.Cause(ctx))
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if unanswered := hasOutcome && s.conn.IsClosed(); s.InTransaction() && !unanswered {
		if _, failed := s.conn.Exec(cleanup, "ROLLBACK"); failed != nil {
			_ = s.conn.Close(cleanup) // which rolls back too
		}
		err = errors.Join(err, errors.New("the open transaction was rolled back"))
	}
	// pgx closes a connection in the background, and must send its cancel request before the process exits.
	if ctx.Err() != nil && s.conn.IsClosed() {
		select {
		case <-s.conn.PgConn().CleanupDone():
		case <-time.After(cleanupTimeout):
		}
	}
	return err
}

// outcomeError says what was or may have been committed, so Close must not
// replace it with news of an interruption or a rollback.
type outcomeError struct{ error }

func (e outcomeError) Unwrap() error { return e.error }

// connector opens clusters with the session's present settings, and a statement's on top.
func (s *Session) connector() func([]string, map[string]string) (*source.Cluster, error) {
	session := s.tlsSettings()
	return func(brokers []string, conf map[string]string) (*source.Cluster, error) {
		merged := maps.Clone(session)
		maps.Copy(merged, conf)
		return s.options.Connect(brokers, merged)
	}
}

// notify sends a NOTICE or a WARNING. If that fails, so does sending the statement's result.
func (s *Session) notify(severity, format string, args ...any) {
	_ = s.results.Send(&pgproto3.NoticeResponse{Severity: severity, Message: fmt.Sprintf(format, args...)})
}
