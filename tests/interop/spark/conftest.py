"""One local Spark session with Delta Lake, and a pair of tables to compare lakebed with it."""

import os
import subprocess
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    # The tables are tiny, so these only save time.
    "spark.sql.shuffle.partitions": "1",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.driver.memory": "3g",
    "spark.driver.extraJavaOptions": (
        "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseParallelGC"
    ),
}


def delta_jars(directory):
    """Fetches them with Maven, which keeps them in its own cache."""
    command = ["mvn", "--quiet", "--batch-mode", "--file", Path(__file__).with_name("pom.xml")]
    command += ["dependency:copy-dependencies", f"-DoutputDirectory={directory}"]
    subprocess.run([*command, "-DincludeGroupIds=io.delta,io.unitycatalog"], check=True)
    return ":".join(map(str, directory.glob("*.jar")))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master("local[2]").config(map=SETTINGS)
    builder.config("spark.driver.extraClassPath", delta_jars(tmp_path_factory.mktemp("jars")))
    builder.config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
    session = builder.getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


def sorted_rows(table):
    return sorted(zip(*(column.to_pylist() for column in table.columns), strict=True), key=repr)


class Twins:
    """Two tables that get the same statements. Spark alone runs them on `reference`. On `shared`,
    Spark and lakebed take turns. In SQL, `$t` stands for the table."""

    def __init__(self, spark, lakebed, directory):
        self.spark, self.lakebed = spark, lakebed
        self.reference, self.shared = directory / "reference", directory / "shared"

    def in_spark(self, sql, table=None):
        frame = self.spark.sql(sql.replace("$t", f"delta.`{table or self.shared}`"))
        return sorted_rows(frame.toArrow()) if sql.startswith("SELECT") else None

    def in_lakebed(self, sql):
        return sorted_rows(self.lakebed.run("sql", sql.replace("$t", f"delta.`{self.shared}`")))

    def by_spark(self, *statements):
        for sql in statements:
            self.in_spark(sql, self.reference)
            self.in_spark(sql)

    def by_lakebed(self, *statements):
        for sql in statements:
            self.in_spark(sql, self.reference)
            self.in_lakebed(sql)

    def assert_agree(self, query="SELECT * FROM $t"):
        """Both engines must find in `shared` what Spark finds in `reference`."""
        expected = self.in_spark(query, self.reference)
        assert self.in_lakebed(query) == expected, f"lakebed: {query}"
        assert self.in_spark(query) == expected, f"Spark: {query}"
        return expected

    def assert_feeds_agree(self, columns, first_version=0):
        def feed(table):
            changes = f"table_changes('delta.`{table}`', {first_version})"
            return f"SELECT {columns}, _change_type FROM {changes}"

        expected = self.in_spark(feed(self.reference))
        assert expected
        assert self.in_lakebed(feed(self.shared)) == expected
        assert self.in_spark(feed(self.shared)) == expected

    def checkpoint_by_lakebed(self):
        """Spark then starts from that checkpoint, with nothing cached."""
        self.lakebed.run("checkpoint", self.shared)
        self.spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()

    def delta_log(self):
        log = self.spark._jvm.org.apache.spark.sql.delta.DeltaLog
        return log.forTable(self.spark._jsparkSession, str(self.shared))

    def checkpoint_by_spark(self):
        self.delta_log().checkpoint()


@pytest.fixture
def twins(spark, lakebed, tmp_path):
    return Twins(spark, lakebed, tmp_path)
