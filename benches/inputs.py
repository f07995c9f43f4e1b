"""Makes the benchmark's input files, once: `inputs.py DIRECTORY SCALE`."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import deltalake
import duckdb
import event_queries
import pyarrow as pa
import pyarrow.parquet as pq
from peers import duckdb_with

ROWS_PER_FILE = 100
FILES_PER_DAY = 200
# The one file of the many that exists. The others are only entries in the log.
WANTED_FILE = 123_456

# Wide rows, long strings, NULLs and skew: nothing like TPC-H.
EVENTS = """
SELECT i AS id, md5(i::VARCHAR) AS session,
       TIMESTAMPTZ '2026-01-01 00:00:00+00' + to_microseconds(i * 7001 + (hash(i) % 5000)::BIGINT) AS seen,
       'tenant-' || floor(pow((hash(i, 1) % 10000) / 10000, 4) * 200)::INT AS tenant,
       'https://example.com/' || (hash(i, 2) % 50000) || '/' || repeat('page/', (i % 20)::INT) AS url,
       CASE WHEN hash(i, 3) % 4 > 0 THEN (hash(i, 4) % 1000000) / 997 END AS latency,
       hash(i, 5) % 3 = 0 AS cached, {{'x': (hash(i, 6) % 1920)::INT, 'y': (hash(i, 7) % 1080)::INT}} AS click,
       [(i % 7)::INT, (i % 11)::INT] AS tags, {counters}
FROM range({rows}) AS numbers(i)
"""


def tabular_files(directory: Path, scale: float) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run(
        [generator, "parquet", "-s", str(scale), "--tables=lineitem", "--output-dir", directory],
        check=True,
    )
    lineitem = f"'{directory}/lineitem.parquet'"
    counters = ", ".join(f"(hash(i, {10 + n}) % {4 ** (n + 1)})::BIGINT AS c{n}" for n in range(20))
    changed = f"SELECT * REPLACE ((l_quantity + 1)::DECIMAL(15, 2) AS l_quantity) FROM {lineitem}"
    queries = {
        "monthly": f"SELECT *, (year(l_shipdate) * 100 + month(l_shipdate))::INT AS l_month FROM {lineitem}",
        "changes": f"{changed} WHERE hash(l_orderkey, l_linenumber) % 100 = 0",
        "half-changed": f"{changed} WHERE hash(l_orderkey, l_linenumber) % 2 = 0",
        "one-changed": f"{changed} ORDER BY hash(l_orderkey, l_linenumber) LIMIT 1",
        "events": EVENTS.format(rows=int(2_000_000 * scale), counters=counters),
        # Half of them are new. Each of the others differs in a string, a struct and a number.
        "events-changes": f"""
            SELECT * REPLACE (if(id % 2 = 0, session, md5(session)) AS session, url || '?v=2' AS url,
                              {{'x': click.y, 'y': click.x}} AS click, c0 + 1 AS c0)
            FROM '{directory}/events.parquet' WHERE hash(id) % 50 = 0""",
    }
    for name, query in queries.items():
        duckdb.execute(f"COPY ({query}) TO '{directory}/{name}.parquet'")


def tpch_files(directory: Path, scale: float) -> None:
    """The tables besides lineitem, and the queries as DuckDB ships them."""
    others = "--tables=customer,nation,orders,part,partsupp,region,supplier"
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run(
        [generator, "parquet", "-s", str(scale), others, "--output-dir", directory], check=True
    )
    queries = duckdb_with("tpch").execute("SELECT query FROM tpch_queries() ORDER BY query_nr")
    (directory / "tpch.json").write_text(json.dumps([query for (query,) in queries.fetchall()]))


def event_query_files(directory: Path) -> None:
    visitors = f"""SELECT session, id AS event, (hash(id, 1) % 5)::INT AS tier
                   FROM '{directory}/events.parquet' WHERE hash(id) % 20 = 0"""
    duckdb.execute(f"COPY ({visitors}) TO '{directory}/visitors.parquet'")
    (directory / "events.json").write_text(json.dumps(event_queries.QUERIES))


def many_files_table(table: Path, files: int, wanted: int = WANTED_FILE) -> None:
    """A partitioned table with all its files in one commit."""
    shutil.rmtree(table, ignore_errors=True)
    schema = pa.schema([("id", pa.int64()), ("amount", pa.int64()), ("name", pa.string())])
    deltalake.DeltaTable.create(
        table, schema.append(pa.field("day", pa.int32())), partition_by=["day"]
    )
    with (table / "_delta_log" / f"{1:020}.json").open("w") as log:
        print(json.dumps({"commitInfo": {"operation": "WRITE"}}), file=log)
        for number in range(files):
            first, day = number * ROWS_PER_FILE, number // FILES_PER_DAY
            ids = range(first, first + ROWS_PER_FILE)
            path, size = f"day={day}/part-{number * 0x9E3779B97F4A7C15 % 2**64:032x}.parquet", 2000
            if number == wanted:
                (table / path).parent.mkdir()
                columns = [list(ids), [i % 1000 for i in ids], [f"name {i}" for i in ids]]
                pq.write_table(pa.table(columns, schema), table / path)
                size = (table / path).stat().st_size
            stats = {
                "numRecords": ROWS_PER_FILE,
                "minValues": {"id": ids[0], "amount": 0, "name": f"name {ids[0]}"},
                "maxValues": {"id": ids[-1], "amount": 999, "name": f"name {ids[-1]}"},
                "nullCount": {"id": 0, "amount": 0, "name": 0},
            }
            add = {
                "path": path,
                "partitionValues": {"day": str(day)},
                "size": size,
                "modificationTime": 1_700_000_000_000 + number,
                "dataChange": True,
                "stats": json.dumps(stats, separators=(",", ":")),
            }
            print(json.dumps({"add": add}), file=log)


def text_files(directory: Path) -> None:
    lineitem, events = f"'{directory}/lineitem.parquet'", f"'{directory}/events.parquet'"
    damaged = "if(l_partkey % 1000 = 0, 'n/a?', l_partkey::VARCHAR) AS l_partkey"
    queries = {
        "lineitem.csv": f"FROM {lineitem}",
        "lineitem.jsonl": f"FROM {lineitem} WHERE l_orderkey % 3 = 0",
        "damaged.csv": f"SELECT * REPLACE ({damaged}) FROM {lineitem}",
        "events.csv": f"SELECT * EXCLUDE (click, tags) FROM {events} WHERE id % 2 = 0",
        "events.jsonl": f"FROM {events} WHERE id % 2 = 0",
    }
    for name, query in queries.items():
        duckdb.execute(f"COPY ({query}) TO '{directory}/{name}'")


def logs(directory: Path) -> None:
    many_files_table(directory / "many-files", 200_000)
    deltalake.DeltaTable(directory / "many-files").create_checkpoint()
    many_files_table(directory / "million-files", 1_000_000)


def main() -> None:
    directory, scale = Path(sys.argv[1]), float(sys.argv[2])
    directory.mkdir(parents=True, exist_ok=True)
    steps: dict[str, Callable[[Path], None]] = {
        "tabular": lambda directory: tabular_files(directory, scale),
        "tpch": lambda directory: tpch_files(directory, scale),
        "event-queries": event_query_files,
        "text": text_files,
        "logs": logs,
    }
    for name, make in steps.items():
        done = directory / f"{name}.done"
        if not done.exists():
            make(directory)
            done.touch()


if __name__ == "__main__":
    main()
