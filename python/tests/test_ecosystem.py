"""Other libraries, through the Arrow stream."""

import datetime as dt
import itertools
from decimal import Decimal

import adbc_driver_sqlite.dbapi as sqlite
import duckdb
import lakebed
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lakebed import Table, errors
from lakebed._polars import pushed_down
from pyarrow import orc

ROWS = {"id": [1, 2], "name": ["a", None]}


@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pa.record_batch,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows, index=[7, 3]),
        lambda rows: pa.table(rows).to_reader(),
        lambda rows: duckdb.from_arrow(pa.table(rows)),
    ],
)
def test_rows_come_in(make, spark, tmp_path):
    Table(tmp_path / "t").write(make(ROWS))
    for frame in [Table(tmp_path / "t").read(), spark.createDataFrame(make(ROWS))]:
        assert frame.toArrow().to_pydict() == ROWS


def test_rows_go_out(orders):
    frame = orders.read().orderBy("id")
    assert pl.DataFrame(frame)["id"].to_list() == pa.table(frame)["id"].to_pylist() == [*range(6)]
    assert pd.DataFrame.from_arrow(frame).equals(frame.toPandas())
    assert duckdb.sql("SELECT sum(id) FROM frame").fetchall() == [(15,)]


def test_nothing_is_copied(spark):
    rows = pa.table({"n": range(1000)})
    back = pa.table(spark.createDataFrame(rows))
    assert back["n"].chunk(0).buffers()[1].address == rows["n"].chunk(0).buffers()[1].address


def test_an_endless_stream_passes_through(spark):
    batch = pa.record_batch({"n": [1, 2]})
    endless = pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch))
    frame = spark.createDataFrame(endless).selectExpr("n + 1 AS n")
    assert next(pa.RecordBatchReader.from_stream(frame))["n"].to_pylist() == [2, 3]


def test_a_stream_that_is_used_up_is_an_error_and_not_empty(spark):
    frame = spark.createDataFrame(pa.table(ROWS).to_reader())
    assert duckdb.sql("SELECT count(*) FROM frame").fetchall() == [(2,)]
    with pytest.raises(errors.InvalidInputError, match="cache"):
        frame.count()
    cached = spark.createDataFrame(pa.table(ROWS).to_reader()).cache()
    assert cached.count() == cached.count() == 2


def test_a_consumer_that_holds_the_gil_can_read_what_python_makes(spark):
    frame = spark.range(3).mapInArrow(lambda batches: batches, "id LONG")
    assert pl.DataFrame(frame)["id"].sum() == 3


def test_orc_and_a_database(orders, tmp_path, ids):
    orc.write_table(pa.table(orders.read()), tmp_path / "a.orc")
    orders.append(orc.read_table(tmp_path / "a.orc"))
    with sqlite.connect() as database, database.cursor() as cursor:
        assert cursor.adbc_ingest("orders", orders.read()) == 12
        cursor.execute("SELECT DISTINCT * FROM orders WHERE id < 2")
        orders.overwrite(cursor.fetch_record_batch())
    assert ids(orders.read()) == [0, 1]


NOON = dt.datetime.fromisoformat("2024-01-01 12:00+00:00")
VALUES = pl.DataFrame(
    {
        "n": [1, 2, None, 4],
        "s": ["a'", "b", None, "é"],
        "f": [0.5, float("nan"), -0.0, None],
        "d": [Decimal("1.50"), Decimal("2.25"), None, Decimal("0.00")],
        "day": [NOON.date() + dt.timedelta(days) for days in range(4)],
        "at": [NOON + dt.timedelta(days) for days in range(4)],
        "wall": [NOON.replace(tzinfo=None) + dt.timedelta(days) for days in range(4)],
    }
)
c = pl.col


@pytest.mark.parametrize(
    ("predicate", "most_files"),
    [
        (c("n") == 2, 1),
        (pl.lit(2) < c("n"), 1),
        (c("n").is_in([1, 4]), 2),
        (c("n").is_in([1, None], nulls_equal=True), 4),
        (c("n").is_between(1, 2, closed="left"), 2),
        ((c("s") == "a'") | c("s").is_null() | (c("n") > 3), 3),
        ((c("day") > NOON.date()) & c("s").str.contains("b"), 3),
        (c("at") == NOON, 1),
        (c("wall") <= NOON.replace(tzinfo=None), 1),
        (c("d") >= Decimal("2.25"), 4),
        (c("f") > 0.25, 4),
        (c("f") == 0.0, 4),
        (c("n") > 1.5, 4),
        (~(c("n") > 1) | (c("n") + 1 == 5), 4),
    ],
    ids=str,
)
def test_polars_filters_reach_the_planner_and_change_no_result(predicate, most_files, tmp_path):
    table = Table(tmp_path)
    table.write(VALUES, maxRecordsPerFile=1)
    found = lakebed.scan_polars(tmp_path).filter(predicate).select("day").collect().sort("day")
    assert found.equals(VALUES.filter(predicate).select("day"))
    assert len(table.plan(pushed_down(predicate, VALUES.schema))["files"]) <= most_files


def test_polars_opens_only_the_files_it_needs(orders, tmp_path):
    lazy = lakebed.scan_polars(orders)
    assert lazy.select(pl.len()).collect().item() == 6 and len(lazy.head(4).collect()) == 4
    (tmp_path / "orders" / orders.plan("k = 0")["files"][0]["path"]).unlink()
    assert lazy.filter(c("k") == 1).select(c("id").sum()).collect().item() == 9
