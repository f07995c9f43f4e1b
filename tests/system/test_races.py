"""Many processes that commit to one table as fast as they can. `LAKEBED_PROCESSES` and
`LAKEBED_SECONDS` make it harder."""

import json
import os
import time

import pytest

PROCESSES = int(os.environ.get("LAKEBED_PROCESSES", "6"))
SECONDS = float(os.environ.get("LAKEBED_SECONDS", "3"))
STEPS = 20_000
# No process may have to wait longer for a commit, however slow the machine.
PATIENCE_SECONDS = 300


def statement(writer, step):
    """Three rows go in, and then the last of them is changed."""
    if step % 4 < 3:
        return f"INSERT INTO $t VALUES ({writer}, {step}, false)"
    return f"UPDATE $t SET changed = true WHERE writer = {writer} AND step = {step - 1}"


def rows_after(writer, steps):
    return [(writer, s, s % 4 == 2 and s + 1 < steps) for s in range(steps) if s % 4 < 3]


@pytest.mark.parametrize("table", ["disk", "minio", "azurite"], indirect=True)
def test_no_commit_fails_or_is_lost_and_no_process_starves(table, tmp_path):
    table.sql("CREATE TABLE $t (writer INT, step INT, changed BOOLEAN)")
    outputs = [tmp_path / f"{writer}.json" for writer in range(PROCESSES)]
    processes = []
    try:
        for writer, output in enumerate(outputs):
            script = (statement(writer, step) for step in range(min(STEPS, int(SECONDS * 400))))
            with output.open("w") as file:
                processes.append(
                    table.start_script(script, tmp_path / f"{writer}.sql", stdout=file)
                )
        started, longest_wait = time.monotonic(), 0
        last_commits = [started] * PROCESSES
        sizes = [0] * PROCESSES
        while (now := time.monotonic()) < started + SECONDS or not all(sizes):
            for writer, output in enumerate(outputs):
                assert not processes[writer].poll(), processes[writer].stderr.read()
                longest_wait = max(longest_wait, now - last_commits[writer])
                if (size := output.stat().st_size) > sizes[writer]:
                    sizes[writer], last_commits[writer] = size, now
            assert longest_wait < PATIENCE_SECONDS
            time.sleep(0.05)
    finally:
        for process in processes:
            process.kill()
    assert [process.communicate()[1] for process in processes] == [""] * PROCESSES

    versions = [
        [json.loads(line)["version"] for line in o.read_text().splitlines()] for o in outputs
    ]
    counts = sorted(map(len, versions))
    assert len({version for own in versions for version in own}) == sum(counts)
    rows = sorted(table.sql("SELECT * FROM $t"))
    for writer, own in enumerate(versions):
        found = [row for row in rows if row[0] == writer]
        assert found in (rows_after(writer, len(own)), rows_after(writer, len(own) + 1))
    print(
        f"\n{sum(counts)} commits in {now - started:.0f} s, {counts[0]} to {counts[-1]} for a "
        f"process; the longest wait for one was {longest_wait:.1f} s"
    )
