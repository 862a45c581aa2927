import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.Map;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.storage.Converter;

/**
 * Gives the sink an order with its schema. JSON goes to Kafka's own converter. Kafka has none for
 * delimited text or for Avro without a registry, so those are read by code that knows only orders.
 */
public class OrderConverter implements Converter {
  private static final Schema ORDER = SchemaBuilder.struct()
      .field("id", Schema.INT64_SCHEMA)
      .field("ts", SchemaBuilder.string().name("io.debezium.time.ZonedTimestamp").build())
      .field("customer_id", Schema.INT32_SCHEMA)
      .field("sku", Schema.STRING_SCHEMA)
      .field("qty", Schema.INT32_SCHEMA)
      .field("price", Decimal.schema(2))
      .field("country", Schema.STRING_SCHEMA)
      .field("paid", Schema.BOOLEAN_SCHEMA)
      .field("session", SchemaBuilder.string().name("io.debezium.data.Uuid").build())
      .field("note", Schema.STRING_SCHEMA)
      .build();

  private final JsonConverter json = new JsonConverter();
  private GenericDatumReader<GenericRecord> avro;
  private String format;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    format = (String) settings.get("format");
    avro = new GenericDatumReader<>(new org.apache.avro.Schema.Parser().parse((String) settings.get("avro.schema")));
    json.configure(Map.of(), false);
    json.configure(Map.of("schema.content", json.asJsonSchema(ORDER).toString()), false);
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] message) {
    return switch (format) {
      case "json" -> json.toConnectData(topic, message);
      case "avro" -> fromAvro(message);
      default -> fromDelimited(message);
    };
  }

  private SchemaAndValue fromAvro(byte[] message) {
    try {
      GenericRecord r = avro.read(null, DecoderFactory.get().binaryDecoder(message, null));
      BigDecimal price = new BigDecimal(new BigInteger(((ByteBuffer) r.get(5)).array()), 2);
      return order(r.get(0), Instant.ofEpochMilli((Long) r.get(1)).toString(), r.get(2), r.get(3).toString(), r.get(4),
          price, r.get(6).toString(), r.get(7), r.get(8).toString(), r.get(9).toString());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static SchemaAndValue fromDelimited(byte[] message) {
    String[] f = new String(message, StandardCharsets.UTF_8).split("\\|");
    return order(Long.valueOf(f[0]), f[1], Integer.valueOf(f[2]), f[3], Integer.valueOf(f[4]),
        new BigDecimal(f[5]), f[6], Boolean.valueOf(f[7]), f[8], f[9]);
  }

  private static SchemaAndValue order(Object... values) {
    Struct order = new Struct(ORDER);
    for (int i = 0; i < values.length; i++) {
      order.put(ORDER.fields().get(i), values[i]);
    }
    return new SchemaAndValue(ORDER, order);
  }

  @Override
  public byte[] fromConnectData(String topic, Schema schema, Object value) {
    throw new UnsupportedOperationException("this converter only reads");
  }
}
