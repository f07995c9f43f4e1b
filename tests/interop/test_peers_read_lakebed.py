"""delta-rs, DuckDB and Polars read what lakebed wrote."""

import datetime as dt
from decimal import Decimal

import deltalake
import pyarrow as pa
import pytest
from samples import UTC, every_type, ids_of, rows_of


def drop_commits_before(table, version):
    for older in range(version):
        (table / "_delta_log" / f"{older:020}.json").unlink()


@pytest.mark.parametrize("encodings", ["auto", "plain"])
def test_every_type_and_encoding(lakebed, peer, tmp_path, encodings):
    large, small = every_type(0, 10_000), every_type(10_000, 1)
    lakebed.append(tmp_path, large, "--property", f"lakebed.parquet.encodings={encodings}")
    lakebed.append(tmp_path, small)
    assert rows_of(peer(tmp_path)) == rows_of(pa.concat_tables([large, small]))


@pytest.mark.parametrize("from_checkpoint", [False, True])
def test_filters_over_our_statistics(lakebed, peer, tmp_path, from_checkpoint):
    for first in (0, 9_000, 18_000):
        lakebed.append(tmp_path, every_type(first, 9_000))
    if from_checkpoint:
        lakebed.run("checkpoint", tmp_path)
        drop_commits_before(tmp_path, 2)
    for where in [
        "id = 8999",
        "id >= 17999 AND id < 18200",
        "note >= '00017999'",
        "code = 'é' AND id < 100",
        "price <= 9009.000",
        "single > 4499.5",
        "ratio < 0.001",
        "born = DATE '1984-08-22'",
        "nothing IS NULL AND runs = 0",
        "tiny IS NULL",
    ]:
        expected = ids_of(lakebed.run("read", tmp_path, "--where", where, "--no-pruning"))
        assert expected and ids_of(peer(tmp_path, where)) == expected, where


def test_nan_and_infinity_are_not_skipped(lakebed, peer, tmp_path):
    for number, values in enumerate([[1.0, float("nan")], [1.0, float("inf")], [1.0, 2.0]]):
        lakebed.append(tmp_path, pa.table({"id": [2 * number, 2 * number + 1], "x": values}))
    assert ids_of(peer(tmp_path, "x > 5")) == [1, 3]


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["a b", "a/b", "%20", "a=b", "é?#", "a+b", "..", "x" * 300, None]),
        pa.array([-5, 0, None], pa.int32()),
        pa.array([True, False, None]),
        pa.array([dt.date(1969, 12, 31), dt.date(2027, 1, 2), None]),
        pa.array([dt.datetime(1969, 12, 31, 23, 59, 59, 500_000, dt.UTC), None], UTC),
        pa.array([Decimal("12.05"), Decimal("1.50"), None], pa.decimal128(5, 2)),
    ],
    ids=lambda values: str(values.type),
)
def test_partition_values(lakebed, peer, tmp_path, values):
    rows = pa.table({"id": range(len(values)), "k": values})
    lakebed.append(tmp_path, rows, "--partition-by", "k")
    assert rows_of(peer(tmp_path)) == rows_of(rows)
    lakebed.run("checkpoint", tmp_path)
    assert rows_of(peer(tmp_path)) == rows_of(rows)


def test_overwrite_merge_and_a_wider_schema(lakebed, peer, tmp_path):
    lakebed.append(tmp_path, pa.table({"id": [9], "k": ["gone"]}), "--partition-by", "k")
    lakebed.run(
        "write", tmp_path, "--mode", "overwrite", rows=pa.table({"id": [1, 2], "k": ["a", "a"]})
    )
    local = pa.array([dt.datetime.fromisoformat("2027-01-02T03:04:05.000006")], pa.timestamp("us"))
    lakebed.append(tmp_path, pa.table({"id": [3], "k": ["b"], "at": local}), "--merge-schema")
    lakebed.run(
        "merge", tmp_path, "--on", "id", rows=pa.table({"id": [2], "k": ["b"], "at": local})
    )
    lakebed.run("checkpoint", tmp_path)
    drop_commits_before(tmp_path, 3)
    at = local[0].as_py()
    expected = [
        {"id": 1, "k": "a", "at": None},
        {"id": 2, "k": "b", "at": at},
        {"id": 3, "k": "b", "at": at},
    ]
    assert rows_of(peer(tmp_path)) == expected


def test_delta_rs_sees_history_versions_and_tombstones(lakebed, tmp_path):
    lakebed.append(tmp_path, pa.table({"id": [1]}), "--txn", "job:7")
    lakebed.run("merge", tmp_path, "--on", "id", rows=pa.table({"id": [1, 2]}))
    lakebed.run("checkpoint", tmp_path)
    table = deltalake.DeltaTable(tmp_path)
    assert [commit["operation"] for commit in table.history()] == ["MERGE", "WRITE"]
    assert table.transaction_version("job") == 7
    assert len(table.vacuum(retention_hours=0, enforce_retention_duration=False)) == 1
    assert ids_of(deltalake.DeltaTable(tmp_path, version=0).to_pyarrow_table()) == [1]
