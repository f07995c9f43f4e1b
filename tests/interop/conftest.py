"""The engines, each behind the same two calls. `LAKEBED_TABLE` names the `table` binary."""

import os
import subprocess
from importlib import resources
from pathlib import Path

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pytest

BINARY = os.environ.get("LAKEBED_TABLE", Path(__file__).parents[2] / "target/debug/table")


class Lakebed:
    def run(self, *arguments, rows=None):
        stream = pa.BufferOutputStream()
        if rows is not None:
            arguments = (*arguments, "-", "--from", "arrow")
            with pa.ipc.new_stream(stream, rows.schema) as writer:
                writer.write_table(rows)
        command = [BINARY, *map(str, arguments), "--format", "arrow"]
        done = subprocess.run(
            command, input=stream.getvalue().to_pybytes(), capture_output=True, check=False
        )
        assert done.returncode == 0 and not done.stderr, done.stderr.decode()
        return pa.ipc.open_stream(done.stdout).read_all()

    def append(self, path, rows, *flags):
        return self.run("write", path, "--mode", "append", *flags, rows=rows)

    def read(self, path, where="true"):
        return self.run("read", path, "--where", where)


def read_with_delta_rs(path, where="true"):
    engine = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(path))
    return pa.table(engine.execute(f"SELECT * FROM t WHERE {where}").read_all())


def read_with_duckdb(path, where="true", columns="*"):
    # The extension comes from its PyPI package, so nothing is downloaded.
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    package = Path(str(resources.files("duckdb_extension_delta")))
    connection.execute(f"LOAD '{next(package.rglob('*.duckdb_extension'))}'; SET TimeZone = 'UTC'")
    query = f"SELECT {columns} FROM delta_scan('{path}') WHERE {where}"
    return connection.execute(query).to_arrow_table()


def read_with_polars(path, where="true"):
    return pl.scan_delta(str(path)).filter(pl.sql_expr(where)).collect().to_arrow()


@pytest.fixture
def lakebed():
    return Lakebed()


@pytest.fixture(
    params=[read_with_delta_rs, read_with_duckdb, read_with_polars],
    ids=["delta-rs", "duckdb", "polars"],
)
def peer(request):
    return request.param
