package rejects

import (
	"bytes"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// payload is what Kafka still has of a reject that kept none.
type payload struct {
	message *record.Message
	record  []byte
	// missing says why there is nothing to replay, if so.
	missing string
}

// Why a payload may be missing.
const (
	whyGone     = "Kafka no longer has its message: retention or compaction has removed it, or the topic was deleted"
	whyReplaced = "Kafka has another message at its offset: the topic was recreated or truncated, or this is another cluster"
	whyUncut    = "the filters and the parser no longer cut this record from its message; replay it with the ones that rejected it"
)

// fetchPayloads returns the payloads that a page lacks, by their rows' ids. No transaction waits for it.
func (p *replayer) fetchPayloads(ctx context.Context, records page) (map[string]payload, error) {
	offsets, byMessage := map[source.Partition][]int64{}, map[source.Offset]page{}
	for _, r := range records {
		if r.locator != nil {
			offsets[r.at.Partition], byMessage[r.at] = append(offsets[r.at.Partition], r.at.Offset), append(byMessage[r.at], r)
		}
	}
	if len(offsets) == 0 {
		return nil, nil
	}
	messages, err := p.fetch(ctx, offsets)
	if err != nil {
		return nil, err
	}
	payloads := map[string]payload{}
	for at, records := range byMessage {
		if err := p.locate(ctx, records, messages[at], payloads); err != nil {
			return nil, fmt.Errorf("%s, offset %d: %w", at.Partition, at.Offset, err)
		}
	}
	return payloads, nil
}

// locate finds the records of one offset in the message that is there now, which may be nil.
func (p *replayer) locate(ctx context.Context, records page, m *record.Message, payloads map[string]payload) error {
	if m == nil {
		for _, r := range records {
			payloads[r.id] = payload{missing: whyGone}
		}
		return nil
	}
	fingerprint, toCut := sink.FingerprintOf(m), map[string][]string{}
	for _, r := range records {
		switch l := r.locator; {
		case l.MessageDigest != fingerprint.Digest(nil) || l.Start < 0 || l.Start > l.End || l.End > len(m.Value):
			payloads[r.id] = payload{missing: whyReplaced}
		case l.RecordDigest == "":
			payloads[r.id] = payload{message: m, record: m.Value[l.Start:l.End]}
		default:
			payloads[r.id], toCut[l.RecordDigest] = payload{missing: whyUncut}, append(toCut[l.RecordDigest], r.id)
		}
	}
	if len(toCut) == 0 {
		return nil
	}
	if p.splitter == nil {
		err := pg.Transact(ctx, p.DB, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
			p.splitter, err = p.pipeline.NewSplitter(ctx, tx, loader.Options{Registries: p.Registries})
			return err
		})
		if err != nil {
			return err
		}
	}
	return p.splitter.Split(ctx, records[0].at.Topic, m, func(record []byte) {
		digest := fingerprint.Digest(record)
		for _, id := range toCut[digest] {
			payloads[id] = payload{message: m, record: bytes.Clone(record)}
		}
		delete(toCut, digest)
	})
}

// The reason for the rejection stays, behind the latest one for not replaying.
const markMissing = `
UPDATE %s AS r SET transaction_id = txid_current(), %s
    rejected_reason = 'not replayed, since ' || page.vkconf_why || '. Rejected for: ' || regexp_replace(rejected_reason, '^not replayed, since .*?\. Rejected for: ', '')
FROM unnest($1::text[], $2::text[]) AS page (vkconf_id, vkconf_why) WHERE %s`

const hasErrorColumns = `
SELECT count(*) = 3 FROM pg_catalog.pg_attribute
WHERE attrelid = $1::text::regclass AND attname IN ('error_code', 'error_column', 'error_constraint') AND atttypid = 'text'::regtype AND attgenerated = ''`

// markMissing tells the rejects that cannot be replayed why, and returns how many they are.
func (p *replayer) markMissing(ctx context.Context, tx pgx.Tx, payloads map[string]payload) (int64, error) {
	var ids, reasons []string
	for id, found := range payloads {
		if found.missing != "" {
			ids, reasons = append(ids, id), append(reasons, found.missing)
		}
	}
	if len(ids) == 0 {
		return 0, nil
	}
	var hasCode bool
	if err := tx.QueryRow(ctx, hasErrorColumns, p.owner.table.Name).Scan(&hasCode); err != nil {
		return 0, err
	}
	var setCode string
	if hasCode {
		setCode = "error_code = " + pg.Literal(string(fault.PayloadUnavailable)) + ", error_column = NULL, error_constraint = NULL,"
	}
	tag, err := tx.Exec(ctx, fmt.Sprintf(markMissing, p.owner.table.Name, setCode, schema.IsListedReject), ids, reasons)
	return tag.RowsAffected(), p.owner.explain(err)
}
