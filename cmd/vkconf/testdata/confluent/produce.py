"""Usage: produce.py BROKERS REGISTRY CASE_FRAMING...

Produces each topic with Confluent's serializers, and prints the SQL of the tables that they should become.
"""
import sys

import avro_cases
import json_cases
import protobuf_cases
from topics import Topic, producer

print("CREATE SCHEMA produced;")
for name in sys.argv[3:]:
    kind, case, framing = name.split("_")
    topic = Topic(f"{kind}_{case}", framing)
    getattr({"avro": avro_cases, "json": json_cases, "protobuf": protobuf_cases}[kind], case)(topic)
    print(topic.sql())
sys.exit(producer.flush(60))
