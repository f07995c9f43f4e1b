"""A table past a limit is refused without being loaded."""

import json
import os
from pathlib import Path

import pytest

CAP_MB = 300


def peak_mb_of_refusal(table, *arguments):
    process = table.start(*arguments, table.location)
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1 and "over the limit" in errors, errors
    return usage.ru_maxrss / 1024


@pytest.mark.parametrize("command", ["read", "history", "checkpoint"])
def test_a_log_line_of_eight_gigabytes(on_disk, command):
    on_disk.sql("CREATE TABLE $t (id INT)")
    with (Path(on_disk.location) / f"_delta_log/{1:020}.json").open("w") as commit:
        commit.write('{"commitInfo":{"note":"')
        commit.truncate(8 << 30)
    assert peak_mb_of_refusal(on_disk, command) < CAP_MB


def test_a_deletion_vector_of_two_gigabytes(on_disk):
    on_disk.sql(
        "CREATE TABLE $t TBLPROPERTIES (delta.enableDeletionVectors = true) AS SELECT * FROM range(9)"
    )
    on_disk.sql("DELETE FROM $t WHERE id = 1")
    root, size = Path(on_disk.location), 2_000_000_000
    commit = root / f"_delta_log/{1:020}.json"
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    actions[-1]["add"]["deletionVector"]["sizeInBytes"] = size
    commit.write_text("\n".join(map(json.dumps, actions)))
    os.truncate(next(root.glob("deletion_vector*")), size + 9)
    assert peak_mb_of_refusal(on_disk, "read") < CAP_MB
