package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// order is what a message holds. The server refuses a quantity of 0.
type order struct {
	N        int64  `json:"n"`
	Quantity int64  `json:"quantity"`
	Note     string `json:"note,omitempty"`
}

func (o order) String() string { return fmt.Sprint(o.N, " ", o.Quantity, " ", o.Note) }

// noteOf begins each note of a mode's, so that a trap can tell its rows on their way.
func noteOf(name string) string { return name + " note " }

func newNote(name string, random *rand.Rand) string {
	return noteOf(name) + strconv.FormatUint(random.Uint64(), 36)
}

// draw is what a load's next message is made from.
type draw struct {
	*rand.Rand
	load      *load
	partition int32
}

// One message in so many has a quantity of 0, and as many are cut short.
const badOdds = 200

func (d draw) order(n int64) order {
	o := order{N: n, Quantity: 1 + d.Int64N(100), Note: newNote(d.load.name, d.Rand)}
	if d.IntN(badOdds) == 0 {
		o.Quantity = 0
	}
	return o
}

func (d draw) newOrder() order { return d.order(d.load.drawn) }

// key returns one of the partition's own. Each is in use only for a while, so that no later change hides a wrong row.
func (d draw) key() int64 { return (d.load.drawn/12+d.Int64N(4))*partitions + int64(d.partition) }

func (d draw) damage(message []byte) []byte {
	if d.IntN(badOdds) == 0 {
		return message[:len(message)-3]
	}
	return message
}

func encodeJSON[T any](value T) []byte {
	encoded, _ := json.Marshal(value) // it has only numbers and strings
	return encoded
}

func decodeJSON[T any](message []byte) (value T, whole bool) {
	err := json.Unmarshal(message, &value)
	return value, err == nil
}

// Avro's numbers are those of encoding/binary: zigzag varints.
func encodeAvro(o order, schemaID uint32) []byte {
	message := binary.BigEndian.AppendUint32([]byte{0}, schemaID)
	for _, number := range []int64{o.N, o.Quantity, int64(len(o.Note))} {
		message = binary.AppendVarint(message, number)
	}
	return append(message, o.Note...)
}

func decodeAvro(message []byte) (o order, whole bool) {
	const framing = 5
	var length int64
	rest := message[framing:]
	for _, number := range []*int64{&o.N, &o.Quantity, &length} {
		var size int
		*number, size = binary.Varint(rest)
		rest = rest[size:]
	}
	o.Note = string(rest)
	return o, int64(len(rest)) == length
}
