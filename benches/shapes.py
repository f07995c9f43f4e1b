"""Takes tables of unusual shapes through their life, by each of lakebed's interfaces and by the peers.

Each of them works on a table of its own. Peers that only read share that of delta-rs.
"""

import argparse
import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench import ENVIRONMENT, Command, agree, built_programs, check, measure, python
from distant_store import BUCKET, distant_store

INTERFACES = ["Rust", "CLI", "SQL", "Python"]
SHAPES = ["tiny", "wide", "nested", "strings", "partitions", "commits", "files"]
# An id in the one file that such a log has on the disk.
STORED_ID = {"commits": 5_432_107, "files": 65_432_107}
TOTAL = "sum(amount) + sum(id) + count(*)"


@dataclass
class Step:
    name: str
    # The arguments of `table`, without the table. The workers of Rust and Python take the same.
    arguments: list[str]
    # `{}` is the table.
    sql: str
    # The arguments of peers.py, likewise, and who besides delta-rs takes part.
    theirs: list[str]
    peers: tuple[str, ...] = ()


def read(name: str, total: str, condition: str = "true") -> Step:
    query = f"SELECT CAST({total} AS BIGINT) AS answer FROM {{}} WHERE {condition}"
    return Step(name, ["scan", total, condition], query, ["scan", total, condition], ("DuckDB",))


