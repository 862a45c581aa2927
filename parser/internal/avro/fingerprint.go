package avro

import (
	"encoding/binary"
	"fmt"
	"strings"

	hamba "github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/pkg/crc64"

	"github.com/vkconf/vkconf/parser/record"
)

// The single-object encoding puts two marker bytes and its schema's fingerprint before a datum.
const singleObjectSize = 2 + 8

func isSingleObject(message []byte) bool {
	return len(message) >= singleObjectSize && message[0] == 0xc3 && message[1] == 0x01
}

func fingerprintIn(message []byte) uint64 { return binary.LittleEndian.Uint64(message[2:]) }

// fingerprintOf returns the CRC-64-AVRO of a schema's Parsing Canonical Form.
// The library's own would cover logical types, and the names as they are disguised.
func fingerprintOf(schema *record.Schema) (fingerprint uint64, ok bool) {
	parsed, err := parse(schema)
	if err != nil {
		return 0, false
	}
	c := canonical{written: map[string]bool{}}
	c.write(parsed)
	hash := crc64.New()
	_, _ = hash.Write([]byte(c.String()))
	return hash.Sum64(), true
}

type canonical struct {
	strings.Builder
	written map[string]bool // the named types
}

func (c *canonical) write(schema hamba.Schema) {
	if ref, ok := schema.(*hamba.RefSchema); ok {
		schema = ref.Schema()
	}
	if named, ok := schema.(hamba.NamedSchema); ok {
		name := string(originalFullName(named.FullName()))
		if c.written[name] {
			fmt.Fprintf(c, "%q", name)
			return
		}
		c.written[name] = true
		fmt.Fprintf(c, `{"name":%q,"type":%q,`, name, schema.Type())
	}
	switch s := schema.(type) {
	case *hamba.RecordSchema:
		c.list(`"fields":[`, len(s.Fields()), "]}", func(i int) {
			fmt.Fprintf(c, `{"name":%q,"type":`, originalName(s.Fields()[i].Name()))
			c.write(s.Fields()[i].Type())
			c.WriteString("}")
		})
	case *hamba.EnumSchema:
		c.list(`"symbols":[`, len(s.Symbols()), "]}", func(i int) { fmt.Fprintf(c, "%q", originalName(s.Symbols()[i])) })
	case *hamba.FixedSchema:
		fmt.Fprintf(c, `"size":%d}`, s.Size())
	case *hamba.ArraySchema:
		c.list(`{"type":"array","items":`, 1, "}", func(int) { c.write(s.Items()) })
	case *hamba.MapSchema:
		c.list(`{"type":"map","values":`, 1, "}", func(int) { c.write(s.Values()) })
	case *hamba.UnionSchema:
		c.list("[", len(s.Types()), "]", func(i int) { c.write(s.Types()[i]) })
	default:
		fmt.Fprintf(c, "%q", schema.Type())
	}
}

func (c *canonical) list(before string, items int, after string, write func(i int)) {
	c.WriteString(before)
	for i := range items {
		if i > 0 {
			c.WriteString(",")
		}
		write(i)
	}
	c.WriteString(after)
}
