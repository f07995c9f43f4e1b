"""The peers' side of each workload: `peers.py PEER WORKLOAD ARGUMENT...`.

Prints one JSON object: the seconds that the workload took, and its answer. Starting Python,
importing the peer and starting its session are not timed.
"""

import json
import os
import sys
import time
from importlib import resources
from pathlib import Path
from typing import Any


def duckdb_with(extension: str) -> Any:
    """A DuckDB connection with an extension from its PyPI package, so nothing is downloaded."""
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    package = Path(str(resources.files(f"duckdb_extension_{extension}")))
    connection.execute(f"LOAD '{next(package.rglob('*.duckdb_extension'))}'")
    connection.execute("SET enable_progress_bar = false")
    return connection


def attach_ducklake(connection: Any, path: str) -> None:
    Path(path).mkdir(parents=True, exist_ok=True)
    # A table may be a copy of the one that was loaded.
    options = f"DATA_PATH '{path}/data', OVERRIDE_DATA_PATH true"
    connection.execute(f"ATTACH 'ducklake:{path}/catalog' AS lake ({options})")


def equal(keys: tuple[str, ...]) -> str:
    return " AND ".join(f"t.{key} = s.{key}" for key in keys)


def format_of(path: str) -> str:
    return Path(path).suffix[1:].replace("jsonl", "json")


def columns_of(schema: str) -> dict[str, str]:
    return dict(column.split() for column in schema.split(","))


