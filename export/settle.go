package export

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/producer"
	"github.com/vkconf/vkconf/internal/pg"
)

// note is what a batch's marker says: its token, and then a bit for each claimed row that was not sent.
func (c *claim) note(rows []row) string {
	var unsent []byte
	for i, id := range c.IDs {
		if len(rows) > 0 && rows[0].id == id {
			isSent := rows[0].Err == nil
			if rows = rows[1:]; isSent {
				continue
			}
		}
		unsent = append(unsent, make([]byte, i/8+1-len(unsent))...)
		unsent[i/8] |= 1 << (i % 8)
	}
	return c.Token + " " + base64.RawStdEncoding.EncodeToString(unsent)
}

// sent returns the claimed rows that a note counts as sent.
func (c *claim) sent(note string) (ids, hashes []int64, _ error) {
	unsent, err := base64.RawStdEncoding.DecodeString(strings.TrimPrefix(note, c.Token+" "))
	if err != nil {
		return nil, nil, fmt.Errorf("the marker of group %q is damaged: %w", c.TransactionalID, err)
	}
	for i, id := range c.IDs {
		if i/8 >= len(unsent) || unsent[i/8]&(1<<(i%8)) == 0 {
			ids, hashes = append(ids, id), append(hashes, c.Hashes[i])
		}
	}
	return ids, hashes, nil
}

func (c *claim) isCommittedBy(m producer.Marker) bool {
	return c.IDs != nil && m.Number == c.Committed+1 && strings.HasPrefix(m.Note, c.Token+" ")
}

// takeOver fences all earlier exporters, and returns the markers that they left.
func (r *round) takeOver(ctx context.Context, tx pgx.Tx, last claim) ([]producer.Marker, error) {
	r.transactional.Abort(ctx)
	// A copy of the database must not fence the original, if that can be seen beforehand.
	if _, err := r.readMarkers(ctx, tx, last); err != nil {
		return nil, err
	}
	if err := r.awaitKafka(ctx, tx, r.transactional.Fence); err != nil {
		return nil, err
	}
	return r.readMarkers(ctx, tx, last)
}

// readMarkers fails if Kafka has a batch that the database knows nothing of.
func (r *round) readMarkers(ctx context.Context, tx pgx.Tx, last claim) (markers []producer.Marker, _ error) {
	err := r.awaitKafka(ctx, tx, func(ctx context.Context) (err error) {
		markers, err = r.transactional.Markers(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, m := range markers {
		if m.Number > last.Committed && !last.isCommittedBy(m) {
			return nil, fault.ExportDiverged.Wrap(fmt.Errorf("cluster %s has batch %d of this export, and the database knows of only %d: "+
				"it has been restored, has failed over to a standby that was behind, or is a copy. Rows in the outbox may have been sent already. %s",
				r.config.Cluster, m.Number, last.Committed, r.howToSettle()))
		}
	}
	return markers, nil
}

func (r *round) howToSettle() string {
	return fmt.Sprintf("Delete from the outbox those that Kafka has, which a read_committed consumer can tell by the header %s, and then run: SELECT %s('%s')",
		idHeader, r.qualify("settle_export"), strings.ReplaceAll(r.config.Name, "'", "''"))
}

// settle finds out whether a batch in doubt has committed, and if so deletes its rows.
func (r *round) settle(ctx context.Context, tx pgx.Tx, last claim) error {
	if last.MarkerTopic != "" { // or nothing can have been sent
		markers, err := r.takeOver(ctx, tx, last)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(markers, last.isCommittedBy); i >= 0 {
			if err := r.deleteCommitted(ctx, tx, last, markers[i].Note); err != nil {
				return err
			}
		} else if !slices.ContainsFunc(markers, func(m producer.Marker) bool { return m.Topic == last.MarkerTopic }) {
			return fault.ExportInDoubt.Wrap(fmt.Errorf("cluster %s cannot tell whether the last batch was committed, since group %q has no offset for topic %q: "+
				"it has expired, one of them was deleted, or this is another cluster. The batch's rows are in stream_export_transactions.row_ids. %s",
				r.config.Cluster, last.TransactionalID, last.MarkerTopic, r.howToSettle()))
		}
	}
	r.outcome.More, r.token = true, rand.Text()
	_, err := tx.Exec(ctx, "UPDATE "+r.transactions()+" SET row_ids = NULL, row_hashes = NULL, token = $2 WHERE export = $1", last.Export, r.token)
	return err
}

// deleteCommitted leaves a row that has changed since, whose new message has yet to be sent.
func (r *round) deleteCommitted(ctx context.Context, tx pgx.Tx, last claim, note string) error {
	ids, hashes, err := last.sent(note)
	if err != nil {
		return err
	}
	o := r.outbox
	if last.Table != "" && pg.Name(last.Schema, last.Table) != o.table {
		if o, err = describe(ctx, tx, last.Schema, last.Table); err != nil {
			return err
		}
	}
	unchanged := fmt.Sprintf("unnest($1::bigint[], $2::bigint[]) AS sent (id, hash) WHERE %[1]s = ANY ($1) AND %[1]s = sent.id AND %[2]s = sent.hash",
		o.id, messageHash(o.topic, o.partition, o.key, o.value, o.headers))
	if _, err := tx.Exec(ctx, "DELETE FROM "+o.table+" o USING "+unchanged, ids, hashes); err != nil {
		return err
	}
	if err := o.checkDeleted(ctx, tx, ", "+unchanged, ids, hashes); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, "DELETE FROM "+r.failures()+" WHERE export = $1 AND row_id = ANY ($2::bigint[])", last.Export, ids); err != nil {
		return err
	}
	if err := r.countBatch(ctx, tx, last.Export); err != nil {
		return err
	}
	return r.countSent(ctx, tx, len(ids))
}
