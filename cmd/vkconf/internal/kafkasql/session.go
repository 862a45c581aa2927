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
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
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
	// Budget, unless nil, bounds the memory of the loads that share it.
	Budget *source.Budget
	// Authorize is set if the statements are not those of the process's own user.
	// It is called before each that reaches Kafka, and none may then name a file.
	Authorize func(context.Context) error
}

// Session runs statements on one connection.
type Session struct {
	conn    *pgx.Conn
	results Results
	options Options

	// lastCopy is what KafkaOffsets and the row counts report.
	lastCopy loader.CopyResult
	// pending are the COPYs whose consumer groups move when the open transaction commits.
	pending []*loader.CopyResult
	state   implicitState
	// materialized is nil until materialize_flextable_columns has run.
	materialized *rowSet
	// tls holds the Kafka settings from ALTER SESSION.
	tls map[string]string
}

// New starts a session. The connection should not cache statements, since a statement may DISCARD them.
func New(conn *pgx.Conn, results Results, options Options) *Session {
	return &Session{conn: conn, results: results, options: options, tls: map[string]string{}}
}

// Open is [New] for a script, which is in UTF-8.
func Open(ctx context.Context, conn *pgx.Conn, results Results, options Options) (s *Session, err error) {
	if conn.PgConn().ParameterStatus("client_encoding") != "UTF8" {
		_, err = conn.Exec(ctx, "SET client_encoding = 'UTF8'")
	}
	return New(conn, results, options), err
}

// Run runs one statement. If ctx ends, the statement is cancelled and the connection may be closed.
func (s *Session) Run(ctx context.Context, statement sqlscan.Statement) error {
	if err := s.CheckReadable(statement.Text); err != nil {
		return err
	}
	r := newRewrite(statement, nil)
	if err := s.expand(ctx, r); err != nil {
		return err
	}
	if err := s.adaptToFlex(ctx, r); err != nil {
		return err
	}
	if r.tag != "" {
		return s.complete(r)
	}
	tag, err := s.send(ctx, r.sql())
	if err != nil {
		return r.locate(err)
	}
	return cmp.Or(s.Track(ctx, tag), r.failure)
}

// expand does a statement's Kafka work, and leaves it with a tag or as plain SQL.
func (s *Session) expand(ctx context.Context, r *rewrite) error {
	if command := r.command(); command != nil {
		if err := r.inlineParameters(); err != nil {
			return err
		}
		return command.run(s, ctx, r)
	}
	if err := s.expandCalls(ctx, r); err != nil {
		return err
	}
	if r.flexWord() > 0 && len(r.edits) == 0 {
		if err := s.expandFlexTable(ctx, r); err != nil {
			return err
		}
	}
	s.expandResults(r)
	return r.expandMapCalls()
}

// complete sends the result of a command.
func (s *Session) complete(r *rewrite) (err error) {
	if isKafkaCopy(r.tokens) {
		err = s.sendRowsLoaded()
	}
	return cmp.Or(err, s.results.Send(&pgproto3.CommandComplete{CommandTag: []byte(r.tag)}))
}

// In these encodings, the second byte of a character may look like a backslash.
var ambiguousEncodings = []string{"SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "GB18030", "UHC", "JOHAB"}

// CheckReadable refuses SQL in which the server might see a string end at another place than the engine does.
func (s *Session) CheckReadable(sql string) error {
	status := s.conn.PgConn().ParameterStatus
	if encoding := status("client_encoding"); slices.Contains(ambiguousEncodings, encoding) && strings.ContainsFunc(sql, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return fmt.Errorf("the connection's client_encoding is %s; set it to UTF8", encoding)
	}
	if status("standard_conforming_strings") != "off" {
		return nil
	}
	for _, token := range sqlscan.All(sql) {
		if token.Kind == sqlscan.String && sql[token.Start] == '\'' && strings.Contains(token.Value, `\`) {
			return errors.New("standard_conforming_strings is off, so a backslash in '...' is ambiguous; turn it on, or write E'...'")
		}
	}
	return nil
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

func (s *Session) authorize(ctx context.Context) error {
	if s.options.Authorize == nil {
		return nil
	}
	return s.options.Authorize(ctx)
}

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
	code := pgerrcode.SuccessfulCompletion
	if severity == "WARNING" {
		code = pgerrcode.Warning
	}
	_ = s.results.Send(&pgproto3.NoticeResponse{Severity: severity, SeverityUnlocalized: severity, Code: code, Message: fmt.Sprintf(format, args...)})
}