class DeltaRs:
    def __init__(self) -> None:
        import deltalake
        import pyarrow.dataset

        self.delta, self.arrow = deltalake, pyarrow

    def load(self, table: str, source: str, *partition_by: str) -> None:
        rows = self.arrow.dataset.dataset(source, format=format_of(source)).scanner().to_reader()
        self.delta.write_deltalake(table, rows, partition_by=list(partition_by) or None)

    def commits(self, path: str, count: str) -> None:
        table: Any = path
        for number in range(int(count)):
            row = self.arrow.table({"id": [number], "note": [f"row {number}"]})
            self.delta.write_deltalake(table, row, mode="append")
            if number == 0:
                table = self.delta.DeltaTable(path)

    def queries(self, path: str, column: str, *conditions: str) -> int:
        engine = self.delta.QueryBuilder().register("t", self.delta.DeltaTable(path))
        results = (engine.execute(f"SELECT * FROM t WHERE {c}").read_all() for c in conditions)
        return sum(sum(self.arrow.table(rows)[column].to_pylist()) for rows in results)

    def upsert(self, path: str, source: str, *keys: str) -> None:
        on = equal(keys)
        rows = self.arrow.dataset.dataset(source).to_table()
        merge = self.delta.DeltaTable(path).merge(rows, on, source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def delete(self, path: str, *conditions: str) -> None:
        table = self.delta.DeltaTable(path)
        for condition in conditions:
            table.delete(condition)

    def update(self, path: str, column: str, value: str, condition: str) -> None:
        self.delta.DeltaTable(path).update({column: value}, predicate=condition)

    def append(self, path: str, source: str) -> None:
        rows = self.arrow.dataset.dataset(source).scanner().to_reader()
        self.delta.write_deltalake(path, rows, mode="append")

    def constrain(self, path: str, condition: str) -> None:
        self.delta.DeltaTable(path).alter.add_constraint({"valid": condition})

    def checkpoint(self, path: str) -> None:
        self.delta.DeltaTable(path).create_checkpoint()

    def fragment(self, path: str, source: str, rows: str, commits: str, *partition_by: str) -> None:
        """Appends the first rows of `source`, a few at a time."""
        taken, size = self.arrow.dataset.dataset(source).head(int(rows)), int(rows) // int(commits)
        table: Any = path
        for start in range(0, size * int(commits), size):
            piece = taken.slice(start, size)
            self.delta.write_deltalake(
                table, piece, mode="append", partition_by=list(partition_by) or None
            )
            if start == 0:
                table = self.delta.DeltaTable(path)

    def compact(self, path: str) -> None:
        self.delta.DeltaTable(path).optimize.compact()

    def zorder(self, path: str, *columns: str) -> None:
        self.delta.DeltaTable(path).optimize.z_order(columns)

    def vacuum(self, path: str) -> None:
        table = self.delta.DeltaTable(path)
        table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    def use_vectors(self, path: str) -> None:
        switch = {"delta.enableDeletionVectors": "true"}
        self.delta.DeltaTable(path).alter.set_table_properties(switch)

    def history(self, path: str, limit: str) -> None:
        self.delta.DeltaTable(path).history(int(limit))

    def scan(self, path: str, total: str, condition: str = "true") -> int:
        engine = self.delta.QueryBuilder().register("t", self.delta.DeltaTable(path))
        rows = engine.execute(f"SELECT {total} FROM t WHERE {condition}").read_all()
        return int(self.arrow.table(rows)[0][0])


class Polars:
    def __init__(self) -> None:
        import deltalake  # noqa: F401 (Polars would import it on the clock)
        import polars

        self.polars = polars

    def load(self, table: str, source: str, *partition_by: str) -> None:
        options = {"partition_by": list(partition_by)} if partition_by else None
        self.rows(source).sink_delta(table, delta_write_options=options)

    def rows(self, path: str) -> Any:
        return getattr(self.polars, f"scan_{format_of(path).replace('json', 'ndjson')}")(path)

    def load_leniently(self, table: str, source: str, schema: str) -> None:
        pl = self.polars
        kinds = {"BIGINT": pl.Int64, "DOUBLE": pl.Float64, "STRING": pl.String, "DATE": pl.Date}
        columns = {name: kinds[kind] for name, kind in columns_of(schema).items()}
        pl.scan_csv(source, schema=columns, ignore_errors=True).sink_delta(table)

    def export(self, table: str, path: str) -> None:
        rows = self.polars.scan_delta(table)
        (rows.sink_csv if format_of(path) == "csv" else rows.sink_ndjson)(path)

    def scan_file(self, path: str, total: str) -> int:
        return int(self.rows(path).sql(f"SELECT {total} FROM self").collect().item())

    def queries(self, path: str, column: str, *conditions: str) -> int:
        table = self.polars.scan_delta(path)
        results = (table.filter(self.polars.sql_expr(c)).collect() for c in conditions)
        return sum(int(rows[column].sum()) for rows in results)


class DuckDb:
    """DuckDB reading Delta tables."""

    extension = "delta"

    def __init__(self) -> None:
        import pyarrow  # noqa: F401 (DuckDB would import it on the clock)

        self.connection = duckdb_with(self.extension)

    def attach(self, path: str) -> str:
        self.connection.execute(f"ATTACH '{path}' AS t (TYPE delta, PIN_SNAPSHOT true)")
        return "t"

    def queries(self, path: str, column: str, *conditions: str) -> int:
        table = self.attach(path)
        results = (self.connection.execute(f"FROM {table} WHERE {c}") for c in conditions)
        return sum(sum(rows.to_arrow_table()[column].to_pylist()) for rows in results)

    def scan(self, path: str, total: str, condition: str = "true") -> int:
        query = f"SELECT {total} FROM {self.attach(path)} WHERE {condition}"
        return int(self.connection.execute(query).fetchone()[0])

    def export(self, table: str, path: str) -> None:
        self.connection.execute(f"COPY {self.attach(table)} TO '{path}'")

    def scan_file(self, path: str, total: str) -> int:
        return int(self.connection.execute(f"SELECT {total} FROM '{path}'").fetchone()[0])


class DuckLake(DuckDb):
    """DuckDB on its own table format."""

    extension = "ducklake"

    def attach(self, path: str) -> str:
        attach_ducklake(self.connection, path)
        return "lake.t"

    def load(self, path: str, source: str, *partition_by: str) -> None:
        table = self.attach(path)
        self.connection.execute(f"CREATE TABLE {table} AS FROM '{source}' LIMIT 0")
        for column in partition_by:
            self.connection.execute(f"ALTER TABLE {table} SET PARTITIONED BY ({column})")
        self.connection.execute(f"INSERT INTO {table} FROM '{source}'")

    def load_leniently(self, path: str, source: str, schema: str) -> None:
        rows = f"read_csv('{source}', columns = {columns_of(schema)}, ignore_errors = true)"
        self.connection.execute(f"CREATE TABLE {self.attach(path)} AS FROM {rows}")

    def commits(self, path: str, count: str) -> None:
        table = self.attach(path)
        self.connection.execute(f"CREATE TABLE {table} (id BIGINT, note VARCHAR)")
        for number in range(int(count)):
            self.connection.execute(f"INSERT INTO {table} VALUES ({number}, 'row {number}')")

    def upsert(self, path: str, source: str, *keys: str) -> None:
        self.connection.execute(
            f"MERGE INTO {self.attach(path)} t USING '{source}' s ON {equal(keys)} "
            "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        )

    def delete(self, path: str, *conditions: str) -> None:
        table = self.attach(path)
        for condition in conditions:
            self.connection.execute(f"DELETE FROM {table} WHERE {condition}")

    def update(self, path: str, column: str, value: str, condition: str) -> None:
        table = self.attach(path)
        self.connection.execute(f"UPDATE {table} SET {column} = {value} WHERE {condition}")


class Sail:
    def __init__(self) -> None:
        from pysail.spark import SparkConnectServer
        from pyspark.sql import SparkSession

        self.server = SparkConnectServer(ip="127.0.0.1")
        self.server.start()
        address: Any = self.server.listening_address
        self.spark = SparkSession.builder.remote(f"sc://127.0.0.1:{address[1]}").getOrCreate()
        self.spark.sql("SELECT 1").collect()

    def load(self, table: str, source: str, *partition_by: str) -> None:
        options = {"header": True, "inferSchema": True} if format_of(source) == "csv" else {}
        rows = self.spark.read.format(format_of(source)).options(**options).load(source)
        rows.write.format("delta").partitionBy(*partition_by).save(table)

    def queries(self, path: str, column: str, *conditions: str) -> int:
        table = self.spark.read.format("delta").load(path)
        return sum(row[column] for c in conditions for row in table.where(c).collect())

    def upsert(self, path: str, source: str, *keys: str) -> None:
        self.spark.read.parquet(source).createOrReplaceTempView("changes")
        self.spark.sql(
            f"MERGE INTO delta.`{path}` t USING changes s ON {equal(keys)} "
            "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        ).collect()

    def delete(self, path: str, *conditions: str) -> None:
        for condition in conditions:
            self.spark.sql(f"DELETE FROM delta.`{path}` WHERE {condition}").collect()

    def scan(self, path: str, total: str) -> int:
        return int(self.spark.read.format("delta").load(path).selectExpr(total).collect()[0][0])


PEERS = {
    "delta-rs": DeltaRs,
    "Polars": Polars,
    "DuckDB": DuckDb,
    "DuckLake": DuckLake,
    "Sail": Sail,
}


def main() -> None:
    name, workload, *arguments = sys.argv[1:]
    run = getattr(PEERS[name](), workload)
    started = time.perf_counter()
    answer = run(*arguments)
    print(json.dumps({"seconds": time.perf_counter() - started, "answer": answer}), flush=True)
    # Some peers are slow to shut down, or crash in it.
    os._exit(0)


if __name__ == "__main__":
    main()
