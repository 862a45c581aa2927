package sql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

func (s *session) inTransaction() bool { return s.conn.PgConn().TxStatus() != 'I' }

// join returns the open transaction, or begins one. It ends only by SQL, since
// the script may end it too.
func (s *session) join(ctx context.Context) (pgx.Tx, error) {
	if s.inTransaction() {
		return s.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "-- open already"})
	}
	return s.conn.Begin(ctx)
}

// atomically runs work in the open transaction, or else in one of its own.
func (s *session) atomically(ctx context.Context, work func(pgx.Tx) error) error {
	wasOpen := s.inTransaction()
	tx, err := s.join(ctx)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil || wasOpen {
		return err
	}
	return s.sendSilently(ctx, "COMMIT")
}

// rollBack ends the open transaction, if need be by closing the connection.
func (s *session) rollBack(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if _, err := s.conn.Exec(ctx, "ROLLBACK"); err != nil {
		_ = s.conn.Close(ctx)
	}
}

// groupMove is where a load leaves its consumer group, once its rows are committed.
type groupMove struct {
	cluster *source.Cluster
	group   string
	offsets map[source.Partition]int64
	// topicIDs tell the topics from those of the same name on other clusters.
	topicIDs map[string][16]byte
	note     string
	// table, unless nil, holds the offsets until the group has them.
	table *offsetsTable
}

// heldOffsets are the group moves of the open transaction. They follow its
// savepoints, so that a load that is rolled back moves nothing.
type heldOffsets struct {
	moves      []groupMove
	savepoints []savepoint
}

type savepoint struct {
	name string
	// moves is how many were held when the savepoint was set.
	moves int
}

// drop forgets all but the first moves.
func (h *heldOffsets) drop(keep int) {
	for _, move := range h.moves[keep:] {
		move.cluster.Close()
	}
	h.moves = h.moves[:keep]
}

func (h *heldOffsets) clear() {
	h.drop(0)
	h.savepoints = nil
}

// find returns the place of the newest savepoint of a name, or -1.
func (h *heldOffsets) find(name string) int {
	for i, point := range slices.Backward(h.savepoints) {
		if point.name == name {
			return i
		}
	}
	return -1
}

// overlay lays the held offsets over a group's, so that a second load in one
// transaction goes on from the first.
func (h *heldOffsets) overlay(commits map[source.Partition]source.Commit, group string, topicIDs map[string][16]byte) {
	for _, move := range h.moves {
		for partition, offset := range move.offsets {
			if move.group == group && move.topicIDs[partition.Topic] == topicIDs[partition.Topic] {
				commits[partition] = source.Commit{Offset: offset, Note: move.note}
			}
		}
	}
}

// followTransaction learns from a statement's tag what became of the held offsets.
func (s *session) followTransaction(ctx context.Context, tag, text string, tokens []sqlscan.Token) {
	h := &s.held
	savepointName := func() string {
		last := tokens[len(tokens)-2]
		name, _ := loadspec.ParseName(text[last.Start:last.End]) // the server has accepted it
		return name
	}
	switch tag {
	case "COMMIT":
		s.moveGroups(ctx)
	case "PREPARE TRANSACTION":
		if len(h.moves) > 0 {
			s.warn("a prepared transaction does not move the offsets of consumer group %s", h.moves[0].group)
		}
		h.clear()
	case "SAVEPOINT":
		h.savepoints = append(h.savepoints, savepoint{savepointName(), len(h.moves)})
	case "RELEASE":
		if i := h.find(savepointName()); i >= 0 {
			h.savepoints = h.savepoints[:i]
		}
	case "ROLLBACK":
		i := h.find(savepointName())
		if i < 0 || !slices.ContainsFunc(tokens, func(t sqlscan.Token) bool { return t.Is("to") }) {
			h.clear()
			break
		}
		h.drop(h.savepoints[i].moves)
		h.savepoints = h.savepoints[:i+1]
	}
}

// moveGroups stores the held offsets. The rows are committed, so an
// interruption does not stop it.
func (s *session) moveGroups(ctx context.Context) {
	defer s.held.clear()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 6*grace)
	defer cancel()
	for _, move := range s.held.moves {
		if err := s.moveGroup(ctx, move); err != nil {
			s.warn("the rows are committed, but consumer group %s did not move to stream='%s': %v", move.group, streamFrom(move.offsets), err)
		}
	}
}

// moveGroup moves a group that loads resume from under the lock on its rows, so
// that a slow move cannot overtake that of a later load.
func (s *session) moveGroup(ctx context.Context, move groupMove) error {
	if move.table == nil {
		return move.cluster.CommitGroup(ctx, move.group, move.offsets, move.note)
	}
	begin, commit, undo := "BEGIN ISOLATION LEVEL READ COMMITTED", "COMMIT", "ROLLBACK"
	if s.inTransaction() { // after COMMIT AND CHAIN
		begin, commit, undo = "SAVEPOINT vkconf", "RELEASE vkconf", "ROLLBACK TO vkconf; RELEASE vkconf"
	}
	if err := s.sendSilently(ctx, begin); err != nil {
		return err
	}
	positions, err := move.table.takeUnmoved(ctx, slices.Collect(maps.Keys(move.offsets)))
	offsets := map[source.Partition]int64{}
	for partition, p := range positions {
		offsets[partition] = p.next
	}
	if err == nil {
		err = move.cluster.CommitGroup(ctx, move.group, offsets, move.note)
	}
	if err != nil {
		return errors.Join(err, s.sendSilently(context.WithoutCancel(ctx), undo))
	}
	return s.sendSilently(ctx, commit)
}

func streamFrom(offsets map[source.Partition]int64) string {
	var items []string
	for partition, offset := range offsets {
		items = append(items, fmt.Sprintf("%s|%d", partition, offset))
	}
	slices.Sort(items)
	return strings.Join(items, ",")
}

// outcomeError says what was or may have been committed, which no word of an
// interruption or a rollback must hide.
type outcomeError struct{ error }

func (e outcomeError) Unwrap() error { return e.error }
