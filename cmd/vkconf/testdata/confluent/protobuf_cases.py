import os
import sys
import sysconfig
import tempfile
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import grpc_tools
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2, decimal_pb2 as _, money_pb2, month_pb2, postal_address_pb2, timeofday_pb2
from grpc_tools import protoc

import avro_cases
from topics import registry


def compile_files(*names):
    """Has protoc compile the files, and adds them to the pool in which the libraries have their own."""
    pool = descriptor_pool.Default()
    with tempfile.TemporaryDirectory() as work:
        known = descriptor_pb2.FileDescriptorSet()
        decimal_pb2.DESCRIPTOR.CopyToProto(known.file.add())
        with open(f"{work}/known", "wb") as out:
            out.write(known.SerializeToString())
        paths = [f"{os.path.dirname(__file__)}/proto", f"{grpc_tools.__path__[0]}/_proto", sysconfig.get_path("purelib")]
        if protoc.main(["protoc", *(f"-I{path}" for path in paths), f"--descriptor_set_in={work}/known", f"-o{work}/set", *names]):
            sys.exit("protoc failed")
        with open(f"{work}/set", "rb") as compiled:
            for file in descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file:
                pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class_of = compile_files("address.proto", "shop.proto", "legacy.proto", "modern.proto")


def serializer(name, conf):
    """Returns a serializer of the type's fields, or of None."""
    serialize = ProtobufSerializer(class_of(name), registry, conf)
    return lambda fields, context: serialize(None if fields is None else class_of(name)(**fields), context)


AT = datetime(1969, 12, 31, 23, 59, 59, 123456, timezone.utc)
SPAN = -timedelta(days=2, microseconds=5)
POSTAL = {"revision": 0, "region_code": "NO", "language_code": "", "postal_code": "", "sorting_code": "", "administrative_area": "",
          "locality": "", "sublocality": "", "address_lines": ["a"], "recipients": [], "organization": ""}

# Each field's column type, a value, what is meant when it is not set, and how the value is given if not as it is.
TYPES = {
    "id": ("bigint", 1, 0),
    "i32": ("bigint", -2**31, 0), "s32": ("bigint", -2**31, 0), "sf32": ("bigint", -2**31, 0),
    "u32": ("bigint", 2**32 - 1, 0), "f32": ("bigint", 2**32 - 1, 0),
    "i64": ("bigint", -2**63, 0), "s64": ("bigint", -2**63, 0), "sf64": ("bigint", -2**63, 0),
    "u64": ("numeric", 2**64 - 1, 0), "f64": ("numeric", 2**64 - 1, 0),
    "single": ("double precision", 0.25, 0), "twice": ("double precision", float("nan"), 0),
    "flag": ("boolean", True, False), "words": ("text", "é 'a' \\ 😀", ""), "blob": ("bytea", b"\x00\xff", b""),
    "colour": ("text", "GREEN", "RED"), "month": ("text", "MAY", "MONTH_UNSPECIFIED"),
    "maybe": ("bigint", 0, None), "either": ("text", "", None), "other": ("bigint", None, None),
    "list": ("jsonb", [-1, 2], []), "counts": ("jsonb", {"a": 2**62, "": 0}, {}),
    "address": ("jsonb", {"city": "Oslo", "floor": -1}, None),
    "at": ("timestamptz", AT, None), "span": ("interval", SPAN, None), "wrapped": ("bigint", 0, None, {"value": 0}),
    "doc": ("jsonb", {"a": [1.5, None, {"b": True}]}, None), "mask": ("jsonb", ["a.b"], None, {"paths": ["a.b"]}),
    "day": ("date", date(2024, 2, 29), None, {"year": 2024, "month": 2, "day": 29}),
    "clock": ("time", time(23, 0, 1, 5), None, {"hours": 23, "seconds": 1, "nanos": 5000}),
    "exact": ("numeric", Decimal("-250"), None, {"value": "-2.5E+2"}),
    "price": ("numeric", Decimal("-1.50"), None, {"value": b"\xff\x6a", "scale": 2}),
    "money": ("jsonb", {"currency_code": "EUR", "units": -1, "nanos": -750000000}, None),
    "postal": ("jsonb", POSTAL, None),
}


def types(topic):
    serialize = serializer("shop.Row", topic.conf)
    topic.send(serialize, {name: field[3] if len(field) > 3 else field[1] for name, field in TYPES.items()})
    topic.send(serialize, {})
    topic.columns = {name: field[0] for name, field in TYPES.items()}
    topic.rows = [{name: field[i] for name, field in TYPES.items()} for i in (1, 2)]


def evolved(topic):
    """From proto2 to edition 2024, in another package."""
    topic.send(serializer("legacy.Row", topic.conf), {"id": 1})
    topic.send(serializer("modern.Row", topic.conf), {"id": 2, "retries": 0, "name": "a"})
    topic.send(serializer("modern.Row", topic.conf), {"id": 3, "added": True})
    topic.columns = {"id": "bigint", "retries": "bigint", "name": "text", "added": "boolean", "kafka_schema": "text"}
    topic.rows = [{"id": 1, "retries": -3, "kafka_schema": "legacy.Row"},
                  {"id": 2, "retries": 0, "name": "a", "added": False, "kafka_schema": "modern.Row"},
                  {"id": 3, "retries": -3, "added": True, "kafka_schema": "modern.Row"}]


def keyed(topic):
    keys, values = serializer("shop.Key", topic.conf), serializer("shop.Item", topic.conf)
    avro_cases.changes(topic, lambda id, name: topic.send(values, name and {"id": id, "name": name}, keys, {"id": id}))


def events(topic):
    names = "shop.Deposited", "shop.Account.Withdrawn"
    for name in names:
        topic.send(serializer(name, topic.by_record), avro_cases.EVENT)
    avro_cases.expect_events(topic, names)
