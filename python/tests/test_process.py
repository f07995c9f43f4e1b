"""Threads, signals, forks and the command, each in a process of its own where that matters."""

import signal
import subprocess
import sys
import threading
import time

import pyarrow as pa
import pytest
from lakebed import Table

ENDLESS = "spark.range(10**15).selectExpr('xxhash64(id) AS id')"


def start(script, *arguments):
    preamble = "import os, sys, time, lakebed, pyarrow as pa\nspark = lakebed.Session()\n"
    command = [sys.executable, "-c", preamble + script, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def output_of(process):
    try:
        return process.communicate(timeout=120)[0].split(), process.returncode
    finally:
        process.kill()


def test_threads_share_a_table(tmp_path, ids):
    table = Table(tmp_path)
    threads = [
        threading.Thread(target=table.append, args=[pa.table({"id": [n]})]) for n in range(8)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert ids(table.read()) == [*range(8)]


def test_python_runs_during_a_query():
    script = f"""
import threading
threading.Thread(target={ENDLESS}.filter("id = 0").count, daemon=True).start()
for _ in range(5):
    time.sleep(0.05)
print("ran", flush=True)
"""
    assert output_of(start(script)) == (["ran"], 0)


@pytest.mark.parametrize(
    "work",
    [
        f"{ENDLESS}.agg({{'id': 'max'}}).collect()",
        f"pa.table({ENDLESS}.filter('id = 0'))",
        f"{ENDLESS}.filter('id % 1000 = 0').write.format('delta').save(sys.argv[1])",
        f"{ENDLESS}.mapInArrow(lambda batches: batches, 'id LONG').count()",
    ],
)
def test_ctrl_c_interrupts_and_commits_nothing(work, tmp_path):
    """Another library that pulls the rows raises its own error first."""
    script = f"""
print(spark.range(1).count(), flush=True)
try:
    try:
        {work}
    except (OSError, pa.ArrowException):
        time.sleep(60)
except KeyboardInterrupt:
    print("interrupted", spark.range(3).count())
"""
    process = start(script, tmp_path)
    assert process.stdout.readline() == "1\n"
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert output_of(process) == (["interrupted", "3"], 0)
    assert not Table(tmp_path).exists()


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_forked_child_works(is_busy, tmp_path, ids):
    script = f"""
table = lakebed.Table(sys.argv[1])
table.append(pa.table({{"id": [0]}}))
frame = table.read().filter("id >= 0")
waiting = {is_busy} and spark.range(10**9).toLocalIterator()
waiting and next(waiting)
for number in (1, 2):
    if os.fork() == 0:
        table.append(pa.table({{"id": [number]}}))
        print(frame.count(), lakebed.Table(sys.argv[1]).version(), flush=True)
        sys.exit()
    assert os.wait()[1] == 0
print(frame.count())
"""
    assert output_of(start(script, tmp_path)) == (["2", "1", "3", "2", "3"], 0)
    assert ids(Table(tmp_path).read()) == [0, 1, 2]


def test_the_package_has_the_command(orders):
    def table(*arguments):
        command = [sys.executable, "-m", "lakebed", *arguments]
        return output_of(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))

    assert table("read", orders.location, "--where", "id = 1", "--format", "csv") == (
        ["id,k,name", "1,1,n1"],
        0,
    )
    assert [table("read", orders.location + "x")[1], table("nonsense")[1]] == [1, 2]
