"""Races lakebed against its peers, checks every answer, and prints ratios and peak memory."""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench import PYTHON, Workload, python
from file_workloads import FileWorkloads
from query_workloads import QueryWorkloads
from table_workloads import TableWorkloads
from upkeep_workloads import UpkeepWorkloads


class Race(TableWorkloads, FileWorkloads, UpkeepWorkloads, QueryWorkloads):
    def workloads(self, wanted: list[str]) -> Iterator[Workload]:
        makers = (
            self.table_makers() | self.file_makers() | self.upkeep_makers() | self.query_makers()
        )
        if unknown := set(wanted) - set(makers):
            raise SystemExit(f"no workload {', '.join(unknown)}; there are {', '.join(makers)}")
        return (makers[name](name) for name in wanted or makers)


def report(workload: Workload) -> str:
    medians = {contender: statistics.median(times) for contender, times in workload.seconds.items()}
    ours, *peers = sorted(
        medians, key=lambda contender: (contender != "lakebed", medians[contender])
    )
    ratio = medians[peers[0]] / medians[ours]
    target = (
        ""
        if workload.target is None
        else f"{workload.target:g}x{'' if ratio >= workload.target else ', missed'}"
    )
    cells = [f"{medians[c]:.3f} s, {workload.peak_mb[c]:.0f} MB" for c in (ours, peers[0])]
    others = ", ".join(f"{peer} {medians[peer]:.2f}" for peer in peers[1:])
    return f"| {workload.name} | {ratio:.{2 if PYTHON in medians else 1}f}x | {target} | {cells[0]} | {peers[0]} {cells[1]} | {others} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", help="the workloads to run (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="timings to take the median of")
    parser.add_argument("--scale", type=float, default=1.0, help="the TPC-H scale factor")
    parser.add_argument(
        "--python", action="store_true", help="race the Python package against Rust instead"
    )
    parser.add_argument("--work", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    race = Race(arguments.work.resolve(), arguments.scale)
    print(
        "| Workload | Ratio | Target | lakebed | Fastest peer | Other peers (s) |\n"
        + "|---" * 6
        + "|",
        flush=True,
    )
    for workload in race.workloads(arguments.workloads):
        if arguments.python:
            ours = workload.commands["lakebed"]
            if ours[0] not in (race.table, race.worker):
                continue
            workload.commands = {"lakebed": ours, PYTHON: python("python_worker.py", *ours[1:])}
            workload.target = None
        race.run(workload, arguments.rounds)
        print(report(workload), flush=True)


if __name__ == "__main__":
    main()
