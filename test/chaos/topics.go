package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
)

const partitions = 3

// order is what a message holds. The server refuses a quantity of 0.
type order struct {
	N        int64  `json:"n"`
	Quantity int64  `json:"quantity"`
	Note     string `json:"note"`
}

// topic is one format of message. Its decoder shares nothing with vkconf's parsers.
type topic struct {
	name, parser, parameters string
	parallelism              int

	encode func(o order, schemaID uint32) []byte
	decode func(message []byte) (_ order, whole bool)
}

var topics = []*topic{
	{"json_orders", "KafkaJSONParser", "", 2, encodeJSON, decodeJSON},
	{"avro_orders", "KafkaAvroParser", "schema_registry_url='REGISTRY'", 1, encodeAvro, decodeAvro},
}

func encodeJSON(o order, _ uint32) []byte {
	return fmt.Appendf(nil, `{"n":%d,"quantity":%d,"note":%q}`, o.N, o.Quantity, o.Note)
}

func decodeJSON(message []byte) (o order, whole bool) {
	err := json.Unmarshal(message, &o)
	return o, err == nil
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
