"""Workloads that read and write CSV and JSON."""

from collections.abc import Callable

from bench import WRITERS, Bench, Workload, check, python

# Each contender infers its own types, so rows are compared in these.
LINEITEM = {
    **dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey", "l_linenumber"], "BIGINT"),
    **dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "DOUBLE"),
    **dict.fromkeys(["l_returnflag", "l_linestatus"], "STRING"),
    **dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "DATE"),
    **dict.fromkeys(["l_shipinstruct", "l_shipmode", "l_comment"], "STRING"),
}
EVENTS = {
    "id": "BIGINT",
    "session": "STRING",
    "url": "STRING",
    "latency": "DOUBLE",
    "c19": "BIGINT",
}


def in_types(columns: dict[str, str]) -> str:
    casts = ", ".join(f"{name}::{kind} AS {name}" for name, kind in columns.items())
    return f"SELECT {casts} FROM {{}}"


class FileWorkloads(Bench):
    def load_text(
        self, name: str, target: float | None, file: str, columns: dict[str, str]
    ) -> Workload:
        path, compared = self.inputs / file, in_types(columns)
        commands = {c: python("peers.py", c, "load", self.scratch, path) for c in WRITERS}
        commands["lakebed"] = [self.table, "write", self.scratch, path, "--format", "json"]
        expected = check("rows", compared.format(f"'{path}'"))
        return Workload(name, target, commands, expected, True, checked_by=compared)

    def load_permissive(self, name: str) -> Workload:
        """DuckDB drops a bad record where the others keep part of it, so good ones are compared."""
        path = self.inputs / "damaged.csv"
        schema = ", ".join(f"{column} {kind}" for column, kind in LINEITEM.items())
        commands = {
            c: python("peers.py", c, "load_leniently", self.scratch, path, schema)
            for c in ["Polars", "DuckLake"]
        }
        flags = ["--schema", schema, "--option", "mode=PERMISSIVE", "--format", "json"]
        commands["lakebed"] = [self.table, "write", self.scratch, path, *flags]
        compared = in_types(LINEITEM) + " WHERE l_partkey IS NOT NULL"
        good = f"(FROM '{self.inputs}/lineitem.parquet' WHERE l_partkey % 1000 > 0)"
        expected = check("rows", compared.format(good))
        return Workload(name, None, commands, expected, True, checked_by=compared)

    def export(self, name: str, kind: str) -> Workload:
        path = self.scratch / f"rows.{kind}"
        commands = {
            c: python("peers.py", c, "export", self.loaded(c, "lineitem"), path)
            for c in ["Polars", "DuckDB"]
        }
        table = self.loaded("lakebed", "lineitem")
        commands["lakebed"] = [self.table, "read", table, "--output", path]
        compared = in_types(LINEITEM)
        expected = check("rows", compared.format(f"'{self.inputs}/lineitem.parquet'"))
        return Workload(
            name, None, commands, expected, True, lambda _: self.scratch.mkdir(), "files", compared
        )

    def query_csv(self, name: str) -> Workload:
        path, total = self.inputs / "lineitem.csv", "sum(l_suppkey) + sum(l_linenumber)"
        commands = {
            c: python("peers.py", c, "scan_file", path, total) for c in ["Polars", "DuckDB"]
        }
        commands["lakebed"] = self.sql(f"SELECT {total} AS answer FROM csv.`{path}`")
        expected = check("value", f"SELECT {total} FROM '{self.inputs}/lineitem.parquet'")
        return Workload(name, None, commands, expected, False)

    def file_makers(self) -> dict[str, Callable[[str], Workload]]:
        return {
            "load-csv": lambda name: self.load_text(name, 2, "lineitem.csv", LINEITEM),
            "load-json": lambda name: self.load_text(name, None, "lineitem.jsonl", LINEITEM),
            "load-permissive": self.load_permissive,
            "events-load-csv": lambda name: self.load_text(name, None, "events.csv", EVENTS),
            "events-load-json": lambda name: self.load_text(name, None, "events.jsonl", EVENTS),
            "export-csv": lambda name: self.export(name, "csv"),
            "export-json": lambda name: self.export(name, "jsonl"),
            "query-csv": self.query_csv,
        }
