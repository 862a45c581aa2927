import json
import struct
from datetime import date, datetime, time, timezone
from decimal import Decimal
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer

from topics import registry


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(base, name, /, **more):
    return {"type": base, "logicalType": name, **more}


def serializer(schema, conf, references=()):
    return AvroSerializer(registry, Schema(json.dumps(schema), "AVRO", list(references)), conf=conf)


class Encoded:
    """A value of a logical type that the serializer leaves to its caller."""

    def __init__(self, sent, meant):
        self.sent, self.meant = sent, meant


UTC = timezone.utc
ID = UUID("123e4567-e89b-12d3-a456-426614174000")

# Each field's type, its column's, and its values in two rows.
TYPES = {
    "id": ("long", "bigint", 1, 2),
    "nothing": ("null", "text", None, None),
    "flag": ("boolean", "boolean", True, False),
    "small": ("int", "bigint", -2**31, 2**31 - 1),
    "large": ("long", "bigint", -2**63, 2**63 - 1),
    "single": ("float", "double precision", 0.25, float("-inf")),
    "twice": ("double", "double precision", 0.1, float("nan")),
    "words": ("string", "text", "é 'a' \\ \"😀\"\n", ""),
    "digits": ("string", "text", "007", "2024-03-01"),
    "blob": ("bytes", "bytea", b"\x00\xff\\x41", b""),
    "hash": ({"type": "fixed", "name": "Hash", "size": 2}, "bytea", b"\x00\x01", b"ab"),
    "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]}, "text", "GREEN", "RED"),
    "maybe": (["null", "double"], "double precision", None, 1e300),
    "either": (["int", "long"], "bigint", 1, 2**40),
    "list": ({"type": "array", "items": ["null", "int"]}, "jsonb", [1, None, -3], []),
    "counts": ({"type": "map", "values": "long"}, "jsonb", {"a": 2**62, "": 0}, {}),
    "address": ("geo.Address", "jsonb", {"city": "Oslo", "floor": -1}, {"city": "", "floor": 0}),
    "tree": (record("Tree", next=["null", "Tree"]), "jsonb", {"next": {"next": None}}, {"next": None}),
    "price": (logical("bytes", "decimal", precision=38, scale=9), "numeric",
              Decimal("-12345678901234567890123456789.123456789"), Decimal("0.000000001")),
    "rate": (logical("fixed", "decimal", name="Rate", size=12, precision=20, scale=2), "numeric", Decimal("-0.01"), Decimal("1.50")),
    "big": (logical("bytes", "big-decimal"), "numeric", Encoded(b"\x04\x30\x39\x06", "12.345"), Encoded(b"\x02\xff\x00", "-1")),
    "ident": (logical("string", "uuid"), "uuid", ID, UUID(int=0)),
    "packed": (logical("fixed", "uuid", name="Packed", size=16), "uuid", Encoded(ID.bytes, ID), Encoded(bytes(16), UUID(int=0))),
    "day": (logical("int", "date"), "date", date(1, 1, 1), date(9999, 12, 31)),
    "clock_ms": (logical("int", "time-millis"), "time", time(23, 59, 59, 999000), time(0)),
    "clock_us": (logical("long", "time-micros"), "time", time(23, 59, 59, 999999), time(0, 0, 0, 1)),
    "at_ms": (logical("long", "timestamp-millis"), "timestamptz",
              datetime(2024, 3, 1, 10, 0, 0, 123000, UTC), datetime(1969, 12, 31, 23, 59, 59, 0, UTC)),
    "at_us": (logical("long", "timestamp-micros"), "timestamptz",
              datetime(2024, 3, 1, 10, 0, 0, 123456, UTC), datetime(1900, 1, 1, 0, 0, 0, 1, UTC)),
    "at_ns": (logical("long", "timestamp-nanos"), "timestamptz",
              Encoded(1709287200123456000, "2024-03-01 10:00:00.123456Z"), Encoded(-1000, "1969-12-31 23:59:59.999999Z")),
    "local_ms": (logical("long", "local-timestamp-millis"), "timestamp", datetime(2024, 3, 31, 2, 30, 0, 5000), datetime(1970, 1, 1)),
    "local_us": (logical("long", "local-timestamp-micros"), "timestamp", datetime(2024, 3, 31, 2, 30, 0, 5), datetime(1970, 1, 1)),
    "local_ns": (logical("long", "local-timestamp-nanos"), "timestamp", Encoded(1000, "1970-01-01 00:00:00.000001"), Encoded(0, "1970-01-01")),
    "span": (logical("fixed", "duration", name="Span", size=12), "interval",
             Encoded(struct.pack("<III", 14, 3, 90_000_001), "14 months 3 days 25:00:00.001"), Encoded(bytes(12), "0")),
}


