"""Usage: mongodb.py ADDRESS seed|change. After the changes it prints the documents, as PostgreSQL spells their values."""

import datetime
import json
import sys
import time
import uuid

import pymongo
from bson import Decimal128, Int64, ObjectId

address, step = sys.argv[1:]
client = pymongo.MongoClient(address, directConnection=True, uuidRepresentation="standard")
things = client.shop.things


def thing(key, n):
    return {
        "_id": key, "text": f'é "{n}" \\ 😀', "small": n, "large": Int64(2**62 + n), "ratio": n / 3,
        "price": Decimal128(f"1234567890123456789.0{n}"), "ok": n % 2 == 0,
        "at": datetime.datetime(1965 + 20 * n, 3, 1, 10, 0, 5, 123000), "raw": bytes([0, 255, n]), "token": uuid.uuid4(),
        "doc": {"ref": ObjectId(), "counts": [Int64(n), 2], "none": None},
    }


def plain(value):
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, datetime.datetime):
        return value.isoformat() + "Z"
    return str(value)


if step == "seed":
    client.admin.command("replSetInitiate", {"_id": "source", "members": [{"_id": 0, "host": address}]})
    while not client.admin.command("hello")["isWritablePrimary"]:
        time.sleep(0.05)
    things.insert_many([thing(ObjectId(), 0), thing(ObjectId(), 1), thing("a \"name\"", 2), thing(Int64(2**60), 3), thing("seeded", 4)])
else:
    things.insert_many([thing(ObjectId(), 5), thing(uuid.uuid4(), 6), thing(datetime.datetime(2024, 1, 2, 3, 4, 5, 600000), 7), thing(8, 8)])
    things.update_one({"small": 0}, {"$set": {"large": Int64(-1), "at": datetime.datetime(1, 1, 1), "raw": b"", "doc": {"ref": ObjectId()}}})
    things.update_one({"small": 5}, {"$unset": {"text": "", "price": ""}, "$set": {"ok": None}})
    things.replace_one({"small": 4}, {"small": 40, "text": "replaced"})
    things.delete_many({"small": {"$in": [1, 2, 3, 6, 7]}})
    things.insert_one({"_id": "the end"})
    print(json.dumps(list(things.find()), default=plain))
