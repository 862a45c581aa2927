"""Writes Parquet files with pyarrow, and prints what pyarrow reads in them.

write DIR     writes a file for each codec, page version and encoding
read FILE...  prints a line of JSON for each file: its rows as vkconf spells them, or pyarrow's error
"""

import datetime
import decimal
import json
import math
import pathlib
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def table():
    D = decimal.Decimal
    point = pa.struct([("x", pa.float32()), ("tags", pa.list_(pa.string()))])
    columns = {
        "bool": ([True, False, True], pa.bool_()),
        "float16": ([1.5, -65504.0, 2.0**-24], pa.float16()),
        "float32": ([0.1, math.inf, math.nan], pa.float32()),
        "float64": ([0.1, -math.inf, 1e300], pa.float64()),
        "string": (["", 'é"\n', "prefix"], pa.string()),
        "binary": ([b"", b"\x00\xff", b"a"], pa.binary()),
        "fixed": ([b"abc", b"\0\0\0", b"abd"], pa.binary(3)),
        "decimal9": ([D("-0.01"), D("9999999.99"), D(0)], pa.decimal128(9, 2)),
        "decimal18": ([D("-0.001"), D("999999999999999.999"), D(0)], pa.decimal128(18, 3)),
        "decimal60": ([D("-" + "9" * 50 + ".5"), D("1.28"), D(0)], pa.decimal256(60, 10)),
        "date": ([19783, -1, -719162], pa.date32()),
        "time_ms": ([0, 86399999, 1], pa.time32("ms")),
        "time_us": ([0, 86399999999, 1], pa.time64("us")),
        "time_ns": ([0, 86399999999999, 1], pa.time64("ns")),
        "uuid": ([uuid.UUID(int=n).bytes for n in (0, 2**127 + 5, 2**64)], pa.uuid()),
        "json": (['{"a": [1, null]}', '"s"', "1.50"], pa.json_()),
        "nothing": ([None] * 3, pa.null()),
        "list": ([[], [1, None, 3], [None]], pa.list_(pa.int64())),
        "flags": ([[True, False] * 9, [], [True]], pa.list_(pa.bool_())),
        "lists": ([[[], None, [1]], [[2, 3], [4]], []], pa.list_(pa.list_(pa.int32()))),
        "struct": ([{"x": 1.5, "tags": ["a"]}, {"x": None, "tags": None}, {"x": 0, "tags": []}], point),
        "structs": ([[None, {"x": 2, "tags": ["a", None]}], [], [{}]], pa.list_(point)),
        "map": ([[("a", [1]), ("b", None)], [], [("", [])]], pa.map_(pa.string(), pa.list_(pa.int8()))),
        "by_day": ([[(19783, {"x": 1})], [(0, None)], []], pa.map_(pa.date32(), point)),
    }
    for bits in (8, 16, 32, 64):
        columns[f"int{bits}"] = ([-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 0], f"int{bits}")
        columns[f"uint{bits}"] = ([2**bits - 1, 2 ** (bits - 1), 0], f"uint{bits}")
    for unit in ("ms", "us", "ns"):
        moments = [1709287205 * PER_SECOND[unit] + 1, -1, 0]
        columns[f"local_{unit}"] = (moments, pa.timestamp(unit))
        columns[f"instant_{unit}"] = (moments, pa.timestamp(unit, "Asia/Shanghai"))
    return pa.table({name: pa.array((values + [None]) * 5, type) for name, (values, type) in columns.items()})


