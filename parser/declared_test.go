package parser_test

import (
	"fmt"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

func TestKeysAndDeletionsDeclareTheirFields(t *testing.T) {
	const fields = `"type":"struct","fields":[{"field":"b","type":"int64"},{"field":"a","type":"boolean"}]`
	const key = `{"schema":{` + fields + `},"payload":{"a":true,"b":1}}`
	changes := ps{"envelope": "debezium"}
	for message, b := range map[string]*formattest.Bound{
		key:       boundKey(t, "KafkaJSONParser", changes, "a b"),
		key + " ": boundKey(t, "KafkaJSONParser", ps{"envelope": "connect"}, "a b"),
		`{"schema":{"type":"struct","fields":[{"field":"before",` + fields + `}]},"payload":{"op":"d","source":{},"before":{"a":true,"b":1}}}`: formattest.Bind(
			t, "KafkaJSONParser", nil, changes, formattest.Fields("a b")),
	} {
		declarer := b.Decoder.(record.Declarer)
		b.Decode(t, []byte(message))
		first, got := declarer.DeclaredBy(), ""
		for field := range declarer.Declared() {
			got += fmt.Sprintf("%s %s;", field.Name, field.Type)
		}
		if b.Decode(t, []byte(message)); got != "b bigint;a boolean;" || first == nil || declarer.DeclaredBy() != first {
			t.Errorf("%s declares %q, by %v and then %v", message, got, first, declarer.DeclaredBy())
		}
		if b.Decode(t, []byte(`{"a":true,"b":1}`)); declarer.DeclaredBy() != nil {
			t.Errorf("the schema of %s outlasts its message", message)
		}
	}
}
