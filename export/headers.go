package export

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// idHeader carries a row's id, by which a consumer can drop a repeat.
const idHeader = "vkconf-outbox-id"

var errHeaders = errors.New(`its headers must be a JSON object, such as {"trace": "7f3a"}`)

// parseHeaders reads an object in the form of kafka_headers, where an array
// stands for a header that is repeated. It leaves out an [idHeader] from an earlier hop.
func parseHeaders(text []byte) (headers []producer.Header, _ error) {
	if text = bytes.TrimSpace(text); len(text) == 0 || string(text) == "null" {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') || !json.Valid(text) {
		return nil, errHeaders
	}
	for decoder.More() { // the text is valid, so nothing below can fail
		name, _ := decoder.Token()
		values := make([]json.RawMessage, 1)
		if _ = decoder.Decode(&values[0]); values[0][0] == '[' {
			array := values[0]
			values = nil
			_ = json.Unmarshal(array, &values)
		}
		for _, value := range values {
			if name != idHeader {
				headers = append(headers, producer.Header{Key: name.(string), Value: headerValue(value)})
			}
		}
	}
	return headers, nil
}

func headerValue(value json.RawMessage) []byte {
	var text string
	switch {
	case string(value) == "null":
		return nil
	case json.Unmarshal(value, &text) == nil:
		return []byte(text)
	}
	return value
}
