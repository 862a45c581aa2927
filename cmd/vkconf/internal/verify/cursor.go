package verify

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

const pageRows = 20_000

// cursor reads a sorted result a page at a time, so that one connection can
// merge several. Its first column is a range's id. A nil cursor is empty.
type cursor[T any] struct {
	name   string
	tx     pgx.Tx
	fields func(*T) []any
	ranges []int64
	page   []T
	at     int
	ended  bool
	// err is why the cursor ended early.
	err error
}

func declare[T any](ctx context.Context, tx pgx.Tx, name string, fields func(*T) []any, query string, args ...any) (*cursor[T], error) {
	_, err := tx.Exec(ctx, "DECLARE "+name+" NO SCROLL CURSOR FOR "+query, args...)
	return &cursor[T]{name: name, tx: tx, fields: fields}, err
}

// peek returns the next item if it is the range's. It lasts until the next peek.
func (c *cursor[T]) peek(ctx context.Context, s *loadedRange) *T {
	if c == nil {
		return nil
	}
	if c.at == len(c.page) && !c.ended {
		c.fetch(ctx)
	}
	if c.at == len(c.page) || c.ranges[c.at] != s.id {
		return nil
	}
	return &c.page[c.at]
}

func (c *cursor[T]) pop() { c.at++ }

// finish skips the rest of a range, and says whether the cursor has failed.
func (c *cursor[T]) finish(ctx context.Context, s *loadedRange) error {
	for c.peek(ctx, s) != nil {
		c.pop()
	}
	if c == nil {
		return nil
	}
	return c.err
}

func (c *cursor[T]) fetch(ctx context.Context) {
	var id int64
	var item T
	c.ranges, c.page, c.at = c.ranges[:0], c.page[:0], 0
	rows, _ := c.tx.Query(ctx, fmt.Sprintf("FETCH %d FROM %s", pageRows, c.name))
	_, c.err = pgx.ForEachRow(rows, append([]any{&id}, c.fields(&item)...), func() error {
		c.ranges, c.page = append(c.ranges, id), append(c.page, item)
		return nil
	})
	c.ended = c.err != nil || len(c.page) < pageRows
}
