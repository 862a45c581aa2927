package gateway

import (
	"bytes"
	"context"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
)

// extended is a client's state in the extended protocol.
type extended struct {
	// These hold only Kafka statements.
	statements named[kafkasql.Prepared]
	portals    named[kafkasql.Portal]
	// The engine's own queries replace the server's unnamed statement. Then
	// lostUnnamed is true, and unnamed is the Parse that brings it back, if any.
	unnamed     []byte
	lostUnnamed bool
}

// names returns the first two strings of a request, after a prefix.
func (c *client) names(size, prefix int) (first, second []byte, _ error) {
	message, err := c.requests.peek(min(size, smallBuffer))
	first, rest, _ := bytes.Cut(message[min(len(message), headerSize+prefix):], nul)
	second, _, _ = bytes.Cut(rest, nul)
	return first, second, err
}

// target returns what a Describe or a Close is about.
func (c *client) target(size int) (isPortal bool, name []byte, err error) {
	name, _, err = c.names(size, 1)
	return err == nil && size > headerSize && c.requests.unread()[headerSize] == 'P', name, err
}

func (c *client) forgetStatement(name []byte) {
	if c.statements.remove(name); len(name) == 0 {
		c.unnamed = c.unnamed[:0]
	}
}

func (c *client) parse(ctx context.Context, size int) error {
	message, err := c.requests.peek(min(size, maxQuery))
	if err != nil {
		return err
	}
	name, rest, _ := bytes.Cut(message[headerSize:], nul)
	text, _, _ := bytes.Cut(rest, nul)
	c.forgetStatement(name)
	if kafkasql.MayBeKafka(text) {
		if sql := newSQLText(text, size); sql.hasKafka() {
			return c.parseKafka(ctx, sql, size)
		}
	}
	return c.passParse(size)
}

func (c *client) passParse(size int) error {
	if message := c.requests.unread(); size > headerSize && message[headerSize] == 0 {
		if c.lostUnnamed = false; size <= smallBuffer {
			c.unnamed = append(c.unnamed[:0], message[:size]...)
		}
	}
	return c.pass('P', size)
}

func (c *client) parseKafka(ctx context.Context, sql sqlText, size int) error {
	var parse pgproto3.Parse
	if !sql.cut && parse.Decode(c.requests.unread()[headerSize:size]) != nil {
		return fatalf(pgerrcode.ProtocolViolation, "a Parse message is malformed")
	}
	var prepared *kafkasql.Prepared
	ok, err := c.step(ctx, sql.text, func(ctx context.Context) (err error) {
		switch readable := c.session.CheckReadable(sql.text) == nil; {
		case !readable: // it is left to the server
		case sql.cut:
			return errTooLong
		case len(sql.statements) > 1:
			return statementError(pgerrcode.SyntaxError, "cannot insert multiple commands into a prepared statement")
		default:
			if prepared, err = c.session.Parse(ctx, parse.Name, sql.statements[0], parse.ParameterOIDs); err == nil {
				c.send(&pgproto3.ParseComplete{})
			}
		}
		return err
	})
	switch {
	case !ok:
		return err
	case prepared == nil:
		return c.passParse(size)
	case parse.Name == "":
		c.unnamed, _ = prepared.StandIn.Encode(nil) // it has just been sent
		c.lostUnnamed = false
	}
	c.statements.add(parse.Name, prepared, 2*size+4*len(prepared.StandIn.ParameterOIDs))
	return c.requests.skip(size)
}

// restoreUnnamed leaves the present request to be handled again.
func (c *client) restoreUnnamed(ctx context.Context) error {
	_, err := c.step(ctx, "", func(ctx context.Context) error {
		c.lostUnnamed = false
		if parse := new(pgproto3.Parse); len(c.unnamed) > 0 && parse.Decode(c.unnamed[headerSize:]) == nil {
			return c.session.Request(ctx, parse)
		}
		return c.session.Request(ctx, &pgproto3.Close{ObjectType: 'S'})
	})
	return err
}

func (c *client) bind(ctx context.Context, size int) error {
	portal, statement, err := c.names(size, 0)
	if err != nil {
		return err
	} else if len(statement) == 0 && c.lostUnnamed {
		return c.restoreUnnamed(ctx)
	}
	c.portals.remove(portal)
	prepared := c.statements.get(statement)
	if prepared == nil {
		return c.pass('B', size)
	}

	message, err := c.requests.peek(min(size, maxQuery))
	if err != nil {
		return err
	}
	var bind pgproto3.Bind
	if size <= maxQuery && bind.Decode(slices.Clone(message[headerSize:])) != nil {
		return fatalf(pgerrcode.ProtocolViolation, "a Bind message is malformed")
	}
	ok, err := c.step(ctx, prepared.Text, func(ctx context.Context) error {
		if size > maxQuery {
			return errTooLong
		}
		bound, err := c.session.Bind(ctx, prepared, bind)
		if err == nil {
			c.portals.add(bind.DestinationPortal, bound, size+len(prepared.Text))
			c.send(&pgproto3.BindComplete{})
		}
		return err
	})
	if !ok {
		return err
	}
	return c.requests.skip(size)
}

// executeUpdate is the Execute that pgjdbc's executeUpdate sends: for at most one row of the
// unnamed portal. It fails if the statement has any columns, and takes its count from the tag.
var executeUpdate = []byte{'E', 0, 0, 0, 9, 0, 0, 0, 0, 1}

func (c *client) describe(ctx context.Context, size int) error {
	isPortal, name, err := c.target(size)
	if err != nil {
		return err
	} else if !isPortal && len(name) == 0 && c.lostUnnamed {
		return c.restoreUnnamed(ctx)
	}
	portal := c.portals.get(name)
	if !isPortal || len(name) > 0 || portal == nil || !portal.IsCopy || size > smallBuffer {
		return c.pass('D', size)
	}
	// A client must send more before it may wait for the answer.
	next, err := c.requests.peek(size + headerSize)
	if err == nil && bytes.HasPrefix(executeUpdate, next[size:]) {
		next, err = c.requests.peek(size + len(executeUpdate))
	}
	if err != nil {
		return err
	} else if !bytes.Equal(next[size:], executeUpdate) {
		return c.pass('D', size)
	}
	ok, err := c.step(ctx, "", func(context.Context) error {
		portal.OmitRow = true
		c.send(&pgproto3.NoData{})
		return nil
	})
	if !ok {
		return err
	}
	return c.requests.skip(size)
}

func (c *client) close(size int) error {
	isPortal, name, err := c.target(size)
	switch {
	case err != nil:
		return err
	case isPortal:
		c.portals.remove(name)
	default:
		c.forgetStatement(name)
	}
	return c.pass('C', size)
}
