package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	mirrorPrefix = "bank"
	// accounts have a key. Transfers have none, so that a double would show.
	accountsTable, transfersTable = "accounts", "transfers"
	markersTopic                  = mirrorPrefix + ".transaction"

	// The tables stay small, so that a reader can look at all of them many times a second.
	mostAccounts, mostTransfers = 20, 60
)

func topicOf(table string) string { return mirrorPrefix + ".public." + table }

// bank plays a source database and its Debezium connector. It remembers each state that it has had.
type bank struct {
	random    *rand.Rand
	accounts  [mostAccounts]*order
	transfers []order
	// xid is the last transaction, and committed its LSN.
	xid, lsn, committed int64
	// open has the messages of the transaction in progress, and counts those of each table.
	open   []*kgo.Record
	counts map[string]int
	micros int64

	mu sync.Mutex
	// states has the transaction that led to each state.
	states map[digest]int64
	events int64
}

type digest [sha256.Size]byte

func digestOf(rows []row) digest {
	lines := make([]string, len(rows))
	for i, r := range rows {
		lines[i] = r.Key + " " + r.Value
	}
	slices.Sort(lines)
	return sha256.Sum256([]byte(strings.Join(lines, "\n")))
}

func newBank(seed uint64) *bank {
	return &bank{random: rand.New(rand.NewPCG(seed, 2)), states: map[digest]int64{digestOf(nil): 0}}
}

func (b *bank) rows() (rows []row) {
	for _, account := range b.accounts {
		if account != nil {
			rows = append(rows, row{fmt.Sprint("account ", account.N), account.String()})
		}
	}
	for _, transfer := range b.transfers {
		rows = append(rows, row{fmt.Sprint("transfer ", transfer.N), transfer.String()})
	}
	return rows
}

func (b *bank) stateOf(rows []row) (xid int64, had bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	xid, had = b.states[digestOf(rows)]
	return xid, had
}

// transact returns the messages of a transaction that changes some accounts, and notes that in transfers.
func (b *bank) transact() []*kgo.Record {
	b.xid++
	b.open, b.counts, b.micros = nil, map[string]int{}, max(b.micros+1000, time.Now().UnixMicro())
	b.mark("BEGIN")
	for range 2 + b.random.IntN(3) {
		n := b.random.Int64N(mostAccounts)
		switch before := b.accounts[n]; {
		case before == nil:
			b.accounts[n] = b.newRow(n)
			b.emit(accountsTable, change{Op: "c", After: b.accounts[n]})
		case b.random.IntN(6) == 0:
			b.accounts[n] = nil
			b.emit(accountsTable, change{Op: "d", Before: before})
		default:
			b.accounts[n] = b.newRow(n)
			b.emit(accountsTable, change{Op: "u", After: b.accounts[n]})
		}
	}
	transfer := b.newRow(b.xid)
	b.emit(transfersTable, change{Op: "c", After: transfer})
	if b.transfers = append(b.transfers, *transfer); len(b.transfers) > mostTransfers {
		b.emit(transfersTable, change{Op: "d", Before: &b.transfers[0]})
		b.transfers = b.transfers[1:]
	}
	b.lsn++
	b.committed = b.lsn
	b.mark("END")

	b.mu.Lock()
	defer b.mu.Unlock()
	b.states[digestOf(b.rows())] = b.xid
	b.events += int64(b.counts[accountsTable] + b.counts[transfersTable])
	return b.open
}

func (b *bank) newRow(n int64) *order {
	return &order{N: n, Quantity: b.random.Int64N(1000), Note: newNote(topicOf(accountsTable), b.random)}
}

type transactionPlace struct {
	ID         string `json:"id"`
	TotalOrder int    `json:"total_order"`
	TableOrder int    `json:"data_collection_order"`
}

func (b *bank) id() string { return fmt.Sprint(b.xid, ":", b.lsn) }

func (b *bank) emit(table string, c change) {
	b.lsn++
	b.counts[table]++
	c.Source = sourceOf(table, b.xid, b.lsn)
	c.Source.Micros, c.Source.Sequence = b.micros, fmt.Sprintf(`["%d","%d"]`, b.committed, b.lsn)
	if b.committed == 0 {
		c.Source.Sequence = fmt.Sprintf(`[null,"%d"]`, b.lsn)
	}
	c.Transaction = &transactionPlace{b.id(), b.counts[accountsTable] + b.counts[transfersTable], b.counts[table]}
	m := &kgo.Record{Topic: topicOf(table), Value: encodeJSON(c)}
	if b.open = append(b.open, m); table == transfersTable {
		return
	}
	changed := c.After
	if c.Op == "d" {
		changed = c.Before
	}
	if m.Key, m.Partition = keyOf(changed.N), int32(changed.N%partitions); c.Op == "d" {
		b.open = append(b.open, &kgo.Record{Topic: m.Topic, Partition: m.Partition, Key: m.Key})
	}
}

func (b *bank) mark(status string) {
	counts := "null"
	if status == "END" {
		const count = `{"data_collection":"public.%s","event_count":%d}`
		counts = fmt.Sprintf("["+count+","+count+"]", accountsTable, b.counts[accountsTable], transfersTable, b.counts[transfersTable])
	}
	b.open = append(b.open, &kgo.Record{
		Topic: markersTopic, Value: fmt.Appendf(nil, `{"status":%q,"id":%q,"ts_ms":%d,"data_collections":%s}`, status, b.id(), b.micros/1000, counts),
	})
}
