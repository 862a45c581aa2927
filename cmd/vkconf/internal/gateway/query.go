package gateway

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// maxQuery is how much of a message is searched for Kafka statements.
const maxQuery = sqlscan.MaxStatement

var errTooLong = statementError(pgerrcode.ProgramLimitExceeded, "a query with a Kafka statement may have at most 1 MiB, and so may its parameters; split it")

// sqlText is the SQL of a Query or a Parse.
type sqlText struct {
	text       string
	statements []sqlscan.Statement
	// cut is true if the message is longer than maxQuery.
	cut bool
}

func newSQLText(text []byte, size int) sqlText {
	s := sqlText{text: string(text), cut: size > maxQuery}
	s.statements = sqlscan.Split(s.text)
	return s
}

func (s sqlText) hasKafka() bool {
	statements := s.statements
	// Without its end, any COPY would look like a Kafka one.
	if last := len(statements) - 1; s.cut && last >= 0 && !strings.Contains(strings.ToLower(statements[last].Text), "kafkasource") {
		statements = statements[:last]
	}
	return slices.ContainsFunc(statements, kafkasql.IsKafka)
}

func (s sqlText) controlsTransaction() bool {
	return slices.ContainsFunc(s.statements, func(statement sqlscan.Statement) bool {
		return slices.ContainsFunc([]string{"begin", "start", "commit", "end", "rollback", "abort", "prepare"}, sqlscan.At(statement.Text, 0).Is)
	})
}

// query handles a Query, of the simple protocol.
func (c *client) query(ctx context.Context, size int) error {
	message, err := c.requests.peek(min(size, maxQuery))
	if err != nil {
		return err
	}
	c.forgetStatement(nil) // the server drops the unnamed one
	text, _, _ := bytes.Cut(message[headerSize:], nul)
	tracked := c.session.MustTrack()
	if !tracked && !kafkasql.MayBeKafka(text) {
		return c.pass('Q', size)
	}

	sql := newSQLText(text, size)
	if sql.hasKafka() || tracked && !sql.cut && (sql.controlsTransaction() || c.session.InImplicit()) {
		if ran, err := c.runQuery(ctx, sql, size); ran || err != nil {
			return err
		}
	} else if !tracked || !sql.cut {
		return c.pass('Q', size)
	}
	if err := c.pass('Q', size); err != nil || !tracked {
		return err
	}
	// The engine could not read the query, which may have rolled back a COPY.
	return c.takeOver(ctx, func() error {
		if c.backlog.copying != 0 {
			c.session.ForgetCopies()
		} else if !c.backlog.skipping && c.backlog.status != 'E' {
			return c.track(ctx, "ROLLBACK")
		}
		return nil
	})
}

// runQuery has the engine run each statement, unless it might read them otherwise than the server would.
func (c *client) runQuery(ctx context.Context, sql sqlText, size int) (ran bool, _ error) {
	err := c.takeOver(ctx, func() error {
		if ran = c.session.CheckReadable(sql.text) == nil; !ran {
			return nil
		}
		if err := c.requests.skip(size); err != nil || c.backlog.skipping {
			return err
		}
		c.lostUnnamed = true
		_, err := c.attempt(ctx, sql.text, func(ctx context.Context) error { return c.runStatements(ctx, sql) })
		if err == nil {
			c.sendReady()
		}
		return err
	})
	if err == nil {
		err = c.requests.skip(c.requests.rest) // of the rows of a COPY that failed
	}
	return ran, err
}

func (c *client) runStatements(ctx context.Context, sql sqlText) error {
	if sql.cut {
		return errTooLong
	}
	if c.backlog.status == unknownStatus {
		if err := c.session.BeginImplicitIfNone(ctx); err != nil {
			return err
		}
	}
	if len(sql.statements) == 0 {
		c.send(&pgproto3.EmptyQueryResponse{})
	}
	for _, statement := range sql.statements {
		if err := c.session.RunImplicit(ctx, statement); err != nil {
			return err
		}
	}
	return c.session.EndImplicit(ctx)
}
