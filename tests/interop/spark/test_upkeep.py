"""Spark reads what optimize, vacuum, restore, clone, convert and the file writer leave, and lakebed
looks after what Spark wrote."""

import pytest

FEATURES = {
    "plain": "PARTITIONED BY (k)",
    "features": """PARTITIONED BY (k) TBLPROPERTIES (delta.enableDeletionVectors = true,
        delta.enableRowTracking = true, delta.columnMapping.mode = 'name',
        delta.enableInCommitTimestamps = true, delta.checkpointPolicy = 'v2',
        delta.enableChangeDataFeed = true)""",
}
INSERT = "INSERT INTO $t SELECT id, id % 2, named_struct('s', 'v' || id) FROM range({}, {})"
UNCHECKED = "SET spark.databricks.delta.retentionDurationCheck.enabled = false"


def rows_at(twins, table):
    return twins.in_spark("SELECT * FROM $t", table)


@pytest.mark.parametrize("clauses", FEATURES.values(), ids=FEATURES)
def test_a_table_of_sparks_is_optimized_restored_cloned_and_vacuumed(twins, tmp_path, clauses):
    twins.by_spark(
        f"CREATE TABLE $t (id LONG, k LONG, n STRUCT<s: STRING>) USING delta {clauses}",
        INSERT.format(0, 10),
        INSERT.format(10, 20),
        "DELETE FROM $t WHERE id = 3",
    )
    ids = "SELECT id, _metadata.row_id FROM $t" if "Tracking" in clauses else "SELECT id FROM $t"
    before = twins.in_spark(ids)
    twins.in_lakebed(f"CREATE TABLE delta.`{tmp_path}/shallow` SHALLOW CLONE $t")
    twins.lakebed.run("clone", twins.shared, tmp_path / "deep")
    for clone in ["shallow", "deep"]:
        assert twins.in_spark(ids, tmp_path / clone) == before
        twins.in_spark("UPDATE $t SET id = 100 WHERE id = 4", tmp_path / clone)
        assert len(rows_at(twins, tmp_path / clone)) == 19

    for statement in ["OPTIMIZE $t WHERE k = 0", "OPTIMIZE $t ZORDER BY (id, n.s)"]:
        twins.in_lakebed(statement)
        assert twins.in_spark(ids) == before
    twins.by_lakebed("DELETE FROM $t WHERE id = 4", "RESTORE $t VERSION AS OF 2")
    twins.assert_agree()
    twins.by_spark("DELETE FROM $t WHERE id = 5")
    twins.in_lakebed("REORG TABLE $t APPLY (PURGE)")
    twins.checkpoint_by_spark()
    twins.in_lakebed(f"{UNCHECKED}; VACUUM $t RETAIN 0 HOURS")
    twins.by_spark(INSERT.format(20, 22))
    assert len(twins.assert_agree()) == 21
    history = twins.spark.sql(f"DESCRIBE HISTORY delta.`{twins.shared}`").collect()
    assert [entry.operation for entry in history[1:3]] == ["VACUUM END", "VACUUM START"]
    for table in [twins.shared, twins.reference, tmp_path / "deep"]:
        assert twins.lakebed.run("verify", table, "--deep").num_rows == 0


def test_each_engine_takes_the_others_clustering_as_done(twins):
    twins.in_spark(
        "CREATE TABLE $t (id LONG, k LONG, n STRUCT<s: STRING>) USING delta CLUSTER BY (id, k)"
    )
    for optimize, again in [(twins.in_lakebed, twins.in_spark), (twins.in_spark, twins.in_lakebed)]:
        twins.in_spark(INSERT.format(0, 10))
        twins.in_spark(INSERT.format(5, 15))
        optimize("OPTIMIZE $t")
        files = twins.lakebed.run("files", twins.shared)
        again("OPTIMIZE $t")
        assert (files.num_rows, twins.lakebed.run("files", twins.shared)) == (1, files)


def test_a_folder_of_sparks_is_converted(twins):
    rows = """SELECT id, date_add('2024-01-01', int(id % 2)) AS day, 'a/' || id % 3 AS k,
        timestamp_seconds(id) AS seen, CAST(id / 4 AS DECIMAL(20, 2)) AS price, array(id) AS l FROM range(12)"""
    frame = twins.spark.sql(rows)
    frame.write.partitionBy("day", "k").parquet(str(twins.shared))
    frame.write.format("delta").save(str(twins.reference))
    twins.lakebed.run("convert", twins.shared)
    for condition in [
        "true",
        "price > 2.5",
        "day = '2024-01-02' AND k = 'a/1'",
        "seen < '1970-01-01 00:00:02'",
    ]:
        assert twins.assert_agree(f"SELECT id, day, k, seen, price, l FROM $t WHERE {condition}")
    assert twins.lakebed.run("verify", twins.shared, "--deep").num_rows == 0


def test_spark_reads_buckets_and_bloom_filters(twins):
    rows = "SELECT id, 'v' || id AS s FROM range(1000)"
    twins.in_spark(f"CREATE TABLE $t USING delta AS {rows}", twins.reference)
    twins.in_lakebed(
        "CREATE TABLE $t CLUSTERED BY (id) INTO 4 BUCKETS "
        f"TBLPROPERTIES (lakebed.bloomFilterColumns = 'id,s') AS {rows}"
    )
    assert len(twins.assert_agree("SELECT * FROM $t WHERE id = 7 OR s = 'v500'")) == 2


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_spark_reads_a_partitioned_export(twins, tmp_path, kind):
    columns = "id LONG, s STRING, seen TIMESTAMP, price DECIMAL(5, 2), k STRING"
    rows = """SELECT id, 'a,"b"\\n' || id AS s, timestamp_micros(id) AS seen,
        CAST(id / 4 AS DECIMAL(5, 2)) AS price, nullif('x/' || id % 2, 'x/0') AS k FROM range(4)"""
    twins.in_lakebed(f"CREATE TABLE {kind}.`{tmp_path}/out` PARTITIONED BY (k) AS {rows}")
    options = {"header": True, "escape": '"', "multiLine": True} if kind == "csv" else {}
    found = twins.spark.read.format(kind).schema(columns).options(**options).load(f"{tmp_path}/out")
    assert sorted(found.collect()) == twins.spark.sql(rows).collect()
