package gateway

import (
	"bytes"
	"slices"
	"sync"
)

// unknownStatus is the transaction's status after a COMMIT or a ROLLBACK, until the
// server reports it: the same tags serve AND CHAIN and ROLLBACK TO.
const unknownStatus = '?'

// backlog follows which of the client's requests the server has yet to answer. Counting
// would not do: the server ignores all up to Sync after an error, and Sync itself in a COPY.
type backlog struct {
	mu sync.Mutex
	// queue[first:] are the types of those requests.
	queue []byte
	first int

	// The rest may be read without the lock while the replies are paused.

	// skipping is true while the server waits for a Sync.
	skipping bool
	// copying is the Query or Execute for which the server waits for rows, or 0.
	copying byte
	// status is as in ReadyForQuery.
	status byte
	// tag is that of the latest statement that may have begun or ended a transaction.
	tag string
	// copyTag is that of the latest COPY FROM STDIN, which is the next to come if awaitsCopyTag.
	copyTag       string
	awaitsCopyTag bool
}

// request notes a message for the server, before that is written.
func (b *backlog) request(kind byte) {
	if kind == 'd' || kind == 'H' { // CopyData and Flush
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue = append(b.queue, kind)
	b.dropIgnoredLocked()
}

// endsWithReady is true of Query, Sync and FunctionCall.
func endsWithReady(request byte) bool { return request == 'Q' || request == 'S' || request == 'F' }

// reply notes a message of the server's. It needs the body only of ReadyForQuery and CommandComplete.
func (b *backlog) reply(kind byte, body []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case kind == 'Z' && len(body) == 1:
		b.status = body[0]
	case kind == 'C' && b.awaitsCopyTag:
		b.copyTag = string(bytes.TrimSuffix(body, nul))
	case kind == 'C':
		b.noteTagLocked(bytes.TrimSuffix(body, nul))
	case kind == 'E' && b.copying != 0:
		b.queue, b.copying = slices.Insert(b.queue, b.first, b.copying), 0
	}
	b.awaitsCopyTag = kind == 'G' || kind == 'S' && b.awaitsCopyTag
	if b.first == len(b.queue) {
		return
	}
	switch request := b.queue[b.first]; kind {
	case 'G': // CopyInResponse
		b.copying = request
		b.first++
	case 'E':
		b.skipping = !endsWithReady(request)
	case 'Z':
		if endsWithReady(request) {
			b.first++
		}
	case '1', '2', '3', 'T', 'n', 'C', 'I', 's': // the last of an answer to Parse, Bind, Close, Describe or Execute
		if !endsWithReady(request) {
			b.first++
		}
	}
	b.dropIgnoredLocked()
}

func (b *backlog) noteTagLocked(tag []byte) {
	switch string(tag) {
	case "BEGIN", "START TRANSACTION":
		b.status, b.tag = 'T', "BEGIN"
	case "COMMIT":
		b.status, b.tag = unknownStatus, "COMMIT"
	case "ROLLBACK":
		b.status, b.tag = unknownStatus, "ROLLBACK"
	case "PREPARE TRANSACTION":
		b.status, b.tag = 'I', "PREPARE TRANSACTION"
	}
}

func (b *backlog) dropIgnoredLocked() {
	for ; b.first < len(b.queue); b.first++ {
		request := b.queue[b.first]
		endsCopy := request == 'c' || request == 'f'
		if b.copying != 0 && endsCopy { // the COPY's own answer is next
			b.queue[b.first], b.copying = b.copying, 0
			break
		}
		b.skipping = b.skipping && request != 'S'
		if !b.skipping && !endsCopy && (b.copying == 0 || request != 'S') {
			break
		}
	}
	if b.first > len(b.queue)/2 {
		b.queue, b.first = slices.Delete(b.queue, 0, b.first), 0
	}
}

// empty reports whether the server is waiting for the client.
func (b *backlog) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.first == len(b.queue)
}
