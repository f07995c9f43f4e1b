"""The results in `tests/sql`, which lakebed is held to, must be those that Spark gives."""

import json
from dataclasses import dataclass
from datetime import UTC
from itertools import groupby
from pathlib import Path

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import types

FILES = sorted((Path(__file__).parents[2] / "sql").glob("*.slt"))

# Every query is tiny and runs once, so compiling it or splitting it into tasks only costs time.
SHORTCUTS = {
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.leafNodeDefaultParallelism": "1",
}


@dataclass
class Record:
    line: int
    header: list[str]
    sql: str
    rows: list[str]


def records(path):
    """Those of a sqllogictest file that apply to Spark."""
    numbered = enumerate(path.read_text(encoding="utf-8").splitlines(), start=1)
    for filled, lines in groupby(numbered, key=lambda pair: bool(pair[1].strip())):
        block, applies = list(lines) if filled else [], True
        while block and block[0][1].startswith(("#", "skipif ", "onlyif ")):
            match block.pop(0)[1].split():
                case ["skipif", engine]:
                    applies &= engine != "spark"
                case ["onlyif", engine]:
                    applies &= engine == "spark"
        if block and applies:
            header, *body = (text for _, text in block)
            assert header.startswith(("statement ", "query ")), f"{path.name}:{block[0][0]}"
            end = body.index("----") if "----" in body else len(body)
            rows = [" ".join(row.split()) for row in body[end + 1 :]]
            yield Record(block[0][0], header.split(), "\n".join(body[:end]), rows)


def nested(value):
    match value:
        case types.Row():
            return {name: nested(field) for name, field in value.asDict().items()}
        case dict():
            # PySpark loses the order of a map's entries, so the files keep theirs in key order.
            return {key: nested(value[key]) for key in sorted(value)}
        case list():
            return [nested(element) for element in value]
    return value


def timestamp(value):
    digits = 6 if value.microsecond % 1000 else 3 if value.microsecond else -1
    return value.isoformat(timespec="microseconds")[: 20 + digits]


def render(value, kind):
    if value is None:
        return "NULL"
    match kind:
        case types.BooleanType():
            return str(value).lower()
        case types.FloatType() | types.DoubleType():
            return repr(float(f"{value:.12g}")).replace("nan", "NaN")
        case types.DecimalType():
            return f"{value:.{kind.scale}f}"
        case types.TimestampType():
            return f"{timestamp(value.astimezone(UTC))}Z"
        case types.TimestampNTZType():
            return timestamp(value)
        case types.BinaryType():
            return value.hex() or "(empty)"
        case types.ArrayType() | types.MapType() | types.StructType():
            return json.dumps(nested(value), separators=(",", ":"), ensure_ascii=False)
    return str(value) or "(empty)"


def run(spark, sql, rowsort):
    frame = spark.sql(sql)
    kinds = [field.dataType for field in frame.schema]
    rows = [list(map(render, row, kinds)) for row in frame.collect()]
    return [" ".join(" ".join(row).split()) for row in (sorted(rows) if rowsort else rows)]


def mismatch(spark, record):
    must_fail = record.header[1] == "error"
    try:
        rows = run(spark, record.sql, "rowsort" in record.header)
    except (PySparkException, Py4JJavaError) as error:
        return None if must_fail else str(error).strip().partition("\n")[0]
    if must_fail:
        return f"expected an error, got {rows}"
    if record.header[0] == "query" and rows != record.rows:
        return f"expected {record.rows}, got {rows}"
    return None


def empty_warehouse(spark):
    spark.sql("USE default")
    for (database,) in spark.sql("SHOW DATABASES").collect():
        if database != "default":
            spark.sql(f"DROP DATABASE `{database}` CASCADE")
    # A view that a temporary one shadows is listed too, so that name is dropped twice.
    for view in spark.sql("SHOW VIEWS").collect():
        spark.sql(f"DROP VIEW `{view.viewName}`")
    for table in spark.sql("SHOW TABLES").collect():
        spark.sql(f"DROP TABLE `{table.tableName}`")


@pytest.fixture
def session(spark):
    for key, value in SHORTCUTS.items():
        spark.conf.set(key, value)
    yield spark
    for key in SHORTCUTS:
        spark.conf.unset(key)
    empty_warehouse(spark)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_spark_gives_the_recorded_results(session, path):
    problems = [
        f"{path.name}:{record.line}: {problem}\n{record.sql}"
        for record in records(path)
        if (problem := mismatch(session, record))
    ]
    if problems:
        pytest.fail("\n\n".join(problems), pytrace=False)