def types(topic):
    registry.register_schema("avro-address", Schema(json.dumps(record("geo.Address", city="string", floor="int")), "AVRO"))
    schema = record("shop.Row", **{name: field[0] for name, field in TYPES.items()})
    serialize = serializer(schema, topic.conf, [SchemaReference("geo.Address", "avro-address", 1)])
    topic.columns = {name: field[1] for name, field in TYPES.items()}
    for i in 2, 3:
        topic.send(serialize, {name: getattr(field[i], "sent", field[i]) for name, field in TYPES.items()})
        topic.rows.append({name: getattr(field[i], "meant", field[i]) for name, field in TYPES.items()})


def evolved(topic):
    """Two fields change places, one is renamed, one is widened, one goes and one comes."""
    old = record("shop.Person", id="int", first="string", last="string", mail="string", fax="string")
    new = record("shop.Person", id="long", last="string", first="string", email="string", born=["null", logical("int", "date")])
    new["fields"][3]["aliases"] = ["mail"]
    topic.columns = {"id": "bigint", "first": "text", "last": "text", "email": "text", "fax": "text", "born": "date"}
    topic.rows = [{"id": 1, "first": "a", "last": "b", "email": "c", "fax": "d"},
                  {"id": 2**40, "first": "e", "last": "f", "email": "g", "born": date(2000, 2, 29)},
                  {"id": 3, "first": "h", "last": "i", "email": "j", "fax": "k"}]
    for schema, row in zip([old, new, old], topic.rows):
        topic.send(serializer(schema, topic.conf), {**row, "mail": row["email"]})


def keyed(topic):
    keys = serializer(record("shop.Key", id="long"), topic.conf)
    values = serializer(record("shop.Item", id="long", name="string"), topic.conf)
    changes(topic, lambda id, name: topic.send(values, name and {"id": id, "name": name}, keys, {"id": id}))


def scalar(topic):
    """The key is a lone bytes, which this serializer writes without a length."""
    keys, values = serializer({"type": "bytes"}, topic.conf), serializer(record("shop.Blob", id="bytes", name="string"), topic.conf)
    changes(topic, lambda id, name: topic.send(values, name and {"id": bytes([4, id]), "name": name}, keys, bytes([4, id])))
    topic.columns["id"], topic.rows = "bytea", [{**row, "id": bytes([4, row["id"]])} for row in topic.rows]


def changes(topic, send):
    """Key 0 is there since Protobuf writes no bytes for it."""
    state = {}
    for id, name in (0, "a"), (1, "b"), (2, "c"), (3, "d"), (1, "e"), (0, None), (2, None), (3, None), (3, "f"):
        send(id, name)
        state[id] = name
    topic.columns = {"id": "bigint", "name": "text"}
    topic.rows = [{"id": id, "name": name} for id, name in state.items() if name]


EVENTS = {name: record(name, id="long", amount="long") for name in ("shop.Deposited", "shop.Withdrawn")}
EVENT = {"id": 1, "amount": 100}


def expect_events(topic, names):
    topic.columns = {"id": "bigint", "amount": "bigint", "kafka_schema": "text"}
    topic.rows = [{**EVENT, "kafka_schema": name} for name in names]


def events(topic):
    for schema in EVENTS.values():
        topic.send(serializer(schema, topic.by_record), EVENT)
    expect_events(topic, EVENTS)


def union(topic):
    for name in EVENTS:
        topic.send(serializer(list(EVENTS.values()), topic.conf), (name, EVENT))
    expect_events(topic, EVENTS)


def wrapped(topic):
    serialize = serializer(record("shop.Wrapper", event=list(EVENTS.values())), topic.conf)
    for name in EVENTS:
        topic.send(serialize, {"event": (name, EVENT)})
    topic.columns, topic.rows = {"event": "jsonb"}, [{"event": {"__type__": name, **EVENT}} for name in EVENTS]
