"""Makes the inputs of one shape of table, once: `shape_inputs.py DIRECTORY SHAPE`.

Every shape has the columns `id` and `amount`. A shape of rows is `rows.parquet`, and a shape of log
is the table `start`. `more.parquet` is to be appended, and `changes.parquet` merged.
"""

import shutil
import sys
from pathlib import Path

import deltalake
import duckdb
from inputs import ROWS_PER_FILE, many_files_table

WIDE = [
    "(hash(i, {n}) % 1000)::INT",
    "(hash(i, {n}) % 1000000) / 7",
    "'value ' || hash(i, {n}) % 50",
    "CASE WHEN hash(i, {n}) % 10 = 0 THEN (hash(i) % 100000)::BIGINT END",
]
NESTED = """
{'name': 'user ' || hash(i) % 90000, 'home': {'city': 'city ' || i % 300, 'at': [i / 7, i / 11]}} AS who,
[{'sku': 'sku-' || hash(i, n) % 5000, 'count': n::INT} FOR n IN range((i % 6)::BIGINT)] AS items,
MAP {'source': 'source ' || i % 9, 'trace': md5(i::VARCHAR)} AS labels"""
# How many rows, and their other columns.
ROWS = {
    "tiny": (10, "'name ' || i AS name"),
    "wide": (100_000, ", ".join(f"{WIDE[n % 4].format(n=n)} AS c{n}" for n in range(498))),
    "nested": (1_000_000, NESTED),
    "strings": (2_000_000, "'urn:example:customer:' || md5(i::VARCHAR) AS code, i % 97 AS kind"),
    "partitions": (1_000_000, "(hash(i) % 10000)::INT AS day, 'name ' || i AS name"),
}
# How many files, and which of them exists.
LOGS = {"commits": (100_000, 54_321), "files": (1_000_000, 654_321)}


def save(query: str, path: Path) -> None:
    duckdb.execute(f"COPY ({query}) TO '{path}'")


def make_rows(directory: Path, count: int, columns: str) -> None:
    def rows(numbers: str, added: int = 0) -> str:
        amount = f"(hash(i, 0) % 1000)::BIGINT + {added} AS amount"
        return f"SELECT i AS id, {amount}, {columns} FROM range({numbers}) AS numbers(i)"

    save(rows(f"{count}"), directory / "rows.parquet")
    save(rows(f"{count}, {count + max(count // 100, 1)}"), directory / "more.parquet")
    save(rows(f"3, {count + count // 10}, 101", added=1), directory / "changes.parquet")


def split_into_commits(table: Path) -> None:
    """Gives each file a commit, and leaves some after the checkpoint, as writers do."""
    log = table / "_delta_log"
    adds = (log / f"{1:020}.json").read_text().splitlines()[1:]
    for version, add in enumerate(adds, 1):
        info = f'{{"commitInfo":{{"timestamp":{1_700_000_000_000 + version},"operation":"WRITE"}}}}'
        (log / f"{version:020}.json").write_text(f"{info}\n{add}\n")
        if version == len(adds) - 50:
            deltalake.DeltaTable(table).create_checkpoint()


def make_log(directory: Path, shape: str) -> None:
    (files, wanted), table = LOGS[shape], directory / "start"
    many_files_table(table, files, wanted)
    if shape == "commits":
        split_into_commits(table)
    else:
        deltalake.DeltaTable(table).create_checkpoint()
    stored = f"SELECT * REPLACE (day::INT AS day) FROM '{table}/day=*/*.parquet'"
    new_ids = f"id + {files * ROWS_PER_FILE} AS id"
    save(f"SELECT * REPLACE ({new_ids}) FROM ({stored})", directory / "more.parquet")
    save(f"SELECT * REPLACE (amount + 1 AS amount) FROM ({stored})", directory / "changes.parquet")


def main() -> None:
    directory, shape = Path(sys.argv[1]), sys.argv[2]
    if (directory / "changes.parquet").exists():
        return
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    if shape in ROWS:
        make_rows(directory, *ROWS[shape])
    else:
        make_log(directory, shape)


if __name__ == "__main__":
    main()
