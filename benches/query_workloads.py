"""Workloads of analytical queries."""

from collections.abc import Callable

from bench import Bench, Workload, measure, python

TABLES = {
    "tpch": ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"],
    "events": ["events", "visitors"],
}


class QueryWorkloads(Bench):
    def suite(
        self, name: str, target: float | None, suite: str, same_files: bool = False
    ) -> Workload:
        queries = self.inputs / f"{suite}.json"
        commands = {
            c: python(
                "queries.py",
                c,
                queries,
                *(self.loaded("lakebed" if same_files else c, t) for t in TABLES[suite]),
            )
            for c in ["lakebed", "DuckDB", "delta-rs", "Sail"]
        }
        sources = [self.inputs / f"{table}.parquet" for table in TABLES[suite]]
        expected = measure(python("queries.py", "DuckDB", queries, *sources))[0]["answer"]
        return Workload(name, target, commands, expected, False, warms_itself=True)

    def query_makers(self) -> dict[str, Callable[[str], Workload]]:
        return {
            "tpch": lambda name: self.suite(name, 1.5, "tpch"),
            "tpch-same-files": lambda name: self.suite(name, None, "tpch", same_files=True),
            "events-queries": lambda name: self.suite(name, None, "events"),
        }
