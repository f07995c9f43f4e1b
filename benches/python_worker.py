"""Runs a command of `table` or of the Rust worker through the Python package instead.

It prints one JSON object, as the worker does. As for the peers, imports are not timed.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from lakebed import DataFrame, Session, Table


def commits(path: str, count: str, tasks: str) -> int:
    table = Table(path)
    schema = pa.schema([("id", pa.int64()), ("note", pa.string())])

    def append(numbers: range) -> None:
        for number in numbers:
            table.append(pa.record_batch([[number], [f"row {number}"]], schema))

    # pyarrow imports pandas when it first converts a list.
    pa.array([0])
    global started
    started = time.perf_counter()
    append(range(1))
    with ThreadPoolExecutor(int(tasks)) as threads:
        shares = (range(1 + task, int(count), int(tasks)) for task in range(int(tasks)))
        list(threads.map(append, shares))
    return int(count)


def queries(path: str, column: str, *conditions: str) -> int:
    table = Table(path)
    return sum(pc.sum(table.read(where).toArrow()[column]).as_py() for where in conditions)


def scan(path: str, total: str, condition: str = "true") -> Any:
    return sql(f"SELECT CAST({total} AS BIGINT) AS answer FROM delta.`{path}` WHERE {condition}")


def sql(script: str) -> Any:
    return Session().sql(script).collect()[0].asDict().get("answer")


def format_of(path: str) -> str:
    return Path(path).suffix[1:].replace("jsonl", "json")


def rows_of(spark: Session, given: argparse.Namespace) -> DataFrame:
    reader = spark.read.format(format_of(given.file))
    if given.file.endswith(".csv"):
        reader.options(header=True, inferSchema=True)
    reader.options(**dict(option.split("=") for option in given.option))
    return reader.load(given.file, schema=given.schema)


def command(verb: str, path: str, *arguments: str) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("file", nargs="?")
    parser.add_argument("--force", action="store_true")
    for name in ["option", "partition-by"]:
        parser.add_argument(f"--{name}", action="append", default=[])
    for name in [
        "format",
        "limit",
        "mode",
        "on",
        "output",
        "retain-hours",
        "schema",
        "set",
        "where",
        "zorder-by",
    ]:
        parser.add_argument(f"--{name}")
    given, spark = parser.parse_args(arguments), Session()
    global started
    started = time.perf_counter()
    table = Table(path, session=spark)
    match verb:
        case "write":
            rows_of(spark, given).write.save(path, "delta", given.mode, given.partition_by)
        case "read":
            kind = format_of(given.output)
            header = {"header": True} if kind == "csv" else {}
            table.read().write.options(singleFile=True, **header).save(given.output, kind)
        case "merge":
            merge = table.merge(rows_of(spark, given), on=given.on.split(","))
            merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()
        case "delete":
            table.delete(given.where)
        case "update":
            table.update(given.where, dict([given.set.split(" = ")]))
        case "optimize":
            table.optimize(zorder_by=given.zorder_by and given.zorder_by.split(","))
        case "vacuum":
            table.vacuum(float(given.retain_hours), force=given.force)
        case "history":
            table.history(int(given.limit)).collect()
        case "checkpoint":
            table.checkpoint()
        case _:
            raise SystemExit(f"there is no command {verb}")


verb, first, *rest = sys.argv[1:]
started, answer = time.perf_counter(), None
match verb:
    case "commits":
        answer = commits(first, *rest)
    case "queries":
        answer = queries(first, *rest)
    case "scan":
        answer = scan(first, *rest)
    case "sql":
        answer = sql(first)
    case "change":
        command(rest[0], first, *rest[1:])
    case _:
        command(verb, first, *rest)
print(json.dumps({"seconds": time.perf_counter() - started, "answer": answer}))
