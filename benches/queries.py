"""Times a JSON list of queries on one engine: `queries.py ENGINE QUERIES TABLE...`.

It prints one JSON object: the geometric mean of their warm times, each time, and their answers.
"""

import json
import math
import numbers
import os
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import peers
import pyarrow as pa

Run = Callable[[str], pa.Table]
TIMINGS = 3


def on_lakebed(tables: dict[str, str]) -> Run:
    import lakebed

    session = lakebed.Session()
    for name, path in tables.items():
        session.read.format("delta").load(path).createTempView(name)
    return lambda query: session.sql(query).toArrow()


def on_duckdb(tables: dict[str, str]) -> Run:
    """Its answers on the Parquet files that the tables were made from are the ones to match."""
    engine = peers.duckdb_with("delta")
    for name, path in tables.items():
        if path.endswith(".parquet"):
            engine.execute(f"CREATE VIEW {name} AS FROM '{path}'")
        else:
            engine.execute(f"ATTACH '{path}' AS {name} (TYPE delta, PIN_SNAPSHOT true)")
    return lambda query: engine.execute(query).to_arrow_table()


def on_delta_rs(tables: dict[str, str]) -> Run:
    import deltalake

    engine = deltalake.QueryBuilder()
    for name, path in tables.items():
        engine.register(name, deltalake.DeltaTable(path))
    return lambda query: pa.table(engine.execute(query).read_all())


def on_sail(tables: dict[str, str]) -> Run:
    sail = peers.Sail()
    for name, path in tables.items():
        sail.spark.read.format("delta").load(path).createOrReplaceTempView(name)
    return lambda query: sail.spark.sql(query).toArrow()


def fingerprint(rows: pa.Table) -> list[Any]:
    """Engines round a quotient differently, so each column of numbers is summed."""

    def of(values: list[Any]) -> Any:
        if all(isinstance(value, numbers.Real | Decimal) for value in values):
            return math.fsum(values)
        return zlib.crc32(repr(values).encode())

    return [len(rows), *(of(column.to_pylist()) for column in rows.columns)]


def main() -> None:
    engine, queries, *paths = sys.argv[1:]
    engines = {"lakebed": on_lakebed, "DuckDB": on_duckdb, "delta-rs": on_delta_rs, "Sail": on_sail}
    run = engines[engine]({Path(path).stem.split("-")[0]: path for path in paths})
    answers, each = [], []
    for query in json.loads(Path(queries).read_text()):
        answers.append(fingerprint(run(query)))
        seconds = []
        for _ in range(TIMINGS):
            started = time.perf_counter()
            run(query)
            seconds.append(time.perf_counter() - started)
        each.append(statistics.median(seconds))
    print(
        json.dumps({"seconds": statistics.geometric_mean(each), "each": each, "answer": answers}),
        flush=True,
    )
    # Some peers are slow to shut down, or crash in it.
    os._exit(0)


main()
