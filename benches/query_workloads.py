"""Workloads of analytical queries."""

from collections.abc import Callable

from bench import Bench, Workload, measure, python

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]


class QueryWorkloads(Bench):
    def tpch(self, name: str, target: float | None, same_files: bool = False) -> Workload:
        queries = self.inputs / "tpch.json"
        commands = {
            c: python(
                "tpch.py",
                c,
                queries,
                *(self.loaded("lakebed" if same_files else c, t) for t in TABLES),
            )
            for c in ["lakebed", "DuckDB", "delta-rs", "Sail"]
        }
        sources = [self.inputs / f"{table}.parquet" for table in TABLES]
        expected = measure(python("tpch.py", "DuckDB", queries, *sources))[0]["answer"]
        return Workload(name, target, commands, expected, False, warms_itself=True)

    def query_makers(self) -> dict[str, Callable[[str], Workload]]:
        return {
            "tpch": lambda name: self.tpch(name, 1.5),
            "tpch-same-files": lambda name: self.tpch(name, None, same_files=True),
        }
