"""Uses the gateway through psycopg. The arguments are a URL, a topic and its brokers."""

import datetime
import sys

import psycopg

url, topic, brokers = sys.argv[1:]
copy = f"COPY t SOURCE KafkaSource(stream='{topic}|*|-2', brokers='{brokers}', stop_on_eof=true)"
with_parameters = "COPY t SOURCE KafkaSource(stream=%s, brokers=%s, stop_on_eof=%s, duration=%s) NO COMMIT"
offsets = "SELECT end_offset FROM (SELECT KafkaOffsets() OVER ()) AS o WHERE kpartition = %s"

with psycopg.connect(url) as conn:
    cursor = conn.execute(copy)
    print(cursor.description[0].name, cursor.fetchone(), cursor.statusmessage, cursor.rowcount)

    for prepare, end in (False, conn.rollback), (True, conn.rollback), (True, conn.commit):
        values = [f"{topic}|0|-2", brokers, True, datetime.timedelta(hours=1)]
        loaded = conn.execute(with_parameters, values, prepare=prepare, binary=prepare).fetchone()
        print(loaded, conn.execute(offsets, [0], prepare=prepare).fetchall())
        end()

    conn.autocommit = True
    try:
        with conn.pipeline():
            conn.execute("DELETE FROM t")
            conn.execute(copy + " ABORT ON ERROR")
    except psycopg.DataError as error:
        print(error.sqlstate)
    conn.cursor().executemany("INSERT INTO t SELECT %s + GET_NUM_REJECTED_ROWS()", [[10], [20]])
    with conn.cursor().copy("COPY t FROM STDIN") as rows:
        rows.write_row([100])
    print(conn.execute("SELECT count(*), sum(n) FROM t").fetchone())
