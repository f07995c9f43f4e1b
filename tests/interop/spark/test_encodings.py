"""Spark reads the pages, bounds and page index that lakebed's encoders write."""

from samples import every_type, ids_of, rows_of


def test_every_type_is_read_whole_and_through_filters(spark, lakebed, tmp_path):
    rows = every_type(0, 20_000)
    lakebed.append(tmp_path, rows)
    table = spark.read.format("delta").load(str(tmp_path))
    assert rows_of(table.toArrow()) == rows_of(rows)
    for where in [
        "id >= 17000",
        "NOT flag AND id > 19900",
        "huge > 199000000000000000000",
        "point.x < 50",
        "tree.sum < -1990000000000000000000000",
        "tree.on IS NULL AND id < 100",
    ]:
        expected = lakebed.run("read", tmp_path, "--where", where, "--no-pruning")
        assert ids_of(expected), where
        assert rows_of(table.where(where).toArrow()) == rows_of(expected), where
