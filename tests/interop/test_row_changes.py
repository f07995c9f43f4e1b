"""Peers read the tables, vectors and change feeds that lakebed's row changes leave, and it theirs."""

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from samples import every_type, ids_of, rows_of

FEED = "delta.enableChangeDataFeed"


def change_every_way(lakebed, path, rows):
    """Runs each kind of statement on a table of `rows`, and gives the rows that should be left."""
    expected = {row["id"]: row for row in rows.to_pylist()}
    lakebed.run("delete", path, "--where", "id % 7 = 0 AND id < 1000")
    expected = {key: row for key, row in expected.items() if key % 7 or key >= 1000}

    flags = ["--set", "note = 'new'", "--set", "point.x = -id", "--where", "id % 50 = 1"]
    lakebed.run("update", path, *flags)
    for key in [key for key in expected if key % 50 == 1]:
        expected[key]["note"] = "new"
        expected[key]["point"] = {"label": None, **(expected[key]["point"] or {}), "x": -key}

    changes = every_type(2_900, 200)
    lakebed.run("merge", path, "--on", "id", rows=changes)
    replacement = every_type(1_500, 10)
    lakebed.run("write", path, "--replace-where", "id BETWEEN 1500 AND 1599", rows=replacement)
    expected = {key: row for key, row in expected.items() if not 1_500 <= key < 1_600}
    expected.update({row["id"]: row for row in changes.to_pylist() + replacement.to_pylist()})
    return [expected[key] for key in sorted(expected)]


def feed_of(rows):
    kept = pa.table(rows).drop_columns("_commit_timestamp").to_pylist()
    return sorted(kept, key=lambda row: (row["_commit_version"], row["id"], row["_change_type"]))


@pytest.mark.parametrize("vectors", ["false", "true"])
@pytest.mark.parametrize("partitioning", [[], ["--partition-by", "flag"]])
def test_peers_read_changed_rows(lakebed, peer, tmp_path, vectors, partitioning):
    rows = every_type(0, 3_000)
    switch = f"delta.enableDeletionVectors={vectors}"
    lakebed.append(tmp_path, rows, "--property", switch, *partitioning)
    expected = change_every_way(lakebed, tmp_path, rows)
    assert rows_of(lakebed.read(tmp_path)) == expected
    assert rows_of(peer(tmp_path)) == expected
    lakebed.run("checkpoint", tmp_path)
    assert ids_of(peer(tmp_path, "id < 10")) == [1, 2, 3, 4, 5, 6, 8, 9]


@pytest.mark.parametrize("writer", ["delta-rs", "pyarrow"])
def test_a_rewrite_of_another_writers_file_mixes_copied_and_new_columns(
    lakebed, peer, tmp_path, writer
):
    rows = every_type(0, 3_000)
    if writer == "delta-rs":
        groups = deltalake.WriterProperties(max_row_group_size=700, compression="ZSTD")
        deltalake.write_deltalake(tmp_path, rows, writer_properties=groups)
    else:
        pq.write_table(rows, tmp_path / "a.parquet", row_group_size=700, write_page_index=True)
        deltalake.convert_to_deltalake(tmp_path)
    expected = change_every_way(lakebed, tmp_path, rows)
    assert rows_of(peer(tmp_path)) == expected
    wanted = [row["id"] for row in expected if (row["price"] or 0) > 2_800]
    assert ids_of(peer(tmp_path, "price > 2800")) == wanted
    assert ids_of(lakebed.read(tmp_path, "price > 2800")) == wanted


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_delta_rs_reads_the_change_feed(lakebed, tmp_path, vectors):
    rows = every_type(0, 3_000)
    switches = [f"--property={FEED}=true", f"--property=delta.enableDeletionVectors={vectors}"]
    lakebed.append(tmp_path, rows, "--partition-by", "flag", *switches)
    change_every_way(lakebed, tmp_path, rows)
    ours = lakebed.run("changes", tmp_path, "--from-version", 0)
    assert set(pc.unique(ours["_commit_version"]).to_pylist()) == set(range(5))
    assert feed_of(deltalake.DeltaTable(tmp_path).load_cdf(0).read_all()) == feed_of(ours)


def test_lakebed_reads_the_change_feed_of_delta_rs(lakebed, tmp_path):
    rows = pa.table({"id": range(20), "k": ["a b", None] * 10, "v": [0] * 20})
    deltalake.write_deltalake(tmp_path, rows, partition_by=["k"], configuration={FEED: "true"})
    table = deltalake.DeltaTable(tmp_path)
    table.update({"v": "id"}, predicate="id % 3 = 0")
    table.delete("id > 15")
    table.optimize.compact()
    deltalake.write_deltalake(tmp_path, rows.slice(0, 2), mode="overwrite")
    theirs = deltalake.DeltaTable(tmp_path).load_cdf(0).read_all()
    assert feed_of(lakebed.run("changes", tmp_path, "--from-version", 0)) == feed_of(theirs)
