// Package sql is vkconf sql: it reads a script, has [kafkasql] run each
// statement, and prints the results as psql does.
package sql

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// Options say how a script prints, and how it reaches Kafka.
type Options struct {
	output.Style
	// Quiet leaves out command tags, such as INSERT 0 1 (-q).
	Quiet bool
	Kafka kafkasql.Options

	// Stdin, if set, has the rows of a COPY FROM STDIN, as for psql -c.
	// Otherwise they follow the statement in the script.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, unless nil, is where the progress bar is drawn.
	Terminal io.Writer
}

// console is one run of a script, and its [kafkasql.Results].
type console struct {
	Options
	script *sqlscan.Script
	out    *bufio.Writer
	// stopReading makes every read of the script or of Stdin fail.
	stopReading context.CancelFunc

	// The rest is about the current statement.
	printer      output.Printer
	copiesOut    bool
	began, drawn time.Time
}

// Run runs each statement of a script as soon as it has been read, and stops
// at the first error, which it returns under the script's name. A transaction
// that is then open, or open at the script's end, is rolled back.
//
// When ctx ends, the running statement is cancelled, and conn may be closed.
// A read of script or of Stdin that is still blocked is abandoned.
func Run(ctx context.Context, conn *pgx.Conn, script io.Reader, name string, options Options) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	c := &console{Options: options, script: sqlscan.NewScript(interruptible(reading, script)), out: bufio.NewWriter(options.Stdout), stopReading: stopReading}
	if c.Stdin != nil {
		c.Stdin = interruptible(reading, c.Stdin)
	}
	session, err := kafkasql.Open(ctx, conn, c, options.Kafka)
	if err == nil {
		err = session.Close(ctx, c.runAll(ctx, session))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (c *console) runAll(ctx context.Context, session *kafkasql.Session) error {
	defer c.eraseProgress()
	for ctx.Err() == nil {
		statement, err := c.script.Next()
		switch {
		case errors.Is(err, io.EOF) && session.InTransaction():
			return errors.New("the script ended with a transaction open; end it with COMMIT to keep its work")
		case errors.Is(err, io.EOF):
			return ctx.Err()
		case err != nil:
			return err
		}
		c.began = time.Now()
		if err := cmp.Or(session.Run(ctx, statement), c.out.Flush()); err != nil {
			if _, hasPosition := errors.AsType[*sqlscan.Error](err); !hasPosition {
				return &sqlscan.Error{Position: statement.Start, Err: err}
			}
			return err
		}
	}
	return ctx.Err()
}

// CopyIn sends the rows of a COPY FROM STDIN.
func (c *console) CopyIn(ctx context.Context, server io.Writer, binary bool) (err error) {
	defer context.AfterFunc(ctx, c.stopReading)()
	switch {
	case c.Stdin != nil:
		_, err = io.Copy(server, c.Stdin)
		return err
	case binary:
		return errors.New("a script cannot hold binary rows; give the COPY with -c, and its rows on standard input")
	}
	return c.script.CopyData(server)
}
