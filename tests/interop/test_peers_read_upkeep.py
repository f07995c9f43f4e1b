"""The peers read what optimize, vacuum, restore, clone and convert leave."""

import deltalake
import pyarrow.parquet as pq
import pytest
from samples import every_type, rows_of


def test_a_table_of_delta_rss_is_looked_after(lakebed, peer, tmp_path):
    table, clone = tmp_path / "t", tmp_path / "clone"
    for first in (0, 20, 40):
        deltalake.write_deltalake(table, every_type(first, 20), mode="append")
    expected = rows_of(peer(table))
    sql = f"ALTER TABLE delta.`{table}` SET TBLPROPERTIES (lakebed.bloomFilterColumns = id)"
    lakebed.run("sql", sql)
    for command in [
        ["optimize", table],
        ["optimize", table, "--zorder-by", "id", "--target-size", "2KB"],
        ["restore", table, "--version", 4],
        ["vacuum", table, "--retain-hours", 0, "--force"],
    ]:
        assert lakebed.run(*command)["committed"].to_pylist() == [True]
        assert rows_of(peer(table)) == expected
        assert peer(table, "id = 27").num_rows == 1
    lakebed.run("clone", table, clone)
    assert rows_of(peer(clone)) == expected

    deltalake.write_deltalake(table, every_type(60, 20), mode="append")
    deltalake.DeltaTable(table).create_checkpoint()
    assert lakebed.run("verify", table, "--deep").num_rows == 0


@pytest.mark.parametrize("clauses", ["CLUSTER BY (id)", "CLUSTERED BY (id) INTO 3 BUCKETS"])
def test_a_purged_table_with_a_layout_is_read(lakebed, peer, tmp_path, clauses):
    table = f"delta.`{tmp_path}`"
    for statement in [
        f"CREATE TABLE {table} {clauses} TBLPROPERTIES (delta.enableDeletionVectors = true) AS SELECT id FROM range(99)",
        f"DELETE FROM {table} WHERE id = 7",
        f"REORG TABLE {table} APPLY (PURGE)",
        f"OPTIMIZE {table}",
    ]:
        lakebed.run("sql", statement)
    assert sorted(peer(tmp_path, "id < 9")["id"].to_pylist()) == [0, 1, 2, 3, 4, 5, 6, 8]


def test_a_converted_folder_is_read(lakebed, peer, tmp_path):
    rows = every_type(0, 20)
    rows = rows.append_column("k", [[f"a {i % 2}" for i in range(20)]])
    pq.write_to_dataset(rows, tmp_path / "t", partition_cols=["k"])
    lakebed.append(tmp_path / "u", rows, "--partition-by", "k")
    lakebed.run("convert", tmp_path / "t")
    for condition in ["true", "id > 12 AND k = 'a 1'"]:
        assert rows_of(peer(tmp_path / "t", condition)) == rows_of(peer(tmp_path / "u", condition))
    assert lakebed.run("verify", tmp_path / "t", "--deep").num_rows == 0


def test_a_shallow_clone_is_read(lakebed, peer, tmp_path):
    lakebed.append(tmp_path / "t", every_type(0, 20))
    lakebed.run("clone", tmp_path / "t", tmp_path / "clone", "--shallow")
    if peer.__name__ == "read_with_polars":
        with pytest.raises(FileNotFoundError):
            peer(tmp_path / "clone")
        return
    assert rows_of(peer(tmp_path / "clone")) == rows_of(peer(tmp_path / "t"))
