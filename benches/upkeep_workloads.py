"""Workloads that optimize and vacuum a table which delta-rs wrote."""

import shutil
from collections.abc import Callable
from pathlib import Path

from bench import Bench, Command, Workload, check, measure, python


class UpkeepWorkloads(Bench):
    def upkeep(
        self, name: str, target: float | None, table: Path, ours: Command, theirs: Command
    ) -> Workload:
        commands = {
            "lakebed": [self.table, ours[0], self.scratch, *ours[1:], "--format", "json"],
            "delta-rs": python("peers.py", "delta-rs", theirs[0], self.scratch, *theirs[1:]),
        }
        expected = check("delta", table)
        return Workload(
            name, target, commands, expected, True, lambda _: shutil.copytree(table, self.scratch)
        )

    def fragmented(self, source: str, rows: int, files: int, *partition_by: str) -> Path:
        table = self.tables / f"{source}-{rows}-{files}"
        if not table.exists():
            sizes = [str(int(rows * self.scale)), str(files)]
            path = self.inputs / f"{source}.parquet"
            measure(python("peers.py", "delta-rs", "fragment", table, path, *sizes, *partition_by))
        return table

    def compact(self, name: str, target: float | None, table: Path) -> Workload:
        return self.upkeep(name, target, table, ["optimize"], ["compact"])

    def zorder(self, name: str, target: float | None, table: Path, *columns: str) -> Workload:
        ours: Command = ["optimize", "--zorder-by", ",".join(columns)]
        return self.upkeep(name, target, table, ours, ["zorder", *columns])

    def vacuum(self, name: str) -> Workload:
        table = self.fragmented("lineitem", 100_000, 2_000)
        measure(python("peers.py", "delta-rs", "compact", table))
        ours: Command = ["vacuum", "--retain-hours", "0", "--force"]
        workload = self.upkeep(name, 2, table, ours, ["vacuum"])
        workload.checked_as, workload.expected = "vacuumed", [*workload.expected, 1]
        return workload

    def upkeep_makers(self) -> dict[str, Callable[[str], Workload]]:
        return {
            "compact": lambda name: self.compact(
                name, 4, self.fragmented("lineitem", 1_500_000, 1_000)
            ),
            "zorder": lambda name: self.zorder(
                name, 2, self.loaded("delta-rs", "lineitem"), "l_partkey", "l_shipdate"
            ),
            "vacuum": self.vacuum,
            "events-compact": lambda name: self.compact(
                name, None, self.fragmented("events", 400_000, 20, "tenant")
            ),
            "events-zorder": lambda name: self.zorder(
                name, None, self.loaded("delta-rs", "events"), "url", "latency", "c9"
            ),
        }
