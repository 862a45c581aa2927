import json

from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONSerializer

import avro_cases
import protobuf_cases
from topics import registry

DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def record(title, /, **properties):
    return {**DRAFT, "title": title, "type": "object", "properties": properties}


def serializer(schema, conf, references=()):
    return JSONSerializer(Schema(json.dumps(schema), "JSON", list(references)), registry, conf=conf)


def string(format):
    return {"type": "string", "format": format}


INTEGER, NUMBER, STRING = {"type": "integer"}, {"type": "number"}, {"type": "string"}

# Each property's schema, its column's type, and its values in two rows. Most of them would mislead a sample.
TYPES = {
    "id": (INTEGER, "bigint", 1, -2**63),
    "price": (NUMBER, "numeric", 10, 20),
    "ratio": (NUMBER, "numeric", 0.1, 1e-20),
    "flag": ({"type": "boolean"}, "boolean", True, False),
    "words": (STRING, "text", "é 'a' \\ \"😀\"\n", ""),
    "digits": (STRING, "text", "2024-03-01", "2024-03-02"),
    "maybe": ({"type": ["null", "integer"]}, "bigint", None, None),
    "optional": ({"anyOf": [string("date"), {"type": "null"}]}, "date", None, None),
    "either": ({"oneOf": [INTEGER, {"const": 0.5}]}, "numeric", 1, 2),
    "colour": ({"enum": ["1", "2"]}, "text", "1", "2"),
    "at": (string("date-time"), "timestamptz", "2024-03-01T10:00:00.123456+05:30", "1969-12-31T23:59:59Z"),
    "day": (string("date"), "date", "2024-02-29", "0001-01-01"),
    "span": (string("duration"), "interval", "P1Y2M3DT4H", "PT0S"),
    "ident": (string("uuid"), "uuid", str(avro_cases.ID), "00000000-0000-0000-0000-000000000000"),
    "list": ({"type": "array", "items": INTEGER}, "jsonb", [1, 2], []),
    "local": ({"$ref": "#/$defs/amount"}, "numeric", 1, 2),
    "address": ({"$ref": "address.json"}, "jsonb", {"floor": 1}, {}),
    "floor": ({"$ref": "address.json#/properties/floor"}, "numeric", 1, 2),
    "anything": ({}, "boolean", True, False),
}


def types(topic):
    registry.register_schema("json-address", Schema(json.dumps(record("Address", floor=NUMBER)), "JSON"))
    schema = {**record("Row", **{name: field[0] for name, field in TYPES.items()}), "$defs": {"amount": NUMBER}}
    serialize = serializer(schema, topic.conf, [SchemaReference("address.json", "json-address", 1)])
    topic.columns = {name: field[1] for name, field in TYPES.items()}
    topic.rows = [{name: field[i] for name, field in TYPES.items()} for i in (2, 3)]
    for row in topic.rows:
        topic.send(serialize, row)


def evolved(topic):
    topic.columns = {"id": "bigint", "price": "numeric"}
    topic.rows = [{"id": 1}, {"id": 2, "price": 10}]
    topic.send(serializer(record("Row", id=INTEGER), topic.conf), topic.rows[0])
    topic.send(serializer(record("Row", id=INTEGER, price=NUMBER), topic.conf), topic.rows[1])


def keyed(topic, keys=None):
    keys, values = keys or serializer(record("Key", id=INTEGER), topic.conf), serializer(record("Item", id=INTEGER, name=STRING), topic.conf)
    avro_cases.changes(topic, lambda id, name: topic.send(values, name and {"id": id, "name": name}, keys, {"id": id}))


def protokeyed(topic):
    keyed(topic, protobuf_cases.serializer("shop.Key", topic.conf))


def avrokeyed(topic):
    keyed(topic, avro_cases.serializer(avro_cases.record("shop.Key", id="long"), topic.conf))


def events(topic):
    names = "Deposited", "Withdrawn"
    for name in names:
        topic.send(serializer(record(name, id=INTEGER, amount=INTEGER), topic.by_record), avro_cases.EVENT)
    avro_cases.expect_events(topic, names)
