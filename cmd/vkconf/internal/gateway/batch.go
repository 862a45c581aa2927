package gateway

import (
	"context"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"
)

// step does the engine's work for the present request of the extended protocol, and leaves
// that request unread. If this or an earlier one has failed, it skips all up to the next Sync.
func (c *client) step(ctx context.Context, query string, work func(context.Context) error) (ok bool, _ error) {
	err := c.takeOver(ctx, func() (err error) {
		if !c.backlog.skipping {
			ok, err = c.attempt(ctx, query, work)
		}
		return err
	})
	if err == nil && !ok {
		err = c.skipToSync()
	}
	return ok && err == nil, err
}

func (c *client) skipToSync() error {
	for {
		switch kind, size, err := c.nextRequest(); {
		case err != nil || kind == 'S':
			return err
		case kind == 'X':
			return io.EOF
		default:
			if err := c.requests.skip(size); err != nil {
				return err
			}
		}
	}
}

func (c *client) execute(ctx context.Context, size int) error {
	name, _, err := c.names(size, 0)
	if err != nil {
		return err
	}
	if portal := c.portals.get(name); portal != nil {
		c.portals.remove(name)
		var complete bool
		ok, err := c.step(ctx, portal.Text, func(ctx context.Context) (err error) {
			c.lostUnnamed = true
			complete, err = c.session.Execute(ctx, portal, c.backlog.status != unknownStatus)
			return err
		})
		if !ok {
			return err
		} else if complete {
			return c.requests.skip(size)
		}
	}
	if err := c.pass('E', size); err != nil || !c.session.MustTrack() {
		return err
	}
	// Only the tag shows whether this was a COMMIT, since it may have been prepared long ago.
	return c.takeOver(ctx, func() error {
		if c.backlog.tag == "" {
			return nil
		}
		return c.track(ctx, c.backlog.tag)
	})
}

// sync ends a batch. If the engine has taken over its implicit transaction, the server no longer commits that.
func (c *client) sync(ctx context.Context, size int) error {
	if !c.session.InImplicit() {
		return c.pass('S', size)
	}
	return c.takeOver(ctx, func() error {
		if err := c.requests.skip(size); err != nil || c.backlog.copying != 0 {
			return err
		}
		failed := c.backlog.skipping
		c.backlog.skipping, c.lostUnnamed = false, true
		_, err := c.attempt(ctx, "", func(ctx context.Context) error {
			if err := c.session.Request(ctx, &pgproto3.Sync{}); err != nil {
				return err
			} else if failed {
				return c.session.Abort(ctx)
			}
			return c.session.EndImplicit(ctx)
		})
		if err == nil {
			c.sendReady()
		}
		return err
	})
}
