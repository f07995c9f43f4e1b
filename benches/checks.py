"""Fingerprints rows with DuckDB, to check what each contender wrote: `checks.py KIND ARGUMENT [QUERY]`.

KIND is `delta`, `vacuumed` (which counts the files too),
 `ducklake` or `checkpoint`, with a table's path, `files`, with a folder, or `rows` or
`value`, with a query. QUERY picks what to compare from the rows, which it calls `{}`.
"""

import json
import sys
from pathlib import Path

from peers import attach_ducklake, duckdb_with


def main() -> None:
    kind, argument, *query = sys.argv[1:]
    connection = duckdb_with("ducklake" if kind == "ducklake" else "delta")
    if kind == "value":
        print(json.dumps(connection.execute(argument).fetchone()[0]))
        return
    if kind == "ducklake":
        attach_ducklake(connection, argument)
    checkpoint = f"'{argument}/_delta_log/*.checkpoint.parquet'"
    rows = {
        "delta": f"delta_scan('{argument}')",
        "vacuumed": f"delta_scan('{argument}')",
        "ducklake": "lake.t",
        "checkpoint": f"(SELECT add.path, add.size FROM {checkpoint} WHERE add IS NOT NULL)",
        "rows": f"({argument})",
        "files": f"'{next(Path(argument).glob('*'), '')}'" if kind == "files" else "",
    }[kind]
    rows = f"({query[0].format(rows)})" if query else rows
    columns = ", ".join(sorted(connection.sql(f"FROM {rows}").columns))
    found = connection.execute(f"SELECT count(*), sum(hash({columns})) FROM {rows}").fetchone()
    left = [len(list(Path(argument).glob("*.parquet")))] if kind == "vacuumed" else []
    print(json.dumps([*found, *left]))


if __name__ == "__main__":
    main()
