// Package sql runs the scripts of vkconf sql. It does Kafka's COPY and
// Vertica's Kafka functions itself, and hands all other SQL to PostgreSQL.
package sql

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/source"
)

// Format is a way to print rows.
type Format uint8

// The formats. All but JSON are psql's, and all but Aligned are streamed.
const (
	Aligned   Format = iota
	Unaligned        // -A
	CSV              // --csv
	JSON             // --json: an object on a line for each row
)

// Options say how a script prints, and how it reaches Kafka.
type Options struct {
	Format Format
	// TuplesOnly leaves out column names and row counts (-t).
	TuplesOnly bool
	// Expanded gives each value its own line (-x).
	Expanded bool
	// Quiet leaves out command tags, such as INSERT 0 1 (-q).
	Quiet bool
	// FieldSeparator is | for Unaligned and a comma for CSV when it is empty (-F).
	FieldSeparator string

	// Stdin, if set, has the rows of a COPY FROM STDIN, as for psql -c.
	// Otherwise they follow the statement in the script.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Progress, unless nil, is the terminal on which the progress bar is drawn.
	Progress io.Writer

	// Connect opens a cluster, which the console closes. The conf is the
	// statement's own librdkafka settings.
	Connect func(brokers []string, conf map[string]string) (*source.Cluster, error)
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

// session is one run of a script.
type session struct {
	Options
	conn   *pgx.Conn
	script *sqlscan.Script
	out    *bufio.Writer
	// stopReading makes every read of the script or of Stdin fail.
	stopReading context.CancelFunc

	lastLoad loadReport
	held     heldOffsets
	// tls holds the Kafka settings that ALTER SESSION has made.
	tls map[string]string
}

// Run runs each statement of a script as soon as it has been read, and stops
// at the first error, which it returns under the script's name. A transaction
// that is then open, or open at the script's end, is rolled back.
//
// The connection should not cache statements, as a script may DISCARD them.
// When ctx ends, so does the statement under way, and conn may be closed.
// A read of script or of Stdin that is still blocked is left behind.
func Run(ctx context.Context, conn *pgx.Conn, script io.Reader, name string, options Options) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	s := &session{Options: options, conn: conn, out: bufio.NewWriter(options.Stdout), stopReading: stopReading, tls: map[string]string{}}
	s.script = sqlscan.NewScript(interruptible(reading, script))
	if s.Stdin != nil {
		s.Stdin = interruptible(reading, s.Stdin)
	}
	defer s.held.clear()

	err := s.runAll(ctx)
	_, toldOutcome := errors.AsType[outcomeError](err)
	if err != nil && ctx.Err() != nil && !toldOutcome {
		err = fmt.Errorf("interrupted: %w", context.Cause(ctx))
	}
	if unanswered := toldOutcome && conn.IsClosed(); s.inTransaction() && !unanswered {
		if err == nil {
			err = errors.New("the script ended with a transaction open; end it with COMMIT to keep its work")
		}
		s.rollBack(ctx)
		err = fmt.Errorf("%w\nthe open transaction was rolled back", err)
	}
	s.awaitClosing(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (s *session) runAll(ctx context.Context) error {
	if s.conn.PgConn().ParameterStatus("client_encoding") != "UTF8" {
		if _, err := s.conn.Exec(ctx, "SET client_encoding = 'UTF8'"); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		statement, err := s.script.Next()
		if errors.Is(err, io.EOF) {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		if err := cmp.Or(s.run(ctx, statement), s.out.Flush()); err != nil {
			if _, placed := errors.AsType[*sqlscan.Error](err); !placed {
				return &sqlscan.Error{Position: statement.Start, Err: err}
			}
			return err
		}
	}
	return ctx.Err()
}

func (s *session) run(ctx context.Context, statement sqlscan.Statement) error {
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
		return rewritten.place(err)
	}
	s.followTransaction(ctx, tag, statement.Text, tokens)
	return rewritten.failure
}

func hasPlainBackslash(text string, tokens []sqlscan.Token) bool {
	for _, token := range tokens {
		if token.Kind == sqlscan.String && text[token.Start] == '\'' && strings.Contains(token.Value, `\`) {
			return true
		}
	}
	return false
}

func (s *session) notice(format string, args ...any) {
	fmt.Fprintf(s.Stderr, "NOTICE:  "+format+"\n", args...)
}

func (s *session) warn(format string, args ...any) {
	fmt.Fprintf(s.Stderr, "WARNING:  "+format+"\n", args...)
}

// grace is how long tidying up may take once the script has been interrupted.
const grace = 5 * time.Second

// awaitClosing lets pgx, which closes a connection in the background, tell the
// server to cancel before the process exits.
func (s *session) awaitClosing(ctx context.Context) {
	if ctx.Err() != nil && s.conn.IsClosed() {
		select {
		case <-s.conn.PgConn().CleanupDone():
		case <-time.After(grace):
		}
	}
}
