package sink

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"

	"github.com/vkconf/vkconf/parser/record"
)

// Locator stands in for the payload of a reject that keeps none. It recognizes the message when that is fetched
// again, and finds the record in it. It is stored in kafka_headers under "omitted": no real header is an object.
type Locator struct {
	MessageDigest string `json:"message_digest"`
	MessageBytes  int    `json:"message_bytes"`
	// Start and End are the record's place in the message's value, unless it has a RecordDigest.
	Start int `json:"start"`
	End   int `json:"end"`
	// RecordDigest is for a record that a filter or a parser has to cut out again.
	RecordDigest string `json:"record_digest,omitempty"`
}

// Fingerprint is a hash of a whole message. Only digests of it are stored, so
// that a guess at one short record cannot be checked without the rest of its message.
type Fingerprint [sha256.Size]byte

// FingerprintOf covers the timestamp, the key, the headers and the value.
func FingerprintOf(m *record.Message) Fingerprint {
	hash := sha256.New()
	hash.Write(binary.BigEndian.AppendUint64(nil, uint64(m.Timestamp)))
	for _, part := range [][]byte{m.Key, m.Headers, m.Value} {
		hash.Write(appendLength(nil, len(part)))
		hash.Write(part)
	}
	if m.Value == nil {
		hash.Write([]byte("tombstone"))
	}
	return Fingerprint(hash.Sum(nil))
}

// Digest returns the digest of one of the message's records, or for nil of the message itself.
func (f Fingerprint) Digest(record []byte) string {
	hash := sha256.New()
	hash.Write(f[:])
	hash.Write(record)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// locating makes the locators of records that come in their messages' order.
type locating struct {
	message     *record.Message
	fingerprint Fingerprint
	// searchFrom is -1 once a record was not found in the value, since looking for each would take quadratic time.
	searchFrom int
}

// headers returns the kafka_headers of a reject with no payload.
func (l *locating) headers(m *record.Message, replayable []byte) []byte {
	if m != l.message {
		*l = locating{message: m, fingerprint: FingerprintOf(m)}
	}
	found := Locator{MessageDigest: l.fingerprint.Digest(nil), MessageBytes: len(m.Key) + len(m.Headers) + len(m.Value)}
	at := -1
	if l.searchFrom >= 0 {
		at = bytes.Index(m.Value[l.searchFrom:], replayable)
	}
	if at < 0 {
		l.searchFrom, found.RecordDigest = -1, l.fingerprint.Digest(replayable)
	} else {
		l.searchFrom += at
		found.Start, found.End = l.searchFrom, l.searchFrom+len(replayable)
	}
	text, _ := json.Marshal(map[string]Locator{"omitted": found}) // it has only text and numbers
	return text
}

// toLocate returns the message in Kafka that a reject is to name in place of its payload, or nil if it keeps that.
// One that is replayed from its payload keeps it, since Kafka may no longer have the message.
func (r *Rejects) toLocate(row *Row) *record.Message {
	switch {
	case !r.OmitPayload:
		return nil
	case r.Replayed != nil:
		return r.Replayed(row.Message).Fetched
	default:
		return row.Message
	}
}