def write(folder):
    full = table()
    for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4"):
        for version in ("1.0", "2.0"):
            pq.write_table(full, folder / f"{codec}-{version}.parquet", compression=codec, data_page_version=version, write_page_checksum=True)
    encodings = {
        "int32": "DELTA_BINARY_PACKED", "int64": "DELTA_BINARY_PACKED", "list.list.element": "DELTA_BINARY_PACKED",
        "string": "DELTA_BYTE_ARRAY", "fixed": "DELTA_BYTE_ARRAY", "struct.tags.list.element": "DELTA_BYTE_ARRAY",
        "binary": "DELTA_LENGTH_BYTE_ARRAY", "float32": "BYTE_STREAM_SPLIT", "float64": "BYTE_STREAM_SPLIT", "bool": "RLE",
    }
    for name, options in {
        "plain": dict(use_dictionary=False),
        "delta-1.0": dict(use_dictionary=False, column_encoding=encodings),
        "delta-2.0": dict(use_dictionary=False, column_encoding=encodings, data_page_version="2.0"),
        "small-pages": dict(row_group_size=7, data_page_size=1, write_batch_size=2, write_page_index=True),
        "integer-decimals": dict(store_decimal_as_integer=True),
        "old-lists": dict(use_compliant_nested_type=False),
        "int96": dict(use_deprecated_int96_timestamps=True),
    }.items():
        pq.write_table(full, folder / f"{name}.parquet", **options)
    pq.write_table(full.slice(0, 0), folder / "no-rows.parquet")
    pq.write_table(pa.table({}), folder / "no-columns.parquet")


def clock(count, unit):
    seconds, rest = divmod(count, PER_SECOND[unit])
    fraction = f".{rest * 10**9 // PER_SECOND[unit]:09}".rstrip("0").rstrip(".")
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"


def day(days):
    cycles, days = divmod(days, 146097)  # the calendar repeats, and Python's ends with 9999
    date = datetime.date(1970, 1, 1) + datetime.timedelta(days)
    return f"{date.year + 400 * cycles:04}-{date:%m-%d}"


def spell(scalar, int96_zone):
    """A number is tagged, so that the test knows how exactly to compare it."""
    type, again = scalar.type, lambda inner: spell(inner, int96_zone)
    if not scalar.is_valid:
        return None
    if type == pa.uuid():
        return str(scalar.as_py())
    if type == pa.json_():
        return json.loads(scalar.as_py(), parse_int=lambda n: {"#exact": n}, parse_float=lambda n: {"#exact": n})
    if pa.types.is_struct(type):
        return {field.name: again(scalar[i]) for i, field in enumerate(type)}
    if pa.types.is_map(type):
        keys = [again(key) for key in scalar.values.field(0)]
        keys = [json.dumps(key) if isinstance(key, bool) else key["#exact"] if isinstance(key, dict) else key for key in keys]
        return dict(zip(keys, map(again, scalar.values.field(1))))
    if pa.types.is_nested(type):
        return [again(item) for item in scalar.values]
    if pa.types.is_timestamp(type):
        days, rest = divmod(scalar.value, 86400 * PER_SECOND[type.unit])
        return f"{day(days)}T{clock(rest, type.unit)}{'Z' if type.tz else int96_zone}"
    if pa.types.is_date(type):
        return day(scalar.value)
    if pa.types.is_time(type):
        return clock(scalar.value, type.unit)
    value = scalar.as_py()
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, float):
        return {"#float": repr(value)} if math.isfinite(value) else json.dumps(value)
    return value if isinstance(value, (bool, str)) else {"#exact": str(value)}


def read(path):
    try:
        file = pq.ParquetFile(path, page_checksum_verification=True, arrow_extensions_enabled=True)
        if sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)) > 1 << 30:
            return {"Error": "too large to compare"}
        data = file.read()
    except (pa.ArrowException, OSError) as error:
        return {"Error": str(error)}
    # pyarrow leaves open whether INT96 is in UTC.
    has_int96 = any(column.physical_type == "INT96" for column in file.schema)
    zone = "Z" if has_int96 and not (file.metadata.created_by or "").startswith("impala") else ""
    return {"Rows": [{name: spell(column[i], zone) for name, column in zip(data.column_names, data.columns)} for i in range(data.num_rows)]}


if sys.argv[1] == "write":
    write(pathlib.Path(sys.argv[2]))
else:
    for path in sys.argv[2:]:
        print(json.dumps(read(path)))
