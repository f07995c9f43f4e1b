"""What every workload needs: the programs, the inputs, timing, and checking.

Each timing is a fresh process. Contenders take turns within a round, so drift in the machine's
speed hits them alike. This process imports no peer, as a child's peak memory starts at its parent's.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Command = list[str | Path]
TOUCH_MEMORY = """
import mmap
memory = mmap.mmap(-1, 3 << 30, mmap.MAP_PRIVATE)
memory.madvise(mmap.MADV_HUGEPAGE)
memory[::4096] = bytes(len(memory) // 4096)
"""
ENVIRONMENT = {**os.environ, "RUST_LOG": "error"}
WRITERS = ["delta-rs", "Polars", "DuckLake", "Sail"]
READERS = ["delta-rs", "Polars", "DuckDB", "Sail"]
PYTHON = "lakebed in Python"
VECTORS = "delta.enableDeletionVectors"


@dataclass
class Workload:
    name: str
    target: float | None
    commands: dict[str, Command]
    # The answer of a read, or the fingerprint of the table that a write leaves in `scratch`.
    expected: Any
    writes: bool
    before_each: Callable[[str], object] = lambda _contender: None
    checked_as: str = "delta"
    # What to compare of the rows that were written, if not all of them as they are.
    checked_by: str = "FROM {}"
    warms_itself: bool = False
    seconds: dict[str, list[float]] = field(default_factory=dict)
    peak_mb: dict[str, float] = field(default_factory=dict)


def python(script: str, *arguments: str | Path) -> Command:
    return [sys.executable, HERE / script, *arguments]


def built_programs(work: Path) -> tuple[str, str]:
    """The paths of `table` and of the Rust worker."""
    artifacts = map(json.loads, (work / "build.json").read_text().splitlines())
    built = {a["target"]["name"]: a["executable"] for a in artifacts if a.get("executable")}
    return built["table"], built["worker"]


def measure(command: Command) -> tuple[dict[str, Any], float]:
    """What the command printed, and its peak memory. If it does not time itself, all of it counts."""
    os.sync()
    # A virtual machine hands idle memory back to its host, and whoever touches it next pays for that.
    subprocess.run([sys.executable, "-c", TOUCH_MEMORY], check=True)
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT)
    assert child.stdout is not None
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    if status != 0:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return {
        "seconds": seconds,
        **json.loads((output or b"{}").splitlines()[-1]),
    }, usage.ru_maxrss / 1024


def check(kind: str, *arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output(python("checks.py", kind, *arguments)))


def agree(answer: Any, expected: Any) -> bool:
    """Spark's dialect gives a decimal quotient six places, where DuckDB's gives a double."""
    if isinstance(answer, list) and isinstance(expected, list):
        return len(answer) == len(expected) and all(map(agree, answer, expected))
    if isinstance(answer, float) and isinstance(expected, float):
        return math.isclose(answer, expected, rel_tol=1e-12, abs_tol=1e-5)
    return bool(answer == expected)


class Bench:
    def __init__(self, work: Path, scale: float) -> None:
        self.scale, self.inputs = scale, work / f"inputs-{scale}"
        self.tables, self.scratch = work / "tables", work / "tables" / "scratch"
        self.table, self.worker = built_programs(work)
        subprocess.run(python("inputs.py", self.inputs, str(scale)), check=True)
        shutil.rmtree(self.tables, ignore_errors=True)
        self.tables.mkdir()

    def sql(self, script: str) -> Command:
        return [self.table, "sql", script, "--format", "json"]

    def load_command(self, contender: str, table: Path, source: str, *partition_by: str) -> Command:
        path = self.inputs / f"{source}.parquet"
        if contender != "lakebed":
            return python("peers.py", contender, "load", table, path, *partition_by)
        flags = [flag for column in partition_by for flag in ("--partition-by", column)]
        return [self.table, "write", table, path, *flags, "--format", "json"]

    def loaded(self, contender: str, source: str, vectors: bool = False) -> Path:
        """The table that this contender reads: its own, or for readers of Delta, delta-rs's."""
        writer = contender if contender in ("lakebed", "DuckLake") else "delta-rs"
        table = self.tables / f"{source}-{writer}{'-vectors' if vectors else ''}"
        if not table.exists():
            measure(self.load_command(writer, table, source))
            switch = f"ALTER TABLE delta.`{table}` SET TBLPROPERTIES ({VECTORS} = true)"
            if vectors and writer == "lakebed":
                measure(self.sql(switch))
            elif vectors and writer == "delta-rs":
                measure(python("peers.py", writer, "use_vectors", table))
        return table

    def library_command(self, contender: str, *arguments: str | Path) -> Command:
        return (
            [self.worker, *arguments]
            if contender == "lakebed"
            else python("peers.py", contender, *arguments)
        )

    def run(self, workload: Workload, rounds: int) -> None:
        used = self.tables / "used"
        used.mkdir()
        for round_number in range(rounds):
            for contender, command in workload.commands.items():
                workload.before_each("lakebed" if contender == PYTHON else contender)
                if not (workload.writes or workload.warms_itself):
                    # Untimed, to bring the program and its files back into the page cache.
                    subprocess.run(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT, check=True)
                result, peak_mb = measure(command)
                workload.seconds.setdefault(contender, []).append(result["seconds"])
                workload.peak_mb[contender] = max(peak_mb, workload.peak_mb.get(contender, 0))
                answer = result.get("answer")
                if workload.writes:
                    kind = "ducklake" if contender == "DuckLake" else workload.checked_as
                    answer = check(kind, self.scratch, workload.checked_by)
                    # Not deleted yet: ext4 is slow to create files just after many were deleted.
                    self.scratch.rename(used / f"{contender}-{round_number}")
                if not agree(answer, workload.expected):
                    raise SystemExit(
                        f"{workload.name}: {contender} gave {answer}, not {workload.expected}"
                    )
        shutil.rmtree(used)
