"""lakebed reads what delta-rs wrote, and both write to one table."""

import threading
from decimal import Decimal

import deltalake
import pyarrow as pa
import pytest
from samples import every_type, ids_of, rows_of


@pytest.mark.parametrize("partition_by", [None, ["code", "flag"]])
def test_lakebed_reads_every_type(lakebed, tmp_path, partition_by):
    rows = every_type(0, 3_000)
    deltalake.write_deltalake(tmp_path, rows, partition_by=partition_by)
    assert rows_of(lakebed.read(tmp_path)) == rows_of(rows)
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    assert rows_of(lakebed.read(tmp_path)) == rows_of(rows)


def test_lakebed_prunes_by_delta_rs_statistics_without_losing_rows(lakebed, tmp_path):
    big = pa.array([Decimal("12345678901234567890.123456")] * 2, pa.decimal128(38, 6))
    deltalake.write_deltalake(
        tmp_path, pa.table({"id": [1, 2], "x": [1.0, float("nan")], "d": big})
    )
    deltalake.write_deltalake(
        tmp_path, pa.table({"id": [3], "x": [2.0]}), mode="append", schema_mode="merge"
    )
    for _ in range(2):
        assert ids_of(lakebed.read(tmp_path, "x > 5")) == [2]
        assert ids_of(lakebed.read(tmp_path, "d = 12345678901234567890.123456")) == [1, 2]
        assert lakebed.run("files", tmp_path, "--where", "id = 3").num_rows == 1
        deltalake.DeltaTable(tmp_path).create_checkpoint()


def test_both_append_and_checkpoint_in_turn(lakebed, peer, tmp_path):
    parts = [every_type(100 * turn, 100) for turn in range(8)]
    for turn, rows in enumerate(parts):
        if turn % 2 == 0:
            lakebed.append(tmp_path, rows, "--partition-by", "flag")
        else:
            deltalake.write_deltalake(tmp_path, rows, mode="append")
        if turn in (1, 5):
            lakebed.run("checkpoint", tmp_path)
        elif turn in (2, 6):
            deltalake.DeltaTable(tmp_path).create_checkpoint()
    expected = rows_of(pa.concat_tables(parts))
    assert rows_of(lakebed.read(tmp_path)) == expected
    assert rows_of(peer(tmp_path)) == expected


def test_lakebed_follows_delete_compaction_vacuum_and_log_cleanup(lakebed, tmp_path):
    for first in (0, 10, 20):
        rows = pa.table({"id": range(first, first + 10), "k": ["a b"] * 10})
        lakebed.append(
            tmp_path,
            rows,
            "--partition-by",
            "k",
            "--property",
            "delta.logRetentionDuration=interval 0 days",
        )
    table = deltalake.DeltaTable(tmp_path)
    table.delete("id % 10 > 0")
    table.optimize.compact()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
    table.create_checkpoint()
    table.cleanup_metadata()
    lakebed.run("merge", tmp_path, "--on", "id", rows=pa.table({"id": [10, 30], "k": ["c", "c"]}))
    expected = [
        {"id": 0, "k": "a b"},
        {"id": 10, "k": "c"},
        {"id": 20, "k": "a b"},
        {"id": 30, "k": "c"},
    ]
    assert rows_of(lakebed.read(tmp_path)) == expected
    assert rows_of(deltalake.DeltaTable(tmp_path).to_pyarrow_table()) == expected


def test_both_append_at_once(lakebed, tmp_path):
    lakebed.append(tmp_path, pa.table({"id": [0]}))
    retries = deltalake.CommitProperties(max_commit_retries=100)

    def theirs():
        for number in range(1, 60, 2):
            deltalake.write_deltalake(
                tmp_path, pa.table({"id": [number]}), mode="append", commit_properties=retries
            )

    thread = threading.Thread(target=theirs)
    thread.start()
    for number in range(2, 60, 2):
        lakebed.append(tmp_path, pa.table({"id": [number]}))
    thread.join()
    assert ids_of(lakebed.read(tmp_path)) == list(range(60))
