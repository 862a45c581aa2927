package connect

import (
	"regexp"
	"strings"
)

var converterPackages = []string{
	"org.apache.kafka.connect.json", "org.apache.kafka.connect.storage", "org.apache.kafka.connect.converters",
	"io.confluent.connect.avro", "io.confluent.connect.protobuf", "io.confluent.connect.json",
}

// converters gives the parser for values, and the key_format for keys, of each converter.
var converters = map[string]struct {
	parser, keyFormat string
	usesRegistry      bool
}{
	"JsonConverter":       {"KafkaJSONParser", "json", false},
	"JsonSchemaConverter": {"KafkaJSONParser", "json", true},
	"AvroConverter":       {"KafkaAvroParser", "avro", true},
	"ProtobufConverter":   {"KafkaProtobufParser", "protobuf", true},
	"StringConverter":     {wholeMessage, "text", false},
	"ByteArrayConverter":  {wholeMessage, "text", false},
	"ShortConverter":      {"", "java_short", false},
	"IntegerConverter":    {"", "java_int", false},
	"LongConverter":       {"", "java_long", false},
	"FloatConverter":      {"", "java_float", false},
	"DoubleConverter":     {"", "java_double", false},
}

const wholeMessage = "KafkaParser"

var (
	// harmlessInConverter are the settings that matter only to a producer, or to speed.
	harmlessInConverter = regexp.MustCompile(`^(schemas\.(enable|cache\..*)|decimal\.format|auto\.register\.schemas|normalize\.schemas|` +
		`latest\.compatibility\.strict|max\.schemas\.per\.subject|connect\.meta\.data|enhanced\.(avro|protobuf)\.schema\.support|` +
		`(key|value)\.subject\.name\.strategy|plugin\.version|schema\.registry\.url)$`)
	registryLogin = regexp.MustCompile(`^(schema\.registry\.)?(basic\.auth|bearer\.auth|ssl)\.`)
	// needsSchema matches a schema without which JSON would be read differently.
	needsSchema = regexp.MustCompile(`"bytes"|org\.apache\.kafka\.connect\.data\.|io\.debezium\.|"default"`)
)

// converter is how keys or values are read.
type converter struct {
	reader
	parser, keyFormat, registry string
	// wrapped is true of JSON that comes with its schema.
	wrapped bool
}

// converter reads key.converter or value.converter. A connector that names none has its worker's, with the worker's settings for it.
func (s *sink) converter(key string) converter {
	from := s.reader
	if !s.has(key) {
		from = s.worker
		s.under(key).ignore(everything)
	}
	c := converter{reader: from.under(key)}
	class := from.class(key, converterPackages...)
	known := converters[class]
	c.parser, c.keyFormat = known.parser, known.keyFormat
	switch {
	case class == "":
		s.refuse(key, "the connector takes it from its worker; give the worker's properties with --worker-config")
	case c.keyFormat == "" || c.parser == "" && key == "value.converter":
		s.refuse(key, "%s cannot be translated", class)
		c.ignore(everything)
	case known.usesRegistry:
		c.readRegistry()
	case class == "JsonConverter":
		c.wrapped = !c.isOff("schemas.enable") && !c.has("schema.content")
		if needsSchema.MatchString(c.values[c.prefix+"schema.content"]) {
			c.refuse("schema.content", "it has defaults, or types that the messages do not show")
		}
		c.text("schema.content", "")
		s.noteDefaults(c.reader)
		if key == "value.converter" && s.upserts {
			s.warn("if a JSON message omits a field of its schema, Connect stores NULL; vkconf keeps the stored value, so have the producer send null")
		}
	default:
		c.choice("encoding", "UTF-8", "UTF8")
	}
	c.ignore(harmlessInConverter)
	c.refuseOthers()
	return c
}

func (c *converter) readRegistry() {
	given := c.text("schema.registry.url", "")
	if given == "" && !c.has("schema.registry.url") {
		c.refuse("schema.registry.url", "it is missing")
	}
	var addresses []string
	for address := range strings.SplitSeq(withoutLogins(given), ",") {
		addresses = append(addresses, strings.TrimSpace(address))
	}
	if c.registry = strings.Join(addresses, ","); c.ignore(registryLogin) || strings.Contains(given, "@") {
		c.warn("the registry's login is left out; give it to vkconf with --command-config")
	}
}

// withoutLogins drops all from a scheme up to the last @ before the next scheme, since a password may hold any character.
func withoutLogins(addresses string) string {
	parts := strings.Split(addresses, "://")
	for i, part := range parts {
		parts[i] = part[strings.LastIndexByte(part, '@')+1:]
	}
	return strings.Join(parts, "://")
}