def life_of(shape: str, inputs: Path) -> Iterator[Step]:
    rows, more, changes = (f"{inputs}/{name}.parquet" for name in ["rows", "more", "changes"])
    is_log, key = shape in STORED_ID, "code" if shape == "strings" else "id"
    one = f"id = {STORED_ID.get(shape, 7)}"
    if shape == "strings":
        one = "code = 'urn:example:customer:8f14e45fceea167a5a36dedd4bea2543'"
    if not is_log:
        by = ["day"] if shape == "partitions" else []
        flags, clause = (["--partition-by", *by], "PARTITIONED BY (day)") if by else ([], "")
        create = f"CREATE TABLE {{}} {clause} AS SELECT * FROM parquet.`{rows}`"
        yield Step(
            "load", ["write", rows, *flags], create, ["load", rows, *by], ("Polars", "DuckLake")
        )
    lookup = f"SELECT *, amount AS answer FROM {{}} WHERE {one}"
    yield Step(
        "lookup",
        ["queries", "amount", one],
        lookup,
        ["queries", "amount", one],
        ("DuckDB", "Polars"),
    )
    # DuckDB would open every file, and most of a log's are absent.
    yield replace(read("count", "count(*)"), peers=() if is_log else ("DuckDB",))
    if not is_log:
        yield read("scan", TOTAL)
    insert = f"INSERT INTO {{}} BY NAME SELECT * FROM parquet.`{more}`"
    yield Step("append", ["write", more, "--mode", "append"], insert, ["append", more])
    if not is_log:
        yield Step("compact", ["optimize"], "OPTIMIZE {}", ["compact"])
    merge = f"""MERGE INTO {{}} t USING parquet.`{changes}` s ON t.{key} = s.{key}
                WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    yield Step("upsert", ["merge", changes, "--on", key], merge, ["upsert", changes, key])
    some, others = (
        (one, f"id = {STORED_ID[shape] + 1}") if is_log else ("id % 100 = 4", "id % 100 = 5")
    )
    yield Step(
        "update",
        ["update", "--set", "amount = amount + 1", "--where", some],
        f"UPDATE {{}} SET amount = amount + 1 WHERE {some}",
        ["update", "amount", "amount + 1", some],
    )
    yield Step(
        "delete",
        ["delete", "--where", others],
        f"DELETE FROM {{}} WHERE {others}",
        ["delete", others],
    )
    yield Step(
        "history", ["history", "--limit", "10"], "DESCRIBE HISTORY {} LIMIT 10", ["history", "10"]
    )
    yield Step("checkpoint", ["checkpoint"], "", ["checkpoint"])
    yield Step("vacuum", ["vacuum", "--retain-hours", "0", "--force"], "", ["vacuum"])
    stored = f"id BETWEEN {STORED_ID[shape] - 5} AND {STORED_ID[shape] + 5}" if is_log else "true"
    yield read("reread", TOTAL, stored)


class Lives:
    def __init__(self, work: Path, contenders: list[str]) -> None:
        self.work, self.contenders = work, contenders
        self.table, self.worker = built_programs(work)

    def command(self, contender: str, step: Step, table: str) -> Command:
        verb, *rest = step.arguments
        is_read = verb in ("scan", "queries")
        by_worker = [verb, table, *rest] if is_read else ["change", table, verb, *rest]
        if contender == "Rust":
            return [self.worker, *by_worker]
        if contender == "Python":
            return python("python_worker.py", *by_worker)
        if contender not in INTERFACES:
            return python("peers.py", contender, step.theirs[0], table, *step.theirs[1:])
        if is_read or (contender == "SQL" and step.sql):
            return [self.table, "sql", step.sql.format(f"delta.`{table}`"), "--format", "json"]
        return [self.table, verb, table, *rest, "--format", "json"]

    def live(self, shape: str, root: str) -> Iterator[tuple[str, str, float]]:
        """The seconds that each step took each contender."""
        inputs, is_local = self.work / "shapes" / shape, "://" not in root
        subprocess.run(python("shape_inputs.py", inputs, shape), check=True)
        owners = ["delta-rs", *self.contenders]
        if shape in STORED_ID:
            for owner in owners:
                shutil.copytree(inputs / "start", f"{root}/{owner}", copy_function=os.link)
        for step in life_of(shape, inputs):
            answers = {}
            for contender in [*owners, *(step.peers if is_local else ())]:
                owner = contender if contender in owners or step.name == "load" else "delta-rs"
                result, _ = measure(self.command(contender, step, f"{root}/{owner}"))
                answers[contender] = result.get("answer")
                yield step.name, contender, result["seconds"]
            if step.arguments[0] in ("scan", "queries"):
                require_the_same(f"{shape} {step.name}", answers)
        if is_local and shape not in STORED_ID:
            require_the_same(shape, {owner: check("delta", f"{root}/{owner}") for owner in owners})

    def report(self, shape: str, root: str, rounds: int) -> None:
        times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for round_number in range(rounds):
            for step, contender, seconds in self.live(shape, f"{root}/{shape}-{round_number}"):
                times[step][contender].append(seconds)
        for step, each in times.items():
            medians = {contender: statistics.median(seconds) for contender, seconds in each.items()}
            best, peer = min((s, name) for name, s in medians.items() if name not in INTERFACES)
            ours = (f"{best / medians[c]:.1f}x, {medians[c]:.3f} s" for c in self.contenders)
            print(f"| {shape} | {step} | {' | '.join(ours)} | {peer} {best:.3f} s |", flush=True)


def require_the_same(what: str, answers: dict[str, object]) -> None:
    if not all(agree(answer, answers["delta-rs"]) for answer in answers.values()):
        raise SystemExit(f"{what}: the answers differ: {answers}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run shapes", description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"some of {', '.join(SHAPES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="timings to take the median of")
    parser.add_argument("--through", action="append", choices=INTERFACES, help="default: all")
    parser.add_argument("--s3", action="store_true", help="keep the tables in MinIO, 20 ms away")
    parser.add_argument("--work", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - set(SHAPES):
        raise SystemExit(f"no shape {', '.join(unknown)}; there are {', '.join(SHAPES)}")
    lives = Lives(arguments.work.resolve(), arguments.through or INTERFACES)
    tables = lives.work / "lives"
    shutil.rmtree(tables, ignore_errors=True)
    print(f"| Shape | Step | {' | '.join(lives.contenders)} | Fastest peer |")
    print("|---" * (3 + len(lives.contenders)) + "|", flush=True)
    if not arguments.s3:
        for shape in arguments.shapes or SHAPES:
            (tables / shape).mkdir(parents=True)
            lives.report(shape, str(tables / shape), arguments.rounds)
        return
    with distant_store(tables) as environment:
        ENVIRONMENT.update(environment)
        for shape in arguments.shapes or SHAPES:
            if shape not in STORED_ID:
                lives.report(shape, f"s3://{BUCKET}", arguments.rounds)


if __name__ == "__main__":
    main()
