"""Writers that are killed, interrupted or out of space. `LAKEBED_KILLS` sets how many are killed."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from command import Table

KILLS = int(os.environ.get("LAKEBED_KILLS", "40"))
KILLS_PER_TABLE = 20
STEPS = 400
LAYOUTS = ["enableDeletionVectors = true", "checkpointPolicy = v2", "enableRowTracking = true"]


def create(table, layout=LAYOUTS[0]):
    table.sql(f"""CREATE TABLE $t (writer INT, step INT, k INT, n INT) PARTITIONED BY (k) TBLPROPERTIES
        (delta.{layout}, delta.enableChangeDataFeed = true, delta.checkpointInterval = 3)""")


def statement(writer, step):
    """Each changes two partitions, so that half of it would show."""
    if step % 2 == 0:
        rows = (f"({writer}, {step}, {k}, {n})" for k in (0, 1) for n in (0, 10))
        return f"INSERT INTO $t VALUES {', '.join(rows)}"
    return f"UPDATE $t SET n = 1 WHERE writer = {writer} AND step = {step - 1} AND n = 0"


def rows_after(writer, steps):
    inserted = ((step, k) for step in range(0, steps, 2) for k in (0, 1))
    return [(writer, step, k, n) for step, k in inserted for n in (int(step + 1 < steps), 10)]


def script(writer):
    return (statement(writer, step) for step in range(STEPS))


def checked_rows(table, earlier_rows, writer, acknowledged):
    """The statement that was under way may have been committed, but only whole."""
    rows = sorted(table.sql("SELECT * FROM $t"))
    assert rows in [earlier_rows + rows_after(writer, acknowledged + more) for more in (0, 1)]
    return rows


@pytest.mark.parametrize("number", range(KILLS // KILLS_PER_TABLE))
def test_a_killed_writer_leaves_a_whole_version_with_all_that_it_acknowledged(
    on_disk, tmp_path, number
):
    dice, rows = random.Random(number), []
    create(on_disk, LAYOUTS[number % len(LAYOUTS)])
    for writer in range(KILLS_PER_TABLE):
        process = on_disk.start_script(script(writer), tmp_path / "script.sql")
        started = time.monotonic()
        first = process.stdout.readline()
        # Scaled to this machine, so that it falls anywhere in the next few statements.
        time.sleep(dice.random() * (time.monotonic() - started))
        process.kill()
        assert process.wait() == -signal.SIGKILL and process.stderr.read() == ""
        rows = checked_rows(on_disk, rows, writer, (first + process.stdout.read()).count("\n"))


def test_an_interrupt_stops_a_write_that_would_never_end_and_commits_none_of_it(on_disk, tmp_path):
    on_disk.sql("CREATE TABLE $t (id BIGINT)")
    endless = ["INSERT INTO $t SELECT id * id % 999983 FROM range(3000000000)"]
    # A shell starts its background jobs with the signal ignored.
    process = on_disk.start_script(
        endless,
        tmp_path / "script.sql",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not list(Path(on_disk.location).glob("*.parquet")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == -signal.SIGINT
    assert on_disk.sql("SELECT count(*) FROM $t") == [(0,)]


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 1 MB, in a mount namespace that ends with the test."""
    mount = f"mount -t tmpfs -o size=1m tmpfs '{tmp_path}' && echo mounted && cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", mount], **pipes
    ) as owner:
        if not owner.stdout.readline():
            pytest.skip("this machine allows no mount namespace")
        yield Path(f"/proc/{owner.pid}/root{tmp_path}")


def test_a_full_disk_fails_a_statement_whole_wherever_it_strikes(small_disk, tmp_path):
    page, ballast = 4096, small_disk / "ballast"
    for free_pages in range(40):
        table = Table(str(small_disk / "t"))
        create(table, LAYOUTS[free_pages % len(LAYOUTS)])
        ballast.write_bytes(bytes((os.statvfs(small_disk).f_bavail - free_pages) * page))
        output, errors = table.start_script(script(0), tmp_path / "script.sql").communicate()
        assert "No space left" in errors and "panicked" not in errors
        acknowledged = output.count("\n")
        assert sorted(table.sql("SELECT * FROM $t")) == rows_after(0, acknowledged)

        ballast.unlink()
        table.sql(statement(0, acknowledged))
        table.run("checkpoint", table.location)
        assert sorted(table.sql("SELECT * FROM $t")) == rows_after(0, acknowledged + 1)
        subprocess.run(["rm", "-r", table.location], check=True)


@pytest.mark.parametrize("step", [0, 1])
def test_all_that_a_commit_names_is_synced_before_it_appears_and_it_before_the_reply(
    on_disk, tmp_path, step
):
    create(on_disk)
    for earlier in range(step):
        on_disk.sql(statement(0, earlier))
    root, trace = Path(on_disk.location).resolve(), tmp_path / "trace"
    before = set(root.rglob("*"))
    strace = [
        "strace",
        "-f",
        "-y",
        "-z",
        "-o",
        trace,
        "-e",
        "fsync,fdatasync,renameat2,linkat,write",
    ]
    on_disk.run("sql", statement(0, step).replace("$t", on_disk.name), under=strace)
    calls = trace.read_text().splitlines()

    def positions(pattern):
        return [at for at, call in enumerate(calls) if re.search(pattern, call)]

    def syncs(path):
        return positions(rf"sync\(\d+<{re.escape(str(path))}>")

    [appears] = positions(rf"(renameat2|linkat)\(.*{step + 1:020}\.json")
    staged = Path(re.search(r'"([^"]+\.tmp)"', calls[appears])[1]).resolve()
    new = [
        path
        for path in set(root.rglob("*")) - before
        if path.is_file() and "_delta_log" not in path.parts
    ]
    assert len(new) == [2, 5][step]
    for path in [staged, *new]:
        written = max(positions(rf"write\(\d+<{re.escape(str(path))}>"))
        assert any(written < at < appears for at in syncs(path)), path
    for directory in {
        parent for path in new for parent in path.parents if parent.is_relative_to(root)
    }:
        assert min(syncs(directory)) < appears, directory
    assert appears < min(syncs(root / "_delta_log")) < min(positions(r"write\(1<"))
