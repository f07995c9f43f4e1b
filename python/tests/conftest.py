import lakebed
import pytest


@pytest.fixture
def spark(tmp_path):
    return lakebed.Session(tmp_path / "warehouse")


@pytest.fixture
def orders(spark, tmp_path):
    """Version 0 has ids 0 to 5 in two partitions, with deletion vectors and the change feed on."""
    table = lakebed.Table(tmp_path / "orders", session=spark)
    rows = spark.range(6).selectExpr("id", "id % 2 AS k", "concat('n', id) AS name")
    properties = {"delta.enableDeletionVectors": True, "delta.enableChangeDataFeed": True}
    table.write(rows, partition_by="k", properties=properties)
    return table


@pytest.fixture
def ids():
    return lambda frame: sorted(row.id for row in frame.collect())
