"""Produces to a topic, and keeps the table that the topic should become."""
import datetime
import decimal
import json
import sys

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer, prefix_schema_id_serializer
from confluent_kafka.serialization import MessageField, SerializationContext

registry = SchemaRegistryClient({"url": sys.argv[2]})
producer = Producer({"bootstrap.servers": sys.argv[1], "enable.idempotence": True, "enable.metrics.push": False})


def guid_prefix(payload, _, schema_id):
    return schema_id.guid_to_bytes() + payload


FRAMINGS = {"prefix": prefix_schema_id_serializer, "header": header_schema_id_serializer, "guid": guid_prefix}


class Topic:
    def __init__(self, case, framing):
        self.table = f"{case}_{framing}"
        self.name = "confluent." + self.table
        self.conf = {"schema.id.serializer": FRAMINGS[framing], "subject.name.strategy.type": "TOPIC"}
        self.by_record = {**self.conf, "subject.name.strategy.type": "RECORD"}
        self.columns, self.rows = {}, []

    def send(self, serializer, value, key_serializer=None, key=None):
        headers = []
        if key_serializer:
            key = key_serializer(key, SerializationContext(self.name, MessageField.KEY, headers))
        value = serializer(value, SerializationContext(self.name, MessageField.VALUE, headers))
        producer.produce(self.name, key=key, value=value, headers=headers, on_delivery=delivered)

    def sql(self):
        columns = ", ".join(f'"{name}" {kind}' for name, kind in self.columns.items())
        rows = ",\n".join(
            "(" + ", ".join(literal(row.get(name), kind) for name, kind in self.columns.items()) + ")" for row in self.rows)
        return f"CREATE TABLE produced.{self.table} ({columns});\nINSERT INTO produced.{self.table} VALUES\n{rows};\n"


def delivered(error, _):
    if error:
        raise RuntimeError(error)


def literal(value, kind):
    if value is None:
        return "NULL"
    return "'" + (json.dumps(value) if kind == "jsonb" else text(value)).replace("'", "''") + "'"


def text(value):
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, datetime.timedelta):
        return f"{value // datetime.timedelta(microseconds=1)} microseconds"
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    return str(value)
