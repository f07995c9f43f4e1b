"""Workloads that load, read and change tables."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from bench import READERS, WRITERS, Bench, Command, Workload, check, measure, python

# One row in a hundred of lineitem, in every page of it.
SCATTERED = "l_partkey % 100 = 0"
VALID = "l_quantity > 0 AND l_receiptdate >= l_shipdate"


class TableWorkloads(Bench):
    def load(self, name: str, target: float | None, source: str, *partition_by: str) -> Workload:
        commands = {
            c: self.load_command(c, self.scratch, source, *partition_by)
            for c in ["lakebed", *WRITERS]
        }
        return Workload(
            name, target, commands, check("rows", f"FROM '{self.inputs}/{source}.parquet'"), True
        )

    def commits(self, name: str, target: float | None, tasks: int) -> Workload:
        commands = {
            c: self.library_command(c, "commits", self.scratch, "500")
            for c in ["lakebed", "delta-rs", "DuckLake"]
        }
        # The peers always append one after the other, which spares them lost races.
        commands["lakebed"].append(str(tasks))
        expected = check("rows", "SELECT range AS id, 'row ' || range AS note FROM range(500)")
        return Workload(name, target, commands, expected, True)

    def open_many(
        self, name: str, target: float, condition: str, own_checkpoint: bool = False
    ) -> Workload:
        theirs = ours = self.inputs / "many-files"
        if own_checkpoint:
            ours = self.tables / "many-files"
            shutil.copytree(theirs, ours, ignore=shutil.ignore_patterns("*checkpoint*"))
            measure([self.table, "checkpoint", ours, "--format", "json"])
        query = ["id", condition]
        commands = {
            c: self.library_command(c, "queries", ours if c == "lakebed" else theirs, *query)
            for c in ["lakebed", *READERS]
        }
        return Workload(name, target, commands, 12345678, False)

    def lookups(
        self,
        name: str,
        target: float | None,
        source: str,
        key: str,
        summed: str,
        same_files: bool = False,
    ) -> Workload:
        rows = f"'{self.inputs}/{source}.parquet'"
        keys = check(
            "value",
            f"SELECT list({key}) FROM (FROM {rows} ORDER BY hash({key}, {summed}) LIMIT 20)",
        )
        expected = sum(
            check("value", f"SELECT sum({summed}) FROM {rows} WHERE {key} = {k}") for k in keys
        )
        conditions = [f"{key} = {k}" for k in keys]
        commands = {
            c: self.library_command(
                c,
                "queries",
                self.loaded("lakebed" if same_files else c, source),
                summed,
                *conditions,
            )
            for c in ["lakebed", *READERS, *([] if same_files else ["DuckLake"])]
        }
        return Workload(name, target, commands, expected, False)

    def change(
        self,
        name: str,
        target: float | None,
        peers: list[str],
        source: str,
        ours: list[str | Path],
        theirs: list[str | Path],
        result: str,
    ) -> Workload:
        """One statement on a copy of `source`. `result` is a query of what that should leave."""
        (verb, *flags), vectors = ours, "-vectors" in name
        commands = {"lakebed": [self.table, verb, self.scratch, *flags, "--format", "json"]}
        # These are so short that starting a process, which no peer is timed for, would show.
        if name.endswith("-vectors"):
            commands["lakebed"] = [self.worker, "change", self.scratch, *ours]
        for peer in peers:
            commands[peer] = python("peers.py", peer, theirs[0], self.scratch, *theirs[1:])
        expected = check("rows", result.format(f"'{self.inputs}/{source}.parquet'"))

        def copy(contender: str) -> None:
            shutil.copytree(self.loaded(contender, source, vectors), self.scratch)

        return Workload(name, target, commands, expected, True, copy)

    def upsert(
        self, name: str, target: float | None, peers: list[str], changes: str = "changes"
    ) -> Workload:
        source, keys = "lineitem", ["l_orderkey", "l_linenumber"]
        if changes.startswith("events"):
            source, keys = "events", ["session"]
        path, on = self.inputs / f"{changes}.parquet", ",".join(keys)
        result = f"FROM {{}} ANTI JOIN '{path}' USING ({on}) UNION ALL FROM '{path}'"
        ours: Command = ["merge", path, "--on", on]
        return self.change(name, target, peers, source, ours, ["upsert", path, *keys], result)

    def delete(self, name: str, target: float | None, peers: list[str]) -> Workload:
        ours: Command = ["delete", "--where", SCATTERED]
        result = f"FROM {{}} WHERE NOT ({SCATTERED})"
        return self.change(name, target, peers, "lineitem", ours, ["delete", SCATTERED], result)

    def update(self, name: str, target: float | None, peers: list[str]) -> Workload:
        column, value = "l_quantity", "l_quantity + 1"
        ours: Command = ["update", "--set", f"{column} = {value}", "--where", SCATTERED]
        new = f"if({SCATTERED}, {value}, {column})::DECIMAL(15, 2)"
        theirs: Command = ["update", column, value, SCATTERED]
        result = f"SELECT * REPLACE ({new} AS {column}) FROM {{}}"
        return self.change(name, target, peers, "lineitem", ours, theirs, result)

    def scan_after_deletes(self, name: str) -> Workload:
        """Readers of Delta share lakebed's table, as it is the same vectors that they must apply."""
        conditions = [f"l_partkey = {key}" for key in range(1, 101)]
        ours, ducklake = self.tables / "deleted", self.tables / "deleted-ducklake"
        shutil.copytree(self.loaded("lakebed", "lineitem", vectors=True), ours)
        script = ";".join(f"DELETE FROM delta.`{ours}` WHERE {c}" for c in conditions)
        measure(self.sql(script))
        shutil.copytree(self.loaded("DuckLake", "lineitem"), ducklake)
        measure(python("peers.py", "DuckLake", "delete", ducklake, *conditions))
        total = "sum(l_suppkey) + sum(l_linenumber) + sum(length(l_shipmode))"
        commands = {
            c: self.library_command(c, "scan", ducklake if c == "DuckLake" else ours, total)
            for c in ["lakebed", "delta-rs", "DuckDB", "Sail", "DuckLake"]
        }
        query = f"SELECT {total} FROM '{self.inputs}/lineitem.parquet' WHERE l_partkey > 100"
        return Workload(name, None, commands, check("value", query), False)

    def checkpoint(self, name: str) -> Workload:
        source = self.inputs / "million-files"
        commands: dict[str, Command] = {
            "lakebed": [self.table, "checkpoint", self.scratch, "--format", "json"],
            "delta-rs": python("peers.py", "delta-rs", "checkpoint", self.scratch),
        }
        commit = f"'{source}/_delta_log/{1:020}.json'"
        expected = check(
            "rows", f"SELECT add.path, add.size::BIGINT AS size FROM {commit} WHERE add IS NOT NULL"
        )

        def copy(_contender: str) -> None:
            shutil.copytree(source, self.scratch, copy_function=os.link)

        return Workload(name, None, commands, expected, True, copy, "checkpoint")

    def load_checked(self, name: str) -> Workload:
        """An append to an empty table with a constraint and a generated column."""
        source, key = self.inputs / "lineitem.parquet", "l_orderkey * 8 + l_linenumber"
        columns = f"SELECT string_agg(column_name || ' ' || column_type) FROM (DESCRIBE '{source}')"
        create = f"""CREATE TABLE delta.`{self.scratch}` ({check("value", columns)},
            l_key BIGINT GENERATED ALWAYS AS ({key}), CONSTRAINT valid CHECK ({VALID}))"""
        commands = {
            "lakebed": [*self.load_command("lakebed", self.scratch, "lineitem"), "--mode=append"],
            "delta-rs": python("peers.py", "delta-rs", "append", self.scratch, source),
        }
        expected = check("rows", f"SELECT *, {key} AS l_key FROM '{source}'")
        return Workload(name, None, commands, expected, True, lambda _: measure(self.sql(create)))

    def add_constraint(self, name: str) -> Workload:
        commands = {
            "lakebed": self.sql(
                f"ALTER TABLE delta.`{self.scratch}` ADD CONSTRAINT valid CHECK ({VALID})"
            ),
            "delta-rs": python("peers.py", "delta-rs", "constrain", self.scratch, VALID),
        }
        expected = check("rows", f"FROM '{self.inputs}/lineitem.parquet'")

        def copy(contender: str) -> None:
            shutil.copytree(self.loaded(contender, "lineitem"), self.scratch)

        return Workload(name, None, commands, expected, True, copy)

    def scan_mapped(self, name: str) -> Workload:
        """Everyone reads lakebed's table, after a column was renamed."""
        table = self.tables / "mapped"
        shutil.copytree(self.loaded("lakebed", "lineitem"), table)
        alter = f"ALTER TABLE delta.`{table}`"
        measure(self.sql(f"{alter} SET TBLPROPERTIES (delta.columnMapping.mode = name)"))
        measure(self.sql(f"{alter} RENAME COLUMN l_suppkey TO supplier"))
        commands = {
            c: self.library_command(c, "scan", table, "sum(supplier) + sum(l_linenumber)")
            for c in ["lakebed", "delta-rs", "DuckDB", "Sail"]
        }
        query = f"SELECT sum(l_suppkey) + sum(l_linenumber) FROM '{self.inputs}/lineitem.parquet'"
        return Workload(name, None, commands, check("value", query), False)

    def table_makers(self) -> dict[str, Callable[[str], Workload]]:
        return {
            "commits": lambda name: self.commits(name, 8, tasks=1),
            "commits-shared": lambda name: self.commits(name, None, tasks=32),
            "load": lambda name: self.load(name, 2, "lineitem"),
            "load-partitioned": lambda name: self.load(name, 3, "monthly", "l_month"),
            "open": lambda name: self.open_many(name, 5, "id = 12345678"),
            "open-by-partition": lambda name: self.open_many(
                name, 5, "day = 617 AND id = 12345678"
            ),
            "open-own-checkpoint": lambda name: self.open_many(
                name, 20, "id = 12345678", own_checkpoint=True
            ),
            "lookups": lambda name: self.lookups(name, 4, "lineitem", "l_orderkey", "l_partkey"),
            "lookups-same-files": lambda name: self.lookups(
                name, None, "lineitem", "l_orderkey", "l_partkey", same_files=True
            ),
            "upsert": lambda name: self.upsert(name, 3, ["delta-rs"]),
            "delete": lambda name: self.delete(name, 2, ["delta-rs", "Sail"]),
            "update": lambda name: self.update(name, 6, ["delta-rs"]),
            "upsert-vectors": lambda name: self.upsert(name, 2, ["DuckLake", "Sail"]),
            "delete-vectors": lambda name: self.delete(name, 2, ["Sail", "DuckLake"]),
            "upsert-vectors-cli": lambda name: self.upsert(name, None, ["DuckLake"]),
            "delete-vectors-cli": lambda name: self.delete(name, None, ["Sail", "DuckLake"]),
            "update-vectors": lambda name: self.update(name, None, ["DuckLake"]),
            "upsert-one": lambda name: self.upsert(name, None, ["delta-rs"], "one-changed"),
            "upsert-one-vectors": lambda name: self.upsert(name, None, ["DuckLake"], "one-changed"),
            "upsert-half": lambda name: self.upsert(name, None, ["delta-rs"], "half-changed"),
            "upsert-half-vectors": lambda name: self.upsert(
                name, None, ["DuckLake"], "half-changed"
            ),
            "scan-after-deletes": self.scan_after_deletes,
            "checkpoint": self.checkpoint,
            "load-checked": self.load_checked,
            "add-constraint": self.add_constraint,
            "scan-mapped": self.scan_mapped,
            "events-load": lambda name: self.load(name, None, "events"),
            "events-load-partitioned": lambda name: self.load(name, None, "events", "tenant"),
            "events-lookups": lambda name: self.lookups(name, None, "events", "id", "c9"),
            "events-upsert": lambda name: self.upsert(name, None, ["delta-rs"], "events-changes"),
            "events-upsert-vectors": lambda name: self.upsert(
                name, None, ["DuckLake"], "events-changes"
            ),
        }
