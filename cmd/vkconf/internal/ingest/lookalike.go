package ingest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
)

// lookalikes are the messages that could pass for JSON or for delimited text, and that no parser reads as they are.
var lookalikes = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{
		regexp.MustCompile(`^\x{feff}?\s*"(?:\s|\\[nrt]|\[)*\{(?:\s|\\[nrt])*\\"`),
		"JSON that was encoded twice, so each is a string; have the producer serialize it once, " +
			`or load it into a jsonb column with --parser KafkaParser --target-columns "m FILLER jsonb, doc AS (m #>> '{}')::jsonb"`,
	},
	{
		regexp.MustCompile(`^\x{feff}?\s*(?:[][{}][][{}\s]*,?|"(?:[^"\\\n]|\\.)*"\s*:\s*[-"\d[{tfn].*|\[?\s*\{\s*".*\}\s*,)\s*$`),
		"the lines of a JSON file, which was sent with a message for each line; send the file as one message, or one object in each, as jq -c '.[]' prints them",
	},
	{
		regexp.MustCompile("^\\x{feff}?(?:\\s*(?:```|//|/\\*|#).*\\n)+\\s*(?:\\[\\s*)?\\{\\s*\""),
		"JSON under a comment or a code fence, which JSON does not allow; send it without that line",
	},
	{
		regexp.MustCompile(`^(?:[^\s,=\\]|\\.)+(?:,` + influxName + `=` + influxName + `)* ` + influxField + `(?:,` + influxField + `)*(?: -?\d+)?\s*(?:\n|$)`),
		"in InfluxDB's line protocol, which has no parser; have the producer send JSON (in Telegraf, data_format = \"json\"), or give --parser FREGEXPARSER and a pattern",
	},
}

const (
	influxName  = `(?:[^\s,=\\]|\\.)+`
	influxField = influxName + `=(?:"(?:[^"\\]|\\.)*"|[-+]?[\d.]+(?:[eE][-+]?\d+|[iu])?|(?i:t|f|true|false))`
)

// checkLookalikes names what the messages are, if most are one of the lookalikes.
func (g *guess) checkLookalikes() error {
	const start = 4 << 10 // shows enough of a message
	for _, kind := range lookalikes {
		var matches int
		var example []byte
		for _, m := range g.sample {
			if kind.pattern.Match(m.value[:min(len(m.value), start)]) && !isRecords(m.value) {
				if matches++; len(example) < len("[{},") {
					example = m.value
				}
			}
		}
		if 2*matches > len(g.sample) {
			return fmt.Errorf("its messages, such as %.60q, are %s", example, kind.cause)
		}
	}
	return nil
}

// isRecords is true of a whole JSON object or array, even an empty one.
func isRecords(message []byte) bool {
	return json.Valid(message) && !bytes.HasPrefix(bytes.TrimSpace(message), []byte(`"`))
}
